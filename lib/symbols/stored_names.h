// The names that a recording carries, so that it reads the same on a machine that has none of its binaries.
#pragma once

#include <unordered_map>

#include "perfdata/attachment.h"
#include "symbols/symbolizer.h"

namespace prof {

// The content of a Names attachment. `names` are those of `offsets`, with inlined functions and lines.
Buffer encode_names(const Image& image, std::span<const u64> offsets, const ImageNames& names);

// The content of a Functions attachment: those of `names` that have an extent.
Buffer encode_functions(const Image& image, ImageNames names);

// Takes `names`, which are those of `offsets`, down to the detail that `options` ask for.
ImageNames with_detail(std::span<const u64> offsets, ImageNames names, const SymbolOptions& options);

// Names an image's addresses from the recording. Files are tried only where they might know more, as they do when
// debug data has been installed since, or when the recorder was killed and left only the names of functions.
class RecordedNames {
 public:
  // The arguments must outlive it.
  RecordedNames(std::span<const Attachment> attachments, const SymbolOptions& options, const Symbolizer& files);

  // As Symbolizer::name.
  ImageNames name(const Image& image, std::span<const u64> offsets) const;

 private:
  const SymbolOptions& options_;
  const Symbolizer& files_;
  std::unordered_map<std::string_view, Bytes> stored_;  // by identity
  std::unordered_map<std::string_view, std::vector<Bytes>> functions_;
};

}  // namespace prof
