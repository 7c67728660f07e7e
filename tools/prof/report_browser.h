// Whether report opens the terminal browser, and opening it.
#pragma once

#include "browser/browser.h"
#include "prof/output.h"
#include "prof/profile_input.h"
#include "views/report.h"

namespace prof {

struct InterfaceFlags {
  bool stdio = false;
  bool tui = false;
};

// `other_output` is whether a flag asks for something that is not the tables at all, such as JSON.
Result<bool> wants_browser(InterfaceFlags flags, bool other_output, const ReportOptions& options,
                           const OutputOptions& output);

// What the flags of a table mean to the browser. top shares it.
BrowserOptions browser_options_for(const ReportOptions& options);

// Gives the exit status.
Result<int> browse_report(const Recording& recording, const ProfileInput& input, SelectedProfile selected,
                          const ReportOptions& options);

}  // namespace prof
