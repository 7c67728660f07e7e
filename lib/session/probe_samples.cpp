#include "session/probe_samples.h"

#include "session/bpf_output.h"
#include "session/sampling_plan.h"

namespace prof {
namespace {

// To walk and copy a stack.
constexpr u64 kProbeSampleNs = 4000;

struct ProbeOutputs {
  std::vector<BpfOutput> outputs;  // by position among the probes' events, as are the rest
  std::vector<u64> periods;
  Fd hits_since_sample;  // on each CPU

  void write_sample(bpf::Assembler& code, size_t position, bpf::Label done) const {
    using namespace bpf;
    code.store(U32, {Fp, -4}, static_cast<i32>(position));
    if (periods[position] > 1) {
      code.look_up(hits_since_sample, {Fp, -4}, done);
      code.load(U64, R1, {R0});
      code.add(R1, 1);
      code.move_wide(R2, periods[position]);
      code.remainder(R1, R2);
      code.store(U64, {R0}, R1);
      code.jump_if(R1, If::NotEqual, 0, done);
    }
    code.move(R1, R6);
    code.move_map(R2, outputs[position].map());
    code.move_wide(R3, BPF_F_CURRENT_CPU);
    code.move_address(R4, {Fp, -4});
    code.move(R5, 0);
    code.call(BPF_FUNC_perf_event_output);
  }
};

}  // namespace

Result<std::unique_ptr<ProbeEvents>> plan_probe_samples(std::vector<EventSpec>& specs, const RecordOptions& options,
                                                        Target target, Kernel& kernel, const Roots& roots) {
  for (size_t index = 0; index < specs.size(); ++index) {
    EventSpec& spec = specs[index];
    if (!spec.probe) continue;
    if (is_grouped(specs, index))
      return fail_usage(fmt::format("{} cannot be sampled in a group", spec.name), "give it outside the braces");
    if (options.sampling.sampled == SamplingOptions::Levels::Kernel)
      return fail_usage(fmt::format("{} is only ever hit in user space", spec.name), "leave out --all-kernel");
    spec.attr.config = PERF_COUNT_SW_BPF_OUTPUT;
    if (spec.attr.sample_period == 0) spec.attr.sample_period = options.sampling.period.value_or(1);
    // A program cannot write to an event that tasks inherit.
    spec.whole_machine = target.kind != Target::Kind::CpuWide;
  }
  target.inherit = target.inherit && target.samples_inherit;
  return ProbeEvents::find(specs, options.measurement, target, kernel, roots);
}

Status take_probe_samples(ProbeEvents& probes, const EventSet& events) {
  const auto shared = std::make_shared<ProbeOutputs>();
  for (const size_t event : probes.events()) {
    shared->outputs.push_back(PROF_TRY(BpfOutput::create(events, event)));
    shared->periods.push_back(events.events()[event].spec.attr.sample_period);
  }
  shared->hits_since_sample = PROF_TRY(
      bpf::make_map(BPF_MAP_TYPE_PERCPU_ARRAY, "prof_periods", sizeof(u32), sizeof(u64), shared->periods.size()));
  probes.add_chore([shared]() -> Status {
    for (BpfOutput& output : shared->outputs) PROF_TRY(output.keep_up());
    return {};
  });
  return probes.attach(std::bind_front(&ProbeOutputs::write_sample, shared),
                       kProbeSampleNs / std::ranges::min(shared->periods));
}

}  // namespace prof
