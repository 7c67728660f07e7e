#include "latency/slow_calls.h"

#include <map>

#include "perfdata/call_notes.h"
#include "profile/frame_walk.h"
#include "profile/thread_states.h"
#include "profile/wait_purpose.h"

namespace prof {
namespace {

constexpr size_t kSlowestCallsKept = 10;

std::vector<SlowCalls::Call> find_slowest_calls(std::vector<RecordedCall> calls, const CallNotes& notes,
                                                const Profile& profile) {
  const auto end = calls.begin() + static_cast<ptrdiff_t>(std::min(calls.size(), kSlowestCallsKept));
  std::ranges::partial_sort(calls, end, std::greater(), &RecordedCall::duration_ns);
  std::vector<SlowCalls::Call> slowest;
  for (const RecordedCall& call : std::span(calls.begin(), end)) {
    const auto entry = std::ranges::find_if(profile.entries, [&](const Profile::Entry& one) {
      const Profile::Thread& thread = profile.threads[one.thread];
      return profile.events[one.event].timed_calls && thread.tid == call.tid && thread.pid == call.pid;
    });
    slowest.push_back({call, call.span < notes.spans.size() ? notes.spans[call.span] : "",
                       entry == profile.entries.end() ? "" : profile.threads[entry->thread].comm});
  }
  return slowest;
}

std::vector<SlowCalls::Stack> sum_call_stacks(const Profile& profile, const FunctionNames& names) {
  std::map<std::vector<std::string>, Weight> sums;
  for (const Profile::Entry& entry : profile.entries) {
    if (!profile.events[entry.event].timed_calls) continue;
    std::vector<std::string> frames;
    for (FrameWalk walk(profile, entry.stack, Toward::Callers); !walk.done();)
      frames.push_back(walk.next(profile).name(names).full);
    sums[frames] += entry.weight;
  }
  std::vector<SlowCalls::Stack> stacks;
  stacks.reserve(sums.size());
  for (const auto& [frames, weight] : sums) stacks.push_back({frames, weight});
  std::ranges::stable_sort(stacks, std::greater(), [](const SlowCalls::Stack& stack) { return stack.weight.period; });
  return stacks;
}

bool is_system_library(const Profile::Binary& binary) {
  constexpr std::string_view kStarts[] = {"libc.", "libc-", "libpthread", "libstdc++", "libc++", "ld-", "[vdso]"};
  return std::ranges::any_of(kStarts, [&](std::string_view start) { return binary.name.starts_with(start); });
}

// Gives a Part's function and its innermost one.
std::pair<std::string, std::string> functions_of_part(const Profile& profile, const FunctionNames& names,
                                                      StackId stack) {
  std::string innermost;
  for (const LocationId location : profile.locations_of(stack)) {
    const FunctionId id = profile.function_at(location);
    const Profile::Function& function = profile.functions[id];
    if (function.in_kernel || is_state_mark(profile, location)) continue;
    if (innermost.empty()) innermost = names.of(id).full;
    if (!is_system_library(profile.images[function.image])) return {names.of(id).full, innermost};
  }
  return {innermost, innermost};
}

std::vector<SlowCalls::Part> sum_call_parts(const Profile& profile, const FunctionNames& names) {
  // By state and function, then by the innermost function.
  std::map<std::pair<ThreadState, std::string>, std::map<std::string, u64>> sums;
  WaitJudge judge(profile);
  for (const Profile::Entry& entry : profile.entries) {
    if (!profile.events[entry.event].wall) continue;
    auto [function, innermost] = functions_of_part(profile, names, entry.stack);
    if (!function.empty() && entry.state != ThreadState::Running && entry.state != ThreadState::Runnable) {
      if (const WaitJudge::Purpose purpose = judge.purpose_of(entry.stack); !purpose.name.empty())
        function = names.of(profile.function_at(profile.locations_of(entry.stack)[purpose.depth])).full;
    }
    sums[{entry.state, function}][innermost] += entry.weight.period;
  }
  std::vector<SlowCalls::Part> parts;
  for (const auto& [key, times] : sums) {
    const auto longest = std::ranges::max_element(times, {}, [](const auto& time) { return time.second; });
    SlowCalls::Part& part = parts.emplace_back(SlowCalls::Part{key.first, key.second, longest->first});
    for (const auto& [innermost, time_ns] : times) part.time_ns += time_ns;
  }
  std::ranges::stable_sort(parts, std::greater(), &SlowCalls::Part::time_ns);
  return parts;
}

}  // namespace

Result<SlowCalls> summarize_slow_calls(const Recording& recording, const Profile& profile) {
  const CallNotes notes = decode_call_notes(recording.attachments());
  const FunctionNames names(profile, NameForm::Full);
  const std::vector<RecordedCall> calls = PROF_TRY(read_calls(recording, {}));
  return SlowCalls{notes.least_ns,
                   profile.events.front().total,
                   recording.metadata().clock_reference,
                   find_slowest_calls(calls, notes, profile),
                   sum_call_stacks(profile, names),
                   sum_call_parts(profile, names),
                   explain_shared_threads(calls)};
}

}  // namespace prof
