#include "timing/timer_maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <unordered_set>

#include "runtimes/bpf_assembler.h"

namespace prof {
namespace {

constexpr size_t kMostBytesOfCounts = size_t{32} << 20;

template <typename Value>
Result<std::vector<Value>> read_timer_values(const Fd& map, size_t index, size_t count) {
  std::vector<Value> values(count);
  const auto key = static_cast<u32>(index);
  if (const int error = ::bpf_map_lookup_elem(map.get(), &key, values.data()); error < 0)
    return fail_errno(-error, "cannot read the timings from the kernel");
  return values;
}

template <typename Key, typename Value, typename Visit>
Status for_each_timer_entry(const Fd& map, Visit visit) {
  constexpr u32 kBatch = 4096;
  std::vector<Key> keys(kBatch);
  std::vector<Value> values(kBatch);
  u64 position = 0;
  for (u64* from = nullptr;; from = &position) {
    u32 count = kBatch;
    const int error = ::bpf_map_lookup_batch(map.get(), from, &position, keys.data(), values.data(), &count, nullptr);
    if (error < 0 && error != -ENOENT) return fail_errno(-error, "cannot read the open calls from the kernel");
    for (u32 index = 0; index < count; ++index) visit(keys[index], values[index]);
    if (error < 0) return {};
  }
}

template <typename Value>
Result<Fd> make_timer_table(const char* name, std::span<const Value> values) {
  Fd map = PROF_TRY(bpf::make_map(BPF_MAP_TYPE_ARRAY, name, sizeof(u32), sizeof(Value), values.size()));
  std::vector<u32> keys(values.size());
  std::iota(keys.begin(), keys.end(), 0);
  auto count = static_cast<u32>(keys.size());
  if (const int error = ::bpf_map_update_batch(map.get(), keys.data(), values.data(), &count, nullptr); error < 0)
    return fail_errno(-error, fmt::format("cannot fill the BPF map {}", name));
  return map;
}

void take_span_errors(const SpanCounts& counts, SpanTimes& times) {
  for (u32 index = 0; index < SpanCounts::kErrors; ++index) {
    if (counts.errors[index] == 0) continue;
    const bool plain = index < SpanCounts::kPlainErrors;
    const u32 number = plain ? index : index - SpanCounts::kPlainErrors + SpanCounts::kFirstKernelError;
    times.errors_by_number.push_back({static_cast<int>(number), counts.errors[index]});
    times.errors += counts.errors[index];
  }
  std::ranges::stable_sort(times.errors_by_number, std::greater(), &ErrorCount::calls);
}

}  // namespace

Result<TimerMaps> TimerMaps::make(Shape shape) {
  TimerMaps maps{std::move(shape.names), shape.capacity};
  const int possible = ::libbpf_num_possible_cpus();
  if (possible < 0) return fail_errno(-possible, "cannot count the CPUs");
  maps.cpus = possible;
  const size_t spans = maps.names.size();
  const size_t affordable = std::bit_floor(std::max<size_t>(kMostBytesOfCounts / sizeof(SpanCounts) / spans, 1));
  maps.copies = std::min(std::bit_ceil(maps.cpus), affordable);

  using bpf::make_map;
  maps.threads = PROF_TRY(make_map(BPF_MAP_TYPE_HASH, "prof_threads", sizeof(u64), sizeof(TimedThread), maps.capacity));
  if (maps.names.front().kind != SpanKind::SystemCall) {
    maps.open_calls =
        PROF_TRY(make_map(BPF_MAP_TYPE_HASH, "prof_open_calls", sizeof(OpenCallKey), sizeof(CallStart), maps.capacity));
  }
  if (shape.system_calls)
    maps.routes = PROF_TRY(make_timer_table<SystemCallRoute>("prof_routes", shape.system_calls->routes));
  if (shape.cpus) {
    std::vector<u32> chosen(shape.cpus->back() + 1);
    for (const int cpu : *shape.cpus) chosen[cpu] = 1;
    maps.chosen_cpus = PROF_TRY(make_timer_table<u32>("prof_cpus", chosen));
  }
  maps.tallies = PROF_TRY(make_map(BPF_MAP_TYPE_PERCPU_ARRAY, "prof_tallies", sizeof(u32), sizeof(SpanTally), spans));
  maps.counts =
      PROF_TRY(make_map(BPF_MAP_TYPE_ARRAY, "prof_counts", sizeof(u32), sizeof(SpanCounts), spans * maps.copies));
  maps.totals = PROF_TRY(make_map(BPF_MAP_TYPE_PERCPU_ARRAY, "prof_totals", sizeof(u32), sizeof(TimerTotals), 1));
  return maps;
}

Result<std::vector<TimerTotals>> TimerMaps::read_totals() const {
  return read_timer_values<TimerTotals>(totals, 0, cpus);
}

Result<Timings> TimerMaps::read_timings() const {
  Timings timings;
  for (size_t span = 0; span < names.size(); ++span) {
    SpanTimes& times = timings.spans.emplace_back(SpanTimes{names[span]});
    SpanTally sum{};
    for (const SpanTally& tally : PROF_TRY(read_timer_values<SpanTally>(tallies, span, cpus))) {
      sum.entries += tally.entries;
      sum.stray_exits += tally.stray_exits;
      sum.max_ns = std::max(sum.max_ns, tally.max_ns);
      times.interrupted += tally.interrupted;
      times.lost += tally.lost;
      times.total_ns += tally.total_ns;
      timings.unsent += tally.unsent;
    }
    if (sum.entries != 0) {
      const auto all = std::make_unique<SpanCounts>();
      for (size_t copy = 0; copy < copies; ++copy) {
        const std::vector<SpanCounts> part = PROF_TRY(read_timer_values<SpanCounts>(counts, span * copies + copy, 1));
        std::ranges::transform(all->durations, part[0].durations, all->durations.begin(), std::plus());
        std::ranges::transform(all->errors, part[0].errors, all->errors.begin(), std::plus());
      }
      times.durations = DurationHistogram(all->durations, sum.max_ns);
      take_span_errors(*all, times);
    }
    times.calls = times.durations.count();
    // The exit of a lost call looks like that of one whose entry was never seen.
    times.unfinished =
        sum.entries - std::min(sum.entries, times.calls) + sum.stray_exits - std::min(sum.stray_exits, times.lost);
    timings.lost += times.lost;
  }
  return timings;
}

Status TimerMaps::sweep() const {
  if (!open_calls) return {};
  // A thread is listed before any call of its is, so with the calls read first, a thread that is missing has ended.
  std::vector<OpenCallKey> keys;
  PROF_TRY(for_each_timer_entry<OpenCallKey, CallStart>(
      open_calls, [&](const OpenCallKey& key, const CallStart& /*call*/) { keys.push_back(key); }));
  if (keys.empty()) return {};
  std::unordered_set<u64> tasks;
  std::unordered_set<u32> processes;
  PROF_TRY(for_each_timer_entry<u64, TimedThread>(threads, [&](u64 task, const TimedThread& thread) {
    tasks.insert(task);
    processes.insert(thread.process);
  }));
  for (const OpenCallKey& key : keys) {
    // A function may return on another thread than it was called on.
    const bool is_pair = names[key.span].kind == SpanKind::ProbePair;
    if (!processes.contains(key.process) || (is_pair && !tasks.contains(key.frame)))
      ::bpf_map_delete_elem(open_calls.get(), &key);
  }
  return {};
}

}  // namespace prof
