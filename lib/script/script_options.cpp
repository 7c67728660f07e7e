#include "script/script_options.h"

#include "pt/trace_setting.h"
#include "records/generic_events.h"

namespace prof {
namespace {

bool counts_page_faults(const Attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE &&
         (attr.config == PERF_COUNT_SW_PAGE_FAULTS || attr.config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
          attr.config == PERF_COUNT_SW_PAGE_FAULTS_MAJ);
}

// Null in a recording without a trace.
const RecordedEvent* find_tracing_event(const Recording& recording) {
  const std::optional<PtTraceInfo> info = find_trace_info(recording);
  for (const RecordedEvent& event : recording.events().all()) {
    if (info && event.attr.type == info->pmu_type) return &event;
  }
  return nullptr;
}

Status lay_out_trace(const Recording& recording, const ScriptOptions& options, std::vector<EventLayout>& layouts) {
  constexpr u64 kAddressAfterPtwrite = 1 << 5;  // the term fup_on_ptw
  const RecordedEvent* tracing = find_tracing_event(recording);
  for (const RecordedEvent& event : synthesized_events(recording, options)) {
    EventLayout& layout = layouts.emplace_back();
    if (event.name.empty()) continue;
    const bool branches = event.attr.config == PERF_COUNT_HW_BRANCH_INSTRUCTIONS;
    layout.fields = PROF_TRY(options.fields.fields_of(event, recording.metadata(), false, true));
    if (branches && options.fields.keeps_hardware_defaults()) layout.fields.add({ScriptField::Addr});
    layout.stack = !branches && options.stacks && options.itrace->chain_size != 0 && layout.fields.has(ScriptField::Ip);
    layout.inlines = layout.stack && options.inlines.value_or(false);
    layout.exact_ptwrites = tracing != nullptr && (tracing->attr.config & kAddressAfterPtwrite) != 0;
  }
  return {};
}

}  // namespace

std::vector<RecordedEvent> synthesized_events(const Recording& recording, const ScriptOptions& options) {
  if (!options.itrace) return {};
  const RecordedEvent* tracing = find_tracing_event(recording);
  const Attr traced = tracing != nullptr ? tracing->attr : Attr{};
  const PtTraceInfo info = find_trace_info(recording).value_or(PtTraceInfo());
  const bool timed = info.clock.valid && (traced.config & info.tsc_mask) != 0;
  const auto make = [&](bool wanted, u32 type, u64 config) {
    RecordedEvent event;
    Attr& attr = event.attr = {};
    attr.type = type;
    attr.config = config;
    attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_ADDR;
    if (timed) attr.sample_type |= PERF_SAMPLE_TIME;
    if (std::ranges::any_of(recording.aux_chunks(), [](const AuxChunk& chunk) { return chunk.cpu != kNoCpu; })) {
      attr.sample_type |= PERF_SAMPLE_CPU;
    }
    attr.exclude_user = traced.exclude_user;
    attr.exclude_kernel = traced.exclude_kernel;
    attr.exclude_hv = traced.exclude_hv;
    attr.exclude_host = traced.exclude_host;
    attr.exclude_guest = traced.exclude_guest;
    if (wanted) event.name = type == kSynthesizedType ? "ptwrite" : describe_event(attr);
    return event;
  };
  const ItraceOptions& asked = *options.itrace;
  return {make(asked.branches || asked.calls || asked.returns, PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS),
          make(asked.samples, PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS),
          make(asked.ptwrites, kSynthesizedType, 0)};
}

Result<std::vector<EventLayout>> lay_out_events(const Recording& recording, const ScriptOptions& options) {
  const RecordedEvent* tracing = find_tracing_event(recording);
  std::vector<EventLayout> layouts;
  for (const RecordedEvent& event : recording.events().all()) {
    const bool has_chain = options.stacks && (event.attr.sample_type & PERF_SAMPLE_CALLCHAIN) != 0;
    EventLayout& layout = layouts.emplace_back();
    layout.fields = PROF_TRY(options.fields.fields_of(event, recording.metadata(), has_chain, tracing != nullptr));
    layout.stack = has_chain && layout.fields.has(ScriptField::Ip);
    layout.at_calls = (event.attr.sample_type & PERF_SAMPLE_STACK_USER) != 0;
    layout.inlines = layout.stack && options.inlines.value_or(layout.at_calls);
    layout.names_addr = layout.fields.has(ScriptField::Addr) && counts_page_faults(event.attr);
  }
  PROF_TRY(lay_out_trace(recording, options, layouts));
  return layouts;
}

}  // namespace prof
