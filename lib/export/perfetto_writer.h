// Streams slices in Perfetto's protobuf trace format: one sequence of track events, whose names are written once each.
#pragma once

#include <map>
#include <unordered_map>

#include "base/sink.h"
#include "base/types.h"

namespace prof {

// Any bytes are safe as a name. Slices of one track nest, and its times must not go back.
class PerfettoWriter {
 public:
  using Track = u64;
  using Name = u64;

  explicit PerfettoWriter(Sink& out);

  // What follows is of another recording, whose times have `to_wall_ns` added. While the two clocks keep their
  // distance, which they do not over a reboot, it continues the tracks that have the same ids and names.
  void start_recording(u64 to_wall_ns);

  void name_process(u32 pid, std::string_view name);
  Track add_thread(u32 pid, u32 tid, std::string_view name);
  // One that belongs to no process.
  Track add_track(std::string_view name);
  // Equal texts give the same Name, which is never 0.
  Name intern(const std::string& text);

  void begin(Track track, u64 time_ns, Name name);
  void end(Track track, u64 time_ns);
  void mark(Track track, u64 time_ns, Name name);

 private:
  template <typename Fill>
  void write_packet(u32 sequence_flags, Fill fill);
  template <typename Fill>
  Track write_track(std::string key, Fill fill);
  void write_event(i32 type, Track track, u64 time_ns, Name name);

  Sink& out_;
  std::string packet_;
  u64 to_wall_ns_ = 0;
  std::vector<u64> last_ns_{0};  // by track
  std::multimap<std::string, Track> earlier_tracks_;
  std::multimap<std::string, Track> own_tracks_;  // of this recording
  std::unordered_map<std::string, Name> names_;
};

}  // namespace prof
