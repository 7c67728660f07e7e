#include <algorithm>

#include "base/json.h"
#include "diff/diff_views.h"
#include "diff/wording.h"
#include "export/exported_events.h"

namespace prof {
namespace {

void write_cost_change(JsonWriter& json, std::string_view key, const CostChange& change) {
  json.key(key).begin_object().field("old", change.before).field("new", change.after).field("change", change.amount());
  json.key("percent");
  change.before == 0 ? json.null() : json.value(100 * change.amount() / change.before);
  json.field("noise", change.noise).field("verdict", verdict_on(change));
  json.field("old_samples", change.samples_before).field("new_samples", change.samples_after).end_object();
}

void write_function_change(JsonWriter& json, const Comparison& comparison, const FunctionChange& row) {
  constexpr std::array<std::string_view, 3> kPresences = {"absent", "inlined", "real"};
  const MatchedProfile::Function& function = comparison.matched.functions[row.function];
  json.begin_object().field("sym", row.name.full).field("dso", comparison.binary_of(row));
  if (!function.old_name.empty()) json.field("old_sym", function.old_name);
  json.field("in_old", kPresences[static_cast<size_t>(function.presence[0])]);
  json.field("in_new", kPresences[static_cast<size_t>(function.presence[1])]);
  write_cost_change(json, "self", row.self);
  if (comparison.has_totals) write_cost_change(json, "total", row.total);
  json.end_object();
}

}  // namespace

void write_json_diff(Sink& out, const Comparison& comparison) {
  JsonWriter json(out);
  const Profile::Event& event = comparison.event();
  json.begin_object().field("complete", comparison.complete).field("event", event.name).field("wall", event.wall);
  json.field("unit", counts_nanoseconds(event) ? "ns" : "events").field("per", comparison.per);
  for (const size_t side : {0U, 1U}) {
    json.key(side == 0 ? "old" : "new").begin_array();
    for (const std::string& file : comparison.sides[side].files) json.value(file);
    json.end_array();
  }
  for (const size_t side : {0U, 1U}) {
    const std::vector<std::optional<Coverage>>& ranges = comparison.sides[side].ranges;
    if (std::ranges::none_of(ranges, &std::optional<Coverage>::has_value)) continue;
    json.key(side == 0 ? "old_ranges" : "new_ranges").begin_array();
    for (const std::optional<Coverage>& range : ranges) {
      json.begin_object();
      if (range) write_coverage(json, *range);
      json.end_object();
    }
    json.end_array();
  }
  if (!comparison.sides[0].work.empty()) {
    json.key("work").begin_object();
    for (const size_t side : {0U, 1U}) {
      json.key(side == 0 ? "old" : "new").begin_array();
      for (const double amount : comparison.sides[side].work) json.value(amount);
      json.end_array();
    }
    json.end_object();
  }
  if (comparison.shared_factor) json.field("shared_shift_percent", 100 * (*comparison.shared_factor - 1));
  json.field("noise_from", comparison.has_parts()      ? "parts"
                           : comparison.knows_spread() ? "runs"
                                                       : "sampling")
      .field("comparisons", comparison.comparisons);
  json.key("warnings").begin_array();
  for (const DiffWarning& warning : comparison.warnings) {
    json.begin_object().field("kind", warning.kind).field("message", warning.notice.message);
    json.field("remedy", warning.notice.remedy).end_object();
  }
  json.end_array();
  if (comparison.gate) {
    constexpr std::array<std::string_view, 4> kOutcomes = {"passed", "inconclusive", "failed", "undecided"};
    json.key("gate").begin_object().field("percent", comparison.gate->percent);
    json.field("outcome", kOutcomes[static_cast<size_t>(comparison.gate->outcome)]);
    json.field("reason", comparison.gate->reason.message).end_object();
  }
  write_cost_change(json, "whole", comparison.whole);
  json.key("functions").begin_array();
  for (const FunctionChange& row : comparison.functions) write_function_change(json, comparison, row);
  json.end_array().end_object();
}

}  // namespace prof
