#include "session/describe.h"

#include "base/file.h"
#include "base/units.h"
#include "elf/build_id.h"
#include "events/ibs_rules.h"
#include "host/kernel_layout.h"
#include "host/machine.h"
#include "perfdata/features.h"

namespace prof {
namespace {

void add_events(const EventSet& events, Metadata& metadata) {
  for (const OpenEvent& event : events.events()) {
    if (event.spec.twin_of) {
      for (const Counter& counter : event.counters) metadata.events[*event.spec.twin_of].ids.push_back(counter.id);
      continue;
    }
    const auto index = static_cast<u32>(metadata.events.size());
    RecordedEvent& stored = metadata.events.emplace_back();
    stored = {event.spec.attr, {}, event.spec.name, event.spec.cgroup ? event.spec.cgroup->path : ""};
    for (const Counter& counter : event.counters) stored.ids.push_back(counter.id);
    metadata.kernel_hidden |= event.kernel_hidden;
    if (!event.spec.in_group) continue;
    if (metadata.groups.empty() || metadata.groups.back().leader + metadata.groups.back().members != index) {
      metadata.groups.push_back({"{anon_group}", index - 1, 1});
    }
    ++metadata.groups.back().members;
  }
}

void add_machine(const Roots& roots, Metadata& metadata) {
  Machine machine = describe_machine(roots);
  metadata.hostname = std::move(machine.hostname);
  metadata.kernel_release = std::move(machine.kernel_release);
  metadata.architecture = std::move(machine.architecture);
  metadata.cpu_description = std::move(machine.cpu_description);
  metadata.cpu_id = std::move(machine.cpu_id);
  metadata.cpus_available = std::max(machine.possible_cpus, metadata.cpus_online);
  metadata.memory_kb = machine.memory_kb;

  const auto add_build_id = [&](std::string path, Buffer id, u16 cpu_mode) {
    if (!id.empty()) metadata.build_ids.push_back({std::move(path), std::move(id), cpu_mode});
  };
  add_build_id("[kernel.kallsyms]", kernel_build_id(roots), PERF_RECORD_MISC_KERNEL);
  add_build_id("[vdso]", vdso_build_id(), PERF_RECORD_MISC_USER);
  for (const KernelModule& module : read_kernel_modules(roots)) {
    add_build_id(fmt::format("[{}]", module.name), module_build_id(roots, module.name), PERF_RECORD_MISC_KERNEL);
  }
}

// perf learns from this, and not from the samples, which encodings their registers have.
void add_ibs_capabilities(const EventSet& events, std::span<const Pmu> pmus, Metadata& metadata) {
  constexpr std::string_view kZen4 = "zen4_ibs_extensions";
  const auto uses_ibs = [](const OpenEvent& event) { return is_ibs(event.spec); };
  if (std::none_of(events.events().begin(), events.events().end(), uses_ibs)) return;
  for (const Pmu& pmu : pmus) {
    if (pmu.name != kIbsOp) continue;
    if (const auto value = read_line(fmt::format("{}/caps/{}", pmu.directory, kZen4)))
      set_pmu_capability(metadata, pmu.name, kZen4, *value);
  }
}

}  // namespace

Result<Metadata> describe_recording(const EventSet& events, const RecordOptions& options, const Target& target,
                                    EventCatalog& catalog) {
  Metadata metadata{.recorder_version = "prof " PROF_VERSION,
                    .cpus_online = static_cast<u32>(target.online.size()),
                    .command_line = options.command_line};
  const RunOptions& run = options.measurement.run;
  metadata.extent = {.target = target.kind == Target::Kind::Launched   ? RunExtent::Target::Command
                               : target.kind == Target::Kind::Attached ? RunExtent::Target::Tasks
                                                                       : RunExtent::Target::Cpus,
                     .partial = run.delayed() || !run.control.empty()};
  add_events(events, metadata);
  add_machine(catalog.roots(), metadata);
  for (const Pmu& pmu : catalog.pmus()) metadata.pmu_types.emplace_back(pmu.name, pmu.type);
  add_ibs_capabilities(events, catalog.pmus(), metadata);

  std::vector<u64> tracepoints;
  for (const RecordedEvent& event : metadata.events) {
    if (event.attr.type == PERF_TYPE_TRACEPOINT) tracepoints.push_back(event.attr.config);
  }
  if (!tracepoints.empty()) metadata.tracing_data = PROF_TRY(PROF_TRY(catalog.tracefs())->tracing_data(tracepoints));

  const u64 wall_ns = clock_ns(CLOCK_REALTIME);
  metadata.started_unix_s = wall_ns / kNsPerSecond;
  if (const Attr& attr = metadata.events[0].attr; attr.use_clockid) {
    metadata.clock_reference = {static_cast<u32>(attr.clockid), wall_ns, clock_ns(attr.clockid)};
    timespec resolution{};
    ::clock_getres(attr.clockid, &resolution);
    metadata.clock_resolution_ns = resolution.tv_nsec;
  }
  return metadata;
}

}  // namespace prof
