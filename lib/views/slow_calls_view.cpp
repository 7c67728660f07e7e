#include "views/slow_calls_view.h"

#include "base/duration_text.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/function_names.h"
#include "profile/thread_times.h"
#include "views/share.h"
#include "views/text_table.h"

namespace prof {
namespace {

constexpr size_t kMostSlowRows = 5;
constexpr size_t kMostPartRows = 10;
constexpr size_t kMostCallersShown = 5;
constexpr size_t kMostStacksInJson = 100;
constexpr TableLook kSlowTableLook{.heading_margin = "  "};

template <typename Row>
std::span<const Row> first_rows(const std::vector<Row>& rows, size_t most) {
  return std::span(rows).first(std::min(rows.size(), most));
}

template <typename Row>
void print_slow_table(Sink& out, std::string_view title, const TextTable<Row>& table, std::span<const Row> rows,
                      size_t all) {
  if (rows.empty()) return;
  out.print("\n{}\n{}\n", title, table.headings());
  for (const Row& row : rows) out.print("{}\n", table.line(row));
  if (all > rows.size()) out.print("  and {} more\n", format_count(all - rows.size()));
}

std::optional<u64> unix_start_ns(const SlowCalls& slow, const RecordedCall& call) {
  return slow.clock ? std::optional(slow.clock->wall_ns + call.start_ns - slow.clock->clock_ns) : std::nullopt;
}

std::string time_of_day(u64 unix_ns) {
  const auto seconds = static_cast<time_t>(unix_ns / kNsPerSecond);
  tm local{};
  ::localtime_r(&seconds, &local);
  return fmt::format("{:02}:{:02}:{:02}.{:03}", local.tm_hour, local.tm_min, local.tm_sec,
                     unix_ns % kNsPerSecond / kNsPerMs);
}

std::string brief_name(std::string_view full) { return printable(bare_name(full)); }

ThreadTimes sum_parts_by_state(const SlowCalls& slow) {
  ThreadTimes times;
  for (const SlowCalls::Part& part : slow.parts) times.by_state_ns[static_cast<size_t>(part.state)] += part.time_ns;
  return times;
}

void write_slowest_calls(Sink& out, const SlowCalls& slow) {
  using Call = SlowCalls::Call;
  const std::span<const Call> rows = first_rows(slow.slowest, kMostSlowRows);
  TextTable<Call> table(rows, kSlowTableLook);
  table.add({"Took"}, [](const Call& call) { return format_duration(call.duration_ns); });
  table.add({"Began"}, [&](const Call& call) { return time_of_day(unix_start_ns(slow, call).value_or(0)); });
  table.add({"Thread", true}, [](const Call& call) { return fmt::format("{}:{}", call.tid, printable(call.comm)); });
  table.add({"Call", true}, [](const Call& call) { return printable(call.name); });
  print_slow_table(out, "The slowest:", table, rows, rows.size());
}

void write_slow_callers(Sink& out, const SlowCalls& slow) {
  using Stack = SlowCalls::Stack;
  const std::span<const Stack> rows = first_rows(slow.stacks, kMostSlowRows);
  TextTable<Stack> table(rows, kSlowTableLook);
  table.add({"Share"}, [&](const Stack& stack) { return share_text(stack.weight.period, slow.total.period); });
  table.add({"Time"}, [](const Stack& stack) { return format_duration(stack.weight.period); });
  table.add({"Calls"}, [](const Stack& stack) { return format_count(stack.weight.samples); });
  table.add({"Stack", true}, [](const Stack& stack) {
    std::vector<std::string> shown;
    for (const std::string& frame : first_rows(stack.frames, kMostCallersShown + 1)) shown.push_back(brief_name(frame));
    if (shown.size() < stack.frames.size()) shown.emplace_back("...");
    return join(shown, " <- ");
  });
  print_slow_table(out, "Who called them:", table, rows, slow.stacks.size());
}

void write_slow_parts(Sink& out, const SlowCalls& slow) {
  using Part = SlowCalls::Part;
  const u64 all_ns = sum_parts_by_state(slow).total_ns();
  const std::span<const Part> rows = first_rows(slow.parts, kMostPartRows);
  TextTable<Part> table(rows, kSlowTableLook);
  table.add({"Share"}, [&](const Part& part) { return share_text(part.time_ns, all_ns); });
  table.add({"Time"}, [](const Part& part) { return format_duration(part.time_ns); });
  table.add({"State", true}, [](const Part& part) {
    return part.state == ThreadState::Runnable ? "waiting for a CPU" : std::string(state_name(part.state));
  });
  table.add({"Function", true}, [](const Part& part) {
    if (part.function.empty()) return std::string("[not sampled]");
    return brief_name(part.function) + (part.innermost == part.function ? "" : ", in " + brief_name(part.innermost));
  });
  print_slow_table(out, "Where their time went:", table, rows, slow.parts.size());
}

}  // namespace

void write_slow_calls(Sink& out, const SlowCalls& slow, u64 lost) {
  const std::string least = format_duration(slow.least_ns);
  if (slow.total.samples + lost == 0) return out.print("\nNo call took {} or more.\n", least);
  out.print("\n{} took {} or more", count_of(slow.total.samples + lost, "call"), least);
  if (lost != 0) out.print(". The {} whose stacks were kept took", format_count(slow.total.samples));
  out.print("{} {} in all.\n", lost == 0 ? "," : "", format_duration(slow.total.period));
  write_slowest_calls(out, slow);
  write_slow_callers(out, slow);
  write_slow_parts(out, slow);
}

void write_slow_calls(JsonWriter& json, const SlowCalls& slow, u64 lost) {
  json.key("slow_calls").begin_object().field("slower_than_ns", slow.least_ns);
  json.field("calls", slow.total.samples + lost).field("lost", lost).field("total_ns", slow.total.period);
  json.key("slowest").begin_array();
  for (const SlowCalls::Call& call : slow.slowest) {
    json.begin_object().field("name", call.name).field("duration_ns", call.duration_ns);
    json.field("start_ns", call.start_ns).field("start_unix_ns", unix_start_ns(slow, call));
    json.field("pid", call.pid).field("tid", call.tid).field("comm", call.comm).field("errno", call.error).end_object();
  }
  json.end_array().key("stacks").begin_array();
  for (const SlowCalls::Stack& stack : first_rows(slow.stacks, kMostStacksInJson)) {
    json.begin_object().field("calls", stack.weight.samples).field("total_ns", stack.weight.period);
    json.key("frames").begin_array();
    for (const std::string& frame : stack.frames) json.value(frame);
    json.end_array().end_object();
  }
  json.end_array().key("states_ns").begin_object();
  const ThreadTimes times = sum_parts_by_state(slow);
  for (size_t state = 0; state < kThreadStateCount; ++state)
    json.field(state_name(static_cast<ThreadState>(state)), times.by_state_ns[state]);
  json.end_object().key("time").begin_array();
  for (const SlowCalls::Part& part : slow.parts) {
    json.begin_object().field("state", state_name(part.state)).field("function", part.function);
    json.field("innermost", part.innermost).field("total_ns", part.time_ns).end_object();
  }
  json.end_array().end_object();
}

}  // namespace prof
