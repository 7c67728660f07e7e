#include "prof/table_flags.h"

namespace prof {

void declare_row_flags(CommandLine& line, ReportOptions& options, std::optional<std::string>* sort_text) {
  line.option(
      "-s,--sort", "KEYS",
      std::string(
          "group by comm, pid, tid, dso, sym, srcline, srcfile, cpu, cgroup,\nstate or host (default comm,dso,sym)") +
          (sort_text ? ";\na tracepoint also by trace (its default), trace_fields or [EVENT.]FIELD" : ""),
      [&options, sort_text](std::string_view text) -> Status {
        if (sort_text) {
          *sort_text = text;
        } else {
          options.grouping.keys = PROF_TRY(parse_sort_keys(text));
        }
        return {};
      });
  std::vector<std::string> names = sort_key_names();
  if (sort_text) names.insert(names.end(), {"trace", "trace_fields"});
  line.suggest(names);
  line.flag("--children", "count a sample for its callers too", options.grouping.children);
  line.flag("--no-children", "count it only where it fell (the default)", options.grouping.children, false);
  line.option("--percentage", "OF", "absolute (the default): shares of all samples; relative: of those chosen",
              [&options](std::string_view text) -> Status {
                options.relative = text == "relative";
                if (options.relative || text == "absolute") return {};
                return fail_usage(fmt::format("'{}' is not absolute or relative", text));
              });
  line.flag("--full-names", "show C++ and Rust names whole, with parameters and template arguments",
            options.full_names);
  line.flag("-n,--show-nr-samples", "add a column of sample counts", options.show_samples);
  line.flag("--show-total-period", "add a column of event counts", options.show_period);
}

}  // namespace prof
