// Names the frames that runtimes have put into call chains.
#pragma once

#include "process/image.h"
#include "runtimes/source_functions.h"
#include "symbols/image_names.h"

namespace prof {

// `image` is of the Source kind. Without `functions`, which only the recorder has, nothing but gaps can be named.
ImageNames name_source_frames(const Image& image, std::span<const u64> offsets, const SourceFunctions* functions,
                              bool with_lines);

}  // namespace prof
