#include "prof/memory_report.h"

#include "prof/command.h"
#include "symbols/debuginfod.h"
#include "views/memory_view.h"

namespace prof {

Result<int> report_memory(const Recording& recording, ProfileInput input, const ReportOptions& options,
                          const MemoryReportFlags& flags, bool json, const OutputOptions& output,
                          const std::function<void(Sink&)>& write_header) {
  if (options.grouping.children || options.grouping.keys != Grouping().keys || !options.separator.empty() ||
      input.merge_hybrid) {
    return fail_usage("--mem has tables of its own",
                      "leave out -s, -t, --children and --hybrid-merge; --json gives every row to a script");
  }
  input.load.symbols.inlines &= !input.filter.symbols.empty();
  const LoadOptions load = PROF_TRY(resolve_load_options(recording, input));
  const MemoryProfile memory = PROF_TRY(load_memory_profile(recording, load, input.filter));
  if (load.symbols.debuginfod) tell(load.symbols.debuginfod->notices());
  std::vector<Notice> notices = memory.filtered.unmatched;
  if (memory.profile.entries.empty() && notices.empty())
    notices.push_back(PROF_TRY(explain_no_samples(recording, load)));
  const MemoryViewOptions view{flags.percent_limit, options.relative, options.full_names, options.quiet};
  PROF_TRY(write_output(output, [&](Sink& out) {
    write_header(out);
    (json ? write_memory_json : write_memory_text)(out, memory, view);
  }));
  if (!options.quiet) tell(notices);
  return finish_reading(memory.profile.damage);
}

}  // namespace prof
