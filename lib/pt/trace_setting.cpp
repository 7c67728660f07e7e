#include "pt/trace_setting.h"

#include <charconv>

#include "base/text.h"
#include "records/sideband.h"

namespace prof {
namespace {

u64 leading_number(std::string_view text, int base) {
  if (base == 16 && text.starts_with("0x")) text.remove_prefix(2);
  u64 value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value, base);
  return value;
}

// "GenuineIntel,6,78,3", or the same with dashes and a model and stepping in hex.
void read_cpu_id(std::string_view text, TraceSetting& setting) {
  const bool dashes = text.find(',') == std::string_view::npos;
  const auto parts = split(text, dashes ? '-' : ',');
  if (parts.size() < 4 || parts[0] != "GenuineIntel") return;
  setting.family = static_cast<u32>(leading_number(parts[1], 10));
  setting.model = static_cast<u32>(leading_number(parts[2], dashes ? 16 : 10));
  setting.stepping = static_cast<u32>(leading_number(parts[3], dashes ? 16 : 10));
}

// "filter 0x1139/0x2a@/bin/x", between commas.
void read_filter_ranges(TraceSetting& setting) {
  constexpr std::string_view kFilter = "filter ";
  for (std::string_view item : split(setting.info.filter, ',')) {
    item = trim(item);
    const size_t slash = item.find('/');
    const size_t at = item.find('@');
    if (!item.starts_with(kFilter) || at == std::string_view::npos || slash > at) continue;
    setting.filters.push_back({std::string(item.substr(at + 1)), leading_number(item.substr(kFilter.size()), 16),
                               leading_number(item.substr(slash + 1), 16)});
  }
}

struct CpuChange {
  enum class Way : u8 { In, Out };
  u64 time_ns = 0;
  Way way = Way::In;
  TracedTask task;
  std::optional<TracedTask> other;  // in a CPU-wide record
};

// The kernel restarts tracing just before it writes that a task is in, so a turn begins when the one before it ends.
std::vector<CpuTurn> turns_from(std::vector<CpuChange> changes) {
  std::ranges::stable_sort(changes, {}, &CpuChange::time_ns);
  std::vector<CpuTurn> turns;
  const auto begin = [&](u64 time_ns, TracedTask task) {
    if (turns.empty() || turns.back().task != task) turns.push_back({turns.empty() ? 0 : time_ns, task});
  };
  std::optional<u64> free_since;
  for (const CpuChange& change : changes) {
    const bool out = change.way == CpuChange::Way::Out;
    if (turns.empty() && (out || change.other)) begin(0, out ? change.task : *change.other);
    if (!out) begin(free_since ? std::min(*free_since + 1, change.time_ns) : change.time_ns, change.task);
    if (out && change.other) begin(change.time_ns, *change.other);
    free_since = out ? std::optional(change.time_ns) : std::nullopt;
  }
  return turns;
}

class SettingReader {
 public:
  SettingReader(const Recording& recording, TraceSetting& setting) : recording_(recording), setting_(setting) {}

  void add(Record record) {
    if (record.type() == PERF_RECORD_SAMPLE || record.type() >= kFirstToolRecord) return;
    const SampleId id = recording_.events().sample_id(record);
    Cursor in(record.body());
    if (record.type() == PERF_RECORD_AUX) {
      const u64 offset = in.u64();
      const u64 end = offset + in.u64();
      if (in.u64() & PERF_AUX_FLAG_TRUNCATED) setting_.truncations[setting_.owner_of(id.cpu, id.tid)].insert(end);
    } else if (record.type() == PERF_RECORD_ITRACE_START) {
      const TracedTask task{in.u32(), in.u32()};
      pids_[task.tid] = task.pid;
      change(id, {id.time_ns, CpuChange::Way::In, task});
    } else if (const std::optional<Sideband> parsed = parse_sideband(record)) {
      add(*parsed, id);
    }
  }

  void finish() {
    for (auto& [cpu, changes] : changes_) setting_.turns[{.cpu = cpu}] = turns_from(std::move(changes));
    for (auto& [tid, times] : setting_.rebirths) std::ranges::sort(times);
    if (setting_.info.per_cpu) return;
    for (const AuxChunk& chunk : recording_.aux_chunks()) {
      const auto pid = pids_.find(chunk.tid);
      setting_.turns[{.tid = chunk.tid}] = {{0, {pid == pids_.end() ? chunk.tid : pid->second, chunk.tid}}};
    }
  }

 private:
  void add(const Sideband& record, const SampleId& id) {
    if (const auto* switched = std::get_if<SwitchRecord>(&record)) {
      change(id,
             {id.time_ns,
              switched->out ? CpuChange::Way::Out : CpuChange::Way::In,
              {id.pid, id.tid},
              switched->cpu_wide ? std::optional(TracedTask{switched->other_pid, switched->other_tid}) : std::nullopt});
    } else if (const auto* task = std::get_if<TaskRecord>(&record)) {
      pids_[task->tid] = task->pid;
      // A task's own events are gone by its last switch.
      if (task->exit) change(id, {id.time_ns, CpuChange::Way::Out, {task->pid, task->tid}});
      if (!task->exit) setting_.rebirths[task->tid].push_back(id.time_ns);
    } else if (const auto* comm = std::get_if<CommRecord>(&record)) {
      pids_[comm->tid] = comm->pid;
      if (comm->exec) setting_.rebirths[comm->tid].push_back(id.time_ns);
    }
  }

  void change(const SampleId& id, const CpuChange& change) {
    if (setting_.info.per_cpu && id.cpu != kNoCpu) changes_[id.cpu].push_back(change);
  }

  const Recording& recording_;
  TraceSetting& setting_;
  std::map<u32, std::vector<CpuChange>> changes_;
  std::map<u32, u32> pids_;
};

}  // namespace

std::optional<PtTraceInfo> find_trace_info(const Recording& recording) {
  for (const KeptRecord& kept : recording.side_band()) {
    if (std::optional<PtTraceInfo> info = parse_trace_info(kept.record)) return info;
  }
  return std::nullopt;
}

Result<TraceSetting> read_trace_setting(const Recording& recording) {
  std::optional<PtTraceInfo> info = find_trace_info(recording);
  std::optional<TscConversion> clock;
  for (const KeptRecord& kept : recording.side_band()) {
    if (!clock) clock = parse_time_conversion(kept.record);
  }
  if (!info) {
    return fail(fmt::format("{} has no Intel PT trace", recording.path()), "record one with -e intel_pt//u");
  }
  TraceSetting setting{.info = std::move(*info)};
  if (!setting.info.clock.valid && clock) setting.info.clock = *clock;
  for (const RecordedEvent& event : recording.events().all()) {
    if (event.attr.type == setting.info.pmu_type) setting.attr = event.attr;
  }
  if (setting.attr.use_clockid) setting.info.clock.valid = false;
  setting.timed = setting.info.clock.valid && recording.events().timed();
  read_cpu_id(recording.metadata().cpu_id, setting);
  read_filter_ranges(setting);

  SettingReader reader(recording, setting);
  PROF_TRY(recording.read_batches(1, [&](size_t /*worker*/, const Batch& batch) {
    for (const Record record : Records(batch.records)) reader.add(record);
    return true;
  }));
  reader.finish();
  return setting;
}

}  // namespace prof
