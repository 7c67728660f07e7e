// Names addresses in the kernel and its modules, from symbols that are known to be those of the recorded kernel.
#pragma once

#include "base/result.h"
#include "symbols/debug_file.h"
#include "symbols/kernel_listing.h"
#include "symbols/origin.h"

namespace prof {

// Several threads may use it at once. The arguments must outlive it.
class KernelNames {
 public:
  KernelNames(const SymbolOptions& options, const RecordedMachine& machine, const Origin& origin)
      : options_(options), machine_(machine), origin_(origin) {}

  ImageNames name_kernel(const Image& image, std::span<const u64> offsets, SearchLog* log) const;
  ImageNames name_module(const Image& image, std::span<const u64> offsets) const;

 private:
  bool given_kallsyms() const { return !options_.kallsyms.empty(); }
  const std::string& kallsyms_path() const { return listing_->path(); }
  const KernelListing::Contents& listing() const { return listing_->read(); }
  bool is_running_kernel(const Image& image) const;
  void add_installed_debug_data(const Image& image, Bytes build_id, std::span<const u64> offsets,
                                ImageNames& names) const;
  std::optional<ImageNames> from_cached_kallsyms(const Image& image, Bytes build_id,
                                                 std::span<const u64> offsets) const;
  ImageNames from_kallsyms(const Image& image, std::span<const u64> offsets) const;

  const SymbolOptions& options_;
  const RecordedMachine& machine_;
  const Origin& origin_;
  const std::shared_ptr<const KernelListing> listing_ =
      options_.kernel_listing ? options_.kernel_listing : std::make_shared<KernelListing>(options_);
};

}  // namespace prof
