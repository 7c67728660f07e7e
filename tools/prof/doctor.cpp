// prof doctor: what works here, and how to get the rest.
#include <climits>
#include <cstdlib>

#include "base/units.h"
#include "doctor/check_output.h"
#include "prof/command.h"
#include "prof/output.h"
#include "pt/decoder_version.h"

namespace prof {
namespace {

class DoctorCommand : public Command {
 public:
  void declare(CommandLine& line) override {
    line.option("-p,--pid", "PID", "look only at the interpreter of this process",
                [this](std::string_view text) -> Status {
                  interpreters_.pid = static_cast<int>(PROF_TRY(parse_count(text, 1, INT_MAX)));
                  return {};
                });
    line.flag("-j,--json", "print a JSON object", json_);
    line.examples(R"(  prof doctor           what you can measure
  sudo prof doctor      what root can
  prof doctor -p 1234   whether that process will have its language's frames)");
  }

  Result<int> run(const Invocation& /*invocation*/) override {
    const Roots roots;
    if (const char* path = std::getenv("PATH")) interpreters_.search_path = path;
    const std::vector<CheckResult> results =
        diagnose(*make_running_kernel(), roots, libipt_version().has_value(), interpreters_);
    const auto print = json_ ? print_checks_json : print_checks;
    PROF_TRY(write_output({.page = false}, [&](Sink& out) { print(describe_machine(roots), results, out); }));
    return results.front().verdict == CheckResult::Verdict::Missing ? 1 : 0;
  }

 private:
  InterpreterChoice interpreters_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace prof
