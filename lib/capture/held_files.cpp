#include "capture/held_files.h"

#include <algorithm>
#include <array>

#include "base/file.h"
#include "base/units.h"
#include "symbols/build_id.h"

namespace prof {
namespace {

constexpr u64 kLargestCopy = u64{8} << 20;
constexpr u64 kAllCopies = u64{32} << 20;
// Files that a package manager installed keep the time of their build, and it never overwrites them in place.
constexpr u64 kRecentlyWrittenNs = kNsPerSecond * 24 * 3600;

}  // namespace

std::optional<FileIdentity> identify_elf(int fd) {
  std::array<u8, SELFMAG> magic{};
  if (!read_at(fd, 0, magic) || as_text(magic) != ELFMAG) return std::nullopt;
  FileIdentity identity{file_build_id(fd)};
  if (identity.build_id.size() > kRecordedBuildIdSize) identity.build_id.resize(kRecordedBuildIdSize);
  if (identity.build_id.empty()) {
    const std::optional<u64> hash = hash_content(fd);
    if (!hash) return std::nullopt;
    identity.content_hash = *hash;
  }
  return identity;
}

bool HeldFile::intact() const {
  if (untouched()) return true;
  // A truncated file keeps its build-id.
  const std::optional<FileStamp> now = stamp_of(fd.get());
  return now && now->size == stamp.size && identify_elf(fd.get()) == identity;
}

HeldFiles::File HeldFiles::find(const FileIdentity& identity, std::string_view path) const {
  const Name name(identity, path);
  const std::lock_guard lock(mutex_);
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second.file;
}

HeldFiles::File HeldFiles::find(const Source& source) const {
  const auto found = by_source_.find(source);
  return found == by_source_.end() ? nullptr : found->second;
}

HeldFiles::File HeldFiles::add(Fd fd, const FileStamp& stamp, FileIdentity identity,
                               std::shared_ptr<const RootDirectory> root) {
  const std::pair inode(stamp.device, stamp.inode);
  const u64 now_ns = clock_ns(CLOCK_REALTIME);
  HeldFile file{std::move(fd), stamp, std::move(identity), std::move(root),
                now_ns - stamp.changed_ns > kFileTimeStepNs};
  const auto known = by_inode_.find(inode);
  if (known != by_inode_.end() && known->second->identity == file.identity && known->second->stamp == stamp &&
      known->second->settled == file.settled) {
    return known->second;
  }
  if (stamp.written_ns + kRecentlyWrittenNs > now_ns && stamp.size <= kLargestCopy) {
    if (copied_bytes_ + stamp.size > kAllCopies) forget_unnamed();
    if (copied_bytes_ + stamp.size <= kAllCopies) {
      file.copy.resize(stamp.size);
      if (read_at(file.fd.get(), 0, file.copy).value_or(0) != stamp.size) return nullptr;
    }
  }
  if (!stamp_of(file.fd.get()).value_or(FileStamp{}).shows_same_content(stamp)) return nullptr;
  copied_bytes_ += file.copy.size();
  return by_inode_[inode] = std::make_shared<HeldFile>(std::move(file));
}

void HeldFiles::remember(const File& file, std::string_view path) {
  const Name name(file->identity, path);
  const std::lock_guard lock(mutex_);
  Entry& entry = by_name_[name];
  // A copy cannot be lost, so only a larger file, which may have more symbols, improves on it.
  const bool keep =
      entry.file && !entry.file->copy.empty() && file->copy.empty() && entry.file->stamp.size >= file->stamp.size;
  entry = {keep ? entry.file : file, ++serial_};
}

void HeldFiles::release(size_t keep, const std::set<const HeldFile*>& mapped) {
  std::vector<decltype(by_name_)::iterator> order;
  for (auto entry = by_name_.begin(); entry != by_name_.end(); ++entry) order.push_back(entry);
  const auto worth = [&](const Entry& entry) { return std::pair(mapped.contains(entry.file.get()), entry.serial); };
  std::sort(order.begin(), order.end(), [&](auto a, auto b) { return worth(a->second) > worth(b->second); });
  {
    const std::lock_guard lock(mutex_);
    for (size_t index = keep; index < order.size(); ++index) by_name_.erase(order[index]);
  }
  forget_unnamed();
  if (by_source_.size() > keep) by_source_.clear();
}

void HeldFiles::release_idle(const std::set<const HeldFile*>& wanted) {
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(by_name_, [&](const auto& entry) {
      return entry.second.serial <= serial_at_release_ && !wanted.contains(entry.second.file.get());
    });
  }
  serial_at_release_ = serial_;
  forget_unnamed();
}

void HeldFiles::forget_unnamed() {
  std::set<const HeldFile*> named;
  copied_bytes_ = 0;
  for (const auto& [name, entry] : by_name_) {
    if (named.insert(entry.file.get()).second) copied_bytes_ += entry.file->copy.size();
  }
  const auto unnamed = [&](const auto& entry) { return !named.contains(entry.second.get()); };
  std::erase_if(by_source_, unnamed);
  std::erase_if(by_inode_, unnamed);
}

std::optional<NamedElf> open_held(const HeldFile& file, std::string path) {
  Result<ElfFile> elf = file.copy.empty() ? ElfFile::from_descriptor(Fd(::fcntl(file.fd.get(), F_DUPFD_CLOEXEC, 0)))
                                          : ElfFile::from_memory(file.copy);
  if (!elf || (file.copy.empty() && !file.intact())) return std::nullopt;
  return NamedElf{std::move(*elf), std::move(path), file.root};
}

}  // namespace prof
