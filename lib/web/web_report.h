// A Report for a browser: one interactive page that needs nothing else, or a static flame graph.
#pragma once

#include "views/report.h"

namespace prof {

// So that a range on the time strip is one of whole percentages.
inline constexpr u16 kPageSlices = 100;

struct WebOptions {
  std::string title;  // raw bytes
  NameForm names = NameForm::Short;
  std::optional<ClockReference> clock;  // of the recording, if there is only one
};

// Fills in a page's style, its script, and each of its places for data.
Status write_page(Sink& out, std::string_view page, std::string_view modules, std::span<const std::string> data);

Status write_html_report(Sink& out, const Report& report, const WebOptions& options);
// A graph for each event.
void write_svg_report(Sink& out, const Report& report, const WebOptions& options);

}  // namespace prof
