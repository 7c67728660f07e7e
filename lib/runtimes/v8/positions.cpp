#include "runtimes/v8/positions.h"

#include <algorithm>

namespace prof::v8 {
namespace {

u64 take_varying(Cursor& in) {
  u64 value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const u8 byte = in.u8();
    value |= u64{byte & 0x7fU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

}  // namespace

Position Position::unpack(u64 bits) {
  const bool is_in_v8s_own_source = bits & 1;
  return {is_in_v8s_own_source ? -1 : static_cast<i32>(bits >> 1 & 0x3fffffff) - 1,
          static_cast<i32>(bits >> 31 & 0xffff) - 1};
}

// Both are differences, with the sign in the lowest bit. That of an offset only tells statements from expressions.
PositionTable::PositionTable(Bytes encoded) {
  u32 offset = 0;
  u64 bits = 0;
  for (Cursor in(encoded); in.remaining() > 0;) {
    offset += static_cast<u32>(take_varying(in) >> 1);
    const u64 step = take_varying(in);
    bits += step >> 1 ^ (0 - (step & 1));
    entries_.emplace_back(offset, Position::unpack(bits));
  }
}

Position PositionTable::at(u32 offset) const {
  const auto after = std::ranges::upper_bound(entries_, offset, {}, &std::pair<u32, Position>::first);
  return after == entries_.begin() ? Position() : std::prev(after)->second;
}

BytecodeEnds find_bytecode_ends(Bytes table, Bytes bytecode, Bytes bytecode_sizes) {
  const size_t kinds = bytecode_sizes.size() / 3;
  Cursor in(table);
  auto end = static_cast<u32>(take_varying(in));  // of the prologue
  BytecodeEnds ends{{end, 0}};
  size_t at = 0;
  while (at < bytecode.size() && in.remaining() > 0) {
    end += static_cast<u32>(take_varying(in));
    ends.emplace_back(end, static_cast<u32>(at));
    const size_t width = bytecode[at] < 2 ? bytecode[at++] + 1 : 0;  // bytecodes 0 and 1 widen the next
    if (at == bytecode.size() || bytecode[at] >= kinds) return {};
    at += bytecode_sizes[width * kinds + bytecode[at]];
  }
  return at == bytecode.size() && in.remaining() == 0 ? ends : BytecodeEnds();
}

}  // namespace prof::v8
