#include "doctor/check_output.h"

#include "base/json.h"
#include "base/text.h"

namespace prof {
namespace {

std::string_view verdict_name(CheckResult::Verdict verdict) {
  constexpr std::string_view kNames[] = {"yes", "partly", "no"};
  return kNames[static_cast<size_t>(verdict)];
}

}  // namespace

void print_checks(const Machine& machine, std::span<const CheckResult> results, Sink& out) {
  out.print("Linux {} on {}{}{}\n\n", printable(machine.kernel_release), printable(machine.architecture),
            machine.cpu_description.empty() ? "" : ", ", printable(machine.cpu_description));
  for (const CheckResult& result : results) {
    std::string margin = fmt::format("{:<20}{:<8}", result.title, verdict_name(result.verdict));
    for (const Notice& finding : result.findings) {
      out.print("{}{}\n", margin, printable(finding.message));
      margin.assign(margin.size(), ' ');
      if (finding.remedy.empty()) continue;
      for (const std::string_view line : split(finding.remedy, '\n')) out.print("{}  {}\n", margin, printable(line));
    }
  }
}

void print_checks_json(const Machine& machine, std::span<const CheckResult> results, Sink& out) {
  JsonWriter json(out);
  json.begin_object().field("kernel", machine.kernel_release).field("architecture", machine.architecture);
  json.field("cpu", machine.cpu_description).key("checks").begin_object();
  for (const CheckResult& result : results) {
    json.key(result.check).begin_object().field("works", verdict_name(result.verdict));
    json.key("findings").begin_array();
    for (const Notice& finding : result.findings)
      json.begin_object().field("message", finding.message).field("remedy", finding.remedy).end_object();
    json.end_array().end_object();
  }
  json.end_object().end_object();
}

}  // namespace prof
