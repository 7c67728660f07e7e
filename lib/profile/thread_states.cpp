#include "profile/thread_states.h"

#include <algorithm>

#include "base/text.h"

namespace prof {
namespace {

struct StateWords {
  std::string_view name;
  std::string_view mark;
};

constexpr StateWords kStateWords[kThreadStateCount] = {
    {"running", "[running, not sampled]"},
    {"runnable", "[waiting for a CPU]"},
    {"lock", "[lock]"},
    {"gil", "[gil]"},
    {"disk", "[disk]"},
    {"network", "[network or pipe]"},
    {"sleep", "[sleep]"},
    {"idle", "[idle]"},
    {"other", "[other wait]"},
    {"blocked", "[blocked]"},
    {"unknown", "[state unknown]"},
};

// Starts of kernel functions' names, less their leading underscores. Each list has the functions that wait, and some
// of their callers, since any may be inlined and procfs leaves out the scheduler's.
struct WaitRule {
  ThreadState state;
  std::string_view prefixes;
};

constexpr WaitRule kWaitRules[] = {
    {ThreadState::Lock,
     "futex_ do_futex mutex_lock ww_mutex_lock rt_mutex_ rwsem_down_ down_read down_write down_common "
     "percpu_rwsem_wait "
     "do_semtimedop locks_lock_ flock_lock_ posix_lock_ fcntl_setlk do_lock_file_wait"},
    {ThreadState::Disk,
     "io_schedule bit_wait_io folio_wait_ wait_on_page_ folio_lock lock_page wait_on_buffer lock_buffer submit_bio "
     "blk_ "
     "blkdev_ rq_qos_wait balance_dirty_pages wb_wait_for_completion filemap_ iomap_ jbd2_ wait_transaction_locked "
     "ext4_ xfs_ xlog_ btrfs_ f2fs_ vfs_fsync ksys_sync do_swap_page read_events do_io_getevents"},
    {ThreadState::Network,
     "pipe_read pipe_write pipe_wait anon_pipe_ fifo_ wait_for_partner eventfd_read sk_wait_ sk_stream_wait_ sock_ "
     "skb_wait_ tcp_ udp_ inet_ unix_ netlink_ ep_poll do_epoll_ do_poll do_sys_poll do_select core_sys_select "
     "poll_schedule_timeout rpc_wait_ nfs_ nfs4_ do_msgrcv do_msgsnd do_mq_timed"},
    {ThreadState::Sleep,
     "do_nanosleep hrtimer_nanosleep common_nsleep do_cpu_nanosleep alarm_timer_nsleep msleep usleep_range "
     "timerfd_read "
     "sigsuspend do_sigtimedwait do_sys_pause x64_sys_pause ia32_sys_pause"},
};

std::optional<ThreadState> state_by_rule(std::string_view symbol) {
  symbol.remove_prefix(std::min(symbol.find_first_not_of('_'), symbol.size()));
  for (const WaitRule& rule : kWaitRules) {
    for (std::string_view rest = rule.prefixes; !rest.empty();) {
      const std::string_view prefix = rest.substr(0, rest.find(' '));
      if (symbol.starts_with(prefix)) return rule.state;
      rest.remove_prefix(std::min(prefix.size() + 1, rest.size()));
    }
  }
  return std::nullopt;
}

// Inlined functions are left out, so that debug data changes no state.
const Profile::Function& real_function_at(const Profile& profile, LocationId location) {
  return profile.functions[profile.function_at(location)];
}

bool waits_for_gil(const Profile& profile, StackId stack) {
  return std::ranges::any_of(profile.locations_of(stack), [&](LocationId location) {
    const Profile::Function& function = real_function_at(profile, location);
    return function.source && function.source->name == "[waiting for the GIL]";
  });
}

}  // namespace

std::string_view state_name(ThreadState state) { return kStateWords[static_cast<size_t>(state)].name; }
std::string_view state_mark(ThreadState state) { return kStateWords[static_cast<size_t>(state)].mark; }

Result<ThreadState> parse_thread_state(std::string_view name) {
  std::vector<std::string> names;
  for (const StateWords& words : kStateWords) {
    if (words.name == name) return static_cast<ThreadState>(names.size());
    names.emplace_back(words.name);
  }
  return fail_usage(fmt::format("there is no state '{}'", name), "the states are " + join(names, ", "));
}

bool is_state_mark(const Profile& profile, LocationId location) {
  const Image& image = profile.images[profile.locations[location].image].image;
  return image.kind == Image::Kind::Unmapped && image.path == kStateMarkImage;
}

bool has_wall_time(const Profile& profile) { return std::ranges::any_of(profile.events, &Profile::Event::wall); }

std::optional<ThreadState> cause_of_wait(const Profile& profile, StackId stack) {
  if (waits_for_gil(profile, stack)) return ThreadState::Gil;
  bool named = false;
  for (const LocationId location : profile.locations_of(stack)) {
    const Profile::Function& function = real_function_at(profile, location);
    if (!function.in_kernel) break;
    if (function.symbol.empty() || function.labelled) continue;
    named = true;
    if (function.symbol == "do_task_dead") return std::nullopt;
    if (const std::optional<ThreadState> state = state_by_rule(function.symbol)) return state;
  }
  return named ? ThreadState::Other : ThreadState::Blocked;
}

}  // namespace prof
