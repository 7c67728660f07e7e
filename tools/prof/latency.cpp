// prof latency: how long each call of a function, each span between two static probes or each system call takes.
#include <algorithm>

#include "base/text.h"
#include "base/typed_text.h"
#include "prof/command.h"
#include "prof/latency_output.h"
#include "prof/latency_recording.h"
#include "prof/measurement_flags.h"
#include "prof/output.h"
#include "views/slow_calls_view.h"

namespace prof {
namespace {

// "START,END". A file that is given for only one of them holds for both.
Result<std::pair<std::string, std::string>> parse_probe_pair(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, ',');
  if (parts.size() != 2 || trim(parts[0]).empty() || trim(parts[1]).empty())
    return fail("it takes two probes with a comma between them", "for example --usdt query__start,query__done");
  std::string start(trim(parts[0]));
  std::string end(trim(parts[1]));
  const size_t start_file = start.find('@');
  const size_t end_file = end.find('@');
  if (start_file == std::string::npos && end_file != std::string::npos) start += end.substr(end_file);
  if (start_file != std::string::npos && end_file == std::string::npos) end += start.substr(start_file);
  return std::pair(start, end);
}

class LatencyCommand : public Command {
 public:
  void declare(CommandLine& line) override {
    line.section("What to time");
    line.option("-f,--function", "NAME[@FILE]", "a function, by name or glob; may be repeated",
                [this](std::string_view text) -> Status {
                  if (trim(text).empty()) return fail("the name is empty");
                  options_.functions.emplace_back(trim(text));
                  return {};
                });
    line.option("--usdt", "START,END", "from one static probe to another on the same thread; may be repeated",
                [this](std::string_view text) -> Status {
                  options_.probe_pairs.push_back(PROF_TRY(parse_probe_pair(text)));
                  return {};
                });
    line.optional("--syscalls", "NAMES", "system calls: all, or some, as in --syscalls=openat,read", false,
                  [this](std::optional<std::string_view> list) { return add_system_calls(list); });
    declare_target_and_timing(line, options_.measurement);
    line.flag("--json", "print JSON; the command's own output then goes to standard error", json_);
    recording_.declare(line);
    line.examples(R"(  prof latency -f parse_header -- ./server          time a function in a command
  prof latency --syscalls -p 1234 --duration 10     time a process's system calls
  prof latency -f serve --slower-than 10ms -p 1234  show why its slow calls were slow
  prof latency --usdt query__start,query__done -a -G postgresql.service
)");
  }

  Result<int> run(const Invocation& invocation) override {
    if (options_.functions.empty() && options_.probe_pairs.empty() && !options_.system_calls)
      return fail_usage("nothing was chosen to be timed", "give -f FUNCTION, --usdt START,END or --syscalls");
    if (all_system_calls_) options_.system_calls->clear();
    options_.measurement.target.command = invocation.operands;
    options_.measurement.run.stdout_to_stderr = json_;
    PROF_TRY(refuse_names_as_command(invocation));
    const LatencyRecording::Outcome outcome = PROF_TRY(recording_.run(options_, invocation));
    const auto write_slow = [&](auto& to) {
      if (outcome.slow) write_slow_calls(to, *outcome.slow, outcome.result.unsent);
    };
    PROF_TRY(write_output({.page = false}, [&](Sink& out) {
      if (json_) return write_latency_json(out, outcome.result, write_slow);
      write_latency_text(out, outcome.result);
      write_slow(out);
    }));
    return outcome.exit_status;
  }

 private:
  Status add_system_calls(std::optional<std::string_view> list) {
    if (!options_.system_calls) options_.system_calls.emplace();
    all_system_calls_ |= !list;
    if (!list) return {};
    if (split_list(*list).empty()) return fail("the list of system calls is empty", "--syscalls alone times them all");
    for (const std::string_view typed : split_list(*list)) {
      std::string& name = options_.system_calls->emplace_back(typed);
      std::ranges::transform(name, name.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    }
    return {};
  }

  // "--syscalls sync -p 812" would otherwise run sync.
  static Status refuse_names_as_command(const Invocation& invocation) {
    const std::vector<std::string>& words = invocation.operands;
    if (words.empty() || invocation.argv[invocation.argv.size() - words.size() - 1] != "--syscalls") return {};
    const std::vector<std::string_view> typed = split_list(words[0]);
    if (typed.empty() || !route_system_calls(std::vector<std::string>(typed.begin(), typed.end()), 0)) return {};
    return fail_usage(fmt::format("'{}' could name system calls or a command", words[0]),
                      fmt::format("write --syscalls={0} or --syscalls -- {0}", words[0]));
  }

  LatencyOptions options_;
  LatencyRecording recording_;
  bool all_system_calls_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_latency_command() { return std::make_unique<LatencyCommand>(); }

}  // namespace prof
