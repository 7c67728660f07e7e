#include "events/fallback.h"

#include <algorithm>

#include "base/file.h"
#include "base/notice.h"
#include "base/units.h"
#include "events/core_types.h"
#include "events/ibs_rules.h"

namespace prof {
namespace {

enum class Lack {
  OfKernel,  // holds for every event, so it is remembered
  OfPmu,
  OfClock  // without it the result would be something else than was asked for
};

struct Feature {
  Lack lack;
  void (*remove)(Attr&);
  NoticeKind consequence{};  // none where prof gets the same result another way
  char modifier = 0;         // the consequence matters only if the user wrote this one
};

// Newest first.
constexpr Feature kFeatures[] = {
    {Lack::OfKernel,
     [](Attr& a) {
       if ((a.sample_type & PERF_SAMPLE_READ) != 0) a.inherit = 0;
     },
     NoticeKind::NoInheritedCounts},
    {Lack::OfKernel, [](Attr& a) { a.read_format &= ~kFormatLost; }},
    {Lack::OfKernel, [](Attr& a) { a.build_id = 0; }},
    {Lack::OfKernel,
     [](Attr& a) {
       if ((a.sample_type & PERF_SAMPLE_WEIGHT_STRUCT) != 0)
         a.sample_type ^= PERF_SAMPLE_WEIGHT_STRUCT | PERF_SAMPLE_WEIGHT;
     },
     NoticeKind::OneLatency},
    {Lack::OfKernel, [](Attr& a) { a.text_poke = 0; }, NoticeKind::NoTextPokes},
    {Lack::OfKernel,
     [](Attr& a) {
       a.cgroup = 0;
       a.sample_type &= ~u64{PERF_SAMPLE_CGROUP};
     },
     NoticeKind::NoSampleCgroups},
    {Lack::OfKernel, [](Attr& a) { a.bpf_event = 0; }},
    {Lack::OfKernel, [](Attr& a) { a.ksymbol = 0; }, NoticeKind::NoBpfNames},
    {Lack::OfKernel, [](Attr& a) { a.namespaces = 0; }, NoticeKind::NoNamespaces},
    {Lack::OfKernel, [](Attr& a) { a.sample_max_stack = 0; }, NoticeKind::NoChosenDepth},
    {Lack::OfKernel, [](Attr& a) { a.context_switch = 0; }, NoticeKind::NoSwitches},
    {Lack::OfClock,
     [](Attr& a) {
       a.use_clockid = 0;
       a.clockid = 0;
     }},
    {Lack::OfKernel, [](Attr& a) { a.comm_exec = 0; }},
    {Lack::OfKernel, [](Attr& a) { a.mmap2 = 0; }},
    {Lack::OfPmu, [](Attr& a) { a.exclude_guest = 0; }, NoticeKind::IncludesGuests, 'H'},
    {Lack::OfPmu, [](Attr& a) { a.exclude_idle = 0; }, NoticeKind::IncludesIdle, 'I'},
    {Lack::OfPmu, [](Attr& a) { a.exclude_hv = 0; }},
};
static_assert(std::size(kFeatures) <= 32);

constexpr u32 bit_of(const Feature& feature) { return u32{1} << (&feature - kFeatures); }

Attr without(Attr attr, u32 features) {
  for (const Feature& feature : kFeatures) {
    if ((features & bit_of(feature)) != 0) feature.remove(attr);
  }
  return attr;
}

bool uses(const Attr& attr, u32 features) {
  const Attr bare = without(attr, features);
  return as_text(bytes_of(attr)) != as_text(bytes_of(bare));
}

// E2BIG: a field is set that lies beyond the attr which this kernel knows.
bool rejects_attr(int error) { return error == EINVAL || error == E2BIG || error == EOPNOTSUPP; }
bool denies(int error) { return error == EACCES || error == EPERM; }

bool is_unsupported(const Attr& attr, int error) {
  // x86 gives EINVAL for some of the generic events that a processor lacks.
  const bool generic = attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE;
  return error == ENOENT || error == ENODEV || error == ENXIO || error == EOPNOTSUPP || (generic && error == EINVAL);
}

// What follows "cycles:" or "cpu/event=0x3c/", if that is modifiers.
std::string_view modifiers_of(std::string_view name) {
  const size_t mark = name.find_last_not_of("ukhpPGHISDWe");
  if (mark == std::string_view::npos || (name[mark] != ':' && name[mark] != '/')) return {};
  return name.substr(mark + 1);
}

// Asks for nothing of the kernel's side that may be left out. False when there is nothing.
bool narrow_to_user_space(OpenEvent& event) {
  EventSpec& spec = event.spec;
  const bool hides_kernel = !spec.attr.exclude_kernel;
  if (hides_kernel && spec.levels_given) return false;
  // Since Linux 6.12, a call chain counts as kernel profiling unless its kernel part is excluded as well.
  const bool hides_chain = (spec.attr.sample_type & PERF_SAMPLE_CALLCHAIN) != 0 && !spec.attr.exclude_callchain_kernel;
  if (hides_chain) spec.attr.exclude_callchain_kernel = 1;
  if (hides_kernel) {
    spec.attr.exclude_kernel = spec.attr.exclude_hv = 1;
    spec.name += spec.name.ends_with('/') || !modifiers_of(spec.name).empty() ? "u" : ":u";
    event.kernel_hidden = true;
  }
  return hides_kernel || hides_chain;
}

// The kernel would stretch a shorter period (perf_swevent_start_hrtimer), and still weigh each sample by it.
std::optional<Notice> respect_timer(EventSpec& spec) {
  constexpr u64 kShortestPeriodNs = 10'000;
  Attr& attr = spec.attr;
  if (!is_clock(attr) || attr.sample_period == 0) return std::nullopt;
  const u64 asked_ns = attr.freq ? kNsPerSecond / attr.sample_freq : attr.sample_period;
  if (asked_ns >= kShortestPeriodNs) return std::nullopt;
  attr.sample_period = attr.freq ? kNsPerSecond / kShortestPeriodNs : kShortestPeriodNs;
  return make_notice(NoticeKind::PeriodLimited, {spec.name, kShortestPeriodNs, asked_ns});
}

}  // namespace

void substitute_cpu_clock(EventSpec& spec) {
  Attr& attr = spec.attr;
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_CPU_CLOCK;
  attr.config1 = attr.config2 = 0;
  attr.precise_ip = 0;
  spec.name = attr.exclude_kernel ? "cpu-clock:u" : attr.exclude_user ? "cpu-clock:k" : "cpu-clock";
  spec.pmu.clear();
  spec.highest_precision = false;
  spec.if_unsupported = EventSpec::IfUnsupported::Fail;
}

void Fallbacks::note(Notice notice) {
  if (std::find(notices_.begin(), notices_.end(), notice) == notices_.end()) notices_.push_back(std::move(notice));
}

bool Fallbacks::is_outdated(const Attr& attr) const { return uses(attr, missing_); }

void Fallbacks::prepare(EventSpec& spec) {
  Attr& attr = spec.attr;
  attr = without(attr, missing_);
  const Bytes beyond_stored = bytes_of(attr).subspan(kStoredAttrSize);
  attr.size = std::any_of(beyond_stored.begin(), beyond_stored.end(), [](u8 byte) { return byte != 0; })
                  ? sizeof attr
                  : kStoredAttrSize;
  if (spec.highest_precision && !is_ibs(spec)) attr.precise_ip = highest_precision_ & 3;

  const auto limit = [&](std::string_view name) {
    return static_cast<u64>(read_integer(fmt::format("{}/sys/kernel/{}", roots_.proc, name)).value_or(INT64_MAX));
  };
  if (const u64 most = attr.freq ? limit("perf_event_max_sample_rate") : UINT64_MAX; attr.sample_freq > most) {
    note(make_notice(NoticeKind::RateLimited, {most, u64{attr.sample_freq}}));
    attr.sample_freq = most;
  }
  if (const u64 most = attr.sample_max_stack != 0 ? limit("perf_event_max_stack") : 0; attr.sample_max_stack > most) {
    note(make_notice(NoticeKind::DepthLimited, {most, attr.sample_max_stack}));
    attr.sample_max_stack = static_cast<u16>(most);
  }
}

// The kernel does not say what it objects to. So features are taken out until the objection goes, and then each is
// put back, to keep those that were not the cause.
Result<bool> Fallbacks::drop_refused_features(EventSpec& spec, const Attempt& attempt) {
  const auto rejected_without = [&](u32 features) {
    const Result<Fd> fd = attempt(without(spec.attr, features));
    return !fd && rejects_attr(fd.error().errno_value);
  };
  u32 dropped = 0;
  bool accepted = false;
  for (const Feature& feature : kFeatures) {
    if (accepted || !uses(spec.attr, bit_of(feature))) continue;
    dropped |= bit_of(feature);
    accepted = !rejected_without(dropped);
  }
  if (!accepted) return false;
  for (const Feature& feature : kFeatures) {
    if ((dropped & bit_of(feature)) != 0 && !rejected_without(dropped & ~bit_of(feature))) dropped &= ~bit_of(feature);
  }

  for (const Feature& feature : kFeatures) {
    if ((dropped & bit_of(feature)) == 0) continue;
    if (feature.lack == Lack::OfClock) {
      return fail(fmt::format("cannot sample {}: the kernel refuses the chosen clock", spec.name),
                  "leave out -k, or choose monotonic: hardware events take no wall clock");
    }
    if (feature.lack == Lack::OfKernel) {
      missing_ |= bit_of(feature);
      if (feature.consequence != NoticeKind::Text) note(make_notice(feature.consequence));
    } else if (modifiers_of(spec.name).find(feature.modifier) != std::string_view::npos) {
      note(make_notice(feature.consequence, {spec.name}));
    }
  }
  spec.attr = without(spec.attr, dropped);
  return dropped != 0;
}

Result<Fd> Fallbacks::negotiate(OpenEvent& event, const Scope& scope, const Attempt& attempt) {
  EventSpec& spec = event.spec;
  const Attr asked = spec.attr;
  // Every step gives something up for good, so this ends.
  for (;;) {
    if (std::optional<Notice> slowed = respect_timer(spec)) note(std::move(*slowed));
    ask_for_ibs_filter(spec, roots_);
    Result<Fd> fd = attempt(spec.attr);
    if (fd) return fd;
    const int error = fd.error().errno_value;
    if (error == 0) return fd;
    if (rejects_attr(error) && PROF_TRY(drop_refused_features(spec, attempt))) continue;
    if (denies(error) && narrow_to_user_space(event)) continue;
    if (is_ibs(spec) && spec.highest_precision && rejects_attr(error)) {
      note(sample_without_ibs(spec));
      continue;
    }
    const bool unsupported = is_unsupported(spec.attr, error);
    if (spec.highest_precision && spec.attr.precise_ip != 0 && (unsupported || rejects_attr(error) || denies(error))) {
      --spec.attr.precise_ip;
      continue;
    }
    if (unsupported && avoid_extended_type(spec, scope, roots_)) {
      spec.attr.precise_ip = asked.precise_ip;
      continue;
    }
    if (!unsupported || spec.if_unsupported == EventSpec::IfUnsupported::Fail) return fd;
    if (spec.if_unsupported == EventSpec::IfUnsupported::Mark) {
      event.supported = false;
      return Fd();
    }
    note(make_notice(NoticeKind::ClockFallback, {spec.name.substr(0, spec.name.find(':'))}));
    substitute_cpu_clock(spec);
  }
}

}  // namespace prof
