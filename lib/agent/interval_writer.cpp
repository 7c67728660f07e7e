#include "agent/interval_writer.h"

#include <malloc.h>
#include <sys/resource.h>

#include <random>

#include "agent/growing_file.h"
#include "agent/interval_names.h"
#include "base/file.h"
#include "base/units.h"
#include "flight/window.h"
#include "perfdata/history_folder.h"
#include "perfdata/sampled_binaries.h"

namespace prof {
namespace {

// A kill costs the time between two writes. Within these bounds, it is this many times the CPU time of the last.
constexpr u64 kShortestWritePauseNs = 2 * kNsPerSecond;
constexpr u64 kLongestWritePauseNs = 5 * kNsPerSecond;
constexpr u64 kWritePauseFactor = 2000;

// With its helpers', unless those cannot be told from a command that it measures.
u64 agent_cpu_ns(const Metadata& metadata) {
  rusage helpers{};
  if (metadata.extent.target != RunExtent::Target::Command) ::getrusage(RUSAGE_CHILDREN, &helpers);
  const auto in_ns = [](timeval time) { return static_cast<u64>(time.tv_sec * 1'000'000 + time.tv_usec) * 1000; };
  return clock_ns(CLOCK_PROCESS_CPUTIME_ID) + in_ns(helpers.ru_utime) + in_ns(helpers.ru_stime);
}

u64 agent_resident_bytes() {
  const std::string pages = read_line("/proc/self/statm").value_or("0 0");
  return std::strtoull(pages.c_str() + pages.find(' ') + 1, nullptr, 10) * page_size();
}

}  // namespace

class IntervalWriter::Interval {
 public:
  Interval(const IntervalWriter& owner, Metadata metadata, const std::string& name)
      : setup_(owner.setup_),
        start_ns_(owner.start_ns_),
        metadata_(std::move(metadata)),
        describer_(owner.events_),
        names_(setup_.tracker, setup_.functions),
        file_(setup_.options.dir, name, metadata_, setup_.compression_level) {}

  void add(const Backlog::Portion& portion) {
    std::vector<SampledPlaces::InImage> places;
    const WindowContext window = describe(portion.records, places);
    samples_ += window.samples;
    if (window.sample_times) {
      widen(metadata_.sample_times, window.sample_times->first_ns);
      widen(metadata_.sample_times, window.sample_times->last_ns);
    }
    const std::vector<Attachment> names = names_.add(places);
    setup_.backlog.release(portion.until_ns);

    bool has_changed = !portion.notices.empty();
    std::ranges::copy(portion.notices, std::back_inserter(metadata_.notices));
    for (const std::string& cgroup : window.cgroups) {
      std::optional<CgroupLabel> label = setup_.listener.label(cgroup);
      if (!label || *label == CgroupLabel()) continue;
      metadata_.cgroup_labels[cgroup] = std::move(*label);
      has_changed = true;
    }
    file_.add(window.side_band, portion.records, names, has_changed ? &metadata_ : nullptr);
    until_ns_ = portion.until_ns;
  }

  // It covers what has been added.
  Result<u64> finish() {
    metadata_.covered = TimeRange{start_ns_, std::max(start_ns_ + 1, until_ns_) - 1};
    std::erase_if(metadata_.build_ids, [&](const BuildIdEntry& entry) {
      return entry.cpu_mode == PERF_RECORD_MISC_KERNEL && entry.path != "[kernel.kallsyms]" &&
             !names_.has_module(entry.path);
    });
    const std::vector<Attachment> names = names_.all();
    list_sampled_binaries(names, metadata_);
    return file_.finish(names, metadata_);
  }

  const GrowingFile& file() const { return file_; }
  u64 samples() const { return samples_; }

 private:
  // The images are copied, so that no lock is held while files are read.
  WindowContext describe(Bytes records, std::vector<SampledPlaces::InImage>& places) {
    const Tracker::View model(setup_.tracker);
    WindowContext window = describer_.describe(records, *model);
    for (auto& [image, offsets] : window.used) places.push_back({model->images()[image], std::move(offsets)});
    return window;
  }

  const Setup& setup_;
  const u64 start_ns_;
  u64 until_ns_ = 0;
  Metadata metadata_;
  WindowDescriber describer_;
  IntervalNames names_;
  GrowingFile file_;
  u64 samples_ = 0;
};

IntervalWriter::IntervalWriter(Setup setup, Metadata metadata)
    : setup_(std::move(setup)),
      metadata_(std::move(metadata)),
      run_(fmt::format("{:08x}", std::random_device()())),
      began_ns_(monotonic_ns()),
      began_cpu_ns_(agent_cpu_ns(metadata_)) {}

void IntervalWriter::run() {
  ::pthread_setname_np(::pthread_self(), "prof-intervals");
  while (!write_interval()) {
    setup_.functions.forget_unused();
    ::malloc_trim(0);
  }
  setup_.outcome.cost = cost();
}

bool IntervalWriter::write_interval() {
  const u64 wall_ns = start_ns_ + setup_.backlog.wall_ahead_ns();
  const u64 end_ns = start_ns_ + setup_.options.every_ns - wall_ns % setup_.options.every_ns;
  std::optional<Interval> interval;
  Status written;
  // After a failure the interval's records are still taken, and thrown away.
  const auto attempt = [&](const auto& step) {
    try {
      if (written) written = step();
    } catch (const std::bad_alloc&) {
      written = fail("cannot write an interval: out of memory");
    }
  };
  attempt([&]() -> Status {
    PROF_TRY(setup_.listener.make_room({}));
    Metadata metadata = metadata_;
    metadata.started_unix_s = wall_ns / kNsPerSecond;
    metadata.clock_reference = {CLOCK_MONOTONIC, wall_ns, start_ns_};
    metadata.covered = TimeRange{start_ns_};
    interval.emplace(*this, std::move(metadata), interval_file_name(wall_ns, run_, sequence_++));
    return {};
  });

  Backlog::Portion portion{.until_ns = start_ns_};
  for (u64 spent_ns = 0; !portion.ends_interval;) {
    const u64 pause_ns = std::clamp(spent_ns * kWritePauseFactor, kShortestWritePauseNs, kLongestWritePauseNs);
    portion = setup_.backlog.take(portion.until_ns + pause_ns, end_ns);
    const u64 before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    attempt([&]() -> Status {
      PROF_TRY(setup_.listener.make_room(interval->file().path()));
      interval->add(portion);
      return {};
    });
    setup_.backlog.release(portion.until_ns);
    spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
  }

  u64 bytes = interval ? interval->file().size() : 0;
  const Status grown = std::exchange(written, {});
  attempt([&]() -> Status {
    if (interval) bytes = PROF_TRY(interval->finish());
    return {};
  });
  start_ns_ = portion.until_ns;
  written_bytes_ += bytes;
  account_for(grown ? written : grown);
  if (bytes != 0) {
    const FinishedInterval finished{interval->file().path(), interval->samples(), bytes, cost()};
    interval.reset();
    setup_.listener.finished(finished);
  }
  return portion.is_last;
}

// A disk may stay full for days, so only the first loss and the recovery are told.
void IntervalWriter::account_for(const Status& written) {
  ++(written ? setup_.outcome.intervals : setup_.outcome.lost_intervals);
  if (written) {
    const u64 lost = std::exchange(lost_in_a_row_, 0);
    if (lost != 0) setup_.tell({fmt::format("writing again, after losing {}", count_of(lost, "interval"))});
  } else if (lost_in_a_row_++ == 0) {
    const Error& error = written.error();
    setup_.tell({error.message, fmt::format("{}{}this interval is lost; the agent goes on, and tries each later one",
                                            error.remedy, error.remedy.empty() ? "" : "\n")});
  }
}

AgentCost IntervalWriter::cost() const {
  return {monotonic_ns() - began_ns_, agent_cpu_ns(metadata_) - began_cpu_ns_, std::max(metadata_.cpus_online, 1U),
          agent_resident_bytes(), written_bytes_};
}

}  // namespace prof
