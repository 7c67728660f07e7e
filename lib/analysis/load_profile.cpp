#include "analysis/load_profile.h"

#include "analysis/jit_recording.h"
#include "analysis/name_locations.h"
#include "analysis/sample_counter.h"
#include "analysis/stack_roots.h"
#include "base/parallel.h"
#include "base/units.h"
#include "process/replay.h"
#include "symbols/recorded_machine.h"
#include "symbols/stored_names.h"
#include "unwind/found_files.h"

namespace prof {
namespace {

// Each has its own table of entries, so more would cost memory and gain little.
constexpr size_t kMostReaders = 16;

Status check_fields(const Recording& recording, const LoadOptions& options) {
  for (const RecordedEvent& event : recording.events().all()) {
    if (is_dummy(event.attr)) continue;
    if (!options.times.empty() && !(event.attr.sample_type & PERF_SAMPLE_TIME)) {
      return fail(fmt::format("{} does not say when {} was sampled", recording.path(), event.name), "record with -T");
    }
    if ((options.cpus || options.keep_cpu) && !(event.attr.sample_type & PERF_SAMPLE_CPU)) {
      return fail(fmt::format("{} does not say on which CPU {} was sampled", recording.path(), event.name),
                  "record with --sample-cpu");
    }
  }
  return {};
}

Status count_samples(const Recording& recording, const ProcessModel& model, const LoadOptions& options,
                     const Symbolizer& symbolizer, Profile& profile) {
  ProfileTables tables(profile);
  std::optional<UnwindTables> unwind_tables;
  if (const auto architecture = find_architecture(recording.metadata().architecture)) {
    unwind_tables.emplace(*architecture, model.images(), files_found_by(symbolizer));
  }
  std::deque<SampleCounter> counters;
  const auto& events = recording.events().all();
  const bool in_order =
      std::any_of(events.begin(), events.end(), [](const RecordedEvent& event) { return carries_counts(event.attr); });
  while (counters.size() < (in_order ? 1 : std::min(usable_cpus(), kMostReaders))) {
    counters.emplace_back(recording.events(), model, options, tables, unwind_tables ? &*unwind_tables : nullptr);
  }
  PROF_TRY(recording.read_batches(counters.size(), [&](size_t worker, const Batch& batch) {
    counters[worker].add(batch);
    return true;
  }));
  u64 malformed = 0;
  for (SampleCounter& counter : counters) {
    counter.move_entries_to(profile.entries);
    malformed += counter.malformed();
  }
  if (malformed != 0) {
    profile.damage.push_back(
        {fmt::format("{}: {} had to be skipped", recording.path(), count_of(malformed, "malformed sample"))});
  }
  return {};
}

// Renumbers the entries' events, leaving out those that only track processes.
void list_events(const EventTable& events, Profile& profile) {
  std::vector<Weight> totals(events.size());
  for (const Profile::Entry& entry : profile.entries) totals[entry.event] += entry.weight;
  std::vector<u32> renumbered(events.size());
  for (size_t index = 0; index < events.size(); ++index) {
    const RecordedEvent& event = events[index];
    renumbered[index] = static_cast<u32>(profile.events.size());
    if (is_dummy(event.attr) && totals[index].samples == 0) continue;
    profile.events.push_back({event.name, event.cgroup, event.attr, totals[index]});
  }
  for (Profile::Entry& entry : profile.entries) entry.event = renumbered[entry.event];
}

Result<Profile> load_with(const Recording& recording, const LoadOptions& options, std::optional<JitNames> jit) {
  const Metadata& metadata = recording.metadata();
  Profile profile{.lost = recording.survey().lost,
                  .kernel_hidden = metadata.kernel_hidden,
                  .notices = metadata.notices,
                  .damage = recording.survey().damage};
  const ProcessModel model = replay_side_band(recording, jit ? jit->changes() : std::span<const CodeChange>());
  RecordedMachine machine = recorded_machine(metadata, recording.survey().modified_ns);
  machine.kernel_build_id = model.images()[ImageTable::kKernel].build_id;
  const Symbolizer symbolizer(options.symbols, machine);
  PROF_TRY(count_samples(recording, model, options, symbolizer, profile));
  if (!jit) {
    // Only the samples say which of the JIT's entries matter. If those replaced each other, they are counted again.
    jit = find_jit_names(recording, machine, options.symbols.roots, model.images(), profile.locations);
    if (!jit->changes().empty()) return load_with(recording, options, std::move(jit));
  }
  profile.notices.insert(profile.notices.end(), jit->notices().begin(), jit->notices().end());
  list_events(recording.events(), profile);

  const RecordedNames names(recording.attachments(), options.symbols, symbolizer);
  name_locations(profile, model.images(), [&](const Image& image, std::span<const u64> offsets) {
    return image.is_jit() ? jit->name(image.pid, offsets, options.symbols.lines) : names.name(image, offsets);
  });
  judge_walked_stacks(profile);
  return profile;
}

}  // namespace

Result<Profile> load_profile(const Recording& recording, const LoadOptions& options) {
  PROF_TRY(check_fields(recording, options));
  return load_with(recording, options, stored_jit_names(recording));
}

}  // namespace prof
