#include "script/script_options.h"

namespace prof {
namespace {

bool counts_page_faults(const Attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE &&
         (attr.config == PERF_COUNT_SW_PAGE_FAULTS || attr.config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
          attr.config == PERF_COUNT_SW_PAGE_FAULTS_MAJ);
}

}  // namespace

Result<std::vector<EventLayout>> lay_out_events(const Recording& recording, const ScriptOptions& options) {
  std::vector<EventLayout> layouts;
  for (const RecordedEvent& event : recording.events().all()) {
    const bool has_chain = options.stacks && (event.attr.sample_type & PERF_SAMPLE_CALLCHAIN) != 0;
    EventLayout& layout = layouts.emplace_back();
    layout.fields = PROF_TRY(options.fields.fields_of(event, recording.metadata(), has_chain));
    layout.stack = has_chain && layout.fields.has(ScriptField::Ip);
    layout.at_calls = (event.attr.sample_type & PERF_SAMPLE_STACK_USER) != 0;
    layout.inlines = layout.stack && options.inlines.value_or(layout.at_calls);
    layout.names_addr = layout.fields.has(ScriptField::Addr) && counts_page_faults(event.attr);
  }
  return layouts;
}

}  // namespace prof
