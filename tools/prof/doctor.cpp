// prof doctor: what works here, and how to get the rest.
#include "doctor/check_output.h"
#include "prof/command.h"
#include "prof/output.h"
#include "pt/decoder_version.h"

namespace prof {
namespace {

class DoctorCommand : public Command {
 public:
  void declare(CommandLine& line) override {
    line.flag("-j,--json", "print a JSON object", json_);
    line.examples(R"(  prof doctor           what you can measure
  sudo prof doctor      what root can)");
  }

  Result<int> run(const Invocation& /*invocation*/) override {
    const Roots roots;
    const std::vector<CheckResult> results = diagnose(*make_running_kernel(), roots, libipt_version().has_value());
    const auto print = json_ ? print_checks_json : print_checks;
    PROF_TRY(write_output({.page = false}, [&](Sink& out) { print(describe_machine(roots), results, out); }));
    return results.front().verdict == CheckResult::Verdict::Missing ? 1 : 0;
  }

 private:
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace prof
