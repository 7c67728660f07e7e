#include "counting/probe_counts.h"

#include <algorithm>
#include <numeric>

#include "hooks/membership.h"

namespace prof {
namespace {

// From a task's id in `id` to the address of its row's number in R1.
void write_row_address(bpf::Assembler& code, const Fd& rows, bpf::Reg id) {
  code.bit_and(id, kTaskIds - 1);
  code.shift_left(id, 2);
  code.move_only_value(bpf::R1, rows);
  code.add(bpf::R1, id);
}

// A table of rows by task id. A new task counts towards its creator, as with the kernel's counters.
Result<std::shared_ptr<const Fd>> follow_rows(Hooks& hooks, const std::map<int, size_t>& row_of_thread) {
  using namespace bpf;
  SharedValue rows = PROF_TRY(SharedValue::make("prof_rows", kTaskIds * sizeof(u32)));
  for (const auto& [tid, row] : row_of_thread) store(&rows.memory.bytes()[tid * sizeof(u32)], static_cast<u32>(row));
  PROF_TRY(hooks.add_at_fork([&](Assembler& code, Label /*done*/) {
    hooks.write_ids(code);
    write_row_address(code, rows.map, R0);
    code.load(U32, R2, {R1});
    write_row_address(code, rows.map, R7);
    code.store(U32, {R1}, R2);
  }));
  return std::make_shared<const Fd>(std::move(rows.map));
}

}  // namespace

Result<ProbeCounts> ProbeCounts::attach(ProbeEvents& probes, std::span<const Reading> readings, bool by_thread) {
  using namespace bpf;
  ProbeCounts made(probes);
  Hooks& hooks = probes.hooks();
  std::shared_ptr<const Fd> rows;
  if (by_thread) {
    for (const Reading& reading : readings) {
      if (const auto thread = thread_of(reading.scope))
        made.row_of_thread_.emplace(thread->tid, made.row_of_thread_.size());
    }
    made.rows_ = std::max<size_t>(made.row_of_thread_.size(), 1);
    rows = PROF_TRY(follow_rows(hooks, made.row_of_thread_));
  }
  made.last_.resize(probes.events().size() * made.rows_);
  made.counts_ = std::make_shared<const Fd>(
      PROF_TRY(make_map(BPF_MAP_TYPE_PERCPU_ARRAY, "prof_counts", sizeof(u32), sizeof(u64), made.last_.size())));
  PROF_TRY(probes.attach(
      [&hooks, rows, counts = made.counts_, width = made.rows_](Assembler& code, size_t position, Label done) {
        code.move(R2, 0);
        if (rows) {
          hooks.write_ids(code);
          write_row_address(code, *rows, R0);
          code.load(U32, R2, {R1});
        }
        code.add(R2, static_cast<i32>(position * width));
        code.store(U32, {Fp, -4}, R2);
        code.look_up(*counts, {Fp, -4}, done);
        code.move(R1, 1);
        code.atomic_add(U64, {R0}, R1);
      },
      0));
  return made;
}

Result<std::vector<u64>> ProbeCounts::read_gains(size_t position, size_t row) {
  const size_t key = position * rows_ + row;
  std::vector<u64> gains = PROF_TRY(bpf::read_per_cpu(*counts_, static_cast<u32>(key), 1));
  const std::vector<u64> before = std::exchange(last_[key], gains);
  for (size_t cpu = 0; cpu < before.size(); ++cpu) gains[cpu] -= before[cpu];
  return gains;
}

Status ProbeCounts::fill(std::span<Reading> gained) {
  const std::vector<size_t>& events = probes_->events();
  std::optional<size_t> read_event;
  std::vector<u64> by_cpu;
  for (Reading& reading : gained) {
    const auto found = std::ranges::lower_bound(events, reading.event);
    if (found == events.end() || *found != reading.event) continue;
    const std::optional<TargetThread> thread = thread_of(reading.scope);
    const bool has_own_row = thread && !row_of_thread_.empty();
    if (std::exchange(read_event, reading.event) != reading.event || has_own_row)
      by_cpu = PROF_TRY(read_gains(found - events.begin(), has_own_row ? row_of_thread_.at(thread->tid) : 0));

    CounterValue& value = reading.value;
    if (thread) {
      // Without rows, the first thread has them all.
      value.value = std::accumulate(by_cpu.begin(), by_cpu.end(), u64{0});
      by_cpu.clear();
    } else if (const auto cpu = static_cast<size_t>(std::get<OfCpu>(reading.scope).cpu); cpu < by_cpu.size()) {
      value.value = by_cpu[cpu];
    }
    // Hits are counted all the time, even while the rest of their group has no counters.
    value.running_ns = value.enabled_ns = std::max<u64>(value.enabled_ns, value.value != 0 ? 1 : 0);
    // A count of part of the period would pass for the whole.
    if (probes_->stopped_for_cost()) value = {};
  }
  return {};
}

}  // namespace prof
