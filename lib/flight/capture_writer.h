// Writes one capture from the history.
#pragma once

#include "capture/supervisor.h"
#include "flight/history.h"
#include "perfdata/episode.h"
#include "perfdata/output_file.h"

namespace prof {

struct WrittenCapture {
  std::string path;
  u64 samples = 0;
  u64 bytes = 0;
  std::vector<Notice> shortfalls;
};

class CaptureWriter {
 public:
  // It sets aside room for a copy of the whole history. The arguments must outlive it.
  CaptureWriter(Supervisor& supervisor, const EventTable& stored, const History& history, int compression_level);

  // The episode's held times say what was sampled, and are narrowed here to what the history still has. The file
  // appears under its name only when it is complete.
  Result<WrittenCapture> write(OutputFile& output, Episode episode);

 private:
  Supervisor& supervisor_;
  const EventTable& stored_;
  const History& history_;
  const int level_;
  Buffer records_;
};

}  // namespace prof
