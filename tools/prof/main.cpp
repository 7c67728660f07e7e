// Chooses the command, and turns its outcome into a message and an exit status.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <new>

#include "base/sink.h"
#include "base/text.h"
#include "prof/command.h"
#include "prof/completion.h"
#include "prof/output.h"
#include "prof/version.h"
#include "push/converter.h"

namespace prof {

std::unique_ptr<Command> make_stat_command();
std::unique_ptr<Command> make_record_command();
std::unique_ptr<Command> make_report_command();
std::unique_ptr<Command> make_annotate_command();
std::unique_ptr<Command> make_diff_command();
std::unique_ptr<Command> make_top_command();
std::unique_ptr<Command> make_latency_command();
std::unique_ptr<Command> make_agent_command();
std::unique_ptr<Command> make_script_command();
std::unique_ptr<Command> make_export_command();
std::unique_ptr<Command> make_list_command();
std::unique_ptr<Command> make_doctor_command();

namespace {

struct CommandEntry {
  std::string_view name;
  std::string_view summary;
  std::unique_ptr<Command> (*make)();
};

const CommandEntry kCommands[] = {
    {"stat", "count events in a command, a process, cgroups or the whole machine", make_stat_command},
    {"record", "sample events and call stacks into a recording", make_record_command},
    {"report", "show where a recording's samples fell, and who called that code", make_report_command},
    {"annotate", "show which instructions and source lines of a function its samples fell on", make_annotate_command},
    {"diff", "show what got slower or faster between recordings, beyond noise", make_diff_command},
    {"top", "show where the time goes now, refreshed every few seconds", make_top_command},
    {"latency", "time each call of a function, between static probes, or of system calls", make_latency_command},
    {"agent", "sample for good, at little cost, and keep the history in a folder", make_agent_command},
    {"script", "print a recording's samples one by one, as perf script does", make_script_command},
    {"export", "write a recording in a format that other tools open", make_export_command},
    {"list", "show the events that this machine offers", make_list_command},
    {"doctor", "say what works on this machine, and how to get the rest", make_doctor_command},
};

std::string overview() {
  std::string text = "prof: a profiler for Linux\n\nUsage: prof COMMAND [options]\n\nCommands:\n";
  for (const CommandEntry& entry : kCommands) text += fmt::format("  {:<10}{}\n", entry.name, entry.summary);
  return text + R"(
Examples:
  prof record -- ./server --port 8080   sample a command, with call stacks
  prof report                           show the result
  prof stat -a -G web,db -- sleep 1     count events in two cgroups

'prof COMMAND --help' describes a command, and 'prof --version' this build.
)";
}

Result<int> print(std::string_view text) {
  PROF_TRY(write_output({.page = false}, [&](Sink& out) { out.write(text); }));
  return 0;
}

Result<const CommandEntry*> find_command(const std::string& name) {
  std::vector<std::string> names;
  for (const CommandEntry& entry : kCommands) {
    if (entry.name == name) return &entry;
    names.emplace_back(entry.name);
  }
  const auto nearest = nearest_name(name, names);
  return fail_usage(fmt::format("there is no command '{}'", name),
                    nearest ? fmt::format("did you mean '{}'?", *nearest) : "the commands are " + join(names, ", "));
}

// `words` follow "prof", and the last is being typed.
std::string complete_words(std::span<const std::string> words) {
  Completion completion;
  if (words.size() == 1 || (words.size() == 2 && words[0] == "help")) {
    for (const CommandEntry& entry : kCommands)
      completion.candidates.push_back({std::string(entry.name), std::string(entry.summary)});
    if (words[0].starts_with('-'))
      completion.candidates = {{"--help", "list the commands"}, {"--version", "describe this build"}};
  } else if (const Result<const CommandEntry*> entry = find_command(words[0])) {
    const std::unique_ptr<Command> command = (*entry)->make();
    CommandLine line((*entry)->name, (*entry)->summary);
    command->declare(line);
    completion = complete(line, words.subspan(1));
  }
  return format_completion(completion, words.back());
}

Result<int> dispatch(std::vector<std::string> argv) {
  // perf takes this one before the command.
  if (argv.size() > 2 && argv[1] == "--buildid-dir") {
    ::setenv("PERF_BUILDID_DIR", argv[2].c_str(), 1);
    argv.erase(argv.begin() + 1, argv.begin() + 3);
  }
  if (argv.size() < 2) {
    Sink(STDERR_FILENO).write(overview());
    return 2;
  }
  if (argv[1] == "help" && argv.size() > 2) argv = {argv[0], argv[2], "--help"};
  if (argv[1] == "help" || argv[1] == "--help" || argv[1] == "-h") return print(overview());
  if (argv[1] == "version" || argv[1] == "--version" || argv[1] == "-v") return print(describe_build());
  if (argv[1] == "--complete" && argv.size() > 2) return print(complete_words(std::span(argv).subspan(2)));
  if (argv[1] == Converter::kFlag && argv.size() == 3) return Converter::serve(argv[2], STDOUT_FILENO);

  const CommandEntry& entry = *PROF_TRY(find_command(argv[1]));
  const std::unique_ptr<Command> command = entry.make();
  CommandLine line(entry.name, entry.summary);
  command->declare(line);
  CommandLine::Parsed parsed = PROF_TRY(line.parse(std::span(argv).subspan(2)));
  if (parsed.wants_help) return print(line.help());
  return command->run({std::move(argv), std::move(parsed.operands)});
}

// A closed pipe and a file size limit become errors from write(). A handler, unlike SIG_IGN, ends at exec, so a
// workload starts with the dispositions that prof was given.
void survive(int signal_number) {
  struct sigaction action {};
  if (::sigaction(signal_number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) return;
  action.sa_handler = [](int /*signal*/) {};
  action.sa_flags = SA_RESTART;
  ::sigaction(signal_number, &action, nullptr);
}

// Were a standard descriptor closed, the next file opened would take its number, and messages would land in it.
void reserve_standard_descriptors() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
}

}  // namespace
}  // namespace prof

int main(int argc, char** argv) {
  prof::reserve_standard_descriptors();
  prof::survive(SIGPIPE);
  prof::survive(SIGXFSZ);
  try {
    const prof::Result<int> status = prof::dispatch({argv, argv + argc});
    if (status) return *status;
    const prof::Error& error = status.error();
    prof::tell({error.message, error.remedy});
    return error.exit_status;
  } catch (const std::bad_alloc&) {
    prof::tell({"out of memory"});
  } catch (const std::exception& error) {
    prof::tell({error.what()});
  }
  return 1;
}
