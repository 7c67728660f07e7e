#include "elf/archive_member.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include <algorithm>

#include "base/cursor.h"
#include "base/file.h"
#include "elf/elf_file.h"

namespace prof {
namespace {

constexpr u64 kMemberAlignment = 4096;
constexpr u64 kLargestMember = u64{1} << 30;
constexpr u64 kLargestArchive = u64{16} << 30;
constexpr size_t kMostMemberSegments = 256;

// As offsets from the ELF header.
struct ElfOutline {
  u64 segments_end = 0;
  u64 sections_end = 0;  // of their table, which linkers put last
  std::vector<std::pair<u64, u64>> code;
};

u64 saturated_sum(u64 a, u64 b) { return a + std::min(b, ~a); }

template <typename Header, typename Segment>
std::optional<ElfOutline> outline_as(int fd, u64 start, const Header& header) {
  if (header.e_phentsize != sizeof(Segment) || header.e_phnum > kMostMemberSegments || header.e_phoff > kLargestMember)
    return std::nullopt;
  Buffer table(header.e_phnum * sizeof(Segment));
  if (read_at(fd, start + header.e_phoff, table) != table.size()) return std::nullopt;
  ElfOutline outline{.sections_end = saturated_sum(header.e_shoff, u64{header.e_shnum} * header.e_shentsize)};
  for (Cursor in(table); in.remaining() > 0;) {
    const auto segment = in.read<Segment>();
    if (segment.p_type != PT_LOAD) continue;
    const u64 end = saturated_sum(segment.p_offset, segment.p_filesz);
    outline.segments_end = std::max(outline.segments_end, end);
    if (segment.p_flags & PF_X) outline.code.emplace_back(segment.p_offset, end);
  }
  return outline;
}

std::optional<ElfOutline> outline_at(int fd, u64 start) {
  std::array<u8, sizeof(Elf64_Ehdr)> head{};
  if (read_at(fd, start, head) != head.size() || !as_text(head).starts_with(ELFMAG) ||
      head[EI_DATA] != ElfFile::kNativeOrder) {
    return std::nullopt;
  }
  return head[EI_CLASS] == ELFCLASS64 ? outline_as<Elf64_Ehdr, Elf64_Phdr>(fd, start, load<Elf64_Ehdr>(head.data()))
                                      : outline_as<Elf32_Ehdr, Elf32_Phdr>(fd, start, load<Elf32_Ehdr>(head.data()));
}

// In a zip, a member's bytes follow a header of 30 bytes, its name, and the extra field that pads it to its alignment.
std::string name_of_member(int archive, u64 start) {
  constexpr std::string_view kSignature = "PK\3\4";
  constexpr size_t kHeaderSize = 30;
  constexpr size_t kLengthsOffset = 26;
  constexpr size_t kLongestName = 1024;
  Buffer before(std::min<u64>(start, kHeaderSize + kLongestName + 0xffff));
  if (read_at(archive, start - before.size(), before) != before.size()) before.clear();
  const std::string_view text = as_text(before);
  for (size_t at = text.find(kSignature); at != text.npos; at = text.find(kSignature, at + 1)) {
    Cursor in(Bytes(before).subspan(at));
    in.skip(kLengthsOffset);
    const auto name_size = in.read<u16>();
    const auto extra_size = in.read<u16>();
    const std::string_view name = in.padded_text(name_size);
    if (!in.overran() && in.remaining() == extra_size && !name.empty() && name.size() <= kLongestName)
      return std::string(name);
  }
  return fmt::format("{:#x}", start);
}

std::optional<ArchiveMember> describe_member(int archive, u64 start, const ElfOutline& outline) {
  const u64 archive_size = stamp_of(archive).value_or(FileStamp{}).size;
  const u64 room = std::min(archive_size - std::min(archive_size, start), kLargestMember);
  if (outline.segments_end > room) return std::nullopt;
  const u64 size = std::max(outline.segments_end, outline.sections_end > room ? 0 : outline.sections_end);
  return ArchiveMember{start, size, name_of_member(archive, start)};
}

}  // namespace

std::optional<ArchiveMember> member_mapped_at(int archive, u64 offset, u64 size, u64& pages_left) {
  if (offset > kLargestArchive) return std::nullopt;
  for (u64 page = offset / kMemberAlignment; page > 0 && pages_left > 0; --page, --pages_left) {
    const u64 start = page * kMemberAlignment;
    const std::optional<ElfOutline> outline = outline_at(archive, start);
    const auto is_mapped = [&](const std::pair<u64, u64>& code) {
      return offset - start < code.second && code.first < saturated_sum(offset - start, size);
    };
    // Otherwise it is an earlier member, or data of the one that is wanted.
    if (outline && std::ranges::any_of(outline->code, is_mapped)) return describe_member(archive, start, *outline);
  }
  return std::nullopt;
}

std::optional<ArchiveMember> member_named(int archive, std::string_view name) {
  const u64 end = std::min(stamp_of(archive).value_or(FileStamp{}).size, kLargestArchive);
  for (u64 start = kMemberAlignment; start < end; start += kMemberAlignment) {
    const std::optional<ElfOutline> outline = outline_at(archive, start);
    std::optional<ArchiveMember> member = outline ? describe_member(archive, start, *outline) : std::nullopt;
    if (member && member->name == name) return member;
  }
  return std::nullopt;
}

Result<Fd> copy_member(int archive, const ArchiveMember& member) {
  Fd copy(::memfd_create("archive member", MFD_CLOEXEC));
  if (!copy) return fail_errno(errno, "cannot copy " + member.name);
  auto next = static_cast<off_t>(member.start);
  for (u64 left = member.size; left > 0;) {
    const ssize_t sent = ::sendfile(copy.get(), archive, &next, left);
    if (sent <= 0) return fail_errno(sent == 0 ? EIO : errno, "cannot copy " + member.name);
    left -= static_cast<u64>(sent);
  }
  return copy;
}

std::optional<u64> end_of_segments(int fd) {
  const std::optional<ElfOutline> outline = outline_at(fd, 0);
  return outline ? std::optional(outline->segments_end) : std::nullopt;
}

}  // namespace prof
