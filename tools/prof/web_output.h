// report --html and --svg.
#pragma once

#include "prof/command_line.h"
#include "prof/profile_input.h"
#include "views/report.h"

namespace prof {

// Refuses a terminal, and a recording. `flag` is "html" or "svg".
Status check_web_path(std::string_view flag, const std::string& path);

class WebOutput {
 public:
  void declare(CommandLine& line);
  bool wanted() const { return html_ || svg_; }

  // Reads the recordings and writes. It is an error if `other_output`, such as --json, was asked for too.
  Result<int> run(ProfileInput input, const ReportOptions& report_options, bool other_output) const;

 private:
  std::optional<std::string> html_;
  std::optional<std::string> svg_;
};

}  // namespace prof
