// The GNU build-ids of files and of the running kernel. Each is empty where there is none, or it cannot be read.
#pragma once

#include "base/types.h"
#include "host/roots.h"

namespace prof {

inline constexpr size_t kRecordedBuildIdSize = 20;

// Reads only the headers and notes.
Buffer file_build_id(int fd);
Buffer kernel_build_id(const Roots& roots);
Buffer module_build_id(const Roots& roots, std::string_view module);
// Of the vdso in this process.
Buffer vdso_build_id();

// A recording has room for 20 bytes, so a longer id is cut there, and older versions of perf pad a shorter one.
bool same_build_id(Bytes recorded, Bytes actual);

}  // namespace prof
