#include "binaries/held_files.h"

#include <algorithm>
#include <array>

#include "base/file.h"
#include "base/units.h"
#include "elf/archive_member.h"
#include "elf/build_id.h"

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
  if (original || untouched()) return true;
  // A truncated file keeps its build-id.
  const std::optional<FileStamp> now = stamp_of(fd.get());
  return now && now->size == stamp.size && identify_elf(fd.get()) == identity;
}

HeldFiles::File HeldFiles::find(const Name& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second.file;
}

HeldFiles::File HeldFiles::find(const Source& source) const {
  const auto found = by_source_.find(source);
  return found == by_source_.end() ? nullptr : found->second;
}

std::optional<FileIdentity> HeldFiles::identify(int fd, const FileStamp& stamp) {
  constexpr size_t kMostHashes = 4096;
  const std::pair inode(stamp.device, stamp.inode);
  const auto known = hashed_.find(inode);
  if (known != hashed_.end() && known->second.first == stamp) return known->second.second;
  const bool settled = clock_ns(CLOCK_REALTIME) - stamp.changed_ns > kFileTimeStepNs;
  std::optional<FileIdentity> identity = identify_elf(fd);
  if (hashed_.size() == kMostHashes) hashed_.clear();
  if (identity && identity->build_id.empty() && settled) hashed_[inode] = {stamp, *identity};
  return identity;
}

HeldFiles::File HeldFiles::add(OpenedFile opened, const FileStamp& stamp, FileIdentity identity,
                               std::shared_ptr<const RootDirectory> root) {
  const std::tuple inode(stamp.device, stamp.inode, root.get());
  const u64 now_ns = clock_ns(CLOCK_REALTIME);
  HeldFile file{std::move(opened), stamp, std::move(identity), std::move(root),
                now_ns - stamp.changed_ns > kFileTimeStepNs};
  const auto known = by_inode_.find(inode);
  if (known != by_inode_.end() && known->second->identity == file.identity && known->second->stamp == stamp &&
      known->second->settled == file.settled) {
    return known->second;
  }
  if (!file.original && stamp.written_ns + kRecentlyWrittenNs > now_ns && stamp.size <= kLargestCopy) {
    if (copied_bytes_ + stamp.size > kAllCopies) forget_unnamed();
    if (copied_bytes_ + stamp.size <= kAllCopies) {
      file.copy.resize(stamp.size);
      if (read_at(file.fd.get(), 0, file.copy).value_or(0) != stamp.size) return nullptr;
    }
  }
  const int described = file.original ? file.original.get() : file.fd.get();
  if (!stamp_of(described).value_or(FileStamp{}).shows_same_content(stamp)) return nullptr;
  file.segments_end = end_of_segments(file.fd.get()).value_or(stamp.size);
  copied_bytes_ += file.copy.size();
  if (file.original) fetched_bytes_ += stamp.size;
  may_have_unnamed_ = true;
  return by_inode_[inode] = std::make_shared<HeldFile>(std::move(file));
}

void HeldFiles::remember(const File& file, std::string_view path, const RootKey& home) {
  const Name name(file->identity, path);
  const std::lock_guard lock(mutex_);
  Entry& entry = by_name_[name];
  if (entry.file && entry.file != file) {
    // A copy cannot be lost, and a larger file may have more symbols. Otherwise a change would only cost a rereading.
    const HeldFile& held = *entry.file;
    const bool as_safe = !held.copy.empty() || (file->copy.empty() && held.untouched());
    const bool deserted = entry.idle_rounds > 0 && entry.home != home;
    if (!as_safe || deserted || held.stamp.size < file->stamp.size) {
      entry.file = nullptr;
      replaced_.insert(name);
    }
  }
  if (!entry.file) entry = {file, home};
  entry.serial = ++serial_;
  entry.idle_rounds = 0;
}

void HeldFiles::release(size_t keep, const std::set<const HeldFile*>& mapped) {
  std::vector<decltype(by_name_)::iterator> order;
  for (auto entry = by_name_.begin(); entry != by_name_.end(); ++entry) order.push_back(entry);
  const auto worth = [&](const Entry& entry) { return std::pair(mapped.contains(entry.file.get()), entry.serial); };
  std::sort(order.begin(), order.end(), [&](auto a, auto b) { return worth(a->second) > worth(b->second); });
  {
    const std::lock_guard lock(mutex_);
    for (size_t index = keep; index < order.size(); ++index) replaced_.insert(by_name_.extract(order[index]).key());
  }
  forget_unnamed();
  if (by_source_.size() > keep) by_source_.clear();
}

void HeldFiles::release(const Name& name) {
  const std::lock_guard lock(mutex_);
  replaced_.insert(name);
  by_name_.erase(name);
}

std::set<HeldFiles::Name> HeldFiles::close_replaced() {
  if (may_have_unnamed_ || !replaced_.empty()) forget_unnamed();
  return std::exchange(replaced_, {});
}

void HeldFiles::forget_unnamed() {
  std::set<const HeldFile*> named;
  copied_bytes_ = fetched_bytes_ = 0;
  may_have_unnamed_ = false;
  for (const auto& [name, entry] : by_name_) {
    if (!named.insert(entry.file.get()).second) continue;
    copied_bytes_ += entry.file->copy.size();
    if (entry.file->original) fetched_bytes_ += entry.file->stamp.size;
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
