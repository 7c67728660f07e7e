#include "runtimes/v8/code_space.h"

#include "runtimes/v8/maglev.h"

namespace prof::v8 {

Code* CodeSpace::find(u64 address, u64 now_ns, u64 seen_since_ns) {
  if (auto known = codes_.upper_bound(address); known != codes_.begin()) {
    Code& code = (--known)->second;
    if (address - code.start < code.size) {
      if (code.checked_ns >= seen_since_ns) return &code;
      const auto header = heap_.memory.read<std::array<u64, 3>>(code.header_address);
      // What cannot be read any more, as after the exit, has not been replaced either.
      if (!header || (*header == code.header && is_same_origin(code))) {
        code.checked_ns = now_ns;
        return &code;
      }
      codes_.erase(known);
    }
  }
  std::optional<Code> code = search(address, now_ns);
  if (!code) return nullptr;
  code->found_ns = code->checked_ns = now_ns;
  bytes_ += sizeof(Code) + code->positions.bytes() + code->calls.size() * sizeof(Code::InlinedCall) +
            code->safepoints.size() * sizeof(Safepoint) + code->bytecode_ends.size() * sizeof(BytecodeEnds::value_type);
  auto first = codes_.lower_bound(code->start);
  if (first != codes_.begin() && code->start - std::prev(first)->first < std::prev(first)->second.size) --first;
  codes_.erase(first, codes_.lower_bound(code->start + code->size));
  return &(codes_[code->start] = std::move(*code));
}

// The collector may have moved the data, or have given both addresses to new code.
bool CodeSpace::is_same_origin(const Code& code) const {
  if (heap_.layout.code_header != 0 || code.data == 0) return true;  // the header holds the data's address
  return heap_.field(code.header[1], heap_.layout.code_data) == code.data;
}

// Instructions follow their object's header, which begins with two pointers. The nearest header before them is theirs.
std::optional<Code> CodeSpace::search(u64 address, u64 now_ns) {
  const u64 page = address >> kPageBits << kPageBits;
  if (now_ns >= bare_until_ns_ || bare_.size() == kMostBarePages) {
    bare_.clear();
    bare_until_ns_ = now_ns + kBareNs;
  }
  u64& bare = bare_.try_emplace(page, page).first->second;
  std::array<u64, 512 + 2> words{};
  for (u64 end = address & ~u64{7}; end > bare;) {
    const u64 start = (end - 1) & ~u64{4095};
    const size_t count = (end - start) / 8;
    words[count] = words[0];
    words[count + 1] = words[1];
    if (!heap_.memory.read(start, {reinterpret_cast<u8*>(words.data()), count * 8})) return std::nullopt;
    for (size_t at = count; at-- > 0;) {
      if (!is_object(words[at]) || !is_object(words[at + 1])) continue;
      u64 object = 0;
      std::optional<Code> code = read_code(start + at * 8, object);
      if (!code) continue;
      const bool is_good = address - code->start < code->size && read_origin(object, *code) &&
                           heap_.memory.read<std::array<u64, 3>>(code->header_address) == code->header;
      return is_good ? std::move(code) : std::nullopt;
    }
    end = start;
  }
  bare = std::max(bare, address & ~u64{7});
  return std::nullopt;
}

std::optional<Code> CodeSpace::read_code(u64 header_address, u64& object) {
  constexpr u32 kCodeStream = 32, kCodeStart = 40, kLargestCode = 16 << 20;
  const Layout& layout = heap_.layout;
  const auto header = heap_.memory.read<std::array<u64, 3>>(header_address);
  if (!header) return std::nullopt;
  const bool is_one_object = layout.code_header != 0;
  object = is_one_object ? header_address + 1 : (*header)[1];
  if (heap_.type_of(object) != layout.code_type) return std::nullopt;
  if (!is_one_object && heap_.field(object, kCodeStream) != header_address + 1) return std::nullopt;
  Code code{.start = is_one_object ? header_address + layout.code_header : heap_.field(object, kCodeStart),
            .size = static_cast<u32>(heap_.field(object, layout.code_size)),
            .header_address = header_address,
            .header = *header};
  if (code.start - header_address > 256 || code.size > kLargestCode) return std::nullopt;
  return code;
}

bool CodeSpace::read_origin(u64 object, Code& code) {
  constexpr u32 kBuiltinKind = 2, kRegularExpressionKind = 3;
  constexpr size_t kInlinedCallBytes = 16;
  const Layout& layout = heap_.layout;
  const u32 kind = heap_.field(object, layout.code_flags) & 15;
  if (kind == kRegularExpressionKind) code.kind = Code::Kind::RegularExpression;
  if (kind > kRegularExpressionKind) code.kind = Code::Kind::Wrapper;  // for calls to and from WebAssembly
  if (kind < layout.baseline_kind) return kind >= kBuiltinKind;

  code.data = heap_.field(object, layout.code_data);
  const auto table = heap_.bytes_of(heap_.field(object, layout.code_positions), kLargestTable);
  if (!table) return false;
  if (kind == layout.baseline_kind) {
    code.kind = Code::Kind::Baseline;
    code.bytecode = heap_.type_of(code.data) == layout.interpreter_data_type ? heap_.field(code.data, 8) : code.data;
    const auto bytecode = heap_.bytes_of(code.bytecode, kLargestTable, layout.bytecode_data);
    if (bytecode) code.bytecode_ends = find_bytecode_ends(*table, *bytecode, layout.bytecode_sizes);
    return heap_.type_of(code.bytecode) == layout.bytecode_type;
  }

  code.kind = Code::Kind::Optimised;
  code.function = function_at(heap_.element(code.data, layout.deopt_shared));
  const auto calls = heap_.bytes_of(heap_.element(code.data, layout.deopt_inlining), kLargestTable);
  if (!code.function || !code.function->source || !calls) return false;
  code.positions = PositionTable(*table);
  const u64 literals = heap_.element(code.data, layout.deopt_literals);
  for (size_t at = 0; at + kInlinedCallBytes <= calls->size() && code.calls.size() < kMostInlinedCalls;
       at += kInlinedCallBytes) {
    const auto literal = load<i32>(&(*calls)[at + 8]);
    code.calls.push_back({Position::unpack(load<u64>(&(*calls)[at])),
                          literal < 0 ? code.function : function_at(heap_.element(literals, literal) & ~kWeakBit)});
  }
  code.exits = static_cast<u32>(small_integer(heap_.element(code.data, layout.deopt_inlining + 1)));
  const bool is_maglevs = kind == layout.baseline_kind + 1;
  code.safepoints = read_safepoints(heap_, code.start + code.size, is_maglevs);
  if (is_maglevs && code.positions.empty())
    code.is_placed = place_maglev_frames(heap_, functions_, code) || calls->empty();
  heap_.forget(object);
  return heap_.field(object, layout.code_data) == code.data;
}

FunctionRef CodeSpace::function_at(u64 shared) {
  const u32 wrapper_type = heap_.layout.wrapper_type;
  if (wrapper_type != 0 && heap_.type_of(shared) == wrapper_type) shared = heap_.field(shared, 8);
  return functions_.find(functions_.key_of(shared));
}

bool Code::add_frames(u64 address, SourceFrames& frames) const {
  if (!is_placed) return false;
  auto offset = static_cast<u32>(address - start);
  if (exits != 0 && offset + 1 >= exits) {
    // When code is given up, V8 makes each call in progress return to an exit instead.
    const auto call = std::ranges::find(safepoints, offset + 1, &Safepoint::exit);
    if (call != safepoints.end()) {
      offset = call->return_offset - 1;
    } else if (offset >= exits) {
      if (calls.empty()) frames.push_back(function->at(-1));
      return calls.empty();
    }
  }
  Position position = positions.at(offset);
  for (size_t depth = 0; position.inlining >= 0; ++depth) {
    if (position.inlining >= std::ssize(calls) || depth == calls.size()) return false;
    const InlinedCall& call = calls[position.inlining];
    if (!call.callee) return false;
    if (call.callee->source) frames.push_back(call.callee->at(position.in_script));
    position = call.position;
  }
  frames.push_back(function->at(position.in_script));
  return true;
}

}  // namespace prof::v8
