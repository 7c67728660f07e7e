#include "profile/coverage.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

namespace prof {
namespace {

struct GapWords {
  std::string_view name;
  std::string_view reason;
};

GapWords words_for_gap(Coverage::Cause cause) {
  constexpr GapWords kWords[] = {{"before", "before the first recording"},
                                 {"between", "between recordings"},
                                 {"after", "after the last recorded moment"},
                                 {"future", "in the future"},
                                 {"unreadable", "in a damaged or unfinished file"}};
  return kWords[static_cast<size_t>(cause)];
}

u64 length_of_gap(const Coverage::Gap& gap) { return gap.span.until_ns - gap.span.since_ns; }

void write_clock_span(JsonWriter& json, ClockRange span) {
  json.field("since", format_clock_time(span.since_ns)).field("until", format_clock_time(span.until_ns));
  json.field("since_unix_ns", span.since_ns).field("until_unix_ns", span.until_ns);
}

}  // namespace

std::vector<std::string> describe_coverage(const Coverage& coverage) {
  constexpr size_t kMostListed = 8;
  const ClockRange range = coverage.range;
  std::vector<std::string> lines{fmt::format(
      "Range: {} ({} in {}{})", format_clock_range(range), format_clock_length(range.until_ns - range.since_ns),
      count_of(coverage.files, "file"), coverage.whole ? "; all there is, as no --since or --until is given" : "")};
  std::vector<const Coverage::Gap*> listed;
  for (const Coverage::Gap& gap : coverage.gaps) listed.push_back(&gap);
  std::ranges::stable_sort(listed, std::greater(), [](const Coverage::Gap* gap) { return length_of_gap(*gap); });
  listed.resize(std::min(listed.size(), kMostListed));
  std::ranges::sort(listed);
  for (const Coverage::Gap* gap : listed) {
    lines.push_back(fmt::format("No data{}: {} ({}), {}", gap->source.empty() ? "" : " in " + printable(gap->source),
                                format_clock_range(gap->span), format_clock_length(length_of_gap(*gap)),
                                words_for_gap(gap->cause).reason));
  }
  if (const size_t more = coverage.gaps.size() - listed.size(); more != 0)
    lines.push_back(fmt::format("No data: {}, which report --json lists", count_of(more, "shorter gap")));
  if (coverage.ended_ago_ns != 0) {
    lines.push_back(fmt::format("No data: the {} since then, as no agent is writing there now",
                                format_clock_length(coverage.ended_ago_ns)));
  }
  return lines;
}

void write_coverage(JsonWriter& json, const Coverage& coverage) {
  json.key("range").begin_object();
  write_clock_span(json, coverage.range);
  json.field("covered_ns", coverage.covered_ns).field("files", coverage.files);
  if (coverage.ended_ago_ns != 0) json.field("ended_ago_ns", coverage.ended_ago_ns);
  json.key("gaps").begin_array();
  for (const Coverage::Gap& gap : coverage.gaps) {
    json.begin_object();
    write_clock_span(json, gap.span);
    json.field("cause", words_for_gap(gap.cause).name);
    if (!gap.source.empty()) json.field("source", gap.source);
    json.end_object();
  }
  json.end_array().end_object();
}

}  // namespace prof
