// The files that a flight recorder leaves: their names, how many stay, and who is told of them.
#pragma once

#include <deque>
#include <list>

#include "events/workload.h"
#include "flight/flight_options.h"
#include "perfdata/output_file.h"

namespace prof {

class CaptureFiles {
 public:
  CaptureFiles(std::string stem, const FlightOptions& options) : stem_(std::move(stem)), options_(options) {}

  // That a capture could be written now. It leaves nothing behind.
  Status check() const;
  // "STEM.20261225T031500.250Z", or the next millisecond that no other recorder has taken. Fails rather than use the
  // last of the disk.
  Result<OutputFile> create(u64 wall_ns) const;
  // After add(). Fails if the captures are piling up, and another of `bytes` would leave too little of the disk.
  Status check_room_for_next(u64 bytes) const;

  // A capture is complete: removes those too old to keep, and starts the --on-capture command.
  std::vector<Notice> add(const std::string& path);
  // Tells of the commands that have failed since the last call. Never blocks.
  std::vector<Notice> reap();
  bool has_running_commands() const { return !commands_.empty(); }

 private:
  std::string path_for(u64 wall_ns) const;
  // What the file system would lack after `bytes` more, if anything.
  std::optional<std::string> shortage(u64 bytes) const;
  Status start_command(const std::string& path);

  std::string stem_;
  const FlightOptions& options_;
  std::deque<std::string> written_;  // by this run, oldest first
  std::list<std::pair<Workload, std::string>> commands_;
};

}  // namespace prof
