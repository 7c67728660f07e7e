// Where the file behind a mapping may be, and whether a file found there is the one.
#pragma once

#include <functional>

#include "binaries/process_roots.h"

namespace prof {

struct FileCandidate {
  // In ascending order of doubt.
  enum class Via : u8 { Process, OwnRoot, OtherRoot };

  OpenedFile file;
  FileStamp stamp;
  Via via = Via::OtherRoot;
  std::shared_ptr<const RootDirectory> root;
};

// Offers each regular file that may be the one until `accept` returns true. `task` is "/proc/TID", or empty for a
// process that has gone. The first of `roots` is taken to be the process's own, and `host` is the last resort.
void search_for_mapped_file(const MapRecord& record, const std::string& task, std::span<const ProcessRoots::Root> roots,
                            const std::shared_ptr<const RootDirectory>& host,
                            const std::function<bool(FileCandidate&)>& accept);

// For a record with a device and an inode.
bool is_mapped_inode(const FileCandidate& file, const MapRecord& record, const Roots& roots);
// `mapped_ns` is by the wall clock. An inode that cannot have been freed meanwhile is `pinned`.
bool changed_since(const FileStamp& stamp, u64 mapped_ns, bool pinned);

// What a record's build-id means if it is really a device and an inode, which older kernels flag as a build-id while
// another profiler asks for those. Empty if it cannot be.
std::optional<MapRecord> reread_as_inode(const MapRecord& record);

}  // namespace prof
