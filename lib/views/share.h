// Percentages as reports print them. A report may hold a million, so they can be appended in place.
#pragma once

#include <string>

#include "base/result.h"
#include "base/types.h"

namespace prof {

// "61.00%", right-aligned in `width`. With `colour`, red from 5% and green from 0.5%.
void append_share(std::string& out, u64 part, u64 whole, bool colour, size_t width = 0);
std::string share_text(u64 part, u64 whole, bool colour = false, size_t width = 0);
void append_number(std::string& out, u64 number, size_t width = 0);

// A number from 0 to 100, with or without "%".
Result<double> parse_percentage(std::string_view text);

}  // namespace prof
