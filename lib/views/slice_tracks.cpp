#include "views/slice_tracks.h"

namespace prof {
namespace {

bool is_real_thread(u32 tid) { return tid != 0 && tid != kNoTask; }

std::tuple<u32, u32, u32> track_key(u32 pid, u32 tid, u32 cpu) {
  return {pid, tid, is_real_thread(tid) ? kNoCpu : cpu};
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

SliceTracks::SliceTracks(Sink& out, const Profile& profile, const LastComms& comms)
    : writer_(out), profile_(profile), comms_(comms), names_(profile.functions.size()) {}

SliceTrack* SliceTracks::find(u32 pid, u32 tid, u32 cpu) {
  const auto known = tracks_.find(track_key(pid, tid, cpu));
  return known == tracks_.end() ? nullptr : &known->second;
}

SliceTrack& SliceTracks::of(u32 pid, u32 tid, u32 cpu) {
  if (SliceTrack* known = find(pid, tid, cpu)) return *known;
  const auto key = track_key(pid, tid, cpu);
  if (!is_real_thread(tid)) {
    const std::string name = tid == 0 ? "idle" : "unknown thread";
    const auto track = writer_.add_track(cpu == kNoCpu ? name : fmt::format("{} on CPU {}", name, cpu));
    return tracks_.try_emplace(key, writer_, track).first->second;
  }
  const auto comm_of = [&](u32 thread) {
    const auto found = comms_.find({pid, thread});
    return found == comms_.end() ? std::string_view() : found->second;
  };
  const auto sibling = tracks_.lower_bound({pid, 0, 0});
  if (sibling == tracks_.end() || std::get<0>(sibling->first) != pid) {
    writer_.name_process(pid, comm_of(comm_of(pid).empty() ? tid : pid));
  }
  return tracks_.try_emplace(key, writer_, writer_.add_thread(pid, tid, comm_of(tid))).first->second;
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

void SliceTracks::close_all(u64 after_ns) {
  for (auto& [key, track] : tracks_) {
    track.advance_to(track.now_ns() + after_ns);
    track.close_to(0);
  }
}

}  // namespace prof
