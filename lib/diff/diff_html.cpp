// The page gets a profile as report's page does, with three events: the old runs added up, the new ones, and for each
// stack the larger of its two costs. Drawn by the third, code that only one side has is as wide as it was there.
#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "diff/diff_views.h"
#include "diff/wording.h"
#include "export/exported_events.h"
#include "web/assets.h"
#include "web/page_data.h"

namespace prof {
namespace {

Profile profile_by_side(const Comparison& comparison) {
  Profile profile = comparison.matched.profile;
  std::vector<std::array<Weight, 3>> by_stack(profile.stacks.size());
  for (const Profile::Entry& entry : profile.entries)
    by_stack[entry.stack][entry.event < comparison.sides[0].files.size() ? 0 : 1] += entry.weight;
  profile.events.assign(3, {.name = comparison.event().name});
  profile.entries.clear();
  const double old_exposure = comparison.sides[0].exposure;
  const double new_exposure = comparison.sides[1].exposure;
  // Widths are whole numbers, which must neither round to nothing nor overflow.
  const double width_scale = std::min(old_exposure + new_exposure, 1000 * std::min(old_exposure, new_exposure));
  for (StackId stack = 0; stack < by_stack.size(); ++stack) {
    auto& [before, after, wider] = by_stack[stack];
    const double larger =
        std::max(static_cast<double>(before.period) / old_exposure, static_cast<double>(after.period) / new_exposure);
    wider = {before.samples + after.samples, static_cast<u64>(std::llround(larger * width_scale))};
    for (u32 event = 0; event < profile.events.size(); ++event) {
      const Weight weight = by_stack[stack][event];
      if (weight.samples == 0) continue;
      profile.entries.push_back({.event = event, .stack = stack, .weight = weight});
      profile.events[event].total += weight;
    }
  }
  return profile;
}

void write_page_change(JsonWriter& json, std::string_view key, const Comparison& comparison, const CostChange& change) {
  json.key(key).begin_object().field("amount", change.amount()).field("verdict", verdict_on(change));
  json.key("cells").begin_array();
  for (const std::string& cell : change_cells(comparison, change)) json.value(cell);
  json.end_array().end_object();
}

// diff_page.js reads this.
std::string encode_verdicts(const Comparison& comparison) {
  Sink text;
  JsonWriter json(text);
  json.begin_object().field("title", describe_whole_change(comparison));
  std::vector<std::string> sides;
  for (const bool is_new : {false, true}) {
    sides.push_back(describe_diff_side(comparison, is_new));
    std::ranges::copy(describe_diff_ranges(comparison, is_new), std::back_inserter(sides));
  }
  json.field("sides", join(sides, ". "));
  json.field("noise", describe_noise(comparison));
  json.field("gate", comparison.gate ? describe_gate(comparison, *comparison.gate) : "");
  json.field("nanoseconds", counts_nanoseconds(comparison.event())).field("hasTotals", comparison.has_totals);
  json.key("exposures")
      .begin_array()
      .value(comparison.sides[0].exposure)
      .value(comparison.sides[1].exposure)
      .end_array();
  json.key("warnings").begin_array();
  for (const DiffWarning& warning : comparison.warnings) {
    json.begin_object().field("message", printable(warning.notice.message));
    json.field("remedy", warning.notice.remedy).end_object();
  }
  json.end_array();
  write_page_change(json, "whole", comparison, comparison.whole);
  json.key("functions").begin_array();
  for (const FunctionChange& row : comparison.functions) {
    json.begin_object().field("full", printable(row.name.full)).field("shown", row.name.shown);
    json.field("binary", printable(comparison.binary_of(row))).field("remark", printable(remark_on(comparison, row)));
    write_page_change(json, "self", comparison, row.self);
    write_page_change(json, "total", comparison, row.total);
    json.end_object();
  }
  json.end_array().end_object();
  return text.text();
}

}  // namespace

Status write_html_diff(Sink& out, const Comparison& comparison, NameForm names) {
  const Profile profile = profile_by_side(comparison);
  const Report report{.profile = profile, .unfiltered = std::vector<Weight>(profile.events.size())};
  const std::array data = {encode_page_data(report, {.names = names}), encode_verdicts(comparison)};
  return write_page(out, diff_page_template(), diff_page_modules(), data);
}

}  // namespace prof
