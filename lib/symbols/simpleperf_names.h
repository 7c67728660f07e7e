// The symbols that simpleperf stores in its recordings, for the functions that were sampled.
#pragma once

#include <optional>

#include "perfdata/metadata.h"
#include "process/image.h"
#include "symbols/image_names.h"

namespace prof {

// As Symbolizer::name. Empty when the recording has no symbols for the image, or does not say how they are placed.
std::optional<ImageNames> simpleperf_names(const Metadata& metadata, const Image& image, std::span<const u64> offsets);

}  // namespace prof
