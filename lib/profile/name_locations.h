// Gives a Profile's locations their functions, asking once for each image, and then its stacks their ends.
#pragma once

#include <functional>

#include "profile/profile.h"

namespace prof {

// Called on several threads at once, with ascending offsets.
using ImageNamer = std::function<ImageNames(const Image& image, std::span<const u64> offsets)>;

// The locations' images are ids for `image_with` on entry, and afterwards in the profile's own list of those in use.
void name_locations(Profile& profile, const std::function<const Image&(ImageId)>& image_with, const ImageNamer& namer);

}  // namespace prof
