#include "runtimes/v8/maglev.h"

#include "base/cursor.h"

namespace prof::v8 {
namespace {

// Elements of the deoptimisation data. Each point has a bytecode offset, a translation and an exit.
constexpr u32 kTranslationsElement = 0, kCheckCountElement = 10, kCallCountElement = 11, kFirstPointElement = 12;
constexpr u32 kPointElements = 3;
constexpr u32 kMostDeoptPoints = 16'384, kMostMaglevCalls = 4096, kLargestMaglevCode = 1 << 20;

constexpr u8 kNearJump = 0xe9, kShortJump = 0xeb, kTrapOpcode = 0xcc;
constexpr u32 kLoopAlignment = 64, kLongestLoopTail = 128;

struct NearJump {
  u32 end = 0;
  u32 target = 0;
  bool is_conditional = false;
};

// Other bytes can look like such a jump, but hardly like one that lands within the code.
std::vector<NearJump> find_near_jumps(Bytes code) {
  std::vector<NearJump> jumps;
  for (u32 at = 1; at + 5 <= code.size(); ++at) {
    const bool is_conditional = code[at - 1] == 0x0f && code[at] >> 4 == 8;
    if (!is_conditional && code[at] != kNearJump) continue;
    const u32 target = at + 5 + load<u32>(&code[at + 1]);
    if (target < code.size()) jumps.push_back({at + 5, target, is_conditional});
  }
  return jumps;
}

class MaglevReader {
 public:
  MaglevReader(Heap& heap, Functions& functions, const Code& code) : heap_(heap), functions_(functions), code_(code) {}

  bool read() {
    if (code_.size > kLargestMaglevCode || code_.exits > code_.size) return false;
    instructions_.resize(code_.size);
    if (!heap_.memory.read(code_.start, instructions_) || !read_points() || !mark_calls()) return false;
    jumps_ = find_near_jumps(instructions_);
    mark_checks();
    find_slow_paths();
    mark_loops();
    return true;
  }

  PositionTable positions() const {
    std::map<u32, Position> starts;
    for (const auto& [offset, position] : marks_) {
      starts[offset] = position;
      starts[offset + 1] = in_main_path(offset + 1);
    }
    for (const auto& [start, origin] : slow_paths_) starts[start] = in_main_path(origin);
    for (const auto& [offset, position] : slow_marks_) {
      starts[offset] = position;
      starts[offset + 1] = in_main_path(origin_of(offset));
    }
    return PositionTable(PositionTable::Entries(starts.begin(), starts.end()));
  }

  std::vector<Code::InlinedCall> calls;  // each comes after the one that it is in

 private:
  struct Point {
    Position position;
    u32 exit = 0;
  };
  struct Literal {
    FunctionRef function;
    FunctionKey key;
    u64 bytecode = 0;
  };

  u64 element(u32 index) const { return heap_.element(code_.data, index); }

  bool read_points() {
    checks_ = static_cast<u32>(small_integer(element(kCheckCountElement)));
    const u64 count = u64{checks_} + static_cast<u32>(small_integer(element(kCallCountElement)));
    if (count > kMostDeoptPoints) return false;
    const auto encoded = heap_.bytes_of(element(kTranslationsElement), kLargestTable);
    const auto translations = encoded ? read_translations(*encoded) : std::nullopt;
    Buffer entries(count * kPointElements * 8);
    if (!translations || translations->size() != count ||
        !heap_.memory.read(code_.data - 1 + kArrayData + kFirstPointElement * 8, entries))
      return false;
    const Words words{Bytes(entries)};
    for (size_t at = 0; at < words.size(); at += kPointElements) {
      const auto frames = translations->find(static_cast<u32>(small_integer(words[at + 1])));
      const auto position = frames != translations->end() ? position_of(frames->second) : std::nullopt;
      if (!position) return false;
      points_.push_back({*position, static_cast<u32>(small_integer(words[at + 2]))});
    }
    return true;
  }

  const Literal& literal_at(u32 index) {
    const auto [known, is_new] = literals_.try_emplace(index);
    if (is_new) {
      const FunctionKey key = functions_.key_of(heap_.element(element(heap_.layout.deopt_literals), index) & ~kWeakBit);
      known->second = {functions_.find(key), key, functions_.bytecode_of(key.shared)};
    }
    return known->second;
  }

  std::optional<Position> position_of(std::span<const RebuiltFrame> frames) {
    constexpr size_t kDeepestInlining = 64;
    if (frames.size() > kDeepestInlining) return std::nullopt;
    Position position;
    const RebuiltFrame* caller = nullptr;
    for (const RebuiltFrame& frame : frames) {
      const Literal& literal = literal_at(frame.literal);
      if (!literal.function) return std::nullopt;
      if (caller == nullptr) {
        if (literal.function->source != code_.function->source) return std::nullopt;
      } else {
        const auto [call, is_new] = call_indexes_.try_emplace(
            std::tuple(position.inlining, caller->bytecode_offset, frame.literal), static_cast<i32>(calls.size()));
        if (is_new) calls.push_back({position, literal.function});
        if (calls.size() > kMostMaglevCalls) return std::nullopt;
        position.inlining = call->second;
      }
      position.in_script = frame.bytecode_offset < 0
                               ? -1
                               : functions_.position_in_bytecode(literal.key, literal.bytecode, frame.bytecode_offset);
      caller = &frame;
    }
    return position;
  }

  bool mark_calls() {
    for (const Safepoint& call : code_.safepoints) {
      if (call.point >= points_.size() || points_[call.point].exit != call.exit ||
          call.return_offset - 1 >= code_.exits)
        return false;
      marks_[call.return_offset - 1] = points_[call.point].position;
    }
    return marks_.size() == points_.size() - checks_;
  }

  // A failed check resumes at some earlier bytecode of the same function, so it does not give a line.
  void mark_checks() {
    absl::flat_hash_map<u32, i32> inlining_by_exit;
    for (const Point& point : std::span(points_).first(checks_)) inlining_by_exit[point.exit] = point.position.inlining;
    for (const NearJump& jump : jumps_) {
      const auto check = inlining_by_exit.find(jump.target);
      if (check != inlining_by_exit.end() && jump.end <= code_.exits)
        marks_.try_emplace(jump.end - !jump.is_conditional, Position{-1, check->second});
    }
  }

  // Slow paths follow the main one. Each ends with a trap, after a jump or after a call that throws and its own trap.
  void find_slow_paths() {
    const auto is_trap = [&](u32 offset) { return offset < code_.exits && instructions_[offset] == kTrapOpcode; };
    u32 first_end = code_.exits;
    for (const NearJump& jump : jumps_)
      if (!jump.is_conditional && is_trap(jump.end)) first_end = std::min(first_end, jump.end);
    for (const auto& [offset, position] : marks_)
      if (is_trap(offset + 1) && is_trap(offset + 2)) first_end = std::min(first_end, offset);
    if (first_end == code_.exits) return;
    u32 first = 0;
    for (const NearJump& jump : jumps_)
      if (jump.end <= jump.target && jump.target < first_end) first = std::max(first, jump.target);
    if (first == 0) return;
    for (const NearJump& jump : jumps_) {
      if (jump.end > jump.target || jump.target < first || jump.target >= code_.exits) continue;
      if (jump.target == first || is_trap(jump.target - 1))
        slow_paths_.try_emplace(jump.target, jump.end <= first ? jump.end : origin_of(jump.end - 1));
    }
    // What is known in a slow path holds where it was entered too.
    slow_marks_.insert(marks_.lower_bound(first), marks_.end());
    marks_.erase(marks_.lower_bound(first), marks_.end());
    for (const auto& [offset, position] : slow_marks_)
      if (const u32 origin = origin_of(offset); origin < first) marks_.try_emplace(origin, position);
  }

  // The place in the main path from which the slow path at this offset is entered.
  u32 origin_of(u32 offset) const {
    const auto after = slow_paths_.upper_bound(offset);
    return after == slow_paths_.begin() ? offset : std::prev(after)->second;
  }

  // A loop checks for interrupts and then jumps to its aligned head. Both its ends are in the frames of that check.
  void mark_loops() {
    std::vector<std::pair<u32, Position>> ends;
    for (auto mark = marks_.begin(); mark != marks_.end(); ++mark) {
      const u32 next = std::next(mark) == marks_.end() ? code_.exits : std::next(mark)->first;
      for (u32 at = mark->first; at < std::min(next, mark->first + kLongestLoopTail) && at + 5 <= code_.size; ++at) {
        u32 head = at;
        if (instructions_[at] == kShortJump) head = at + 2 + static_cast<signed char>(instructions_[at + 1]);
        if (instructions_[at] == kNearJump) head = at + 5 + load<u32>(&instructions_[at + 1]);
        if (head >= mark->first || head % kLoopAlignment != 0) continue;
        const Position loop{-1, shared_by(marks_.lower_bound(head)->second, mark->second).inlining};
        ends.insert(ends.end(), {{head, loop}, {at, loop}});
        break;
      }
    }
    marks_.insert(ends.begin(), ends.end());
  }

  Position shared_by(Position one, Position other) const {
    while (one.inlining != other.inlining) {
      Position& inner = one.inlining > other.inlining ? one : other;
      inner = calls[inner.inlining].position;
    }
    return {one.in_script == other.in_script ? one.in_script : -1, one.inlining};
  }

  Position in_main_path(u32 offset) const {
    const auto next = marks_.lower_bound(offset);
    if (next == marks_.end()) return {};
    if (next->first == offset) return next->second;
    return next == marks_.begin() ? Position() : shared_by(std::prev(next)->second, next->second);
  }

  Heap& heap_;
  Functions& functions_;
  const Code& code_;
  Buffer instructions_;
  std::vector<NearJump> jumps_;
  std::vector<Point> points_;  // of checks, then of calls
  u32 checks_ = 0;
  absl::flat_hash_map<u32, Literal> literals_;
  absl::flat_hash_map<std::tuple<i32, i32, u32>, i32> call_indexes_;
  std::map<u32, Position> marks_, slow_marks_;  // by offset
  std::map<u32, u32> slow_paths_;               // the origin of each, by its start
};

}  // namespace

bool place_maglev_frames(Heap& heap, Functions& functions, Code& code) {
  if (heap.layout.major != 13) return false;
  MaglevReader reader(heap, functions, code);
  if (!reader.read()) return false;
  code.positions = reader.positions();
  code.calls = std::move(reader.calls);
  return true;
}

}  // namespace prof::v8
