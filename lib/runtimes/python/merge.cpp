#include "runtimes/python/merge.h"

#include <absl/container/inlined_vector.h>

namespace prof::python {
namespace {

// The frames that one call of the evaluator runs.
struct EvaluatorCall {
  std::span<const u64> frames;
  u64 stack_address = 0;
  size_t native = 0;  // the index of the frame that they follow
};
using EvaluatorCalls = absl::InlinedVector<EvaluatorCall, 16>;

EvaluatorCalls split_into_calls(std::span<const u64> words) {
  EvaluatorCalls calls;
  size_t first = 0;
  for (size_t index = 0; index < words.size(); ++index) {
    if (SourceAddress::is_one(words[index])) continue;
    calls.push_back({words.subspan(first, index - first), words[index]});
    first = index + 1;
  }
  if (first != words.size()) calls.push_back({words.subspan(first)});
  return calls;
}

bool is_interpreters(NativeRole role) { return role != NativeRole::Foreign; }

size_t count_evaluators(const NativeStack& native) {
  return static_cast<size_t>(std::ranges::count(native.roles, NativeRole::Evaluator));
}

template <typename Test>
std::optional<size_t> outermost_with(std::span<const NativeRole> roles, Test test) {
  for (size_t index = roles.size(); index-- > 0;) {
    if (test(roles[index])) return index;
  }
  return std::nullopt;
}

std::optional<size_t> frame_holding(std::span<const WalkedFrame> frames, size_t from, u64 address) {
  for (size_t index = from; index + 1 < frames.size() && frames[index].sp != 0; ++index) {
    if (frames[index].sp <= address && address < frames[index + 1].sp) return index;
  }
  return std::nullopt;
}

// A call is placed by its address on the stack if that is known, and otherwise at the next evaluator. False if the
// address is not where an evaluator can be.
bool place_calls(const NativeStack& native, EvaluatorCalls& calls) {
  const std::span<const WalkedFrame> frames = native.stack.frames;
  const std::span<const NativeRole> roles = native.roles;
  const StackEnd end = native.stack.end;
  // An evaluator that is starting or returning has no Python frame.
  const bool is_between_frames = end == StackEnd::Root && calls[0].stack_address == 0 &&
                                 roles[0] == NativeRole::Evaluator && count_evaluators(native) == calls.size() + 1;
  size_t next = is_between_frames ? 1 : 0;
  // The kernel's walk goes astray in code without frame pointers, so it counts only as far as the interpreter.
  const size_t last =
      is_cut(end) ? frames.size() - 1 : outermost_with(roles, is_interpreters).value_or(frames.size() - 1);
  for (EvaluatorCall& call : calls) {
    if (call.stack_address != 0 && next < frames.size() && call.stack_address < frames[next].sp) return false;
    std::optional<size_t> place = frame_holding(frames, next, call.stack_address);
    if (place && !is_interpreters(roles[*place])) return false;
    for (size_t index = next; !place && index < roles.size(); ++index) {
      if (roles[index] == NativeRole::Evaluator) place = index;
    }
    if (!place && end == StackEnd::Root) {
      if (next == 0 || call.stack_address != 0) return false;
      place = next - 1;
    }
    call.native = place.value_or(last);
    next = call.native + 1;
  }
  return true;
}

void insert_calls(const NativeStack& native, std::span<const EvaluatorCall> calls, bool hide) {
  std::vector<WalkedFrame>& frames = native.stack.frames;
  const size_t count = frames.size();
  std::vector<WalkedFrame> merged;
  merged.reserve(count * 2);
  for (size_t index = 0; index < count; ++index) {
    merged.push_back(frames[index]);
    const bool is_root = index + 1 == count && native.stack.end == StackEnd::Root;
    if (hide && is_interpreters(native.roles[index]) && !is_root) merged.back().hidden = true;
    if (native.roles[index] == NativeRole::GilWait && native.gil_wait)
      merged.push_back(WalkedFrame::of(*native.gil_wait));
    for (; !calls.empty() && calls.front().native == index; calls = calls.subspan(1)) {
      for (const u64 word : calls.front().frames) merged.push_back({word});
    }
  }
  frames = std::move(merged);
}

}  // namespace

void mark_gap(const NativeStack& native, GapCause cause) {
  auto place = outermost_with(native.roles, [](NativeRole role) { return role == NativeRole::Evaluator; });
  if (!place && native.stack.end != StackEnd::Root) place = outermost_with(native.roles, is_interpreters);
  if (!place) return insert_calls(native, {}, false);
  const u64 gap = gap_address(Language::Python, cause).word();
  const EvaluatorCall call{{&gap, 1}, 0, *place};
  insert_calls(native, {&call, 1}, false);
}

void merge_frames(const NativeStack& native, const NamedChain& chain) {
  WalkedStack& stack = native.stack;
  const bool has_evaluator = count_evaluators(native) != 0;
  if (!has_evaluator && (!chain.is_surely_own || chain.end == ChainEnd::NoThread))
    return insert_calls(native, {}, false);
  if (chain.end != ChainEnd::Whole && chain.end != ChainEnd::TooDeep) return mark_gap(native, GapCause::FailedCheck);
  const auto is_named = [](u64 word) {
    return SourceAddress::is_one(word) && SourceAddress::from_word(word).language != Language::Gap;
  };
  if (std::ranges::none_of(chain.words, SourceAddress::is_one)) return insert_calls(native, {}, false);
  if (std::ranges::none_of(chain.words, is_named)) return mark_gap(native, GapCause::ReadTooLate);
  EvaluatorCalls calls = split_into_calls(chain.words);
  if (!place_calls(native, calls)) return mark_gap(native, GapCause::FailedCheck);

  const bool ends_in_interpreter = is_interpreters(native.roles.back());
  if (chain.end == ChainEnd::TooDeep) {
    stack.frames.resize(calls.back().native + 1);
    stack.end = StackEnd::TooDeep;
  }
  insert_calls(native, calls, true);
  // Python's own chain goes on from where the copy of the stack ran out. A larger copy is still worth having.
  if (ends_in_interpreter && (stack.end == StackEnd::CopyTooShort || stack.end == StackEnd::Asleep)) {
    stack.end = StackEnd::Root;
  }
}

}  // namespace prof::python
