// A Profile as tables, one for each event: as text with call graphs, or as JSON.
#pragma once

#include "base/sink.h"
#include "profile/coverage.h"
#include "profile/table.h"
#include "quality/quality.h"
#include "views/call_graph_options.h"
#include "views/episode_view.h"

namespace prof {

struct Report {
  const Profile& profile;
  std::vector<Weight> unfiltered;  // each event's total before the Filter
  Quality quality;
  std::optional<Episode> episode;  // of a flight recorder's capture
  Reclaim reclaim;                 // only with an episode
  std::optional<Coverage> coverage;
};

struct ReportOptions {
  Grouping grouping;
  double percent_limit = 0;
  bool relative = false;  // shares are of what the Filter kept, not of all

  // These are for text alone.
  CallGraphOptions call_graph;
  bool full_names = false;  // implied by a separator, and by folded stacks
  size_t most_rows = ~size_t{0};
  bool show_samples = false;
  bool show_period = false;
  std::string separator;  // between fields, instead of aligning them
  bool quiet = false;     // rows and their call graphs only
  bool colour = false;
};

// What the event's shares are shares of.
inline u64 whole_period(const Report& report, u32 event, const ReportOptions& options) {
  return (options.relative ? report.profile.events[event].total : report.unfiltered[event]).period;
}

void write_text_report(Sink& out, const Report& report, const ReportOptions& options);
void write_json_report(Sink& out, const Report& report, const ReportOptions& options);

// Parts that other reports share.
class JsonWriter;
std::vector<Notice> warnings_of(const Report& report);  // what stands under the quality summary
void write_warning(Sink& out, const Notice& notice, std::string_view label = "Warning: ");
void write_event_heading(Sink& out, const Profile::Event& event, Weight unfiltered, bool relative);
void write_quality(JsonWriter& json, const Quality& quality);
void write_notices(JsonWriter& json, std::string_view key, std::span<const Notice> notices);

// Refuses a separator that a figure could hold.
Result<std::string> parse_field_separator(std::string_view text);

}  // namespace prof
