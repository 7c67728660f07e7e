// prof stat: counts events, and writes the counts to stderr or a file.
#include <fcntl.h>
#include <langinfo.h>
#include <unistd.h>

#include <climits>
#include <clocale>
#include <ctime>

#include "base/text.h"
#include "base/units.h"
#include "counting/output.h"
#include "counting/prometheus_file.h"
#include "counting/results_file.h"
#include "counting/session.h"
#include "prof/command.h"
#include "prof/measurement_flags.h"

namespace prof {
namespace {

constexpr std::string_view kExamples = R"(  prof stat -- make                          count a command and its children
  prof stat -r 10 -- ./benchmark             the mean of ten runs, with its standard error
  prof stat -a -G web,,db -- sleep 1         two cgroups and the whole machine
  prof stat -p 812 --per-thread --duration 5 each thread of a running process
  prof stat -e 'syscalls:sys_enter_*' -- ls  count every system call
  prof stat -a -I 1000 -j -o counts.json     JSON lines, every second)";

std::string id_list(const std::vector<int>& ids) {
  std::string text;
  for (const int id : ids) text += fmt::format("{}{}", text.empty() ? "" : ",", id);
  return text;
}

std::string subject_of(const TargetRequest& target) {
  if (!target.pids.empty()) return fmt::format("process id '{}'", id_list(target.pids));
  if (!target.tids.empty()) return fmt::format("thread id '{}'", id_list(target.tids));
  if (target.cpus) return fmt::format("'CPU(s) {}'", format_cpu_list(*target.cpus));
  return fmt::format("'{}'", target.all_cpus || target.command.empty() ? "system wide" : join(target.command, " "));
}

bool locale_groups_digits() {
  const locale_t locale = ::newlocale(LC_NUMERIC_MASK, "", nullptr);
  if (locale == nullptr) return false;
  const bool groups = *::nl_langinfo_l(THOUSEP, locale) != '\0';
  ::freelocale(locale);
  return groups;
}

Result<u64> parse_interval(std::string_view text) {
  const u64 interval_ns = PROF_TRY(parse_duration_ns(text, kNsPerMs));
  if (interval_ns < kNsPerMs) return fail("the shortest interval is 1 ms");
  return interval_ns;
}

Result<std::string> parse_separator(std::string_view text) {
  if (text.empty() || text.find_first_of("\"\n") != std::string_view::npos) {
    return fail("the separator cannot be empty, or hold a double quote or a newline");
  }
  return std::string(text == "\\t" ? "\t" : text);
}

Result<int> parse_descriptor(std::string_view text) {
  const int fd = static_cast<int>(PROF_TRY(parse_count(text, 0, INT_MAX)));
  const int flags = ::fcntl(fd, F_GETFL);
  if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) {
    return fail(fmt::format("descriptor {} is not open for writing", fd));
  }
  return fd;
}

class StatCommand : public Command, private CountingListener {
 public:
  void declare(CommandLine& line) override {
    declare_measurement_flags(line, options_.measurement);
    declare_counting(line);
    declare_output(line);
    line.examples(kExamples);
  }

  Result<int> run(const Invocation& invocation) override {
    options_.measurement.target.command = invocation.operands;
    if (json_ && separator_) return fail_usage("-j and -x cannot go together");
    if (path_ && log_fd_) return fail_usage("-o and --log-fd cannot go together");
    writer_ = make_writer();
    if (prometheus_path_) PROF_TRY(prepare_prometheus(*prometheus_path_));
    if (path_ && *path_ != "-") file_.emplace(PROF_TRY(ResultsFile::open(*path_, append_)));
    out_.emplace(file_ ? file_->fd() : log_fd_.value_or(STDERR_FILENO));
    const int exit_status = PROF_TRY(count_events(options_, *make_running_kernel(), Roots(), *this));
    if (file_) PROF_TRY(file_->close());
    return exit_status == 0 && prometheus_ && prometheus_->is_behind() ? 1 : exit_status;
  }

 private:
  void declare_counting(CommandLine& line) {
    line.section("Counting");
    line.flag("-d,--detailed", "add cache events; twice for TLBs, three times for prefetches",
              [this] { ++options_.detail; });
    line.flag("-n,--null", "count no events; only time the command", options_.no_events);
    line.option("-r,--repeat", "N", "show the mean of N runs and its standard error; 0 runs until interrupted",
                store_parsed(options_.runs, [](std::string_view text) { return parse_count(text, 0, INT_MAX); }));
    line.option("-I,--interval-print", "MS", "show the counts of every MS milliseconds",
                store_parsed(options_.interval_ns, parse_interval));
    line.option(
        "--interval-count", "N", "stop after N intervals",
        store_parsed(options_.interval_limit, [](std::string_view text) { return parse_count(text, 1, INT_MAX); }));
    line.option("--timeout", "MS", "--duration, in milliseconds",
                store_parsed(options_.measurement.run.duration_ns, parse_interval));
    line.flag("--no-scale", "show multiplexed counts as they were read", output_.scaled, false);

    const auto aggregation = [&](std::string_view names, std::string_view help, Aggregation by) {
      line.flag(names, help, [this, by] { options_.aggregation = output_.aggregation = by; });
    };
    aggregation("-A,--no-aggr", "a row for each CPU", Aggregation::Cpu);
    aggregation("--per-core", "a row for each core", Aggregation::Core);
    aggregation("--per-die", "a row for each die", Aggregation::Die);
    aggregation("--per-socket", "a row for each socket", Aggregation::Socket);
    aggregation("--per-thread", "a row for each thread of -p, -t or -a", Aggregation::Thread);
  }

  void declare_output(CommandLine& line) {
    line.section("Output");
    line.option("-o,--output", "FILE", "write the results to FILE instead of stderr",
                store_parsed(path_, [](std::string_view text) { return Result<std::string>(text); }));
    line.flag("--append", "add to the end of FILE", append_);
    line.option("--log-fd", "FD", "write the results to this descriptor", store_parsed(log_fd_, parse_descriptor));
    line.option("-x,--field-separator", "SEP", "write columns with SEP between them",
                store_parsed(separator_, parse_separator));
    line.flag("-j,--json-output,--json", "write a JSON object on each line", json_);
    line.option("--prometheus", "FILE", "with -I, also keep the running totals in FILE, for node-exporter",
                store_parsed(prometheus_path_, [](std::string_view text) { return Result<std::string>(text); }));
    line.flag("-B,--big-num", "group the table's digits in threes, whatever the locale",
              [this] { group_digits_ = true; });
    line.flag("--no-big-num", "never group digits", [this] { group_digits_ = false; });
  }

  std::unique_ptr<PeriodWriter> make_writer() const {
    if (json_) return make_json_writer(output_);
    if (separator_) return make_csv_writer(output_, *separator_);
    return make_table_writer(output_, subject_of(options_.measurement.target),
                             group_digits_ ? *group_digits_ : locale_groups_digits());
  }

  Status prepare_prometheus(const std::string& path) {
    if (!options_.interval_ns) return fail_usage("--prometheus needs -I", "-I 10000 rewrites the file every 10 s");
    if (path_ == path) return fail_usage("-o and --prometheus cannot name the same file");
    prometheus_.emplace(PROF_TRY(PrometheusFile::prepare(path, output_, *options_.interval_ns)));
    if (!path.ends_with(".prom")) tell({fmt::format("node-exporter will ignore {}: it reads only *.prom", path)});
    return {};
  }

  Status started() override {
    if (!file_) return {};
    PROF_TRY(file_->begin());
    if (json_) return {};
    const std::time_t now = std::time(nullptr);
    char date[26];
    out_->print("# started on {}\n", ::ctime_r(&now, date));
    return {};
  }

  void notice(const Notice& notice) override { tell(notice); }

  Status period(const Period& period) override {
    if (prometheus_) tell(prometheus_->update(period));
    writer_->write(period, *out_);
    const Status written = out_->flush();
    if (written) return {};
    return fail_errno(written.error().errno_value, "cannot write the results" + (file_ ? " to " + *path_ : ""));
  }

  CountingOptions options_;
  StatFormat output_;
  std::optional<std::string> path_;
  std::optional<std::string> prometheus_path_;
  std::optional<int> log_fd_;
  std::optional<std::string> separator_;
  std::optional<bool> group_digits_;
  bool append_ = false;
  bool json_ = false;

  std::unique_ptr<PeriodWriter> writer_;
  std::optional<ResultsFile> file_;
  std::optional<PrometheusFile> prometheus_;
  std::optional<Sink> out_;
};

}  // namespace

std::unique_ptr<Command> make_stat_command() { return std::make_unique<StatCommand>(); }

}  // namespace prof
