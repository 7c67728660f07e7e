#include "runtimes/v8/deopt_points.h"

#include "base/cursor.h"

namespace prof::v8 {
namespace {

// How many operands each opcode has. A higher opcode is a short form of the last.
constexpr std::string_view kOperandCounts = "643321343331003311101111111111111111101111121";
constexpr u8 kLastInterpretedFrame = 1, kLastScriptFrame = 3, kBegin = 14, kBeginWithFeedback = 15, kRepeat = 44;
static_assert(kOperandCounts.size() == kRepeat + 1);
constexpr size_t kMostTranslationSteps = 1 << 20;

struct TranslationStep {
  u8 opcode = 0;
  RebuiltFrame frame;
};

i32 take_signed_operand(Cursor& in) {
  const auto bits = static_cast<u32>(in.varint());
  return static_cast<i32>(bits >> 1) * (bits & 1 ? -1 : 1);
}

u32 take_little_endian(Cursor& in, u32 size) {
  u64 value = 0;
  for (u32 at = 0; at < size; ++at) value |= u64{in.u8()} << 8 * at;
  return static_cast<u32>(value);
}

}  // namespace

// A translation may repeat steps from the same places in the latest one that was written in full.
std::optional<Translations> read_translations(Bytes encoded) {
  Translations translations;
  std::vector<TranslationStep> full, steps;
  size_t all_steps = 0, full_start = 0;
  Cursor in(encoded);
  const auto is_at_begin = [&] { return encoded[in.offset()] == kBegin || encoded[in.offset()] == kBeginWithFeedback; };
  while (in.remaining() > 0) {
    const size_t start = in.offset();
    if (!is_at_begin()) return std::nullopt;
    in.skip(1);
    const u64 distance = in.varint();
    if (distance != 0 && distance != start - full_start) return std::nullopt;
    in.varint();  // frames of all kinds
    i64 script_frames = take_signed_operand(in);
    steps.clear();
    while (in.remaining() > 0 && !is_at_begin()) {
      TranslationStep step{in.u8()};
      if (step.opcode >= kRepeat) {
        const u64 count = step.opcode == kRepeat ? static_cast<u32>(in.varint()) : step.opcode - kOperandCounts.size();
        if (distance == 0 || steps.size() + count > full.size()) return std::nullopt;
        const auto same = std::span(full).subspan(steps.size(), count);
        steps.insert(steps.end(), same.begin(), same.end());
      } else {
        for (int operand = 0; operand < kOperandCounts[step.opcode] - '0'; ++operand) {
          const i32 value = take_signed_operand(in);
          if (operand == 0) step.frame.bytecode_offset = value;
          if (operand == 1) step.frame.literal = static_cast<u32>(value);
        }
        steps.push_back(step);
      }
      if (all_steps + steps.size() > kMostTranslationSteps) return std::nullopt;
    }
    all_steps += steps.size();
    std::vector<RebuiltFrame>& frames = translations[static_cast<u32>(start)];
    for (const TranslationStep& step : steps) {
      if (step.opcode <= kLastInterpretedFrame) frames.push_back(step.frame);
      if (step.opcode <= kLastScriptFrame) --script_frames;
    }
    if (script_frames != 0 || frames.empty() || in.overran()) return std::nullopt;
    if (distance == 0) {
      full.swap(steps);
      full_start = start;
    }
  }
  return translations;
}

std::vector<Safepoint> read_safepoints(const Heap& heap, u64 table, bool is_maglevs) {
  constexpr u32 kMostSafepoints = 65'536;
  if (heap.layout.major >= 13) table += 4;  // the size of the frame
  const auto [count, format] = heap.memory.read<std::array<u32, 2>>(table).value_or(std::array<u32, 2>{});
  const bool has_points = format & 1;
  if (!has_points || count > kMostSafepoints) return {};
  const u32 other_bytes = (format >> 1 & 7) + is_maglevs, offset_bytes = format >> 4 & 7, index_bytes = format >> 7 & 7;
  Buffer entries(size_t{count} * (2 * offset_bytes + index_bytes + other_bytes));
  if (!heap.memory.read(table + (is_maglevs ? 12 : 8), entries)) return {};
  std::vector<Safepoint> safepoints;
  for (Cursor in(entries); in.remaining() > 0;) {
    const u32 return_offset = take_little_endian(in, offset_bytes);
    // These two are one too high, so that 0 is none.
    const u32 point = take_little_endian(in, index_bytes);
    const u32 exit = take_little_endian(in, offset_bytes);
    in.skip(other_bytes);
    if (point != 0) safepoints.push_back({return_offset, point - 1, exit - 1});
  }
  return safepoints;
}

}  // namespace prof::v8
