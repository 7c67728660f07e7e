// A Report for a browser: one interactive page that needs nothing else, or a static flame graph.
#pragma once

#include "views/report.h"

namespace prof {

// So that a range on the time strip is one of whole percentages.
inline constexpr u16 kPageSlices = 100;

struct WebOptions {
  std::string title;  // raw bytes
  NameForm names = NameForm::Short;
};

Status write_html_report(Sink& out, const Report& report, const WebOptions& options);
// A graph for each event.
void write_svg_report(Sink& out, const Report& report, const WebOptions& options);

}  // namespace prof
