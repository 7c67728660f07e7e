// Keeps prof from waiting for a file system that has stopped answering.
//
// A thread inside a request that a FUSE daemon has read cannot be interrupted even by SIGKILL, and its process can
// never be reaped. So whatever is not on a local file system is touched only by a helper process, which can be left
// behind. The recorder itself has only O_PATH descriptors there, which cause no request, not even as they are closed.
// A reader, which harms nothing by waiting and needs files of any size, opens them itself once a helper has.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "host/mount_table.h"

namespace prof {

// Several threads may use it at once.
class FileGuard {
 public:
  using Remote = MountTable::Entry;

  enum class User : u8 { Recorder, Reader };

  explicit FileGuard(User user);
  ~FileGuard() { reap(); }

  // Empty if `fd` is on a local file system. `mounts` are those of the process that it came from.
  std::optional<Remote> remote_mount(int fd, MountTable& mounts);

  // Runs `find` in a helper, where `needed` is the only descriptor. It must give an O_PATH descriptor.
  Result<Fd> find(const Remote& mount, int needed, const std::function<Result<Fd>()>& find);
  // Likewise, the file that `open` gives: for a recorder, a memfd with its content. `path` is for a notice.
  Result<Fd> fetch(const Remote& mount, int needed, const std::function<Result<Fd>()>& open, std::string_view path);

  // Each is given once, however often its cause is met.
  void note(Notice notice);
  std::vector<Notice> take_notices();
  // Collects the helpers that have ended.
  void reap();

 private:
  // `growing` is a file whose size shows progress, or -1.
  Result<Fd> run_helper(const Remote& mount, int needed, int growing, const std::function<Result<Fd>()>& work);
  bool is_shunned(const Remote& mount);

  const User user_;
  MountTable own_mounts_;
  std::set<u64> trusted_;  // mounts

  std::mutex mutex_;
  std::map<int, std::string> helpers_;  // by pid, until reaped; the device for one that was given up on
  std::map<std::string, u64> shunned_until_ns_;
  std::set<std::string> told_;
  std::vector<Notice> notices_;
};

}  // namespace prof
