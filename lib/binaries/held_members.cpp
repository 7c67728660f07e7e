#include "binaries/held_members.h"

#include "base/file.h"
#include "symbols/image_file.h"

namespace prof {
namespace {

constexpr size_t kMostArchives = 256;
constexpr size_t kMostMappedOffsets = 1024;

HeldFiles::File add_copy_of(const ArchiveMember& member, const HeldMembers::Archive& archive, HeldFiles& files) {
  if (files.fetched_bytes() + member.size > kMostFetchedBytes) return nullptr;
  Result<Fd> copy = copy_member(archive.fd, member);
  if (!copy || !stamp_of(archive.fd).value_or(FileStamp{}).shows_same_content(archive.stamp)) return nullptr;
  std::optional<FileIdentity> identity = identify_elf(copy->get());
  const std::optional<FileStamp> stamp = stamp_of(copy->get());
  // Nothing can change the copy, so it stands for its own original.
  Fd original(::fcntl(copy->get(), F_DUPFD_CLOEXEC, 0));
  if (!identity || !stamp || !original) return nullptr;
  return files.add({std::move(*copy), std::move(original)}, *stamp, std::move(*identity), archive.root);
}

}  // namespace

HeldMembers::Searched& HeldMembers::searched(const FileStamp& stamp) {
  if (archives_.size() > kMostArchives) archives_.clear();
  Searched& known = archives_[{stamp.device, stamp.inode}];
  if (known.stamp != stamp) known = {stamp};
  if (known.by_mapped_offset.size() > kMostMappedOffsets) known.by_mapped_offset.clear();
  return known;
}

HeldFiles::File HeldMembers::hold(const Archive& archive, MapRecord& record, HeldFiles& files) {
  // Runtimes map their generated code from a memfd, in many pieces.
  if (record.file_offset == 0 || record.path.starts_with("/memfd:")) return nullptr;
  Searched& known = searched(archive.stamp);
  const auto [entry, is_new] = known.by_mapped_offset.try_emplace(record.file_offset);
  std::optional<ArchiveMember>& member = entry->second;
  if (is_new) {
    u64 pages_left = known.pages_left;
    member = member_mapped_at(archive.fd, record.file_offset, record.size, pages_left);
    // Half at most, so that a malformed member leaves enough to find the others.
    if (!member) known.pages_left = std::max(pages_left, known.pages_left / 2);
  }
  if (!member) return nullptr;
  HeldFiles::File file = known.copies[member->start].lock();
  if (!file) known.copies[member->start] = file = add_copy_of(*member, archive, files);
  if (!file) return nullptr;
  path_ = fmt::format("{}{}{}", without_deleted_mark(record.path), kMemberSeparator, member->name);
  record.path = path_;
  record.file_offset -= member->start;
  return file;
}

}  // namespace prof
