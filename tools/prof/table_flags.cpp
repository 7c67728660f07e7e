#include "prof/table_flags.h"

namespace prof {

void declare_row_flags(CommandLine& line, ReportOptions& options) {
  line.option("-s,--sort", "KEYS",
              "group by comm, pid, tid, dso, sym, srcline, srcfile, cpu, cgroup,\nstate or host (default comm,dso,sym)",
              store_parsed(options.grouping.keys, parse_sort_keys));
  line.suggest(sort_key_names());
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
