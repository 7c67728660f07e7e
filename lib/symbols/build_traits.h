// Tells from a binary how it was built, so that advice fits it.
#pragma once

#include "elf/elf_file.h"
#include "symbols/image_names.h"

namespace prof {

// `functions` are those that were sampled.
BuildTraits find_build_traits(const ElfFile& file, std::span<const ImageNames::Function> functions);

}  // namespace prof
