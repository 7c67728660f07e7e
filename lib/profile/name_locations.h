// Gives a Profile's locations their functions, asking once for each image.
#pragma once

#include <functional>

#include "process/image_table.h"
#include "profile/profile.h"

namespace prof {

// Called on several threads at once, with ascending offsets.
using ImageNamer = std::function<ImageNames(const Image& image, std::span<const u64> offsets)>;

// The locations' images are ids in `images` on entry, and afterwards in the profile's own list of those in use.
void name_locations(Profile& profile, const ImageTable& images, const ImageNamer& namer);
void name_locations(Profile& profile, const std::function<const Image&(ImageId)>& image_with, const ImageNamer& namer);

}  // namespace prof
