// The words and figures that the views of a Comparison share.
#pragma once

#include "diff/comparison.h"

namespace prof {

inline constexpr std::array<std::string_view, 5> kChangeHeadings = {"Old", "New", "Change", "Percent", "Noise"};
// Under those headings.
std::array<std::string, 5> change_cells(const Comparison& comparison, const CostChange& change);

// "more", "less" or, within noise, "same".
std::string_view verdict_on(const CostChange& change);
// Such as "only in new" or "inlined in new"; empty for a real function of both sides. Raw bytes.
std::string remark_on(const Comparison& comparison, const FunctionChange& row);

// Each is one line, and safe on a terminal.
std::string describe_diff_side(const Comparison& comparison, bool is_new);
// Each of its ranges of clock time, and their gaps.
std::vector<std::string> describe_diff_ranges(const Comparison& comparison, bool is_new);
std::string describe_whole_change(const Comparison& comparison);
std::string describe_noise(const Comparison& comparison);
std::string describe_gate(const Comparison& comparison, const RegressionGate& gate);

}  // namespace prof
