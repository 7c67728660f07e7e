#include "sites/code_trace.h"

#include <algorithm>

#include "base/cursor.h"

namespace prof::sites {
namespace {

constexpr u64 kLargestFunction = u64{4} << 20;
constexpr u64 kLongestInstruction = 15;
constexpr size_t kMostPieces = 256;

class Tracer {
 public:
  Tracer(SiteFile& file, u64 start) : file_(file), start_(start) {}

  CodeTrace run() {
    if (!add_piece(start_)) {
      trace_.problem = "its code cannot be read, or its size is not known";
      return std::move(trace_);
    }
    const std::span<const CodeSymbol> names = file_.symbols_at(start_);
    is_go_ = !names.empty() && names.front().is_go;
    follow(start_);
    const bool may_catch = !trace_.calls.empty() && file_.has_frame_at(start_).has_value();
    if (!trace_.has_jump_table && !may_catch) return std::move(trace_);
    for (const u64 part : file_.cold_parts_of(start_)) {
      if (piece_at(part) == nullptr) add_piece(part);
    }
    bool has_data = false;
    for (size_t index = 0; index < pieces_.size(); ++index) has_data |= !fill_gaps(pieces_[index].range);
    if (has_data && trace_.has_jump_table) give_up("it jumps through a table, and its code cannot be told from data");
    return std::move(trace_);
  }

 private:
  struct Piece {
    CodeRange range;
    Buffer code;
  };

  void give_up(std::string problem) {
    if (trace_.problem.empty()) trace_.problem = std::move(problem);
  }

  const Piece* piece_at(u64 address) const {
    const auto found = std::ranges::find_if(pieces_, [&](const Piece& piece) { return piece.range.holds(address); });
    return found == pieces_.end() ? nullptr : &*found;
  }

  bool add_piece(u64 address) {
    const std::optional<CodeRange> range = file_.range_at(address);
    if (!range || pieces_.size() == kMostPieces || range->end - range->start > kLargestFunction - size_) return false;
    Buffer code = file_.read(range->start, range->end - range->start);
    if (code.empty()) return false;
    size_ += code.size();
    pieces_.push_back({*range, std::move(code)});
    return true;
  }

  std::optional<Instruction> decode(u64 address) const {
    const Piece* piece = piece_at(address);
    if (piece == nullptr) return std::nullopt;
    return Instruction::decode(file_.is_x86(), Bytes(piece->code).subspan(address - piece->range.start), address);
  }

  std::optional<u64> reference_of(const Instruction& instruction) const {
    return instruction.reference(file_.elf().header().e_type == ET_EXEC);
  }

  void follow(u64 first) {
    for (leads_ = {first}; !leads_.empty() && trace_.problem.empty();) {
      const u64 address = leads_.back();
      leads_.pop_back();
      if (trace_.instructions.contains(address)) continue;
      const std::optional<Instruction> instruction = decode(address);
      if (!instruction || instruction->looks_like_data())
        return give_up(fmt::format("prof does not know its instruction at {:#x}", address));
      trace_.instructions.emplace(address, *instruction);
      if (const std::optional<u64> reference = reference_of(*instruction)) references_.insert(*reference);
      visit(*instruction);
    }
  }

  void visit(const Instruction& instruction) {
    const InstructionStep& step = instruction.step;
    switch (step.flow) {
      case Flow::Stop:
        return;
      case Flow::Return:
        return trace_.returns.push_back(instruction.address);
      case Flow::IndirectJump:
        if (!is_table_jump(instruction)) return trace_.tail_calls.push_back({instruction.address, slot_of(step)});
        trace_.has_jump_table = true;
        return;
      case Flow::Jump:
        return jump(instruction);
      case Flow::Branch:
        jump(instruction);
        break;
      case Flow::Call:
        if (step.target != start_ && pieces_.front().range.holds(step.target)) give_up("it calls into its own middle");
        trace_.calls.push_back({instruction.address, file_.destination_of(step.target)});
        break;
      case Flow::IndirectCall:
        trace_.calls.push_back({instruction.address, slot_of(step)});
        break;
      case Flow::Next:
      case Flow::Padding:
        break;
    }
    if (piece_at(instruction.address)->range.holds(instruction.end())) return leads_.push_back(instruction.end());
    if (trace_.calls.empty()) run_into_next_function(instruction);
  }

  std::optional<Destination> slot_of(const InstructionStep& step) {
    return step.target != 0 ? file_.destination_in(step.target) : std::nullopt;
  }

  bool has_name(u64 address, std::string_view part) {
    return std::ranges::any_of(file_.symbols_at(address), [&](const CodeSymbol& symbol) {
      return !symbol.is_go && symbol.name.find(part) != std::string_view::npos;
    });
  }

  // A function is entered at its start, and with nothing on the stack.
  bool is_other_function(u64 address) {
    const std::optional<CodeRange> range = file_.range_at(address);
    return !range || (range->start == address && !has_name(address, ".cold") && file_.has_frame_at(address) != true);
  }

  void jump(const Instruction& instruction) {
    const u64 target = instruction.step.target;
    if (piece_at(target) == nullptr) {
      // Compilers send a path that cannot be taken to the function's end.
      if (piece_at(target - 1) != nullptr && !file_.range_at(target)) return;
      if (has_name(target, "__x86_return_thunk") && instruction.step.flow == Flow::Jump)
        return trace_.returns.push_back(instruction.address);
      const std::optional<Destination> to = file_.destination_of(target);
      if (!to || to->address == 0 || is_other_function(target))
        return trace_.tail_calls.push_back({instruction.address, to});
      if (!add_piece(target)) return give_up("the code that it jumps to cannot be read");
    }
    trace_.jump_targets.insert(target);
    leads_.push_back(target);
  }

  // Assembly does this, as glibc's __memcpy_chk runs into memcpy.
  void run_into_next_function(const Instruction& last) {
    constexpr u64 kMostPadding = 64;
    if (is_go_ || file_.has_frame_at(last.address) == true) return;
    for (u64 at = last.end(); at < last.end() + kMostPadding;) {
      if (const std::optional<CodeRange> range = file_.range_at(at); range && range->start == at)
        return trace_.tail_calls.push_back({last.address, Destination{.address = at}});
      const auto next = Instruction::decode(file_.is_x86(), file_.read(at, kLongestInstruction), at);
      if (!next || next->step.flow != Flow::Padding) return;
      at = next->end();
    }
  }

  // As opposed to a call through a pointer in place of a return.
  bool is_table_jump(const Instruction& jump) {
    constexpr int kLongestDispatch = 8;
    if (jump.step.target != 0) return false;
    if (jump.is_untracked() || file_.has_frame_at(jump.address) == true) return true;
    const std::optional<u8> reg = jump.jump_register();
    if (is_go_) return !reg || !file_.is_x86();
    if (const std::optional<u64> table = jump.indexed_table()) {
      const u64 first = Cursor(file_.read(*table, sizeof(u64), PF_R)).u64();
      return piece_at(first) != nullptr || !is_other_function(first);
    }
    // A table of offsets has its own address added to the one that is chosen.
    auto at = trace_.instructions.find(jump.address);
    for (int count = 0; reg && count < kLongestDispatch && at != trace_.instructions.begin(); ++count) {
      const u64 later = at->first;
      if ((--at)->second.end() != later) break;
      if (at->second.writes(*reg)) return at->second.is_sum();
    }
    return false;
  }

  // Its instructions other than filler; empty if it may be data.
  std::optional<std::vector<u64>> read_gap(u64 start, u64 end) {
    std::vector<u64> found;
    std::vector<u64> targets;
    std::set<u64> starts;
    u64 at = start;
    while (at < end) {
      const std::optional<Instruction> instruction = decode(at);
      if (!instruction || instruction->looks_like_data()) return std::nullopt;
      if (!instruction->is_filler()) found.push_back(at);
      const Flow flow = instruction->step.flow;
      if (flow == Flow::Jump || flow == Flow::Branch || flow == Flow::Call) targets.push_back(instruction->step.target);
      starts.insert(at);
      at = instruction->end();
    }
    const auto is_wild = [&](u64 target) {
      return !file_.offset_of(target) || (target >= start && target < end && !starts.contains(target));
    };
    const auto read = references_.lower_bound(start);
    // A computed jump needs the address of code too, which then loops to that address or goes on to known code.
    const auto is_known = [&](u64 target) { return target == *read || trace_.instructions.contains(target); };
    const bool is_read = !found.empty() && read != references_.end() && *read < end &&
                         !(trace_.has_jump_table && std::ranges::any_of(targets, is_known));
    if (at != end || is_read || std::ranges::any_of(targets, is_wild)) return std::nullopt;
    return found;
  }

  // False if some gap may be data.
  bool fill_gaps(CodeRange range) {
    if (!range.is_exact) return false;
    bool is_all_code = true;
    for (u64 at = range.start; at < range.end && trace_.problem.empty();) {
      const auto next = trace_.instructions.upper_bound(at);
      if (next != trace_.instructions.begin() && std::prev(next)->second.end() > at) {
        at = std::prev(next)->second.end();
        continue;
      }
      const u64 end = next == trace_.instructions.end() ? range.end : std::min(next->first, range.end);
      if (const std::optional<std::vector<u64>> found = read_gap(at, end)) {
        for (const u64 address : *found) follow(address);
      } else {
        is_all_code = false;
      }
      at = end;
    }
    return is_all_code;
  }

  SiteFile& file_;
  const u64 start_;
  bool is_go_ = false;
  std::vector<Piece> pieces_;
  u64 size_ = 0;
  std::vector<u64> leads_;
  std::set<u64> references_;
  CodeTrace trace_;
};

// aarch64 makes an address from its page and a later addition, or in one step if it is near.
std::vector<u64> aarch64_addresses(const CodeTrace& trace) {
  std::vector<u64> addresses;
  std::array<u64, 32> pages{};
  for (const auto& [address, instruction] : trace.instructions) {
    const u32 word = instruction.word();
    const i64 distance = i64{static_cast<i32>(word << 8) >> 13} * 4 + (word >> 29 & 3);
    if ((word & 0x9f000000) == 0x10000000) addresses.push_back(address + distance);
    if ((word & 0x9f000000) == 0x90000000) pages[word & 31] = (address & ~u64{0xfff}) + distance * 4096;
    if ((word & 0xffc00000) == 0x91000000) addresses.push_back(pages[word >> 5 & 31] + (word >> 10 & 0xfff));
  }
  return addresses;
}

}  // namespace

bool CodeTrace::is_probe_place(u64 address) const {
  const auto found = instructions.find(address);
  if (found == instructions.end() || !found->second.can_be_probed()) return false;
  return std::all_of(instructions.lower_bound(address - std::min(address, kLongestInstruction)), found,
                     [&](const auto& earlier) { return earlier.second.end() <= address; });
}

CodeTrace trace_code(SiteFile& file, u64 start) { return Tracer(file, start).run(); }

std::vector<u64> implementations_of(SiteFile& file, u64 resolver) {
  const CodeTrace trace = trace_code(file, resolver);
  // A helper that makes the choice may know of more.
  if (!trace.problem.empty() || !trace.tail_calls.empty()) return {};
  std::vector<u64> taken = file.is_x86() ? std::vector<u64>() : aarch64_addresses(trace);
  for (const auto& [address, instruction] : trace.instructions) {
    const std::optional<u64> reference = instruction.reference(file.elf().header().e_type == ET_EXEC);
    if (!reference) continue;
    const std::optional<Destination> in_slot = file.destination_in(*reference);
    taken.push_back(in_slot ? in_slot->address : *reference);
    if (!in_slot || in_slot->import.empty()) continue;
    for (const CodeSymbol* symbol : file.exported(in_slot->import)) taken.push_back(symbol->address);
  }
  std::set<u64> functions;
  for (const u64 address : taken) {
    const std::optional<CodeRange> range = file.offset_of(address) ? file.range_at(address) : std::nullopt;
    if (range && range->start == address && address != resolver) functions.insert(address);
  }
  return {functions.begin(), functions.end()};
}

}  // namespace prof::sites
