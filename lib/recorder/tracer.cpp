#include "recorder/tracer.h"

#include <sys/eventfd.h>

#include "base/parallel.h"
#include "elf/elf_file.h"
#include "host/processes.h"
#include "pipeline/lane.h"
#include "session/sampling_plan.h"

namespace prof {
namespace {

constexpr size_t kTraceRingsPerThread = 4;
// For a trace too thin to reach the watermark: the most of it that a killed recorder loses.
constexpr int kTracePatienceMs = 100;

const RecordedEvent& traced_event(const Session& session) {
  return *std::ranges::find(session.metadata.events, session.trace->pmu_type,
                            [](const RecordedEvent& event) { return event.attr.type; });
}

// A decoder needs all the code that ran, and this is in no file.
Status store_vdso(Writer& writer) {
  const Result<ElfFile> vdso = own_vdso();
  size_t size = 0;
  const char* const bytes = vdso ? elf_rawfile(vdso->handle(), &size) : nullptr;
  if (bytes == nullptr) return {};
  const Attachment attachment{AttachmentKind::Vdso, Buffer(bytes, bytes + size)};
  return writer.attach({&attachment, 1});
}

}  // namespace

class Tracer::ExecStage : public PassingStage {
 public:
  ExecStage(Tracer& tracer, std::unique_ptr<RecordConsumer> following)
      : PassingStage(std::move(following)), tracer_(tracer) {}

  Status consume(Bytes records) override {
    for (const Record record : Records(found_ ? Bytes() : records)) {
      if (record.type() != PERF_RECORD_COMM || !(record.misc() & PERF_RECORD_MISC_COMM_EXEC)) continue;
      const SampleId id = parse_sample_id(tracer_.output_.stored, record);
      const TargetThread thread{static_cast<int>(id.pid), static_cast<int>(id.tid)};
      if (thread != tracer_.target_.threads.front()) continue;
      found_ = true;
      PROF_TRY(tracer_.name_first_thread(static_cast<int>(id.cpu), thread));
    }
    return next->consume(records);
  }

 private:
  Tracer& tracer_;
  bool found_ = false;
};

Tracer::Tracer(Session& session, Writer& writer, std::optional<u64> snapshot_bytes)
    : target_(session.target),
      takes_snapshots_(session.trace->snapshot),
      snapshot_bytes_(snapshot_bytes.value_or(~u64{0})),
      stop_(::eventfd(0, EFD_CLOEXEC)),
      failure_(::eventfd(0, EFD_CLOEXEC)),
      output_{session.events, writer, traced_event(session).attr, session.trace->clock} {
  std::map<int, u64> ids;
  for (const OpenEvent& event : session.events.events()) {
    for (const Counter& counter : event.counters) ids[counter.fd.get()] = counter.id;
  }
  for (OpenRing& ring : session.events.rings()) {
    if (ring.family == kTraceRings)
      rings_.emplace_back(output_, ring, static_cast<u32>(rings_.size()), ids[ring.descriptors.front()]);
  }
}

Result<std::unique_ptr<Tracer>> Tracer::start(Session& session, Writer& writer, std::optional<u64> snapshot_bytes) {
  std::unique_ptr<Tracer> tracer(new Tracer(session, writer, snapshot_bytes));
  if (!tracer->stop_ || !tracer->failure_) return fail_errno(errno, "cannot start the recorder's threads");
  Buffer records;
  if (session.trace->clock.valid) encode_time_conversion(session.trace->clock, records);
  encode_trace_info(*session.trace, records);
  PROF_TRY(writer.write_records(records));
  PROF_TRY(store_vdso(writer));
  if (!tracer->takes_snapshots_) PROF_TRY(tracer->start_threads());
  return tracer;
}

Status Tracer::start_threads() try {
  const size_t count = std::min((rings_.size() + kTraceRingsPerThread - 1) / kTraceRingsPerThread, usable_cpus());
  for (size_t index = 0; index < count; ++index) {
    threads_.emplace_back([this, index, count, &status = statuses_.emplace_back()] {
      become("prof-trace", -20);
      status = stream(rings_.size() * index / count, rings_.size() * (index + 1) / count);
      if (!status) ::eventfd_write(failure_.get(), 1);
    });
  }
  return {};
} catch (const std::system_error& error) {
  return fail_errno(error.code().value(), "cannot start the recorder's threads", "raise the limit on tasks");
}

Status Tracer::stream(size_t first, size_t end) try {
  std::vector<pollfd> polled;
  for (size_t index = first; index < end; ++index) polled.push_back({rings_[index].open_ring().descriptors[0], POLLIN});
  polled.push_back({stop_.get(), POLLIN});
  std::vector<size_t> next_descriptor(end - first, 1);
  while (polled.back().revents == 0) {
    ::poll(polled.data(), polled.size(), kTracePatienceMs);
    for (size_t index = first; index < end; ++index) {
      PROF_TRY(rings_[index].drain());
      follow_hangup(rings_[index].open_ring(), polled[index - first], next_descriptor[index - first]);
    }
  }
  return {};
} catch (const std::bad_alloc&) {
  return fail("out of memory");
}

std::unique_ptr<RecordConsumer> Tracer::make_stage(std::unique_ptr<RecordConsumer> next) {
  if (!takes_snapshots_ || target_.kind != Target::Kind::Launched) return next;
  return std::make_unique<ExecStage>(*this, std::move(next));
}

Status Tracer::name_running_threads(const Roots& roots) {
  if (!takes_snapshots_ || target_.kind == Target::Kind::Launched) return {};
  const bool everything = target_.kind == Target::Kind::CpuWide;
  std::map<int, std::vector<TargetThread>> runnable;
  for (const TargetThread& thread : everything ? threads_of(list_processes(roots), roots) : target_.threads) {
    if (const std::optional<int> cpu = read_running_cpu(roots, thread.pid, thread.tid))
      runnable[*cpu].push_back(thread);
  }
  // Of several, any may be the one that has the CPU; but those will soon be switched.
  for (const auto& [cpu, threads] : runnable) {
    if (threads.size() == 1) PROF_TRY(name_first_thread(cpu, threads.front()));
  }
  return {};
}

Status Tracer::name_first_thread(int cpu, TargetThread thread) {
  const auto ring =
      std::ranges::find(rings_, cpu, [](const TraceRing& each) { return cpu_of(each.open_ring().scope).value_or(-1); });
  return ring == rings_.end() ? Status() : ring->name_first_thread(thread);
}

// Every ring is stopped before any is copied, so that the traces end at about the same moment.
Status Tracer::snapshot() {
  for (const TraceRing& ring : rings_) output_.events.pause(ring.open_ring());
  for (TraceRing& ring : rings_) ring.copy_snapshot();
  for (const TraceRing& ring : rings_) output_.events.resume(ring.open_ring());
  for (TraceRing& ring : rings_) PROF_TRY(ring.write_snapshot(snapshot_bytes_));
  return {};
}

void Tracer::end_threads() {
  ::eventfd_write(stop_.get(), 1);
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

Status Tracer::finish() {
  if (takes_snapshots_) return snapshot();
  end_threads();
  for (const Status& status : statuses_) PROF_TRY(Status(status));
  return {};
}

}  // namespace prof
