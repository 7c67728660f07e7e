#include "events/resources.h"

#include <sys/resource.h>
#include <unistd.h>

#include <set>

#include "base/file.h"
#include "base/notice.h"
#include "base/text.h"
#include "base/units.h"

namespace prof {
namespace {

constexpr size_t kLeastUnaskedAuxPages = 32;
// A ring that keeps this much holds 30 of the largest samples. The usual limit of 8 MB gives it to a small machine.
constexpr size_t kAmpleRingBytes = size_t{2} << 20;

size_t count_counters(const EventPlan& plan) {
  size_t count = 0;
  for (const PlannedEvent& event : plan.events) count += event.scopes.size();
  return count;
}

size_t descriptors_needed(const EventPlan& plan, const Roots& roots) {
  // The listing's own descriptor stands for that of a cgroup's directory.
  const size_t in_use = list_directory(roots.proc + "/self/fd").value_or(std::vector<std::string>()).size();
  return in_use + count_counters(plan) + kSpareDescriptors;
}

u64 ring_bytes(const EventPlan& plan) {
  std::set<RingKey> keys;
  u64 pages = 0;
  for (const PlannedEvent& event : plan.events) {
    if (!event.spec.ring) continue;
    const size_t family = *event.spec.ring;
    for (const Scope& scope : event.scopes) {
      if (keys.insert(ring_key(family, scope)).second)
        pages += 1 + plan.rings[family].data_pages + plan.rings[family].aux_pages;
    }
  }
  return pages * page_size();
}

rlimit limit_on(int resource) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  return limit;
}

void raise_limit(int resource, rlim_t needed) {
  const rlimit limit = limit_on(resource);
  if (limit.rlim_cur >= needed) return;
  const rlimit beyond_hard{needed, needed};
  if (needed > limit.rlim_max && ::setrlimit(resource, &beyond_hard) == 0) return;
  const rlimit hard{limit.rlim_max, limit.rlim_max};
  ::setrlimit(resource, &hard);
}

// kernel.perf_event_mlock_kb is shared by all of a user's processes, so only this limit can be counted on.
std::string locked_memory_remedy(const EventPlan& plan) {
  return fmt::format(
      "raise the limit with 'ulimit -l {}' (it is {}), raise kernel.perf_event_mlock_kb, or run with CAP_IPC_LOCK",
      ring_bytes(plan) / 1024, limit_on(RLIMIT_MEMLOCK).rlim_cur / 1024);
}

}  // namespace

RingKey ring_key(size_t family, const Scope& scope) {
  if (const std::optional<int> cpu = cpu_of(scope)) return {family, *cpu, -1};
  return {family, -1, std::get<OfThread>(scope).thread.tid};
}

void raise_limits(const EventPlan& plan, const Roots& roots) {
  // Beyond the bare need, a recording keeps many of the profiled programs' files open.
  constexpr size_t kHeadroom = 1024;
  raise_limit(RLIMIT_NOFILE, descriptors_needed(plan, roots) + kHeadroom);
  raise_limit(RLIMIT_MEMLOCK, ring_bytes(plan));
}

Failure explain_descriptor_shortage(const EventPlan& plan, const Roots& roots) {
  const size_t needed = descriptors_needed(plan, roots);
  return fail(Error{
      fmt::format("opening {} needs {} file descriptors, and the limit is {}",
                  count_of(count_counters(plan), "counter"), needed, limit_on(RLIMIT_NOFILE).rlim_cur),
      fmt::format("raise it with 'ulimit -n {}', or measure fewer events, threads, cgroups or CPUs", needed), EMFILE});
}

Failure explain_memory_shortage(const EventPlan& plan, int errno_value) {
  const std::string need =
      fmt::format("the ring buffers need at least {} KB of locked memory", ring_bytes(plan) / 1024);
  if (errno_value == ENOMEM)
    return fail(Error{need + ", which the kernel cannot allocate", "ask for smaller ones with -m", ENOMEM});
  return fail(Error{need + ", which is over the limit", locked_memory_remedy(plan), errno_value});
}

Status check_ring_memory(const EventPlan& plan) {
  if (plan.rings.empty()) return {};
  const u64 memory = static_cast<u64>(::sysconf(_SC_PHYS_PAGES)) * page_size();
  const u64 wanted = ring_bytes(plan);
  if (wanted <= memory / 2) return {};
  return fail_usage(fmt::format("the ring buffers would lock {}, over half of the machine's {}", format_size(wanted),
                                format_size(memory)),
                    "ask for smaller ones with -m");
}

// The small rings hold the mappings, whose loss costs names for the rest of the run, and halving them gains little.
bool halve_largest_ring(std::span<RingPlan> rings) {
  size_t* largest = nullptr;
  const auto consider = [&](size_t& pages, size_t least) {
    if (pages / 2 >= std::max<size_t>(least, 1) && (largest == nullptr || pages >= *largest)) largest = &pages;
  };
  for (RingPlan& ring : rings) {
    consider(ring.data_pages, ring.least_data_pages);
    if (ring.shrinks_quietly) consider(ring.aux_pages, kLeastUnaskedAuxPages);
  }
  if (largest != nullptr) *largest /= 2;
  return largest != nullptr;
}

std::optional<Notice> explain_shrinking(const EventPlan& asked, const EventPlan& final, int errno_value) {
  std::vector<Figure> figures{0, 0};
  if (errno_value != ENOMEM) figures = {ring_bytes(asked) / 1024, limit_on(RLIMIT_MEMLOCK).rlim_cur / 1024};
  for (size_t family = 0; family < asked.rings.size(); ++family) {
    for (const auto area : {&RingPlan::data_pages, &RingPlan::aux_pages}) {
      const size_t before = asked.rings[family].*area * page_size();
      const size_t after = final.rings[family].*area * page_size();
      if (after == before || (asked.rings[family].shrinks_quietly && after >= kAmpleRingBytes)) continue;
      figures.insert(figures.end(), {after, before});
    }
  }
  if (figures.size() == 2) return std::nullopt;
  figures.resize(8, 0);
  return make_notice(NoticeKind::RingsShrunk, std::move(figures));
}

}  // namespace prof
