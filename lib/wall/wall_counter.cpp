#include "wall/wall_counter.h"

#include <set>

#include "wall/wall_moment.h"

namespace prof {
namespace {

u64 scale_time(u64 value, u64 part, u64 whole) {
  return whole == 0 ? 0 : static_cast<u64>(__uint128_t{value} * part / whole);
}

// All the running entries of one thread under one event. Those without a stack hold the measured time.
void share_running_time(std::span<Profile::Entry> entries) {
  u64 ran_ns = 0;
  u64 sampled_ns = 0;
  for (const Profile::Entry& entry : entries)
    (entry.stack == kNoWaitStack ? ran_ns : sampled_ns) += entry.weight.period;
  const u64 explained_ns = std::min(ran_ns, sampled_ns);
  // Rounding the sums so far, and not each entry, keeps the whole exact.
  u64 so_far_ns[2] = {0, 0};
  std::set<std::pair<u32, u32>>
      counted;  // what is left over counts once for each CPU and cgroup, and not for each slice
  for (Profile::Entry& entry : entries) {
    const bool sampled = entry.stack != kNoWaitStack;
    const auto scaled = [&](u64 ns) {
      return sampled ? scale_time(ns, explained_ns, sampled_ns) : scale_time(ns, ran_ns - explained_ns, ran_ns);
    };
    const u64 before_ns = std::exchange(so_far_ns[sampled], so_far_ns[sampled] + entry.weight.period);
    entry.weight.period = scaled(so_far_ns[sampled]) - scaled(before_ns);
    if (!sampled)
      entry.weight.samples = entry.weight.period != 0 && counted.emplace(entry.cpu, entry.cgroup).second ? 1 : 0;
  }
}

}  // namespace

WallCounter::WallCounter(const Pass& pass, SampleReader& reader, WaitCauses& causes, TimeRange window)
    : options_(pass.options), profile_(pass.tables.profile()), reader_(reader), causes_(causes) {
  std::vector<TimeRange> chosen = options_.times.empty() ? std::vector{window} : options_.times;
  std::ranges::sort(chosen, {}, &TimeRange::first_ns);
  for (TimeRange range : chosen) {
    range = {std::max(range.first_ns, window.first_ns), std::min({range.last_ns, window.last_ns, ~u64{0} - 1})};
    if (!times_.empty()) range.first_ns = std::max(range.first_ns, times_.back().last_ns + 1);
    if (range.first_ns <= range.last_ns) times_.push_back(range);
  }
}

void WallCounter::keep_moments_in(std::vector<WallMoment>* moments) {
  moments_ = moments;
  if (moments_ != nullptr) moments_->clear();
}

bool WallCounter::takes_cpu(u32 cpu) const {
  return !options_.cpus || std::ranges::binary_search(*options_.cpus, static_cast<int>(cpu));
}

u64 WallCounter::start_of_slice(u32 slice) const {
  if (slice >= profile_.slices) return ~u64{0};
  const auto [first_ns, last_ns] = profile_.times;
  return first_ns + static_cast<u64>((__uint128_t{last_ns - first_ns} * slice + profile_.slices - 1) / profile_.slices);
}

// A thread renames itself between two spells on the CPU, but may be renamed by another at any time in a wait.
void WallCounter::add_spell(const Spell& spell) {
  if (!takes_cpu(spell.cpu)) return;
  const u64 named_ns = spell.state == ThreadState::Running ? spell.from_ns : spell.to_ns - 1;
  Key key{spell.event,  thread_at(spell.pid, spell.tid, named_ns),
          spell.cgroup, options_.keep_cpu ? spell.cpu : kNoCpu,
          spell.stack,  0,
          spell.state};
  std::optional<Key> counted;  // once, however many parts it has
  u64 whole_ns = 0;
  for (const TimeRange& range : times_) {
    const u64 end_ns = std::min(spell.to_ns, range.last_ns + 1);
    for (u64 from_ns = std::max(spell.from_ns, range.first_ns); from_ns < end_ns;) {
      key.slice = slice_at(profile_, from_ns);
      const WaitCauses::Part part = causes_.part_of(spell, from_ns);
      key.cause = part.cause;
      const u64 to_ns = std::min({end_ns, start_of_slice(key.slice + 1U), part.until_ns});
      weights_[key] += {counted ? 0U : 1U, to_ns - from_ns};
      if (!counted) counted = key;
      whole_ns += to_ns - from_ns;
      if (moments_ != nullptr) moments_->push_back({from_ns, to_ns, key.thread, key.stack, key.state});
      from_ns = to_ns;
    }
  }
  if (!counted || spell.lock == 0 || spell.state != ThreadState::Blocked) return;
  u64& longest_ns = longest_ns_[*counted];
  longest_ns = std::max(longest_ns, whole_ns);
}

void WallCounter::add_sample(const LifeEvent& sample, u64 period_ns) {
  const auto holds_it = [&](const TimeRange& range) { return range.contains(sample.time_ns); };
  if (!takes_cpu(sample.cpu) || std::ranges::none_of(times_, holds_it)) return;
  const u32 thread = thread_at(sample.pid, sample.tid, sample.time_ns);
  if (moments_ != nullptr) moments_->push_back({sample.time_ns, sample.time_ns, thread, sample.stack});
  weights_[{sample.event, thread, sample.cgroup, options_.keep_cpu ? sample.cpu : kNoCpu, sample.stack,
            slice_at(profile_, sample.time_ns)}] += {1, period_ns};
}

std::vector<Profile::Entry> WallCounter::finish() {
  std::vector<Profile::Entry> entries;
  entries.reserve(weights_.size());
  for (const auto& [key, weight] : std::exchange(weights_, {})) {
    const auto longest = longest_ns_.find(key);
    const u64 longest_us = longest == longest_ns_.end() ? 0 : longest->second / 1000;
    entries.push_back({key.event, key.thread, key.cgroup, key.cpu, key.stack, key.slice, key.state, weight, 0,
                       key.cause, static_cast<u32>(std::min<u64>(longest_us, ~u32{0}))});
  }
  const auto group = [](const Profile::Entry& entry) { return std::tuple(entry.state, entry.event, entry.thread); };
  std::ranges::sort(entries, {}, [&](const Profile::Entry& entry) {
    return std::tuple(group(entry), entry.stack, entry.slice, entry.cpu, entry.cgroup);
  });
  for (auto first = entries.begin(); first != entries.end() && first->state == ThreadState::Running;) {
    const auto end =
        std::find_if(first, entries.end(), [&](const auto& entry) { return group(entry) != group(*first); });
    share_running_time({first, end});
    first = end;
  }
  std::erase_if(entries, [](const Profile::Entry& entry) { return entry.weight.period == 0; });
  return entries;
}

}  // namespace prof
