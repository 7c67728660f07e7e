// The slices that are open on each thread's track of a timeline, and their names.
#pragma once

#include <map>

#include "export/perfetto_writer.h"
#include "profile/function_names.h"

namespace prof {

class SliceTrack {
 public:
  using Name = PerfettoWriter::Name;
  SliceTrack(PerfettoWriter& writer, PerfettoWriter::Track track) : writer_(writer), track_(track) {}

  // What follows happens then, or at once if the track is already past that.
  void advance_to(u64 time_ns) { now_ns_ = std::max(now_ns_, time_ns); }
  u64 now_ns() const { return now_ns_; }
  size_t depth() const { return open_.size(); }
  Name innermost() const { return open_.back(); }

  void close_to(size_t depth);
  // Has `name` open at that level, which is at most depth(). Any other slice there ends, with those inside it.
  void show(size_t level, Name name);
  void mark(Name name) { writer_.mark(track_, now_ns_, name); }

 private:
  PerfettoWriter& writer_;
  PerfettoWriter::Track track_;
  u64 now_ns_ = 0;
  std::vector<Name> open_;
};

// The last name of each thread, by its process and itself.
using TrackOwner = std::pair<Profile::Thread::Task, Profile::Thread::Task>;
using LastComms = std::map<TrackOwner, std::string>;
inline TrackOwner track_owner(const Profile::Thread& thread) { return {thread.task(true), thread.task(false)}; }

class SliceTracks {
 public:
  SliceTracks(PerfettoWriter& writer, const Profile& profile, const LastComms& comms);

  // The idle task, and what no record gives a thread for, have a track for each CPU.
  SliceTrack& of(const Profile::Thread& thread, u32 cpu);
  // Null until of() has made it.
  SliceTrack* find(const Profile::Thread& thread, u32 cpu);
  SliceTrack::Name name(const std::string& text) { return writer_.intern(text); }
  // Its real function's, or else its binary's: the addresses of one unnamed function must not each make a slice.
  SliceTrack::Name name_of(LocationId location);
  // Has the whole stack open on the track from now on, and nothing else.
  void show_stack(SliceTrack& track, StackId stack);
  // Ends each track's slices, that long after its last event.
  void close_all(u64 after_ns);

 private:
  PerfettoWriter& writer_;
  const Profile& profile_;
  const LastComms& comms_;
  FunctionNames functions_{profile_, NameForm::Full};
  std::vector<SliceTrack::Name> names_;  // by function; 0 until it is needed
  std::map<std::pair<TrackOwner, u32>, SliceTrack> tracks_;
};

}  // namespace prof
