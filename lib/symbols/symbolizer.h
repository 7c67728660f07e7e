// Finds the file behind an image, checks that it is the one that ran, and names addresses in it.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "host/roots.h"
#include "process/image.h"
#include "symbols/image_names.h"

namespace prof {

class Debuginfod;
class KernelListing;
class RootDirectory;
class SourceFunctions;
struct NamedElf;

struct SymbolOptions {
  Roots roots;
  std::string kallsyms;                                 // a copy of the recorded machine's, instead of this one's
  std::shared_ptr<const KernelListing> kernel_listing;  // null unless the caller reads it ahead
  std::string vmlinux;
  std::string debug_directory = "/usr/lib/debug";
  std::shared_ptr<const RootDirectory> symfs;  // binaries and debug files are looked for here, and not on this machine
  std::shared_ptr<const Debuginfod> debuginfod;  // null for no downloads
  bool inlines = true;                           // frames for inlined functions
  bool lines = false;                            // source files and lines
  std::vector<std::string> build_id_caches;      // directories in perf's layout
  // The recorder's held files. When it is set, no binary is looked for anywhere else, and nothing is downloaded.
  std::function<std::optional<NamedElf>(const Image&)> held;
  const SourceFunctions* source_functions = nullptr;  // the recorder's
  // Is told, on any thread, where a binary that lacks names was sought: one line for each place, with what was there.
  std::function<void(const Image&, std::span<const std::string> places)> tell_search;
};

// What a recording says of the machine that made it. Any of it may be empty.
struct RecordedMachine {
  std::string hostname;
  std::string kernel_release;
  std::string architecture;
  Buffer kernel_build_id;
  // By the wall clock, a time when the recording had ended. A file written, or a boot begun, later is not the one.
  u64 ended_by_ns = 0;
  Buffer vdso;  // the whole file, which exists nowhere else once the kernel has been upgraded
};

class Symbolizer {
 public:
  Symbolizer(SymbolOptions options, RecordedMachine machine);
  ~Symbolizer();

  // `offsets` ascend. A return address has had 1 subtracted already. Several threads may call this at once.
  ImageNames name(const Image& image, std::span<const u64> offsets) const;

  // The file that ran, and its separate debug file, as naming finds them.
  std::optional<NamedElf> open_binary(const Image& image) const;
  std::optional<NamedElf> open_debug_file(const NamedElf& binary) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace prof
