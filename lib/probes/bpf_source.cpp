#include "probes/bpf_source.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>

#include "base/units.h"
#include "host/processes.h"
#include "perfdata/wait_records.h"
#include "records/timed_call.h"
#include "session/gate.h"

namespace prof {
namespace {

constexpr size_t kMostProbedProcesses = 8192;
// At 999 Hz, a second of stacks that are 60 frames deep.
constexpr size_t kCaptureRingPerCpu = size_t{1} << 20;
constexpr size_t kLargestCaptureRing = size_t{32} << 20;
// Only a capture that finds the ring empty wakes its reader, which costs the target an interrupt. So the reader lets
// them gather, for a part of the time for which they have all been familiar to their listeners.
constexpr u64 kGatherDivisor = 8;
constexpr u64 kShortestGatherMs = 2;
constexpr u64 kLongestGatherMs = 16;
// But not at first, when a program that starts runs much code that is freed at once, such as the bodies of modules.
constexpr u64 kUngatheredNs = 500 * kNsPerMs;
// From the time of a sample until its capture is in the ring, even if a hypervisor takes the CPU away.
constexpr u64 kLongestProbeRunNs = 50 * kNsPerMs;
constexpr size_t kMostEarlyCaptures = 1024;
constexpr u64 kLongestForkDelayNs = kNsPerSecond;

// Tracepoints and their kin run programs of other types, for everyone who uses them. A sample that a BPF program asks
// for runs none.
bool can_carry_probes(const EventSpec& spec) {
  const Attr& attr = spec.attr;
  const bool has_user_frames = !attr.exclude_callchain_user || (attr.sample_type & PERF_SAMPLE_STACK_USER);
  return (attr.sample_type & PERF_SAMPLE_CALLCHAIN) && has_user_frames && attr.type != PERF_TYPE_TRACEPOINT &&
         !is_bpf_output(attr) && spec.pmu != "uprobe" && spec.pmu != "kprobe";
}

// A tracepoint's program runs before the samples of all its events, whichever of them it is attached to.
bool carries_waker_probes(const EventSpec& spec) { return spec.name == kWakingEvent && spec.whole_machine; }

bool is_inherited_carrier(const EventSpec& spec) { return can_carry_probes(spec) && spec.attr.inherit; }

// Such as a context switch or a page fault, which no BPF program is in the middle of.
bool is_inherited_quiet_carrier(const EventSpec& spec) {
  return is_inherited_carrier(spec) && spec.attr.type == PERF_TYPE_SOFTWARE && !is_clock(spec.attr);
}

// Of the types inside which the kernel skips the samples of an event that has a program (bpf_prog_active).
bool machine_runs_tracing_programs() {
  for (u32 id = 0; ::bpf_prog_get_next_id(id, &id) == 0;) {
    const Fd program(std::max(::bpf_prog_get_fd_by_id(id), -1));
    bpf_prog_info info{};
    u32 size = sizeof info;
    if (!program || ::bpf_obj_get_info_by_fd(program.get(), &info, &size) != 0) continue;
    // That one runs with interrupts off, so no timer's sample falls inside it.
    if (std::string_view(info.name) == kWakerProgramName) continue;
    if (info.type == BPF_PROG_TYPE_KPROBE || info.type == BPF_PROG_TYPE_TRACEPOINT) return true;
  }
  return false;
}

// What turns BPF's time into that of the samples. It errs towards the past, as a capture must precede its sample.
u64 offset_from_monotonic(clockid_t clock) {
  constexpr u64 kDriftNs = 2'000;
  if (clock == CLOCK_MONOTONIC) return 0;
  i64 offset = INT64_MIN;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const u64 theirs_ns = clock_ns(clock);
    offset = std::max(offset, static_cast<i64>(theirs_ns - monotonic_ns()));
  }
  return static_cast<u64>(offset) - kDriftNs;
}

}  // namespace

std::shared_ptr<BpfSource> BpfSource::open(Setup setup) {
  const std::vector<OpenEvent>& events = setup.events.events();
  if (!events.back().spec.attr.use_clockid || std::ranges::none_of(events, can_carry_probes, &OpenEvent::spec))
    return nullptr;
  if (!setup.programs) {
    Result<Fd> made = make_successor_table();
    if (!made) return nullptr;
    setup.programs = std::make_shared<const Fd>(std::move(*made));
  }
  auto source = std::make_shared<BpfSource>(std::move(setup));
  // A task's copy of an event gets a program only as it is inherited, so these cannot wait until a probe is needed,
  // unless they would lose samples by it.
  if (std::ranges::any_of(events, is_inherited_carrier, &OpenEvent::spec) &&
      !source->attach(machine_runs_tracing_programs() ? is_inherited_quiet_carrier : is_inherited_carrier)) {
    return nullptr;
  }
  return source;
}

BpfSource::BpfSource(Setup setup)
    : setup_(std::move(setup)),
      clock_(setup_.events.events().back().spec.attr.clockid),
      reader_(nullptr, ::ring_buffer__free) {}

BpfSource::~BpfSource() { stop(); }

void BpfSource::stop() {
  std::unique_lock lock(mutex_);
  is_stopped_ = true;
  lock.unlock();
  if (!listener_.joinable()) return;
  ::eventfd_write(wake_.get(), 1);
  listener_.join();
}

Status BpfSource::attach(bool (*chosen)(const EventSpec&)) {
  if (!entry_) {
    bpf::Assembler code;
    code.tail_call(*setup_.programs, 0);
    code.exit_with(1);
    entry_ = std::make_shared<const Fd>(PROF_TRY(code.load_program(BPF_PROG_TYPE_PERF_EVENT, "prof_entry")));
  }
  setup_.events.attach_program(entry_, chosen);
  return {};
}

Status BpfSource::prepare() try {
  // Its messages are not for prof's users.
  ::libbpf_set_print(nullptr);
  tasks_ = PROF_TRY(read_task_layout());
  scratch_ = PROF_TRY(bpf::make_map(BPF_MAP_TYPE_PERCPU_ARRAY, "prof_scratch", sizeof(u32), sizeof(BpfCapture), 1));
  const size_t cpus = std::max<size_t>(setup_.target.cpus.size(), 4);
  ring_size_ = std::min(std::bit_ceil(cpus * kCaptureRingPerCpu), kLargestCaptureRing);
  ring_ = PROF_TRY(bpf::make_map(BPF_MAP_TYPE_RINGBUF, "prof_captures", 0, 0, ring_size_));
  const auto on_record = [](void* source, void* data, size_t size) {
    try {
      static_cast<BpfSource*>(source)->receive({static_cast<const u8*>(data), size});
    } catch (const std::bad_alloc&) {
      // Its sample goes without.
    }
    return 0;
  };
  reader_.reset(::ring_buffer__new(ring_.get(), on_record, this, nullptr));
  if (!reader_) return fail_errno(errno, "cannot map a BPF ring");
  wake_ = Fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake_) return fail_errno(errno, "cannot start the recorder's threads");
  if (!is_stopped_) listener_ = std::thread(&BpfSource::listen, this);
  return {};
} catch (const std::system_error& error) {
  return fail_errno(error.code().value(), "cannot start the recorder's threads");
}

// Gives the probe's map of processes.
Result<Fd> BpfSource::load(const SampleProbe& probe, u32 index) {
  Fd processes =
      PROF_TRY(bpf::make_map(BPF_MAP_TYPE_HASH, "prof_probed", sizeof(u32), sizeof(ProbeSwitch), kMostProbedProcesses));
  const Target& target = setup_.target;
  ProbeProgramPlan plan{.tasks = tasks_,
                        .follows_forks = target.kind == Target::Kind::CpuWide || target.inherit,
                        .processes = processes,
                        .scratch = scratch_,
                        .ring = ring_,
                        .ring_size = ring_size_,
                        .programs = *setup_.programs,
                        .index = index};
  struct stat status {};
  if (in_nested_pid_namespace(setup_.roots) && ::stat((setup_.roots.proc + "/self/ns/pid").c_str(), &status) == 0)
    plan.pid_namespace = static_cast<u32>(status.st_ino);
  const Fd program = PROF_TRY(load_probe_program(probe, plan));
  const int descriptor = program.get();
  PROF_TRY(attach(can_carry_probes));
  if (const int error = ::bpf_map_update_elem(setup_.programs->get(), &index, &descriptor, BPF_ANY))
    return fail_errno(-error, "cannot attach a BPF program");
  // Without this, the stacks of wakers say that their frames were not taken.
  if (std::ranges::any_of(setup_.events.events(), carries_waker_probes, &OpenEvent::spec))
    static_cast<void>(load_for_wakers(probe, plan));
  return processes;
}

// The programs let every hit pass, as other users of the tracepoint would otherwise lose it too.
Status BpfSource::load_for_wakers(const SampleProbe& probe, const ProbeProgramPlan& of_samples) {
  if (!waker_programs_) {
    waker_programs_ = PROF_TRY(make_successor_table());
    bpf::Assembler code;
    code.tail_call(waker_programs_, 0);
    code.exit_with(1);
    Fd entry = PROF_TRY(code.load_program(BPF_PROG_TYPE_TRACEPOINT, kWakerProgramName));
    setup_.events.attach_program(std::make_shared<const Fd>(std::move(entry)), carries_waker_probes);
  }
  const Fd program = PROF_TRY(load_probe_program(
      probe, {of_samples.tasks, of_samples.pid_namespace, of_samples.follows_forks, of_samples.processes, scratch_,
              ring_, ring_size_, waker_programs_, of_samples.index, true}));
  const int descriptor = program.get();
  if (const int error = ::bpf_map_update_elem(waker_programs_.get(), &of_samples.index, &descriptor, BPF_ANY))
    return fail_errno(-error, "cannot attach a BPF program");
  return {};
}

void BpfSource::note_refusal(const Error& error) {
  notices_.push_back({"frames are read without BPF, which slows the program more and misses some: " + error.message,
                      "lower the rate (-F), or record on a kernel that has BTF and accepts the program"});
}

std::vector<Notice> BpfSource::take_notices() {
  const std::lock_guard lock(mutex_);
  return std::exchange(notices_, {});
}

bool BpfSource::turn_on(const SampleProbe& probe, u32 pid, const ProbeParameters& parameters) {
  const std::lock_guard lock(mutex_);
  if (!is_prepared_) {
    const Status prepared = prepare();
    is_prepared_ = static_cast<bool>(prepared);
    if (!prepared) note_refusal(prepared.error());
  }
  if (!*is_prepared_ || std::ranges::count(refused_, &probe) != 0) return false;
  auto loaded = std::ranges::find(loaded_, &probe, &Loaded::probe);
  if (loaded == loaded_.end()) {
    Result<Fd> processes = load(probe, static_cast<u32>(loaded_.size()));
    if (!processes) {
      refused_.push_back(&probe);
      note_refusal(processes.error());
      return false;
    }
    loaded = loaded_.insert(loaded, {&probe, std::move(*processes)});
  }
  const auto [since, is_new] = loaded->since_ns.try_emplace(pid, monotonic_ns());
  const ProbeSwitch value{parameters, since->second};
  if (is_new) ::eventfd_write(wake_.get(), 1);
  if (::bpf_map_update_elem(loaded->processes.get(), &pid, &value, BPF_ANY) == 0) return true;
  if (is_new) loaded->since_ns.erase(since);
  return false;
}

void BpfSource::turn_off(const SampleProbe& probe, u32 pid) {
  const std::lock_guard lock(mutex_);
  const auto loaded = std::ranges::find(loaded_, &probe, &Loaded::probe);
  if (loaded != loaded_.end() && loaded->since_ns.erase(pid) != 0) ::bpf_map_delete_elem(loaded->processes.get(), &pid);
}

void BpfSource::catch_up(const Sample& sample) {
  if (sample.time_ns >= delivered_to_ns_) drain();
}

void BpfSource::listen() {
  ::pthread_setname_np(::pthread_self(), "prof-probes");
  ::setpriority(PRIO_PROCESS, static_cast<id_t>(::gettid()), -10);
  std::array<pollfd, 2> polled{{{wake_.get(), POLLIN}, {ring_.get(), POLLIN}}};
  u64 gathers_from_ns = 0;
  u64 familiar_since_ns = monotonic_ns();
  for (u64 unfamiliar = 0; !is_stopped_;) {
    ::poll(polled.data(), 2, -1);
    if (gathers_from_ns == 0 && polled[1].revents != 0) gathers_from_ns = monotonic_ns() + kUngatheredNs;
    const u64 familiar_ms = (monotonic_ns() - familiar_since_ns) / kNsPerMs;
    const u64 gather_ms = std::clamp(familiar_ms / kGatherDivisor, kShortestGatherMs, kLongestGatherMs);
    if (monotonic_ns() >= gathers_from_ns) ::poll(polled.data(), 1, static_cast<int>(gather_ms));
    eventfd_t new_processes = 0;
    ::eventfd_read(wake_.get(), &new_processes);
    if (drain()) {
      setup_.learn_of_forks();
      drain();
    }
    const u64 before = std::exchange(unfamiliar, unfamiliar_captures());
    if (unfamiliar != before || new_processes != 0) familiar_since_ns = monotonic_ns();
  }
}

u64 BpfSource::unfamiliar_captures() {
  const std::lock_guard lock(drain_mutex_);
  return received_ - setup_.probes.familiar_captures();
}

// True if it has found captures of processes that are not yet known.
bool BpfSource::drain() {
  const std::lock_guard lock(drain_mutex_);
  clock_offset_ns_ = offset_from_monotonic(clock_);
  const u64 now_ns = monotonic_ns();
  for (Capture& capture : std::exchange(early_, {})) {
    if (!deliver(capture) && capture.sent.time_ns + kLongestForkDelayNs > now_ns) early_.push_back(std::move(capture));
  }
  ::ring_buffer__consume(reader_.get());
  delivered_to_ns_ = (early_.empty() ? now_ns : early_.front().sent.time_ns) + clock_offset_ns_ - kLongestProbeRunNs;
  return std::exchange(has_new_early_, false);
}

void BpfSource::receive(Bytes record) {
  ++received_;
  Capture capture{.sent = prof::load<SentCapture>(record.data())};
  const bool is_by_parent = (capture.sent.probe & SentCapture::kByParent) != 0;
  {
    const std::lock_guard lock(mutex_);
    const Loaded& loaded = loaded_.at(capture.sent.probe & ~SentCapture::kByParent);
    capture.probe = loaded.probe;
    // It was taken with the parameters of the program that the process ran before.
    const auto since = loaded.since_ns.find(static_cast<u32>(capture.sent.thread.pid));
    if (!is_by_parent && since != loaded.since_ns.end() && capture.sent.time_ns < since->second) return;
  }
  const Bytes words = record.subspan(sizeof(SentCapture));
  capture.words.resize(words.size() / sizeof(u64));
  std::ranges::copy(words, reinterpret_cast<u8*>(capture.words.data()));
  if (deliver(capture) || !is_by_parent || early_.size() == kMostEarlyCaptures) return;
  early_.push_back(std::move(capture));
  has_new_early_ = true;
}

// False, with the capture untouched, if nobody watches its process.
bool BpfSource::deliver(Capture& capture) {
  const SentCapture& sent = capture.sent;
  if (!setup_.probes.is_watched(*capture.probe, static_cast<u32>(sent.thread.pid))) return false;
  const CaptureTime time =
      sent.sample_ns != 0 ? CaptureTime{sent.sample_ns} : CaptureTime{sent.time_ns + clock_offset_ns_, true};
  setup_.probes.deliver(*capture.probe, sent.thread, time, std::move(capture.words),
                        sent.count == SentCapture::kNoRoom ? std::optional(ProbeMiss::Overflow) : std::nullopt);
  return true;
}

}  // namespace prof
