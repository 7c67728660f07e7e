// Whose root directory is whose, and which held files each live process maps.
#pragma once

#include <deque>
#include <unordered_map>

#include "binaries/held_files.h"
#include "host/roots.h"
#include "records/sideband.h"

namespace prof {

// Shared by the processes that have one root in one mount namespace.
struct ProcessRoot {
  RootKey key;
  std::shared_ptr<const RootDirectory> directory;
  std::string prefix;  // that /proc/PID/maps puts before the paths of a process in a chroot
};

// Records may come out of order, and some never do. What this says is therefore only where to look.
class ProcessRoots {
 public:
  using Root = std::shared_ptr<const ProcessRoot>;

  ProcessRoots(Roots roots, std::shared_ptr<FileGuard> guard) : roots_(std::move(roots)), guard_(std::move(guard)) {}

  void observe(const Sideband& record);
  // Asks procfs, if the thread still runs. Gives the directory there that answered, "/proc/TID", or an empty string.
  std::string refresh(u32 pid, u32 tid);
  // The process's root, the one it had before, and then its ancestors', without repeats.
  std::vector<Root> lineage(u32 pid) const;

  void add_mapping(u32 pid, const HeldFiles::File& file);
  std::set<const HeldFile*> mapped_files() const;

  // The processes that still have a thread, with the keys of their roots. It checks, as exits may go unreported.
  std::map<u32, RootKey> find_running();
  // Forgets processes that exited a while ago, and more recent ones while over `most_roots` roots are open.
  void expire(size_t most_roots);

 private:
  struct Process {
    u32 parent = 0;
    Root root;
    Root earlier_root;
    u64 root_changed_ns = 0;
    bool outlives_leader = false;
    std::vector<std::weak_ptr<const HeldFile>> files;
    std::optional<u64> exit_time_ns;  // by the records' clock
  };
  struct Departure {
    u32 pid = 0;
    u64 exit_time_ns = 0;
    u64 seen_ns = 0;
  };

  void fork(const TaskRecord& task);
  void depart(u32 pid, u64 time_ns);
  void revive_if_threads_remain(u32 pid, Process& process) const;
  Root open_root(const std::string& task);

  Roots roots_;
  std::shared_ptr<FileGuard> guard_;
  std::unordered_map<u32, Process> processes_;
  std::deque<Departure> departures_;
  std::map<RootKey, std::weak_ptr<const ProcessRoot>> open_roots_;
  size_t most_roots_ = ~size_t{0};
  size_t next_sweep_ = 0;
};

}  // namespace prof
