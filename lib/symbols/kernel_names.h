// Names addresses in the kernel and its modules, from symbols that are known to be those of the recorded kernel.
#pragma once

#include <mutex>

#include "base/result.h"
#include "host/kernel_layout.h"
#include "symbols/debug_file.h"
#include "symbols/kallsyms.h"
#include "symbols/origin.h"

namespace prof {

// Several threads may use it at once. The arguments must outlive it.
class KernelNames {
 public:
  KernelNames(const SymbolOptions& options, const RecordedMachine& machine, const Origin& origin)
      : options_(options), machine_(machine), origin_(origin) {}

  ImageNames name_kernel(const Image& image, std::span<const u64> offsets) const;
  ImageNames name_module(const Image& image, std::span<const u64> offsets) const;

 private:
  struct Listing {
    Kallsyms symbols{{}};
    std::vector<KernelModule> modules;
    NameProblem problem = NameProblem::None;
  };

  bool given_kallsyms() const { return !options_.kallsyms.empty(); }
  std::string kallsyms_path() const;
  const Listing& listing() const;
  bool is_running_kernel(const Image& image) const;
  void add_installed_debug_data(const Image& image, Bytes build_id, std::span<const u64> offsets,
                                ImageNames& names) const;
  std::optional<ImageNames> from_cached_kallsyms(const Image& image, Bytes build_id,
                                                 std::span<const u64> offsets) const;
  ImageNames from_kallsyms(const Image& image, std::span<const u64> offsets) const;

  const SymbolOptions& options_;
  const RecordedMachine& machine_;
  const Origin& origin_;
  mutable std::once_flag read_once_;
  mutable Listing listing_;
};

}  // namespace prof
