#include "export/wall_timeline.h"

#include "samples/sampling_interval.h"
#include "wall/wall_profile.h"

namespace prof {
namespace {

std::pair<u32, u64> thread_and_time(const WallMoment& moment) { return {moment.thread, moment.from_ns}; }

}  // namespace

Result<WallTimeline> WallTimeline::read(Scan& scan) {
  WallTimeline timeline;
  std::vector<WallMoment>& moments = timeline.spells_;
  Profile loaded = PROF_TRY(load_wall_profile(scan, nullptr, &moments));
  Profile& profile = scan.profile = std::move(loaded);
  if (!profile.events.empty()) timeline.interval_ns_ = sampling_interval_ns(profile.events[0].attr);

  // Where samples outweigh the time that a thread ran, the sums have no entry for its spells without samples.
  timeline.choose(profile.entries);
  for (const WallMoment& moment : moments) {
    if (timeline.chosen_.emplace(moment.thread, moment.stack).second)
      profile.entries.push_back({.thread = moment.thread, .stack = moment.stack, .state = moment.state});
    if (moment.is_sample()) timeline.samples_.push_back(moment);
  }
  std::erase_if(moments, [](const WallMoment& moment) { return moment.is_sample(); });
  std::ranges::stable_sort(moments, {}, &WallMoment::from_ns);
  std::ranges::stable_sort(timeline.samples_, {}, thread_and_time);
  return timeline;
}

void WallTimeline::choose(std::span<const Profile::Entry> entries) {
  chosen_.clear();
  for (const Profile::Entry& entry : entries) chosen_.emplace(entry.thread, entry.stack);
}

// With those at both its ends.
std::span<const WallMoment> WallTimeline::samples_in(const WallMoment& spell) const {
  if (spell.state != ThreadState::Running) return {};
  return {std::ranges::lower_bound(samples_, std::pair(spell.thread, spell.from_ns), {}, thread_and_time),
          std::ranges::upper_bound(samples_, std::pair(spell.thread, spell.to_ns), {}, thread_and_time)};
}

// A sample stands for the running time that led up to it, and the last one for the rest of its spell too. If either is
// longer than two intervals, it stands for one, and the remainder has no sample.
void WallTimeline::write(const Profile& profile, SliceTracks& tracks, const Sink& out) const {
  for (const WallMoment& spell : spells_) {
    if (out.failed()) return;
    u64 now_ns = spell.from_ns;
    const auto draw_until = [&](u64 until_ns, StackId stack) {
      draw(profile, tracks, {std::exchange(now_ns, until_ns), until_ns, spell.thread, stack});
    };
    const auto reach_ns = [&](u64 until_ns) {
      return until_ns - now_ns > 2 * interval_ns_ ? interval_ns_ : until_ns - now_ns;
    };
    const std::span<const WallMoment> samples = samples_in(spell);
    for (const WallMoment& sample : samples) {
      draw_until(sample.from_ns - reach_ns(sample.from_ns), spell.stack);
      draw_until(sample.from_ns, sample.stack);
    }
    if (!samples.empty()) draw_until(now_ns + reach_ns(spell.to_ns), samples.back().stack);
    draw_until(spell.to_ns, spell.stack);
  }
  tracks.close_all(0);
}

void WallTimeline::draw(const Profile& profile, SliceTracks& tracks, const WallMoment& part) const {
  if (part.from_ns == part.to_ns || !chosen_.contains({part.thread, part.stack})) return;
  SliceTrack& track = tracks.of(profile.threads[part.thread], kNoCpu);
  // A thread in two of the recorded cgroups has each spell twice.
  if (part.to_ns <= track.now_ns()) return;
  if (part.from_ns > track.now_ns()) track.close_to(0);
  track.advance_to(part.from_ns);
  tracks.show_stack(track, part.stack);
  track.advance_to(part.to_ns);
}

}  // namespace prof
