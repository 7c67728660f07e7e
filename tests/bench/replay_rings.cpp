// Usage: replay-rings fp|dwarf RINGS OUTPUT COMMAND...
//
// Keeps a ringful of a command's samples as the kernel wrote them. Then runs the recorder's pipeline, from draining to
// the file, over that many full rings: in one lane, and in one for each CPU. Prints a line of JSON for each.
#include <cstdio>

#include "base/parallel.h"
#include "base/units.h"
#include "capture/supervisor.h"
#include "recorder/file_stage.h"

namespace prof {
namespace {

constexpr size_t kReplayedRingSize = size_t{64} << 20;
constexpr u64 kMostKeptSamples = 10'000;

struct KeptSamples {
  std::mutex mutex;
  Buffer records;
  u64 count = 0;
};

class Keeper : public RecordConsumer {
 public:
  explicit Keeper(KeptSamples& kept) : kept_(kept) {}

  Status consume(Bytes records) override {
    const std::lock_guard lock(kept_.mutex);
    for (const Record record : Records(records)) {
      const bool fits = kept_.count < kMostKeptSamples && kept_.records.size() + record.size() <= kReplayedRingSize;
      if (record.type() != PERF_RECORD_SAMPLE || !fits) continue;
      Encoder(kept_.records).bytes(record.bytes());
      ++kept_.count;
    }
    return {};
  }
  Status flush() override { return {}; }

 private:
  KeptSamples& kept_;
};

template <typename Make>
class StagesFrom : public Pipeline::Stages {
 public:
  explicit StagesFrom(Make make) : make_(make) {}
  std::unique_ptr<RecordConsumer> make_stages(RingFamily family) override { return make_(family); }

 private:
  Make make_;
};

Status run_command(Session& session, Tracker& tracker, KeptSamples& kept) {
  StagesFrom stages([&](RingFamily family) {
    std::unique_ptr<RecordConsumer> keeper = std::make_unique<Keeper>(kept);
    return family == kSideBandRings ? tracker.make_stage(std::move(keeper)) : std::move(keeper);
  });
  const auto pipeline = PROF_TRY(
      Pipeline::start(session.events.rings(), session.opened, stages, {.cpus = usable_cpus(), .trims_copies = false}));
  PROF_TRY(session.events.start_tracking());
  tracker.add_already_running({});
  pipeline->begin();
  PROF_TRY(session.run.start(session.events));
  while (PROF_TRY(session.run.wait(std::nullopt)) != Run::Wake::Ended) {
  }
  if (session.run.finish().exit_status != 0) return fail("the command failed");
  return pipeline->finish();
}

Status replay(Session& session, Tracker& tracker, const KeptSamples& kept, size_t ring_count, size_t cpus,
              const std::string& path) {
  Buffer data(kReplayedRingSize);
  std::ranges::copy(kept.records, data.begin());
  std::vector<perf_event_mmap_page> controls(ring_count);
  std::vector<OpenRing> rings;
  for (perf_event_mmap_page& control : controls) {
    control.data_head = kept.records.size();
    rings.push_back({.family = kSampleRings, .ring = Ring(control, data), .descriptors = {-1}});
  }

  const OutputFile output = PROF_TRY(OutputFile::create(path));
  const auto writer = PROF_TRY(Writer::start(output, session.metadata, RecordOptions().compression_level));
  Tally tally(session.opened);
  CopySize copy_size(session.events);
  StackStages stacks(session.opened, tracker, copy_size, {});
  StagesFrom stages([&](RingFamily family) {
    return stacks.make_stage(tally.make_stage(family, std::make_unique<FileStage>(*writer)));
  });

  const u64 started_ns = monotonic_ns();
  const u64 cpu_before_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
  const auto pipeline = PROF_TRY(Pipeline::start(rings, session.opened, stages, {.cpus = cpus}));
  PROF_TRY(pipeline->finish());
  const u64 cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before_ns;
  std::puts(fmt::format(R"({{"cpus": {}, "offered": {}, "samples": {}, "wall_ns": {}, "cpu_ns": {}}})", cpus,
                        kept.count * ring_count, tally.totals().samples, monotonic_ns() - started_ns, cpu_ns)
                .c_str());
  return {};
}

Status measure(std::span<char*> words) {
  if (words.size() < 4) return fail("usage: replay-rings fp|dwarf RINGS OUTPUT COMMAND...");
  RecordOptions options;
  options.measurement.events = {{"cpu-clock"}};
  options.measurement.target.command = {words.begin() + 3, words.end()};
  options.sampling.frequency = 4000;
  options.sampling.call_graph = std::string_view(words[0]) == "fp" ? CallGraph::FramePointer : CallGraph::Dwarf;
  const Roots roots;
  const std::unique_ptr<Kernel> kernel = make_running_kernel();
  const std::unique_ptr<Session> session = PROF_TRY(open_session(options, *kernel, roots));
  Tracker tracker(session->metadata, roots);
  KeptSamples kept;
  PROF_TRY(run_command(*session, tracker, kept));
  for (const size_t cpus : {size_t{1}, usable_cpus()})
    PROF_TRY(replay(*session, tracker, kept, std::strtoul(words[1], nullptr, 10), cpus, words[2]));
  return {};
}

}  // namespace
}  // namespace prof

int main(int argc, char** argv) {
  const prof::Status status = prof::measure({argv + 1, argv + argc});
  if (!status) std::fprintf(stderr, "replay-rings: %s\n", status.error().message.c_str());
  return status ? 0 : 1;
}
