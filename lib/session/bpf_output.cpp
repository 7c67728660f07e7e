#include "session/bpf_output.h"

#include <bpf/bpf.h>

#include "runtimes/bpf_assembler.h"

namespace prof {

EventSpec bpf_output_event(std::string name, size_t typed_position) {
  EventSpec spec{.name = std::move(name), .levels_given = true, .typed_position = typed_position};
  spec.attr.type = PERF_TYPE_SOFTWARE;
  spec.attr.config = PERF_COUNT_SW_BPF_OUTPUT;
  spec.attr.sample_period = 1;
  spec.whole_machine = true;
  return spec;
}

Result<BpfOutput> BpfOutput::create(const EventSet& events, size_t event) {
  size_t cpus = 1;
  for (const Counter& counter : events.events()[event].counters)
    cpus = std::max(cpus, static_cast<size_t>(cpu_of(counter.scope).value_or(0)) + 1);
  BpfOutput output(
      events, event,
      PROF_TRY(bpf::make_map(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "prof_output", sizeof(u32), sizeof(u32), cpus)));
  PROF_TRY(output.connect());
  return output;
}

Status BpfOutput::keep_up() { return events_->former_counters() == connected_ ? Status() : connect(); }

Status BpfOutput::connect() {
  connected_ = events_->former_counters();
  for (const Counter& counter : events_->events()[event_].counters) {
    const int cpu = cpu_of(counter.scope).value_or(0);
    const int descriptor = counter.fd.get();
    if (const int error = counter.retired ? 0 : ::bpf_map_update_elem(map_.get(), &cpu, &descriptor, BPF_ANY))
      return fail_errno(-error, fmt::format("cannot let a BPF program take samples on CPU {}", cpu));
  }
  return {};
}

}  // namespace prof
