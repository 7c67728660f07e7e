// An ELF file that lies whole inside another file, on a page boundary, so that a loader can map it from there: a stored
// member of a zip or an APK, or the payload of a bundle. It is known by its own headers, whatever the archive's format.
#pragma once

#include <optional>
#include <string>

#include "base/fd.h"

namespace prof {

// A member's path is its archive's, this, and its name.
inline constexpr std::string_view kMemberSeparator = "!/";

struct ArchiveMember {
  u64 start = 0;
  u64 size = 0;
  std::string name;  // that a zip gives it, or else its start in hexadecimal
};

// The member whose code a mapping of `size` bytes from `offset` holds. The search goes back a page at a time, and takes
// each from `pages_left`.
std::optional<ArchiveMember> member_mapped_at(int archive, u64 offset, u64 size, u64& pages_left);
std::optional<ArchiveMember> member_named(int archive, std::string_view name);

// As a file of its own, in memory.
Result<Fd> copy_member(int archive, const ArchiveMember& member);

// The offset at which the last segment of the ELF file ends. Empty if its headers cannot be read.
std::optional<u64> end_of_segments(int fd);

}  // namespace prof
