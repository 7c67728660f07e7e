#include "pt/trace_runs.h"

#include <condition_variable>
#include <queue>
#include <thread>

#include "base/parallel.h"
#include "pt/packet_counter.h"
#include "symbols/debug_file.h"
#include "symbols/symbolizer.h"

namespace prof {
namespace {

// One thread takes in what all of them walk, and cannot keep up with more.
constexpr size_t kMostWalkers = 16;

// Walks pieces a bounded way ahead of the one thread that takes them, in order. That thread walks too while it waits.
class PieceSupply {
 public:
  using Walk = std::function<Status(size_t walker, size_t piece, WalkedPiece& walked)>;

  PieceSupply(size_t pieces, size_t walkers, Walk walk) : pieces_(pieces), walk_(std::move(walk)), slots_(2 * walkers) {
    try {
      for (size_t walker = 1; walker < walkers; ++walker) threads_.emplace_back([this, walker] { work(walker); });
    } catch (const std::system_error&) {
      // Those that could be started will do.
    }
  }
  ~PieceSupply() {
    const std::lock_guard lock(mutex_);
    pieces_ = 0;
    has_room_.notify_all();
  }

  // The memory that `walked` had is used again.
  Status take(WalkedPiece& walked) {
    std::unique_lock lock(mutex_);
    Slot& slot = slots_[taken_ % slots_.size()];
    while (!slot.ready) can_start() ? walk_next(0, lock) : is_ready_.wait(lock);
    if (slot.exception) std::rethrow_exception(slot.exception);
    std::swap(walked, slot.walked);
    slot.ready = false;
    ++taken_;
    has_room_.notify_one();
    return slot.status;
  }

 private:
  struct alignas(64) Slot {
    WalkedPiece walked;
    Status status;
    std::exception_ptr exception;
    bool ready = false;
  };

  bool can_start() const { return started_ < pieces_ && started_ < taken_ + slots_.size(); }

  void walk_next(size_t walker, std::unique_lock<std::mutex>& lock) {
    const size_t piece = started_++;
    Slot& slot = slots_[piece % slots_.size()];
    lock.unlock();
    try {
      slot.status = walk_(walker, piece, slot.walked);
    } catch (...) {
      slot.exception = std::current_exception();
    }
    lock.lock();
    slot.ready = true;
    is_ready_.notify_one();
  }

  void work(size_t walker) {
    std::unique_lock lock(mutex_);
    while (started_ < pieces_) can_start() ? walk_next(walker, lock) : has_room_.wait(lock);
  }

  size_t pieces_;
  Walk walk_;
  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable is_ready_;
  std::vector<Slot> slots_;
  size_t started_ = 0;
  size_t taken_ = 0;
  std::vector<std::jthread> threads_;  // last, so that they are joined first
};

}  // namespace

TraceRuns::TraceRuns(const Recording& recording, const ProcessModel& model, const Symbolizer& symbolizer,
                     TraceSetting setting, std::vector<TracePiece> pieces)
    : recording_(recording),
      model_(model),
      setting_(std::move(setting)),
      pieces_(std::move(pieces)),
      files_([&model, &symbolizer](ImageId id) {
        const Image& image = model.images()[id];
        if (image.kind != Image::Kind::File && image.kind != Image::Kind::Vdso) return CodeFile();
        const std::optional<NamedElf> binary = symbolizer.open_binary(image);
        return binary ? read_code(binary->file) : CodeFile();
      }) {
  while (caches_.size() < std::min({usable_cpus(), kMostWalkers, pieces_.size() + 1})) caches_.emplace_back(files_);
}

Result<std::unique_ptr<TraceRuns>> TraceRuns::open(const Recording& recording, const ProcessModel& model,
                                                   const Symbolizer& symbolizer) {
  TraceSetting setting = PROF_TRY(read_trace_setting(recording));
  PROF_TRY(PacketCounter::create());
  std::vector<TracePiece> pieces = PROF_TRY(cut_into_pieces(recording, setting));
  return std::unique_ptr<TraceRuns>(new TraceRuns(recording, model, symbolizer, std::move(setting), std::move(pieces)));
}

Status TraceRuns::read(bool every_time, const std::function<bool(const TraceRun&)>& visit) {
  const WalkContext context{setting_, model_, every_time};
  PieceSupply supply(pieces_.size(), caches_.size(), [&](size_t walker, size_t piece, WalkedPiece& walked) -> Status {
    Buffer bytes;
    PROF_TRY(read_parts(recording_, pieces_[piece].parts, bytes));
    walk_piece(context, caches_[walker], pieces_[piece], bytes, walked);
    return {};
  });

  // Marks go by time and then by piece, so a trace's piece is finished before its next is taken.
  struct Head {
    u64 time_ns;
    size_t piece;
    size_t mark;
    WalkedPiece* walked;
    bool operator>(const Head& other) const { return std::tie(time_ns, piece) > std::tie(other.time_ns, other.piece); }
  };
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
  std::deque<WalkedPiece> storage;
  std::vector<WalkedPiece*> spare;
  for (size_t next = 0; next < pieces_.size() || !heads.empty();) {
    Head head{};
    if (next < pieces_.size() && (heads.empty() || pieces_[next].start_ns < heads.top().time_ns)) {
      if (spare.empty()) spare.push_back(&storage.emplace_back());
      head = {0, next++, 0, spare.back()};
      spare.pop_back();
      PROF_TRY(supply.take(*head.walked));
    } else {
      head = heads.top();
      heads.pop();
      const auto& [marks, steps] = *head.walked;
      const TraceMark& mark = marks[head.mark++];
      const size_t end = head.mark < marks.size() ? marks[head.mark].first_step : steps.size();
      const auto run = std::span(steps).subspan(mark.first_step, end - mark.first_step);
      if (!visit({mark, run, pieces_[head.piece].owner.cpu})) break;
    }
    if (head.mark == head.walked->marks.size()) {
      spare.push_back(head.walked);
    } else {
      head.time_ns = head.walked->marks[head.mark].time_ns;
      heads.push(head);
    }
  }
  return {};
}

}  // namespace prof
