// The files that a flight recorder leaves: their names, how many stay, and who is told of them.
#pragma once

#include <deque>
#include <list>

#include "events/workload.h"
#include "flight/flight_options.h"

namespace prof {

class CaptureFiles {
 public:
  CaptureFiles(std::string stem, const FlightOptions& options) : stem_(std::move(stem)), options_(options) {}

  // That a capture could be written now. It leaves nothing behind.
  Status check() const;
  // "STEM.20261225T031500.250Z"
  std::string path_for(u64 wall_ns) const;

  // A capture is complete: removes those too old to keep, and starts the --on-capture command.
  std::vector<Notice> add(const std::string& path);
  // Tells of the commands that have failed since the last call. Never blocks.
  std::vector<Notice> reap();
  bool has_running_commands() const { return !commands_.empty(); }

 private:
  Status start_command(const std::string& path);

  std::string stem_;
  const FlightOptions& options_;
  std::deque<std::string> written_;  // by this run, oldest first
  std::list<std::pair<Workload, std::string>> commands_;
};

}  // namespace prof
