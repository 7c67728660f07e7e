#include "views/wall_view.h"

#include "base/text.h"
#include "base/units.h"
#include "profile/thread_times.h"
#include "views/text_table.h"

namespace prof {
namespace {

constexpr size_t kMostThreadsShown = 20;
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

}  // namespace

std::string format_wall_time(u64 ns) { return fmt::format("{:.3f} s", static_cast<double>(ns) / kNsPerSecond); }

std::string describe_weight(const Profile::Event& event, Weight weight) {
  return event.wall ? format_wall_time(weight.period) : count_of(weight.samples, "sample");
}

void write_thread_times(Sink& out, const Profile& profile, u32 event) {
  const std::vector<ThreadTimes> threads = split_thread_times(profile, event);
  const ThreadTimes all = sum_thread_times(threads);
  using Line = std::pair<ThreadTimes, std::string>;
  std::vector<Line> lines;
  const size_t shown = std::min(threads.size(), kMostThreadsShown);
  for (const ThreadTimes& times : std::span(threads).first(shown)) {
    const Profile::Thread& thread = profile.threads[times.thread];
    const std::string host = profile.hosts.size() > 1 ? '@' + profile.hosts[thread.host] : "";
    lines.emplace_back(times, printable(fmt::format("{}:{}{}", thread.tid, thread.comm, host)));
  }
  if (shown < threads.size()) {
    lines.emplace_back(sum_thread_times(std::span(threads).subspan(shown)),
                       fmt::format("{} more, which --json lists", format_count(threads.size() - shown)));
  }
  if (threads.size() > 1) lines.emplace_back(all, "all");

  TextTable<Line> table(lines, {.margin = "# "});
  table.add({"Time"}, [](const Line& line) { return format_wall_time(line.first.total_ns()); });
  for (size_t index = 0; index < kThreadStateCount; ++index) {
    const auto state = static_cast<ThreadState>(index);
    if (all.in(state) == 0) continue;
    table.add({state_name(state), false, kStateWidth}, [state](const Line& line) {
      const auto ns = static_cast<double>(line.first.in(state));
      return ns == 0 ? "-" : fmt::format("{:.1f}%", 100 * ns / static_cast<double>(line.first.total_ns()));
    });
  }
  table.add({"Thread", true}, [](const Line& line) { return line.second; });
  out.print("#\n{}\n", table.headings());
  for (const Line& line : lines) out.print("{}\n", table.line(line));
  if (all.in(ThreadState::Network) != 0)
    out.write("# 'network' includes every poll and epoll, even one for a lock or a timer; the callers tell which.\n");
  if (all.in(ThreadState::Lock) != 0)
    out.write(
        "# 'lock' includes condition variables and joins; --hide-idle leaves out threads that did nothing else.\n");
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
