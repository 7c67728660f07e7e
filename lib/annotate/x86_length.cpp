#include "annotate/x86_length.h"

#include <algorithm>
#include <array>

namespace prof {
namespace {

constexpr size_t kLongestX86 = 15;
constexpr u8 kEvex = 0x62;

size_t count_x86_prefixes(Bytes code) {
  constexpr std::string_view kLegacy = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3";
  size_t at = std::min(as_text(code.first(std::min(code.size(), kLongestX86))).find_first_not_of(kLegacy), code.size());
  if (at < code.size() && (code[at] & 0xf0) == 0x40) ++at;  // REX
  return at;
}

// With its SIB byte and displacement.
size_t modrm_length(u8 modrm, u8 sib) {
  const unsigned mode = modrm >> 6;
  if (mode == 3) return 1;
  const bool has_sib = (modrm & 7) == 4;
  const bool has_no_base = mode == 0 && ((has_sib ? sib : modrm) & 7) == 5;
  return 1 + (has_sib ? 1 : 0) + (mode == 2 || has_no_base ? 4 : mode);
}

// Empty for a map that is not known.
std::optional<size_t> immediate_length(unsigned map, u8 opcode) {
  switch (map) {
    case 1:
      return (opcode >= 0x70 && opcode <= 0x73) || opcode == 0xc2 || (opcode >= 0xc4 && opcode <= 0xc6) ? 1 : 0;
    case 2:
    case 5:
    case 6:
    case 9:
      return 0;
    case 3:
    case 8:
      return 1;
    case 10:
      return 4;
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<size_t> x86_extension_length(Bytes code) {
  const size_t prefixes = count_x86_prefixes(code);
  std::array<u8, 8> head{};
  std::copy_n(code.begin() + static_cast<i64>(prefixes), std::min(head.size(), code.size() - prefixes), head.begin());

  unsigned map = 1;
  size_t opcode_at = 0;
  if (head[0] == 0xc5) {
    opcode_at = 2;
  } else if (head[0] == 0xc4 || (head[0] == 0x8f && (head[1] & 0x1f) >= 8)) {
    map = head[1] & 0x1f;
    opcode_at = 3;
  } else if (head[0] == kEvex) {
    map = head[1] & 7;
    opcode_at = 4;
  } else if (head[0] == 0x0f && (head[1] == 0x38 || head[1] == 0x3a)) {
    map = head[1] == 0x38 ? 2 : 3;
    opcode_at = 2;
  } else if (head[0] == 0x0f && (head[1] <= 1 || head[1] == 0x0d || (head[1] >= 0x18 && head[1] <= 0x1f) ||
                                 head[1] == 0xae || head[1] == 0xc7)) {
    opcode_at = 1;
  } else {
    return std::nullopt;
  }
  const std::optional<size_t> immediate = immediate_length(map, head[opcode_at]);
  if (!immediate) return std::nullopt;
  const bool is_vzero = map == 1 && head[opcode_at] == 0x77;
  const size_t operands = is_vzero ? 0 : modrm_length(head[opcode_at + 1], head[opcode_at + 2]) + *immediate;
  const size_t length = prefixes + opcode_at + 1 + operands;
  return length <= std::min(code.size(), kLongestX86) ? std::optional(length) : std::nullopt;
}

bool is_evex_with_sib_and_high_register(Bytes code) {
  code = code.subspan(count_x86_prefixes(code));
  return code.size() > 5 && code[0] == kEvex && (code[3] & 8) == 0 && code[5] >> 6 != 3 && (code[5] & 7) == 4;
}

}  // namespace prof
