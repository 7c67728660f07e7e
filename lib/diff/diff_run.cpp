#include "diff/diff_run.h"

#include <algorithm>

#include "base/text.h"
#include "export/exported_events.h"

namespace prof {
namespace {

std::string_view without_modifiers(std::string_view name) {
  const size_t end = name.find_last_of(":/");
  if (end == std::string_view::npos || name.find_first_not_of("ukhpPGHISDWe", end + 1) != std::string_view::npos)
    return name;
  return name.substr(0, name[end] == '/' ? end + 1 : end);
}

// Equal for events that count the same thing. Other types' numbers differ between machines, and between boots.
std::string quantity_of(const Profile::Event& event) {
  const Attr& attr = event.attr;
  if (event.timed_calls) return "time in calls";
  if (counts_nanoseconds(event)) return event.wall ? "wall time" : "CPU time";
  const bool generic = attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_SOFTWARE;
  // A hybrid CPU's type of core is in the upper half.
  if (generic && !event.traced) return fmt::format("{} {}", attr.type, static_cast<u32>(attr.config));
  return std::string(without_modifiers(event.name));
}

std::string label_of_event(const Profile::Event& event) {
  return event.cgroup.empty() ? event.name : fmt::format("{} in {}", event.name, event.cgroup);
}

std::string list_events(const DiffRun& run) {
  std::vector<std::string> labels;
  labels.reserve(run.profile.events.size());
  for (const Profile::Event& event : run.profile.events)
    labels.push_back(label_of_event(event) + (event.wall ? " (wall time)" : ""));
  return fmt::format("{} has {}", run.file, labels.empty() ? "no events" : join(labels, ", "));
}

std::optional<u32> closest_event(const DiffRun& run, const Profile::Event& model) {
  std::optional<u32> best;
  int best_score = -1;
  for (u32 index = 0; index < run.profile.events.size(); ++index) {
    const Profile::Event& event = run.profile.events[index];
    const int score = (event.cgroup == model.cgroup ? 2 : 0) + (event.name == model.name ? 1 : 0);
    if (quantity_of(event) != quantity_of(model) || score <= best_score) continue;
    best = index;
    best_score = score;
  }
  return best;
}

// Gives a run that has no such event, if there is one.
const DiffRun* choose_like(std::span<DiffRun> runs, const Profile::Event& model) {
  for (DiffRun& run : runs) {
    const std::optional<u32> event = closest_event(run, model);
    if (!event) return &run;
    run.event = *event;
  }
  return nullptr;
}

Status check_comparable(const DiffRun& run) {
  const Profile::Event& event = run.compared();
  if (run.unfiltered[run.event].period == 0) {
    return fail(fmt::format("{} has no samples of {} to compare", run.file, event.name),
                run.coverage ? "check any -C, or choose a longer range"
                             : "check any --time and -C; or record for longer, or at a higher rate (-F)");
  }
  if (event.attr.freq && (event.attr.sample_type & PERF_SAMPLE_PERIOD) == 0 && !event.traced && !event.wall) {
    return fail(fmt::format("{} does not say what each sample weighs, so it has shares but no costs", run.file),
                "record with periods, or with a fixed one (-c)");
  }
  return {};
}

// A clock goes on ticking on a CPU that has nothing to do. The interrupts that it serves meanwhile are a cost.
bool is_idle_cpu(const Profile& profile, const Profile::Entry& entry) {
  if (profile.threads[entry.thread].tid != 0) return false;
  const Profile::Function& leaf =
      profile.functions[profile.frames_of(profile.locations_of(entry.stack)[0]).back().function];
  const auto is_in_name = [&](std::string_view part) { return leaf.symbol.find(part) != std::string::npos; };
  return leaf.in_kernel && (is_in_name("idle") || is_in_name("halt"));
}

}  // namespace

void settle_costs(DiffRun& run) {
  const Profile::Event& event = run.compared();
  if (event.traced) {
    run.missed = {.unmeasured = run.profile.lost.trace_gaps != 0 || !run.profile.trace_errors.empty()};
  } else if (event.wall) {
    // The time is all there, but not under the right state or stack.
    run.missed = {.unmeasured = run.missed.unmeasured || 100 * (1 - run.missed.kept_share()) >= kTolerableLossPercent};
  } else if (is_clock(event.attr)) {
    std::erase_if(run.profile.entries, [&](const Profile::Entry& entry) { return is_idle_cpu(run.profile, entry); });
  }
}

Result<std::vector<Notice>> choose_diff_event(std::span<DiffRun> runs, const std::string& wanted) {
  std::vector<const Profile::Event*> models;
  for (const Profile::Event& event : runs[0].profile.events) {
    if (wanted.empty() || wanted == label_of_event(event)) models.push_back(&event);
  }
  for (const Profile::Event& event : runs[0].profile.events) {
    if (wanted == event.name || wanted == without_modifiers(event.name)) models.push_back(&event);
  }
  if (models.empty())
    return fail(wanted.empty() ? list_events(runs[0]) : fmt::format("no event '{}': {}", wanted, list_events(runs[0])));
  if (std::ranges::none_of(models, [&](const Profile::Event* model) { return choose_like(runs, *model) == nullptr; })) {
    const DiffRun* other = choose_like(runs, *models[0]);
    return fail(fmt::format("cannot compare different events: {}, and {}", list_events(runs[0]), list_events(*other)),
                "record both sides with the same -e, and with or without --wall");
  }
  for (const DiffRun& run : runs) PROF_TRY(check_comparable(run));
  const auto hides_kernel = [](const DiffRun& run) { return run.compared().attr.exclude_kernel != 0; };
  const auto hidden = std::ranges::find_if(runs, hides_kernel);
  const auto shown = std::ranges::find_if_not(runs, hides_kernel);
  if (runs[0].compared().wall && hidden != runs.end() && shown != runs.end()) {
    return fail(fmt::format("cannot compare wall time: waits have stacks and causes in {}, and none in {}", shown->file,
                            hidden->file),
                "record both sides as the same user");
  }

  std::vector<Notice> notices;
  const auto several = std::ranges::find_if(runs, [](const DiffRun& run) { return run.profile.events.size() > 1; });
  if (wanted.empty() && several != runs.end()) {
    notices.push_back(
        {fmt::format("only {} is compared: {}", label_of_event(several->compared()), list_events(*several)),
         "-e chooses another"});
  }
  const Profile::Event& first = runs[0].compared();
  const auto elsewhere =
      std::ranges::find_if(runs, [&](const DiffRun& run) { return run.compared().cgroup != first.cgroup; });
  if (elsewhere != runs.end()) {
    notices.push_back({fmt::format("the cgroups differ: {} has {}, and {} has {}", runs[0].file, label_of_event(first),
                                   elsewhere->file, label_of_event(elsewhere->compared()))});
  }
  return notices;
}

}  // namespace prof
