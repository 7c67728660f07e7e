// Holds the agent's folder within its limits of age and size, and short of a full disk.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <set>

#include "agent/private_folder.h"

namespace prof {

struct FolderLimits {
  u64 every_ns = 60 * kNsPerSecond;
  u64 keep_for_ns = kNsPerSecond * 7 * 86400;
  u64 max_bytes = u64{1} << 30;
  std::optional<u64> min_free_bytes;  // else by the size of the file system
};

// It removes only this user's regular files that have exactly the names of intervals and captures. One thread at a
// time may use it.
class FolderKeeper {
 public:
  struct Hooks {
    std::function<void(const Notice&)> tell;
    std::function<u64()> unix_now_ns;  // may be empty, for the real clock
  };
  // Removes no recording yet, so that an agent which cannot start leaves the history alone.
  static Result<FolderKeeper> open(const std::string& dir, const FolderLimits& limits, Hooks hooks);

  // For the next interval or, if `growing_path` is not empty, for more of that one. After a failure nothing should
  // be written.
  Status make_room(const std::string& growing_path);
  // An interval of this run is complete.
  void add(const std::string& path);
  // After the last add().
  void finish();

 private:
  struct Kept {
    std::string name;
    u64 start_unix_ns = 0;
    u64 bytes = 0;  // in whole blocks
  };

  FolderKeeper(std::string dir, const FolderLimits& limits, Hooks hooks, PrivateFolder folder);

  Status list(std::string_view growing_name);
  void list_captures();
  void remove_unfinished_captures() const;
  Status tidy(const std::string& growing_path, bool more_to_come);
  void remove_expired();
  void remove_beyond(u64 most_bytes);
  Status leave_disk_reserve(u64 bytes);
  bool capture_is_oldest() const;
  bool remove_oldest(std::deque<Kept>& files);
  u64 held_bytes() const;
  void tell_once(std::string_view topic, const Notice& notice);

  std::string dir_;
  FolderLimits limits_;
  Hooks hooks_;
  PrivateFolder folder_;
  Fd captures_folder_;

  std::deque<Kept> intervals_;  // oldest first, without the growing one
  std::deque<Kept> captures_;   // likewise
  u64 interval_bytes_ = 0;
  u64 most_held_bytes_ = 0;
  std::string own_run_;
  u64 listed_ns_ = 0;
  std::set<std::string_view> told_;
};

}  // namespace prof
