#include "wall/cause_namer.h"

namespace prof {
namespace {

using Locations = std::span<const LocationId>;

// The innermost kernel function whose name has any of these parts.
Locations::iterator find_kernel_frame(const Profile& profile, Locations frames,
                                      std::initializer_list<std::string_view> parts) {
  return std::ranges::find_if(frames, [&](LocationId location) {
    const Profile::Function& function = profile.functions[profile.function_at(location)];
    const auto has = [&](std::string_view part) { return function.symbol.find(part) != std::string::npos; };
    return function.in_kernel && std::ranges::any_of(parts, has);
  });
}

bool has_kernel_frame(const Profile& profile, Locations frames, std::initializer_list<std::string_view> parts) {
  return find_kernel_frame(profile, frames, parts) != frames.end();
}

// The frames beyond an interrupt's entry are of whatever happened to be running.
Locations within_interrupt(const Profile& profile, Locations frames) {
  const auto entry = find_kernel_frame(
      profile, frames,
      {"asm_sysvec_", "asm_common_interrupt", "asm_exc_nmi", "handle_softirqs", "__do_softirq", "apic_timer_interrupt",
       "ret_from_intr", "do_interrupt_handler", "call_on_irq_stack", "gic_handle_irq"});
  return {frames.begin(), entry == frames.end() ? frames.begin() : entry + 1};
}

std::string_view kind_of_interrupt(const Profile& profile, Locations frames) {
  if (has_kernel_frame(profile, frames, {"hrtimer_run_", "hrtimer_interrupt", "hrtimer_wakeup", "run_timer"}))
    return "a timer";
  return has_kernel_frame(profile, frames, {"net_rx_action"}) ? "a network packet" : "an interrupt";
}

}  // namespace

CauseNamer::CauseNamer(Profile& profile, ProfileTables& tables, WaitCauses::Tables causes, WakerStacks* wakers)
    : profile_(profile), tables_(tables), causes_(std::move(causes)), wakers_(wakers), details_(causes_.locks.size()) {
  for (const WaitCauses::Lock& lock : causes_.locks) {
    if (!lock.name.empty()) ++namesakes_[{lock.pid, lock.process_born, lock.name}];
  }
}

// futex_waitv takes a list, and not a futex.
bool CauseNamer::is_on_futex(StackId stack) {
  const auto [found, added] = on_futex_.try_emplace(stack);
  if (!added || stack == kNoWaitStack) return found->second;
  const Locations frames = profile_.locations_of(stack);
  return found->second = has_kernel_frame(profile_, frames, {"futex_wait", "futex_lock_pi", "do_futex", "sys_futex"}) &&
                         !has_kernel_frame(profile_, frames, {"futex_waitv", "futex_wait_multiple"});
}

u32 CauseNamer::detail_of(u32 lock) {
  if (details_[lock] != 0) return details_[lock];
  const auto& [pid, born, address, name] = causes_.locks[lock];
  return details_[lock] = tables_.detail(name.empty()                           ? fmt::format("{:#x}", address)
                                         : namesakes_.at({pid, born, name}) > 1 ? fmt::format("{}@{:#x}", name, address)
                                                                                : name);
}

WakerStacks::Waker CauseNamer::describe(const WaitCauses::Waker& waker, bool held) const {
  using enum WaitCauses::Waker::Kind;
  if (waker.kind == Unknown) return {std::string(kNotWokenMark)};
  Locations frames = profile_.locations_of(waker.stack);
  // Inside that are only the frames that took the sample.
  if (const auto own = find_kernel_frame(profile_, frames, {"try_to_wake_up"}); own != frames.end())
    frames = {own, frames.end()};
  std::string who = "thread " + waker.comm;
  if (waker.kind == Interrupt) {
    frames = within_interrupt(profile_, frames);
    who = kind_of_interrupt(profile_, frames);
  } else if (waker.kind == Outsider) {
    who = has_kernel_frame(profile_, frames, {"kthread", "do_idle"}) ? "the kernel" : "a process outside the target";
  }
  return {fmt::format("[{} by {}]", held ? "held" : "woken", who),
          {frames.begin(), frames.end()},
          waker.kind == Thread && is_cut(profile_.stacks[waker.stack].end)};
}

// A signal wakes a lock's waiter too, but its sender does not hold the lock. That gives 0.
u32 CauseNamer::shown_waker(u32 id, bool held) {
  const auto [found, added] = shown_.try_emplace({id, held});
  if (!added) return found->second;
  const WaitCauses::Waker& waker = causes_.wakers[id];
  if (held && !has_kernel_frame(profile_, profile_.locations_of(waker.stack), {"futex"})) return 0;
  wakers_->wakers.push_back(describe(waker, held));
  return found->second = static_cast<u32>(wakers_->wakers.size());
}

void CauseNamer::name(Profile::Entry& entry, StackId left_at) {
  const WaitCauses::Cause cause = causes_.causes[std::exchange(entry.detail, 0)];
  const bool on_futex = cause.lock != 0 && is_on_futex(left_at);
  if (on_futex) entry.detail = detail_of(cause.lock);
  if (wakers_ == nullptr) return;

  const bool is_held = on_futex && (entry.state == ThreadState::Lock || entry.state == ThreadState::Gil);
  u32 shown = is_held && cause.holder != 0 ? shown_waker(cause.holder, true) : 0;
  if (shown == 0) shown = shown_waker(cause.waker, false);
  const auto [found, added] = stacks_.try_emplace({entry.stack, shown}, static_cast<StackId>(profile_.stacks.size()));
  if (added) {
    const Profile::Stack own = profile_.stacks[entry.stack];
    std::vector<LocationId>& all = profile_.stack_locations;
    profile_.stacks.push_back({all.size(), own.size, own.end});
    for (u32 depth = 0; depth < own.size; ++depth) all.push_back(LocationId{all[own.first + depth]});
    wakers_->waits.emplace_back(found->second, shown - 1);
  }
  entry.stack = found->second;
}

}  // namespace prof
