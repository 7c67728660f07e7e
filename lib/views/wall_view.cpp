#include "views/wall_view.h"

#include <algorithm>
#include <set>

#include "base/duration_text.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/thread_times.h"
#include "profile/wakers.h"
#include "views/text_table.h"

namespace prof {
namespace {

constexpr size_t kMostThreadsShown = 20;
constexpr size_t kMostActivitiesShown = 8;
constexpr u64 kLeastActivityRatio = 200;
constexpr size_t kMostIdleNamesShown = 4;
constexpr size_t kStateWidth = 8;

ThreadTimes sum_thread_times(std::span<const ThreadTimes> threads) {
  ThreadTimes sum;
  for (const ThreadTimes& times : threads) {
    for (size_t state = 0; state < kThreadStateCount; ++state) sum.by_state_ns[state] += times.by_state_ns[state];
  }
  return sum;
}

void write_state_times(JsonWriter& json, const ThreadTimes& times) {
  json.field("total_ns", times.total_ns()).key("states_ns").begin_object();
  for (size_t state = 0; state < kThreadStateCount; ++state)
    json.field(state_name(static_cast<ThreadState>(state)), times.by_state_ns[state]);
  json.end_object();
}

std::string percent_of_time(u64 ns, u64 whole_ns) {
  return ns == 0 ? "-" : fmt::format("{:.1f}%", 100 * static_cast<double>(ns) / static_cast<double>(whole_ns));
}

void write_activities(Sink& out, const Profile& profile, u32 event, const ThreadTimes& all) {
  const u64 idle_ns = all.in(ThreadState::Idle);
  const u64 busy_ns = all.total_ns() - idle_ns;
  if (idle_ns != 0) {
    if (has_wakers(profile)) out.write("#\n");  // their tables come before it
    out.print("# Idle, waiting for work: {} ({}).{}\n", format_wall_time(idle_ns),
              percent_of_time(idle_ns, all.total_ns()),
              busy_ns == 0 ? "" : fmt::format(" The other {} went to:", format_wall_time(busy_ns)));
  }
  if (busy_ns == 0) return;
  const std::vector<Activity> activities = list_activities(profile, event);
  auto shown = std::span(activities).first(std::min(activities.size(), kMostActivitiesShown));
  while (shown.size() > 1 && shown.back().ns < busy_ns / kLeastActivityRatio) shown = shown.first(shown.size() - 1);
  TextTable<Activity> table(shown, {.margin = "# "});
  table.add({"Time"}, [](const Activity& one) { return format_wall_time(one.ns); });
  table.add({"Share"}, [busy_ns](const Activity& one) { return percent_of_time(one.ns, busy_ns); });
  table.add({"Threads"}, [](const Activity& one) { return format_count(one.threads); });
  table.add({"State", true}, [](const Activity& one) { return state_name(one.state); });
  table.add({"Waiting in", true},
            [](const Activity& one) { return one.purpose.empty() ? "-" : printable(one.purpose); });
  out.print("#\n{}\n", table.headings());
  u64 rest_ns = busy_ns;
  for (const Activity& one : shown) {
    out.print("{}\n", table.line(one));
    rest_ns -= one.ns;
  }
  if (rest_ns != 0)
    out.print("# and {} more, with {}\n", format_count(activities.size() - shown.size()),
              percent_of_time(rest_ns, busy_ns));
}

// "5 idle threads: bio_aof, worker"
std::string describe_idle_threads(const Profile& profile, std::span<const ThreadTimes> threads) {
  std::set<std::string> distinct;
  for (const ThreadTimes& times : threads) distinct.insert(printable(profile.threads[times.thread].comm));
  std::vector<std::string> names(distinct.begin(), distinct.end());
  if (names.size() > kMostIdleNamesShown) {
    names.resize(kMostIdleNamesShown);
    names.back() = "...";
  }
  return fmt::format("{}: {}", count_of(threads.size(), "idle thread"), join(names, ", "));
}

}  // namespace

std::string format_wall_time(u64 ns) { return fmt::format("{:.3f} s", static_cast<double>(ns) / kNsPerSecond); }

std::string describe_weight(const Profile::Event& event, Weight weight) {
  if (event.timed_calls) return fmt::format("{}, {}", count_of(weight.samples, "call"), format_duration(weight.period));
  return event.wall ? format_wall_time(weight.period) : count_of(weight.samples, "sample");
}

void write_thread_times(Sink& out, const Profile& profile, u32 event) {
  std::vector<ThreadTimes> every = split_thread_times(profile, event);
  const ThreadTimes all = sum_thread_times(every);
  write_activities(out, profile, event, all);

  // One idle thread takes no more room under its own name.
  auto idle = static_cast<size_t>(
      every.end() - std::stable_partition(every.begin(), every.end(), std::not_fn(&ThreadTimes::is_idle)));
  if (idle == 1) idle = 0;
  const std::span<const ThreadTimes> threads = std::span(every).first(every.size() - idle);
  const std::span<const ThreadTimes> idle_threads = std::span(every).last(idle);
  using Line = std::pair<ThreadTimes, std::string>;
  std::vector<Line> lines;
  const size_t shown = std::min(threads.size(), kMostThreadsShown);
  for (const ThreadTimes& times : threads.first(shown)) {
    const Profile::Thread& thread = profile.threads[times.thread];
    const std::string host = profile.hosts.size() > 1 ? '@' + profile.hosts[thread.host] : "";
    lines.emplace_back(times, printable(fmt::format("{}:{}{}", thread.tid, thread.comm, host)));
  }
  if (shown < threads.size()) {
    lines.emplace_back(sum_thread_times(threads.subspan(shown)),
                       fmt::format("{} more, which --json lists", format_count(threads.size() - shown)));
  }
  if (idle != 0) lines.emplace_back(sum_thread_times(idle_threads), describe_idle_threads(profile, idle_threads));
  if (every.size() > 1) lines.emplace_back(all, "all");

  TextTable<Line> table(lines, {.margin = "# "});
  table.add({"Time"}, [](const Line& line) { return format_wall_time(line.first.total_ns()); });
  const auto add_state = [&](ThreadState state) {
    if (all.in(state) == 0) return;
    table.add({state_name(state), false, kStateWidth},
              [state](const Line& line) { return percent_of_time(line.first.in(state), line.first.total_ns()); });
  };
  for (size_t index = 0; index < kThreadStateCount; ++index) {
    if (const auto state = static_cast<ThreadState>(index); state != ThreadState::Idle) add_state(state);
  }
  add_state(ThreadState::Idle);
  table.add({"Thread", true}, [](const Line& line) { return line.second; });
  out.print("#\n{}\n", table.headings());
  for (const Line& line : lines) out.print("{}\n", table.line(line));
}

void write_thread_times(JsonWriter& json, const Profile& profile, u32 event) {
  const std::vector<ThreadTimes> threads = split_thread_times(profile, event);
  json.key("wall").begin_object();
  write_state_times(json, sum_thread_times(threads));
  json.key("threads").begin_array();
  for (const ThreadTimes& times : threads) {
    const Profile::Thread& thread = profile.threads[times.thread];
    json.begin_object().field("pid", thread.pid).field("tid", thread.tid).field("comm", thread.comm);
    if (profile.hosts.size() > 1) json.field("host", profile.hosts[thread.host]);
    write_state_times(json, times);
    json.end_object();
  }
  json.end_array().end_object();
}

}  // namespace prof
