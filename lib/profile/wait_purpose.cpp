#include "profile/wait_purpose.h"

#include <algorithm>
#include <map>

#include "profile/thread_states.h"

namespace prof {
namespace {

enum class KernelWait : u8 { Other, Futex, Poll, Epoll, Accept, ThreadLoop };

// A stripped program's own loop is this near to its wait, or to the start of its thread.
constexpr u32 kMostHiddenFrames = 2;

KernelWait kernel_wait_of(const Profile& profile, std::span<const LocationId> frames) {
  KernelWait wait = KernelWait::Other;
  u32 passed = 0;
  for (const LocationId location : frames) {
    const std::string_view symbol = profile.functions[profile.function_at(location)].symbol;
    const auto has = [symbol](std::string_view part) { return symbol.find(part) != std::string_view::npos; };
    if (has("mutex") || has("rwsem") || has("lock_pi")) return KernelWait::Other;
    if (has("futex")) return KernelWait::Futex;
    if (has("_accept")) return KernelWait::Accept;
    if (has("ep_poll") || has("epoll_")) return KernelWait::Epoll;
    if (has("do_poll") || has("sys_poll") || has("_select") || has("poll_schedule")) wait = KernelWait::Poll;
    if (symbol == "kthread" && passed == 1) return KernelWait::ThreadLoop;
    passed += has("schedule") ? 0U : 1U;
  }
  return wait;
}

}  // namespace

struct WaitJudge::Reading {
  KernelWait kernel = KernelWait::Other;
  Purpose purpose;
  const WaitClues* named = nullptr;   // the first function that is not plumbing
  bool interpreted = false;           // that one
  std::span<const LocationId> outer;  // from that one on
  u32 hidden = 0;                     // nameless frames between it and the plumbing
  bool whole = false;

  // Of any frame up to that one.
  bool condition = false;
  bool takes_item = false;
  bool joins = false;
  bool sleeps = false;
  bool locks = false;
  bool waits_for_lock = false;
  bool awaits = false;

  bool polls() const { return kernel == KernelWait::Poll || kernel == KernelWait::Epoll; }

  void add(const WaitClues& clues) {
    condition |= clues.condition;
    takes_item |= clues.takes_item;
    joins |= clues.joins;
    sleeps |= clues.sleeps;
    locks |= clues.locks;
    waits_for_lock |= clues.waits_for_lock;
    awaits |= clues.awaits;
  }
};

const WaitClues& WaitJudge::clues_at(LocationId location) {
  const FunctionId function = profile_.function_at(location);
  const auto [found, added] = clues_.try_emplace(function);
  if (added) found->second = read_wait_clues(profile_, profile_.functions[function]);
  return found->second;
}

WaitJudge::Reading WaitJudge::read(StackId stack) {
  const std::span<const LocationId> frames = profile_.locations_of(stack);
  const auto function_at = [&](u32 depth) -> auto& { return profile_.functions[profile_.function_at(frames[depth])]; };
  const u32 first = is_state_mark(profile_, frames[0]) ? 1 : 0;
  u32 depth = first;
  while (depth < frames.size() && function_at(depth).in_kernel) ++depth;
  Reading wait{.kernel = kernel_wait_of(profile_, frames.subspan(first, depth - first)),
               .purpose = {.depth = depth},
               .whole = !is_cut(profile_.stacks[stack].end)};

  // Failing a better name, an address in the program says more than a library's function, and that more than libc's.
  Purpose address;
  Purpose library;
  Purpose system;
  for (; depth < frames.size() && !wait.named; ++depth) {
    const WaitClues& clues = clues_at(frames[depth]);
    const Purpose here{clues.name, depth};
    wait.add(clues);
    if (clues.system) {
      if (system.name.empty() && !clues.unnamed) system = here;
    } else if (clues.plumbing) {
      library = here;
      wait.hidden = 0;
    } else if (clues.unnamed) {
      if (wait.hidden++ == 0) address = here;
    } else {
      wait.named = &clues;
      wait.interpreted = function_at(depth).source != nullptr;
      wait.outer = frames.subspan(depth);
      wait.purpose = clues.name == "main" && wait.hidden > 0 ? address : here;
    }
  }
  if (wait.named) return wait;
  for (const Purpose& better : {system, library, address}) {
    if (!better.name.empty()) wait.purpose = better;
  }
  return wait;
}

bool WaitJudge::proves_idle(const Reading& wait, ThreadState cause, ThreadRole role) {
  if (wait.locks || wait.awaits || wait.sleeps || wait.hidden > kMostHiddenFrames) return false;
  const bool on_condition = wait.kernel == KernelWait::Futex && (wait.condition || wait.takes_item) && !wait.joins;
  if (!wait.named) {
    const bool in_own_loop = wait.whole && wait.hidden > 0 && role == ThreadRole::Background;
    return in_own_loop && (on_condition || wait.kernel == KernelWait::Epoll);
  }
  const WaitClues& named = *wait.named;
  if (named.seeks_work) return true;
  if (role == ThreadRole::Client) return false;
  if (named.reads_request && cause == ThreadState::Network) return true;

  // A bare futex or semaphore may be a lock, whoever waits on it: Python's locks are semaphores.
  if (on_condition) return wait.hidden == 0 && !named.of_client && named.worker;
  if (wait.kernel == KernelWait::Poll) {
    // This is also how a socket with a timeout is read, which an interpreter does with no frame to show for it.
    if (!named.event_loop || wait.interpreted || wait.hidden > 1) return false;
  } else if (wait.kernel != KernelWait::Epoll || !(named.event_loop || (named.worker && wait.hidden == 0))) {
    return false;
  }
  // A client may run a loop just to wait for its reply.
  return std::ranges::none_of(wait.outer, [this](LocationId location) { return clues_at(location).of_client; });
}

ThreadState WaitJudge::state_of(StackId stack, ThreadState cause, ThreadRole role) {
  using enum ThreadState;
  if (cause != Lock && cause != Network && cause != Sleep && cause != Other) return cause;
  const Reading wait = read(stack);
  if (cause == Other) return wait.kernel == KernelWait::ThreadLoop ? Idle : Other;
  if (cause == Lock && (wait.kernel != KernelWait::Futex || wait.locks)) return Lock;
  if (wait.waits_for_lock && (wait.polls() || cause == Sleep)) return Lock;
  if (wait.kernel == KernelWait::Accept || proves_idle(wait, cause, role)) return Idle;
  if (cause != Lock && !wait.polls()) return cause;
  if (wait.sleeps) return Sleep;
  if (cause == Lock) return wait.condition || wait.takes_item || wait.joins || wait.awaits ? Other : Lock;
  return wait.condition ? Other : cause;
}

bool WaitJudge::may_be_idle(StackId stack, ThreadState state) {
  using enum ThreadState;
  if (state == Other) {
    const Reading wait = read(stack);
    return wait.kernel != KernelWait::Futex || !wait.awaits;
  }
  return state == Idle || state == Sleep || state == Blocked;
}

WaitJudge::Purpose WaitJudge::purpose_of(StackId stack) { return read(stack).purpose; }

// A named mark's offset is its state, as that of a plain one is, plus its plumbing in units of the number of states.
void name_waits(Profile& profile) {
  if (!has_wall_time(profile)) return;
  using enum ThreadState;
  WaitJudge judge(profile);
  std::map<std::pair<u64, std::string_view>, FunctionId> functions;
  std::map<std::pair<FunctionId, u32>, LocationId> locations;
  for (StackId stack = 0; stack < profile.stacks.size(); ++stack) {
    const std::span<const LocationId> frames = profile.locations_of(stack);
    if (frames.size() < 2 || !is_state_mark(profile, frames[0])) continue;
    const Profile::Location mark = profile.locations[frames[0]];
    const auto state = static_cast<ThreadState>(mark.offset % kThreadStateCount);
    FunctionId function = profile.function_at(frames[0]);
    u32 depth = 1;
    if (state == Runnable) {
      while (depth < frames.size() && profile.functions[profile.function_at(frames[depth])].in_kernel) ++depth;
    } else {
      const WaitJudge::Purpose purpose = judge.purpose_of(stack);
      depth = purpose.depth;
      if (!purpose.name.empty() && state != Gil) {
        const auto [found, added] = functions.try_emplace({mark.offset, purpose.name}, profile.functions.size());
        if (added)
          profile.functions.push_back({fmt::format("{} {}", state_mark(state), purpose.name), mark.image, mark.offset});
        function = found->second;
      }
    }
    const auto [found, added] = locations.try_emplace({function, depth}, profile.locations.size());
    if (added) {
      profile.locations.push_back({mark.image, static_cast<u64>(state) + (depth - 1) * kThreadStateCount,
                                   static_cast<u32>(profile.frames.size()), 1});
      profile.frames.push_back({function});
    }
    profile.stack_locations[profile.stacks[stack].first] = found->second;
  }
}

WaitName split_wait_name(std::string_view symbol) {
  const size_t end = symbol.starts_with('[') ? symbol.find("] ") : std::string_view::npos;
  if (end == std::string_view::npos) return {symbol};
  return {symbol.substr(0, end + 1), symbol.substr(end + 2)};
}

u32 plumbing_under_mark(const Profile& profile, LocationId innermost) {
  return is_state_mark(profile, innermost) ? static_cast<u32>(profile.locations[innermost].offset / kThreadStateCount)
                                           : 0;
}

}  // namespace prof
