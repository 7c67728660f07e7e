#include "flight/trigger_syntax.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "host/cgroup_usage.h"

namespace prof {
namespace {

using TriggerKind = ParsedTrigger::Kind;

constexpr std::pair<std::string_view, TriggerKind> kTriggerWords[] = {
    {"kmem_activity", TriggerKind::KmemActivity}, {"oom", TriggerKind::Oom}, {"signal", TriggerKind::Signal}};
constexpr char kTriggerForms[] =
    "a trigger is kmem_activity, oom, signal, psi:memory, psi:cpu, psi:io or a tracepoint like sched:sched_switch;\n"
    "repeat --trigger to have several";
constexpr char kStallForm[] =
    "write psi:memory|cpu|io[:full][:THRESHOLD[/WINDOW]], as in psi:memory:5% or psi:io:full:300ms/4s";

constexpr std::string_view kDefaultStall = "10%";
// The shortest that the kernel allows without CAP_SYS_RESOURCE.
constexpr u64 kDefaultStallWindowUs = 2'000'000;
constexpr u64 kShortestStallWindowUs = 500'000;
constexpr u64 kLongestStallWindowUs = 10'000'000;

Failure unknown_trigger(std::string_view word) {
  return fail_usage(fmt::format("there is no trigger '{}'", printable(word)),
                    suggest_trigger(word).value_or(kTriggerForms));
}

// A bare number could be a percentage, seconds or the kernel's microseconds.
Result<u64> parse_stall_time_us(std::string_view text) {
  const Result<u64> ns = parse_duration_ns(text);
  if (ns && !parse_double(text)) return *ns / 1000;
  return fail_usage(fmt::format("'{}' is not a time with its unit", printable(text)), kStallForm);
}

Result<u64> parse_stall_us(std::string_view text, u64 window_us) {
  if (!text.ends_with('%')) return parse_stall_time_us(text);
  const std::optional<double> percent = parse_double(text.substr(0, text.size() - 1));
  if (!percent || *percent < 0 || *percent > 100)
    return fail_usage(fmt::format("'{}' is not a percentage from 0 to 100", printable(text)), kStallForm);
  return static_cast<u64>(std::llround(*percent / 100 * static_cast<double>(window_us)));
}

Result<StallThreshold> parse_threshold(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, ':');
  if (parts.size() < 2) return fail_usage("psi needs a resource", kStallForm);
  if (std::find(kPressureResources.begin(), kPressureResources.end(), parts[1]) == kPressureResources.end())
    return unknown_trigger(fmt::format("psi:{}", parts[1]));
  StallThreshold threshold{.resource = std::string(parts[1]), .window_us = kDefaultStallWindowUs};

  size_t next = 2;
  if (next < parts.size() && (parts[next] == "some" || parts[next] == "full")) threshold.full = parts[next++] == "full";
  const std::vector<std::string_view> amounts = split(next < parts.size() ? parts[next++] : kDefaultStall, '/');
  if (next < parts.size() || amounts.size() > 2)
    return fail_usage(fmt::format("'{}' has too many parts", printable(text)), kStallForm);
  if (amounts.size() == 2) threshold.window_us = PROF_TRY(parse_stall_time_us(amounts[1]));
  if (threshold.window_us < kShortestStallWindowUs || threshold.window_us > kLongestStallWindowUs)
    return fail_usage("the window must be from 500ms to 10s", kStallForm);
  threshold.stall_us = PROF_TRY(parse_stall_us(amounts[0], threshold.window_us));
  if (threshold.stall_us == 0 || threshold.stall_us > threshold.window_us) {
    return fail_usage(
        fmt::format("the threshold must be above 0, and at most the window of {} ms", threshold.window_us / 1000),
        kStallForm);
  }
  return threshold;
}

// What follows the name: nothing, "/FILTER/" or " if FILTER".
Result<std::string_view> parse_inline_filter(std::string_view rest) {
  if (rest.empty()) return rest;
  const bool slashed = rest.size() >= 2 && rest.starts_with('/') && rest.ends_with('/');
  if (!slashed && rest != "if" && !rest.starts_with("if ") && !rest.starts_with("if(")) {
    return fail_usage(fmt::format("'{}' is not a filter", printable(rest)),
                      "write 'TRACEPOINT if FILTER' or 'TRACEPOINT/FILTER/'");
  }
  const std::string_view filter = trim(slashed ? rest.substr(1, rest.size() - 2) : rest.substr(2));
  if (filter.empty()) return fail_usage("the filter is empty");
  return filter;
}

bool is_tracepoint_pattern(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, ':');
  return parts.size() == 2 && !parts[0].empty() && !parts[1].empty() && name.find(',') == std::string_view::npos;
}

}  // namespace

Result<ParsedTrigger> parse_trigger(const TriggerRequest& request) {
  const std::string_view text = trim(request.text);
  const bool is_psi = text == "psi" || text.starts_with("psi:");
  const std::string_view name = text.substr(0, text.find_first_of(is_psi ? " \t" : " \t/"));
  ParsedTrigger trigger{.text = std::string(text)};

  const auto* word = std::find_if(std::begin(kTriggerWords), std::end(kTriggerWords),
                                  [&](const auto& entry) { return entry.first == name; });
  if (word != std::end(kTriggerWords)) {
    trigger.kind = word->second;
  } else if (is_psi) {
    trigger.kind = TriggerKind::Pressure;
    trigger.threshold = PROF_TRY(parse_threshold(name));
  } else if (is_tracepoint_pattern(name)) {
    trigger.kind = TriggerKind::Tracepoint;
    trigger.tracepoint = name;
  } else {
    return unknown_trigger(name);
  }

  const std::string_view inline_filter = PROF_TRY(parse_inline_filter(trim(text.substr(name.size()))));
  trigger.filter = both_filters(inline_filter, request.filter);
  if (!trigger.filter.empty() && trigger.kind != TriggerKind::Tracepoint)
    return fail_usage(fmt::format("the trigger {} takes no filter", name), "only a tracepoint does");
  if (!request.filter.empty()) trigger.text = fmt::format("{} if {}", name, trigger.filter);
  return trigger;
}

std::optional<std::string> suggest_trigger(std::string_view word) {
  std::vector<std::string> names;
  for (const auto& entry : kTriggerWords) names.emplace_back(entry.first);
  for (const std::string_view resource : kPressureResources) names.push_back(fmt::format("psi:{}", resource));
  std::optional<std::string> nearest = nearest_name(word, names);
  for (const std::string& name : names) {
    if (!nearest && word.size() >= 2 && (name.starts_with(word) || name.ends_with(word))) nearest = name;
  }
  if (!nearest) return std::nullopt;
  return fmt::format("did you mean '{}'?", *nearest);
}

std::string both_filters(std::string_view first, std::string_view second) {
  if (first.empty() || second.empty()) return std::string(first.empty() ? second : first);
  return fmt::format("({}) && ({})", first, second);
}

Status check_trigger(const TriggerRequest& request) {
  PROF_TRY(parse_trigger(request));
  return {};
}

bool wants_sigusr2(std::span<const TriggerRequest> requests) {
  return std::any_of(requests.begin(), requests.end(), [](const TriggerRequest& request) {
    const Result<ParsedTrigger> trigger = parse_trigger(request);
    return trigger && trigger->kind == TriggerKind::Signal;
  });
}

}  // namespace prof
