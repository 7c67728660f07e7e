// The binaries that a recorder holds open, by what they contain and by where they were mapped from.
#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "elf/file_identity.h"
#include "symbols/debug_file.h"

namespace prof {

// File times advance with the kernel's tick, which is 10 ms at the slowest, and may come late.
inline constexpr u64 kFileTimeStepNs = 20 * kNsPerMs;

// Of the copies of files that are not local, and of members of archives.
inline constexpr u64 kMostFetchedBytes = u64{1} << 30;

// It has one of the two.
struct FileIdentity {
  Buffer build_id;  // cut to the room in a record
  u64 content_hash = 0;
  auto operator<=>(const FileIdentity&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Empty unless it is an ELF file.
std::optional<FileIdentity> identify_elf(int fd);

struct HeldFile : OpenedFile {
  FileStamp stamp;
  FileIdentity identity;
  std::shared_ptr<const RootDirectory> root;
  bool settled = false;  // it was old enough, when it was read, that any later write changes the stamp
  Buffer copy;           // of a file that is likely to be overwritten
  u64 segments_end = 0;  // code that is mapped from beyond it belongs to an ELF file inside this one

  bool untouched() const { return settled && stamp_of(original ? original.get() : fd.get()) == stamp; }
  // Whether the file itself still has the content that it was identified by.
  bool intact() const;
};

// One thread makes the changes. `find` may be called from others meanwhile.
class HeldFiles {
 public:
  using File = std::shared_ptr<const HeldFile>;

  // What a record without a build-id says of a file. Inode numbers repeat among btrfs snapshots, hence the root.
  struct Source {
    u64 device = 0;
    u64 inode = 0;
    u64 generation = 0;
    RootKey root;
    auto operator<=>(const Source&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  // A stripped binary and its original have one build-id, hence the path.
  using Name = std::pair<FileIdentity, std::string>;
  struct Entry {
    File file;
    // Of the process that it was opened for. Processes with other roots may have the same content on other mounts.
    RootKey home;
    u64 serial = 0;
    int idle_rounds = 0;  // since a process with that root mapped it
  };

  File find(const Name& name) const;
  File find(const Source& source) const;

  // Takes a file that had `stamp` before its identity was read. Null if it has been written since.
  File add(OpenedFile opened, const FileStamp& stamp, FileIdentity identity, std::shared_ptr<const RootDirectory> root);
  void remember(const File& file, std::string_view path, const RootKey& home);
  void remember(const File& file, const Source& source) { by_source_[source] = file; }

  // Paths, sources or inodes that lead to a file, whichever there are most of.
  size_t entries() const { return std::max({by_name_.size(), by_source_.size(), by_inode_.size()}); }
  // Forgets entries until at most `keep` remain: first those of files not in `mapped`, and the oldest first.
  void release(size_t keep, const std::set<const HeldFile*>& mapped);

  // Only `home` and `idle_rounds` may be changed.
  std::map<Name, Entry>& by_name() { return by_name_; }
  void release(const Name& name);
  // Closes what no name leads to any more, and gives the names that have lost a file since the last call.
  std::set<Name> close_replaced();
  u64 fetched_bytes() const { return fetched_bytes_; }

  // As identify_elf, but a file that was hashed before and has not changed is not read again.
  std::optional<FileIdentity> identify(int fd, const FileStamp& stamp);

 private:
  void forget_unnamed();

  mutable std::mutex mutex_;  // for by_name_
  std::map<Name, Entry> by_name_;
  std::map<Source, File> by_source_;
  std::map<std::tuple<u64, u64, const RootDirectory*>, File> by_inode_;
  std::map<std::pair<u64, u64>, std::pair<FileStamp, FileIdentity>> hashed_;  // by device and inode
  std::set<Name> replaced_;
  bool may_have_unnamed_ = false;
  u64 serial_ = 0;
  u64 fetched_bytes_ = 0;
  u64 copied_bytes_ = 0;
};

// Empty if the content that ran is gone.
std::optional<NamedElf> open_held(const HeldFile& file, std::string path);

}  // namespace prof
