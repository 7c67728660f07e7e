// Names the frames that runtimes have put into call chains.
#pragma once

#include "process/image.h"
#include "runtimes/source_functions.h"
#include "symbols/image_names.h"

namespace prof {

// `image` is of the Source kind. Without `functions`, which only the recorder has, nothing but gaps can be named.
//
// Each function's name has its file and first line packed into it, so that they go wherever names are stored. Frames
// have no lines, as their offsets say those.
ImageNames name_source_frames(const Image& image, std::span<const u64> offsets, const SourceFunctions* functions);

// The name, file and first line of one of those functions.
SourceFunction unpack_source_name(std::string_view packed);

}  // namespace prof
