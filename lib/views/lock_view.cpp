#include "views/lock_view.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "profile/lock_times.h"
#include "profile/thread_states.h"
#include "profile/wakers.h"
#include "views/text_table.h"
#include "views/wall_view.h"

namespace prof {
namespace {

constexpr size_t kMostLocksShown = 6;
constexpr size_t kMostWakersShown = 6;
constexpr u64 kNsPerLockUs = 1000;

bool is_contention(ThreadState state) { return state == ThreadState::Lock || state == ThreadState::Gil; }

template <typename Times>
TextTable<Times> start_wait_table(std::span<const Times> rows) {
  TextTable<Times> table(rows, {.margin = "# "});
  table.add({"Waited"}, [](const Times& row) { return format_wall_time(row.weight.period); });
  table.add({"Waits"}, [](const Times& row) { return format_count(row.weight.samples); });
  return table;
}

template <typename Times>
void write_wait_table(Sink& out, const TextTable<Times>& table, std::span<const Times> rows, size_t all) {
  out.print("#\n{}\n", table.headings());
  for (const Times& row : rows) out.print("{}\n", table.line(row));
  if (rows.size() < all) out.print("# {} more, which --json lists\n", format_count(all - rows.size()));
}

std::string party_with_share(const WaitParty& party, u64 ns, u64 whole_ns) {
  return fmt::format("{} ({:.0f}%)", party.functions.empty() ? printable(party.who) : party.functions[0]->shown,
                     100 * static_cast<double>(ns) / static_cast<double>(whole_ns));
}

std::string party_with_callers(const WaitParty& party, std::string_view separator) {
  std::string text = printable(party.who);
  for (const FunctionName* function : party.functions) (text += std::exchange(separator, " < ")) += function->shown;
  return text;
}

void write_lock_table(Sink& out, const Profile& profile, std::vector<LockTimes> locks) {
  std::erase_if(locks, [](const LockTimes& one) { return !is_contention(one.state); });
  const auto rows = std::span<const LockTimes>(locks).first(std::min(locks.size(), kMostLocksShown));
  if (rows.empty()) return;
  TextTable<LockTimes> table = start_wait_table(rows);
  table.add({"Longest"}, [](const LockTimes& row) { return fmt::format("{:.3f} ms", row.longest_us / 1000.0); });
  table.add({"Lock", true}, [&](const LockTimes& row) { return printable(profile.details[row.detail]); });
  table.add({"Pid"}, [&](const LockTimes& row) {
    const Profile::Thread& thread = profile.threads[row.thread];
    return std::to_string(thread.pid) + (profile.hosts.size() > 1 ? '@' + printable(profile.hosts[thread.host]) : "");
  });
  table.add({"Top waiter", true}, [](const LockTimes& row) {
    return party_with_share(row.top_waiter, row.top_waiter_ns, row.weight.period);
  });
  if (has_wakers(profile)) {
    table.add({"Top holder", true}, [](const LockTimes& row) {
      return row.top_holder ? party_with_share(*row.top_holder, row.top_holder_ns, row.weight.period) : "-";
    });
  }
  write_wait_table(out, table, rows, locks.size());
}

void write_waker_table(Sink& out, std::vector<WakerTimes> wakers) {
  std::erase_if(
      wakers, [](const WakerTimes& one) { return one.state == ThreadState::Idle || one.state == ThreadState::Sleep; });
  u64 all_ns = 0;
  for (const WakerTimes& one : wakers) all_ns += one.weight.period;
  // A thread that merely waits for the others to finish would otherwise come first.
  std::stable_partition(wakers.begin(), wakers.end(), [&](const WakerTimes& one) {
    return is_contention(one.state) && one.weight.period >= all_ns / 100;
  });
  const auto rows = std::span<const WakerTimes>(wakers).first(std::min(wakers.size(), kMostWakersShown));
  if (rows.empty()) return;
  TextTable<WakerTimes> table = start_wait_table(rows);
  table.add({"Waiter", true}, [](const WakerTimes& row) { return party_with_callers(row.waiter, ": "); });
  table.add({"Waker", true}, [](const WakerTimes& row) { return party_with_callers(row.waker, " "); });
  write_wait_table(out, table, rows, wakers.size());
}

// Leaves its object open.
JsonWriter& begin_party(JsonWriter& json, std::string_view key, std::string_view who_key, const WaitParty& party) {
  json.key(key).begin_object().field(who_key, party.who).key("functions").begin_array();
  for (const FunctionName* function : party.functions) json.value(function->full);
  return json.end_array();
}

void write_wait_totals(JsonWriter& json, ThreadState state, Weight weight) {
  json.field("state", state_name(state)).field("total_ns", weight.period).field("waits", weight.samples);
}

}  // namespace

void write_locks_and_wakers(Sink& out, const Profile& profile, const FunctionNames& names, u32 event) {
  WaitTimes times = sum_wait_times(profile, names, event);
  // The contention that matters may be for something that is no futex, such as a database's row.
  const auto heaviest_ns = [](const auto& all) -> u64 {
    const auto first = std::ranges::find_if(all, [](const auto& one) { return is_contention(one.state); });
    return first == all.end() ? 0 : first->weight.period;
  };
  const bool wakers_first = heaviest_ns(times.wakers) > heaviest_ns(times.locks);
  if (wakers_first) write_waker_table(out, times.wakers);
  write_lock_table(out, profile, std::move(times.locks));
  if (!wakers_first) write_waker_table(out, std::move(times.wakers));
}

void write_locks_and_wakers(JsonWriter& json, const Profile& profile, const FunctionNames& names, u32 event) {
  const WaitTimes times = sum_wait_times(profile, names, event);
  json.key("locks").begin_array();
  for (const LockTimes& lock : times.locks) {
    const Profile::Thread& thread = profile.threads[lock.thread];
    json.begin_object().field("lock", profile.details[lock.detail]).field("pid", thread.pid);
    if (profile.hosts.size() > 1) json.field("host", profile.hosts[thread.host]);
    write_wait_totals(json, lock.state, lock.weight);
    json.field("longest_ns", lock.longest_us * kNsPerLockUs);
    begin_party(json, "top_waiter", "comm", lock.top_waiter).field("total_ns", lock.top_waiter_ns).end_object();
    if (lock.top_holder)
      begin_party(json, "top_holder", "by", *lock.top_holder).field("total_ns", lock.top_holder_ns).end_object();
    json.end_object();
  }
  json.end_array();
  if (!has_wakers(profile)) return;
  json.key("wakers").begin_array();
  for (const WakerTimes& waits : times.wakers) {
    write_wait_totals(json.begin_object(), waits.state, waits.weight);
    begin_party(json, "waiter", "comm", waits.waiter).end_object();
    begin_party(json, "waker", "by", waits.waker).end_object();
    json.end_object();
  }
  json.end_array();
}

}  // namespace prof
