// What stands around a view, and the pages that spell it out.
#pragma once

#include "browser/view.h"

namespace prof {

// The title, the quality summary, the warnings and what is chosen, in a share of `height`. Warnings that do not fit
// are counted. `state` is a word such as "PAUSED", or empty.
ScreenLines draw_heading(BrowserScope& scope, std::string_view state, size_t width, size_t height);
// As many of a view's hints as fit, and always that for help.
ScreenLine draw_hints(std::string_view hints, size_t width);

// `selection` describes what the cursor was on.
std::vector<Paragraph> information_page(const BrowserScope& scope, const std::string& selection);
std::vector<Paragraph> keys_page(bool live);

}  // namespace prof
