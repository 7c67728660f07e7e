#include "live/live_view.h"

#include "base/text.h"
#include "base/units.h"
#include "profile/hybrid_events.h"

namespace prof {
namespace {

std::string time_of_day(u64 time_ns) {
  const auto seconds = static_cast<time_t>((clock_ns(CLOCK_REALTIME) - monotonic_ns() + time_ns) / kNsPerSecond);
  tm parts{};
  ::localtime_r(&seconds, &parts);
  return fmt::format("{:02}:{:02}:{:02}", parts.tm_hour, parts.tm_min, parts.tm_sec);
}

std::string describe_window(const LiveProfile& live, std::string_view target) {
  const u64 length_ns = live.window.last_ns - live.window.first_ns;
  if (length_ns == 0) return fmt::format("sampling {}", target);
  std::string text = fmt::format("the {:.1f} s up to {}{}, of {}", static_cast<double>(length_ns) / kNsPerSecond,
                                 live.is_last ? "the end at " : "", time_of_day(live.window.last_ns), target);
  if (live.lost_in_all != 0) text += fmt::format("; {} lost since the start", count_of(live.lost_in_all, "sample"));
  return text;
}

void hide_levels(Profile& profile, const LiveChoice& choice) {
  if (!choice.hide_kernel && !choice.hide_user) return;
  std::erase_if(profile.entries, [&](const Profile::Entry& entry) {
    const ImageId image = profile.locations[profile.locations_of(entry.stack)[0]].image;
    return profile.images[image].image.in_kernel() ? choice.hide_kernel : choice.hide_user;
  });
  for (Profile::Event& event : profile.events) event.total = {};
  for (const Profile::Entry& entry : profile.entries) profile.events[entry.event].total += entry.weight;
}

std::string list_ids(std::string_view one, std::string_view several, std::span<const int> ids) {
  std::vector<std::string> texts;
  for (const int id : ids) texts.push_back(std::to_string(id));
  return fmt::format("{} {}", ids.size() == 1 ? one : several, join(texts, ","));
}

}  // namespace

LiveSnapshot make_snapshot(LiveProfile live, const LiveChoice& choice, std::string_view target) {
  Profile& profile = live.profile;
  if (choice.merge_hybrid) merge_hybrid_events(profile);
  Filtered filtered = apply_filter(profile, choice.filter);
  if (is_split_by_core_type(profile))
    filtered.unmatched.push_back({"each type of core has a table of its own", "--hybrid-merge shows them as one"});
  hide_levels(profile, choice);
  u64 samples = 0;
  for (const Weight& total : filtered.totals_before) samples += total.samples;
  Quality quality = assess_quality(profile, samples);
  for (Shortfall& shortfall : quality.shortfalls) {
    if (shortfall.kind == "too_few_samples")
      shortfall.notice.remedy = "give a longer --window, or a higher rate (-F); 1,000 samples give 3 points";
  }
  if (choice.max_stack) limit_stack_depth(profile, *choice.max_stack);
  std::string status = describe_window(live, target);
  return {std::make_shared<Profile>(std::move(profile)), std::move(filtered.totals_before), std::move(quality),
          std::move(filtered.unmatched), std::move(status)};
}

std::string describe_target(const Measurement& measurement) {
  const TargetRequest& target = measurement.target;
  std::vector<std::string> cgroups = measurement.cgroups.for_each;
  for (const std::string& name : measurement.cgroups.paired) {
    if (std::ranges::count(cgroups, name) == 0) cgroups.push_back(name);
  }
  std::ranges::replace(cgroups, std::string(), std::string("/"));
  std::vector<std::string> parts;
  if (!target.pids.empty()) parts.push_back(list_ids("process", "processes", target.pids));
  if (!target.tids.empty()) parts.push_back(list_ids("thread", "threads", target.tids));
  if (!cgroups.empty()) parts.push_back((cgroups.size() == 1 ? "cgroup " : "cgroups ") + join(cgroups, ","));
  if (parts.empty() && !target.command.empty() && !target.all_cpus && !target.cpus)
    parts.push_back(fmt::format("'{}'", base_name(target.command[0])));
  if (target.cpus)
    parts.push_back(fmt::format("CPU{} {}", target.cpus->size() == 1 ? "" : "s", format_cpu_list(*target.cpus)));
  return parts.empty() ? "the whole machine" : printable(join(parts, ", "));
}

}  // namespace prof
