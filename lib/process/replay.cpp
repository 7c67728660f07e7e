#include "process/replay.h"

namespace prof {

ProcessModel empty_model(const Metadata& metadata) {
  ProcessModel model;
  for (const BuildIdEntry& entry : metadata.build_ids) {
    if (entry.cpu_mode == PERF_RECORD_MISC_GUEST_KERNEL || entry.cpu_mode == PERF_RECORD_MISC_GUEST_USER) continue;
    model.images().set_build_id(entry.path, entry.id);
  }
  // A recorder that may sample the kernel is not always allowed to learn where it is.
  const auto samples_kernel = [](const RecordedEvent& event) {
    return !event.attr.exclude_kernel && !is_dummy(event.attr);
  };
  if (std::any_of(metadata.events.begin(), metadata.events.end(), samples_kernel)) {
    model.apply(MapRecord{.size = ~u64{0}, .path = "[kernel.kallsyms]", .cpu_mode = PERF_RECORD_MISC_KERNEL}, 0);
  }
  return model;
}

void visit_side_band(const Recording& recording, const std::function<void(const Sideband&, u64 when)>& visit) {
  const EventTable& events = recording.events();
  std::vector<std::pair<u64, Record>> ordered;
  for (const KeptRecord& kept : recording.side_band()) {
    const u64 when = events.timed() ? events.sample_id(kept.record).time_ns : kept.position;
    ordered.emplace_back(when == ~u64{0} ? 0 : when, kept.record);
  }
  std::stable_sort(ordered.begin(), ordered.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  for (const auto& [when, record] : ordered) {
    if (const std::optional<Sideband> parsed = parse_sideband(record)) visit(*parsed, when);
  }
}

ProcessModel replay_side_band(const Recording& recording, std::span<const CodeChange> changes) {
  ProcessModel model = empty_model(recording.metadata());
  auto change = changes.begin();
  visit_side_band(recording, [&](const Sideband& record, u64 when) {
    while (change != changes.end() && change->when < when) model.apply(*change++);
    model.apply(record, when);
  });
  while (change != changes.end()) model.apply(*change++);
  return model;
}

}  // namespace prof
