#include "export/slice_tracks.h"

#include "profile/frame_walk.h"

namespace prof {
namespace {

bool is_real_thread(u32 tid) { return tid != 0 && tid != kNoTask; }

std::pair<TrackOwner, u32> track_key(const Profile::Thread& thread, u32 cpu) {
  return {track_owner(thread), is_real_thread(thread.tid) ? kNoCpu : cpu};
}

}  // namespace

void SliceTrack::close_to(size_t depth) {
  for (; open_.size() > depth; open_.pop_back()) writer_.end(track_, now_ns_);
}

void SliceTrack::show(size_t level, Name name) {
  if (level < open_.size() && open_[level] == name) return;
  close_to(level);
  writer_.begin(track_, now_ns_, name);
  open_.push_back(name);
}

SliceTracks::SliceTracks(PerfettoWriter& writer, const Profile& profile, const LastComms& comms)
    : writer_(writer), profile_(profile), comms_(comms), names_(profile.functions.size()) {}

SliceTrack* SliceTracks::find(const Profile::Thread& thread, u32 cpu) {
  const auto known = tracks_.find(track_key(thread, cpu));
  return known == tracks_.end() ? nullptr : &known->second;
}

SliceTrack& SliceTracks::of(const Profile::Thread& thread, u32 cpu) {
  if (SliceTrack* known = find(thread, cpu)) return *known;
  const auto key = track_key(thread, cpu);
  if (!is_real_thread(thread.tid)) {
    const std::string name = thread.tid == 0 ? "idle" : "unknown thread";
    const auto track = writer_.add_track(cpu == kNoCpu ? name : fmt::format("{} on CPU {}", name, cpu));
    return tracks_.try_emplace(key, writer_, track).first->second;
  }
  const Profile::Thread::Task process = thread.task(true);
  const auto comm_of = [&](const Profile::Thread::Task& task) {
    const auto found = comms_.find({process, task});
    return found == comms_.end() ? std::string_view() : found->second;
  };
  const std::string_view comm = comm_of(thread.task(false));
  const auto sibling = tracks_.lower_bound({{process, {}}, 0});
  if (sibling == tracks_.end() || sibling->first.first.first != process)
    writer_.name_process(thread.pid, comm_of(process).empty() ? comm : comm_of(process));
  return tracks_.try_emplace(key, writer_, writer_.add_thread(thread.pid, thread.tid, comm)).first->second;
}

SliceTrack::Name SliceTracks::name_of(LocationId location) {
  const std::span<const Profile::Frame> frames = profile_.frames_of(location);
  if (frames.empty()) return name("[unknown]");
  const FunctionId id = frames.back().function;
  if (names_[id] == 0) {
    const Profile::Function& function = profile_.functions[id];
    const std::string& binary = profile_.images[function.image].name;
    names_[id] = name(!function.symbol.empty()  ? functions_.of(id).full
                      : binary.starts_with('[') ? binary
                                                : '[' + binary + ']');
  }
  return names_[id];
}

void SliceTracks::show_stack(SliceTrack& track, StackId stack) {
  size_t level = 0;
  for (FrameWalk walk(profile_, stack, Toward::Callees); !walk.done(); walk.leave_location()) {
    const std::optional<LocationId> location = walk.location();
    track.show(level++, location ? name_of(*location) : name(kCutName.full));
  }
  track.close_to(level);
}

void SliceTracks::close_all(u64 after_ns) {
  for (auto& [key, track] : tracks_) {
    track.advance_to(track.now_ns() + after_ns);
    track.close_to(0);
  }
}

}  // namespace prof
