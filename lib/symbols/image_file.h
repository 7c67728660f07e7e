// Opening the file behind an image, and only if it is the one that ran.
#pragma once

#include "symbols/debug_file.h"
#include "symbols/origin.h"

namespace prof {

using OpenedElf = tl::expected<NamedElf, NameProblem>;

// What a failure to open a file means for the names in it.
NameProblem problem_of(const Error& error);

// Any ELF file matches an empty `build_id`.
OpenedElf open_elf(const std::string& path, Bytes build_id);
OpenedElf open_mapped_file(const Image& image, const RecordedMachine& machine, const Origin& origin);
OpenedElf open_vdso(const Image& image, const Origin& origin);

}  // namespace prof
