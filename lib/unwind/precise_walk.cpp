#include "unwind/precise_walk.h"

namespace prof {
namespace {

using Effect = InstructionEffect::Kind;

// Whether `address` may be just after a call instruction at `call`.
bool may_follow_call_at(u64 call, u64 address) { return address - call >= 2 && address - call <= 8; }

bool in_same_function(WalkTools& tools, const TaskState& task, u64 sampled, u64 other) {
  constexpr u64 kNear = 64;
  const Place place = task.user_place(sampled);
  if (task.user_place(other).image != place.image) return false;
  const auto function =
      tools.store.with_file(place.image, [&](FileRules& file) { return file.describe(place.offset); });
  if (!function) return other - sampled + kNear <= 2 * kNear;
  return function->address + (other - sampled) - function->entry.start < function->entry.size;
}

bool is_frameless_at(WalkTools& tools, u64 address) {
  const UnwindRule& rule = tools.cache.find(address, false);
  return rule.kind == UnwindRule::Kind::Layout && rule.layout.cfa_register == tools.store.convention().sp &&
         rule.layout.cfa_offset == 8;
}

// How many of the innermost frames of the interrupted code the sampled address stands for. None if there is no telling.
std::optional<size_t> frames_replaced(WalkTools& tools, const WalkInput& input, Effect effect,
                                      std::span<const u64> frames) {
  constexpr size_t kMostCallsSince = 4;
  const u64 sampled = input.registers.pc;
  const bool may_have_called = effect == Effect::Call || effect == Effect::Unknown;
  if (may_have_called && frames.size() > 1 && may_follow_call_at(sampled, frames[1])) return 2;
  if (effect == Effect::Jump && is_frameless_at(tools, sampled)) return 1;  // a tail call, which has the same callers
  if (effect != Effect::Return) {
    for (size_t depth = 0; depth < std::min(frames.size(), kMostCallsSince); ++depth) {
      if (in_same_function(tools, input.task, sampled, frames[depth] - (depth > 0))) return depth + 1;
    }
  }
  if (effect == Effect::Jump) return 1;  // to a part of the function that lies apart
  const UnwindRule::Call call = tools.cache.find(frames[0], true).call;
  const bool has_just_returned = call == UnwindRule::Call::Direct || call == UnwindRule::Call::Indirect;
  return has_just_returned ? std::optional<size_t>(0) : std::nullopt;
}

}  // namespace

Unwound walk_precise_stack(WalkTools& tools, const WalkInput& input, std::vector<u64>& chain) {
  const u64 sampled = input.registers.pc;
  const Place place = input.task.user_place(sampled);
  const InstructionEffect effect =
      tools.store.with_file(place.image, [&](FileRules& file) { return file.effect_at(place.offset); });
  const size_t first = chain.size();
  const auto cut = [&](u32 bytes_needed) {
    chain.resize(first);
    chain.push_back(sampled);
    return Unwound{StackEnd::NoRule, bytes_needed};
  };
  Registers registers = input.registers;
  WalkInput later{registers, input.stack, input.stack_room, input.kernel_walk, input.task, input.time_ns};

  if (!input.kernel_walk.empty()) {
    registers.pc = input.kernel_walk[0];
    const Unwound unwound = walk_stack(tools, later, chain);
    const std::optional<size_t> replaced = frames_replaced(tools, input, effect.kind, std::span(chain).subspan(first));
    if (!replaced && (!is_cut(unwound.end) || chain.size() > first + 1)) return cut(unwound.bytes_needed);
    const auto innermost = chain.begin() + static_cast<i64>(first);
    chain.insert(chain.erase(innermost, innermost + static_cast<i64>(replaced.value_or(1))), sampled);
    if (std::vector<FramePointers>& pointers = tools.pointers; pointers.size() >= first + replaced.value_or(1)) {
      const auto at = pointers.begin() + static_cast<i64>(first);
      // The sampled address keeps the outermost of the frames that it stands for.
      replaced == 0U ? pointers.insert(at, FramePointers())
                     : pointers.erase(at, at + static_cast<i64>(replaced.value_or(1)) - 1);
    }
    return unwound;
  }

  // The address that it returned to is below the copy.
  if (effect.kind == Effect::Return) return cut(0);
  const bool has_called = effect.kind == Effect::Call && input.stack.size() >= 8 &&
                          may_follow_call_at(sampled, load<u64>(input.stack.data()));
  if (has_called) {
    registers.values[tools.store.convention().sp] += 8;
    later.stack = later.stack.subspan(8);
    later.stack_room -= std::min<u64>(later.stack_room, 8);
  }
  if (effect.kind == Effect::MovesStack) registers.pc += effect.size;
  Unwound unwound = walk_stack(tools, later, chain);
  chain[first] = sampled;
  if (has_called) unwound.bytes_needed += 8;
  return unwound;
}

}  // namespace prof
