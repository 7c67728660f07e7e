// The ELF files that are mapped from inside archives. Each is copied out once, and then held like any other file.
#pragma once

#include "binaries/held_files.h"
#include "elf/archive_member.h"
#include "records/sideband.h"

namespace prof {

class HeldMembers {
 public:
  struct Archive {
    int fd = -1;
    FileStamp stamp;
    std::shared_ptr<const RootDirectory> root;
  };

  // Makes `record`, a mapping of the archive, one of the member that it maps. Its path is valid until the next call.
  // Null, with the record as it was, if there is no such member or no room for it in `files`.
  HeldFiles::File hold(const Archive& archive, MapRecord& record, HeldFiles& files);

 private:
  struct Searched {
    FileStamp stamp;
    std::map<u64, std::optional<ArchiveMember>> by_mapped_offset;
    std::map<u64, std::weak_ptr<const HeldFile>> copies;  // by start
    u64 pages_left = u64{1} << 17;                        // for searches that find nothing
  };

  Searched& searched(const FileStamp& stamp);

  std::map<std::pair<u64, u64>, Searched> archives_;  // by device and inode
  std::string path_;
};

}  // namespace prof
