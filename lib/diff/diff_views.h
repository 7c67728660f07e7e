// A Comparison as text, as JSON and as a page.
#pragma once

#include "base/sink.h"
#include "diff/comparison.h"

namespace prof {

struct DiffTextOptions {
  bool all_rows = false;
  bool colour = false;
};

void write_text_diff(Sink& out, const Comparison& comparison, const DiffTextOptions& options);
void write_json_diff(Sink& out, const Comparison& comparison);
Status write_html_diff(Sink& out, const Comparison& comparison, NameForm names);

}  // namespace prof
