#include "wall/switch_gaps.h"

#include "records/sideband.h"

namespace prof {
namespace {

constexpr u64 kOpenEndedNs = ~u64{0};
// Hiding a spell on or off the CPU takes a switch each way. One missing switch shows in the thread's next record.
constexpr u64 kFewestLostToHide = 2;

void append_gap(std::vector<SwitchGaps::Gap>& gaps, const SwitchGaps::Gap& gap) {
  if (gaps.empty() || gaps.back().before_ns < gap.after_ns) return gaps.push_back(gap);
  gaps.back().before_ns = std::max(gaps.back().before_ns, gap.before_ns);
}

u64 clear_of_gaps_until(const std::vector<SwitchGaps::Gap>& gaps, u64 from_ns, u64 to_ns) {
  const auto next = std::ranges::upper_bound(gaps, from_ns, {}, &SwitchGaps::Gap::before_ns);
  return next == gaps.end() ? to_ns : std::clamp(next->after_ns, from_ns, to_ns);
}

class GapFinder {
 public:
  explicit GapFinder(const Recording& recording) : events_(recording.events()), holes_(recording.survey().holes) {}

  void add(const Batch& batch) {
    for (const Record record : Records(batch.records)) {
      for (; !holes_.empty() && holes_.front() <= batch.position_of(record); holes_ = holes_.subspan(1)) open_hole();
      if (record.type() == kRecordFinishedRound) finish_round();
      if (record.type() < kFirstToolRecord) add_kernel_record(record);
    }
  }

  std::vector<SwitchGaps::Gap> finish(const WallNotes& notes) {
    if (!notes.closing || !holes_.empty()) open_hole();
    if (hole_) gaps_.push_back(*hole_);
    if (!notes.closing) return std::move(gaps_);
    for (const auto& [cpu, lost] : notes.closing->lost_by_cpu) {
      const Ring& ring = rings_[cpu];
      if (lost >= ring.reported + kFewestLostToHide) gaps_.push_back({cpu, ring.last_ns, kOpenEndedNs});
    }
    return std::move(gaps_);
  }

 private:
  struct Ring {
    u64 last_ns = 0;
    u64 reported = 0;
  };

  // A ring's records keep their order in the file.
  void add_kernel_record(Record record) {
    const std::optional<size_t> event = events_.find(record);
    if (!event) return;
    const SampleId id = parse_sample_id(events_[*event].attr, record);
    horizon_.see(id.time_ns);
    if (is_dummy(events_[*event].attr) || id.time_ns == 0) return;
    Ring& ring = rings_[id.cpu];
    if (const auto parsed = record.type() == PERF_RECORD_LOST ? parse_sideband(record) : std::nullopt) {
      const u64 count = std::get<LostRecord>(*parsed).count;
      ring.reported += count;
      if (count >= kFewestLostToHide) gaps_.push_back({id.cpu, ring.last_ns, id.time_ns});
    }
    ring.last_ns = id.time_ns;
  }

  void open_hole() {
    if (!hole_) hole_ = {kNoCpu, horizon_.settled_ns(), kOpenEndedNs};
    rounds_since_hole_ = 0;
  }

  // What the missing blocks held is older than all that a round begun after them has left unread.
  void finish_round() {
    horizon_.finish_round();
    if (!hole_ || ++rounds_since_hole_ < 2) return;
    gaps_.push_back({kNoCpu, hole_->after_ns, horizon_.newest_ns()});
    hole_.reset();
  }

  const EventTable& events_;
  std::span<const u64> holes_;
  RoundHorizon horizon_;
  std::unordered_map<u32, Ring> rings_;
  std::optional<SwitchGaps::Gap> hole_;
  int rounds_since_hole_ = 0;
  std::vector<SwitchGaps::Gap> gaps_;
};

}  // namespace

SwitchGaps::SwitchGaps(std::vector<Gap> gaps) {
  std::ranges::sort(gaps, {}, &Gap::after_ns);
  for (const Gap& gap : gaps) {
    if (gap.before_ns <= gap.after_ns) continue;
    append_gap(anywhere_, gap);
    append_gap(gap.cpu == kNoCpu ? everywhere_ : by_cpu_[gap.cpu], gap);
  }
}

u64 SwitchGaps::whole_until(u32 cpu, u64 from_ns, u64 to_ns) const {
  if (anywhere_.empty()) return to_ns;
  if (cpu == kNoCpu) return clear_of_gaps_until(anywhere_, from_ns, to_ns);
  if (const auto own = by_cpu_.find(cpu); own != by_cpu_.end())
    to_ns = clear_of_gaps_until(own->second, from_ns, to_ns);
  return clear_of_gaps_until(everywhere_, from_ns, to_ns);
}

Result<SwitchGaps> find_switch_gaps(const Recording& recording, const WallNotes& notes) {
  const Survey& survey = recording.survey();
  if (survey.lost.samples == 0 && survey.holes.empty() && notes.closing) return SwitchGaps();
  GapFinder finder(recording);
  PROF_TRY(recording.read_batches(1, [&](size_t /*worker*/, const Batch& batch) {
    finder.add(batch);
    return true;
  }));
  return SwitchGaps(finder.finish(notes));
}

}  // namespace prof
