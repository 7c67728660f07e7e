// ELF files inside archives. An input is an archive, in which a mapping of each page is looked up.
#include "elf/archive_member.h"
#include "fuzz/fuzzing.h"

namespace prof {

void fuzz_one(Bytes input) {
  constexpr u64 kPage = 4096;
  const Fd archive = file_in_memory(input);
  end_of_segments(archive.get());
  for (u64 offset = 0; offset < input.size() + kPage; offset += kPage) {
    u64 pages_left = 8;
    const std::optional<ArchiveMember> member = member_mapped_at(archive.get(), offset, kPage, pages_left);
    if (!member) continue;
    require(member->start <= offset && member->start + member->size <= input.size(), "a member is in its archive");
    require(member_named(archive.get(), member->name).has_value(), "a reader finds a member by its name");
    require(copy_member(archive.get(), *member).has_value(), "a member can be copied");
  }
}

}  // namespace prof
