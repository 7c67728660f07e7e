#include "runtimes/go/function_table.h"

#include <algorithm>

namespace prof::go {
namespace {

// Offsets in a function's record. After the four bytes of flags come the offsets of its further tables of values, and
// then those of its data.
enum RecordField : u8 {
  kStart = 0,
  kName = 4,
  kStackDepths = 16,
  kFiles = 20,
  kLines = 24,
  kTableCount = 28,
  kUnit = 32,
  kFlags118 = 36,
  kFlags120 = 40,
};
constexpr u32 kInlineIndexTable = 2;
constexpr u32 kInlineTreeData = 3;
constexpr u32 kAbsent = ~u32{0};

struct InlinedCallLayout {
  u64 size;
  u64 name;
  u64 call_site;  // the offset in the function of an instruction that has the call's line
};
constexpr InlinedCallLayout kInlinedCall118{20, 12, 16};
constexpr InlinedCallLayout kInlinedCall120{16, 4, 8};

constexpr u64 kLongestName = 16 << 10;
constexpr u64 kMostRunsForAddress = 1 << 20;
constexpr u64 kRunsBetweenBookmarks = 128;
constexpr size_t kMostBookmarks = 1 << 16;
constexpr size_t kDeepestInlining = 128;

}  // namespace

std::nullopt_t FunctionTable::damaged() {
  is_damaged_ = true;
  return std::nullopt;
}

u64 FunctionTable::flags_of(u64 record) const { return record + (module_.is_since_1_20 ? kFlags120 : kFlags118); }

std::string FunctionTable::text_in(Extent part, u32 offset) {
  if (offset >= part.size || (offset != 0 && memory_.byte(part.start + offset - 1) != 0)) return {};
  return memory_.text(part.start + offset, std::min(kLongestName, part.size - offset));
}

std::optional<Function> FunctionTable::function_at(u64 address) {
  if (module_.function_count == 0 || address - module_.code.start >= module_.code.size) return std::nullopt;
  if (address < start_of(0)) return std::nullopt;
  u32 low = 0;
  for (u32 high = module_.function_count; high - low > 1;) {
    const u32 middle = low + (high - low) / 2;
    (start_of(middle) <= address ? low : high) = middle;
  }
  auto function = function_number(low);
  // Go's linker lists the C code that it links in, but gives it no tables; or it leaves it between two functions.
  if (!function || address - function->start >= code_size(*function)) return std::nullopt;
  return function;
}

std::optional<Function> FunctionTable::function_number(u32 index) {
  if (index >= module_.function_count) return std::nullopt;
  runs_left_ = kMostRunsForAddress;
  const u32 offset = memory_.word32(module_.functions.start + u64{8} * index + 4);
  const u64 record = module_.functions.start + offset;
  const u8 flags = memory_.byte(flags_of(record) + 1);
  Function function{.index = index,
                    .record = record,
                    .start = start_of(index),
                    .end = start_of(index + 1),
                    .name = text_in(module_.names, memory_.word32(record + kName)),
                    .is_outermost = (flags & 1) != 0,
                    .writes_sp = (flags & 2) != 0};
  if (offset >= module_.functions.size || function.name.empty() || function.end < function.start ||
      module_.code.start + memory_.word32(record + kStart) != function.start) {
    return damaged();
  }
  return function;
}

u64 FunctionTable::code_size(const Function& function) {
  const Run last = last_run_up_to(function, memory_.word32(function.record + kStackDepths), function.end - 1);
  return std::min(last.end, function.end) - function.start;
}

u32 FunctionTable::varint(u64& address) {
  u32 value = 0;
  for (unsigned shift = 0; shift < 32; shift += 7) {
    const u8 byte = memory_.byte(address++);
    value |= u32{byte & 0x7fU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

// A table is pairs of varints: a zigzag change to the value, which starts at -1, and a length of code.
Run FunctionTable::last_run_up_to(const Function& function, u32 table, u64 address) {
  Run run{-1, function.start};
  u64 next = module_.values.start + table;
  if (auto mark = bookmarks_.upper_bound({function.start, table, address});
      mark != bookmarks_.begin() && (--mark)->first > std::tuple(function.start, table, u64{0})) {
    std::tie(run.value, next) = mark->second;
    run.end = std::get<2>(mark->first);
  }
  for (u64 count = 1; table != 0 && run.end <= address; ++count, --runs_left_) {
    if (runs_left_ == 0 || next - module_.values.start >= module_.values.size) {
      damaged();
      return {-1, function.start};
    }
    const u32 change = varint(next);
    // Only the first run may leave the value as it is, and a zero after that ends the table.
    if (change == 0 && (count != 1 || run.end != function.start)) break;
    run.value = static_cast<i32>(static_cast<u32>(run.value) + (change & 1 ? ~(change >> 1) : change >> 1));
    run.end += u64{varint(next)} * module_.instruction_unit;
    if (count % kRunsBetweenBookmarks != 0) continue;
    if (bookmarks_.size() == kMostBookmarks) bookmarks_.clear();
    bookmarks_[{function.start, table, run.end}] = {run.value, next};
  }
  return run;
}

std::optional<Run> FunctionTable::run_at(const Function& function, u32 table, u64 address) {
  const Run run = last_run_up_to(function, table, address);
  return address < run.end ? std::optional(run) : std::nullopt;
}

std::optional<Run> FunctionTable::stack_depth(const Function& function, u64 address) {
  return run_at(function, memory_.word32(function.record + kStackDepths), address);
}

RuntimeFrame FunctionTable::source_of(const Function& function, u64 address) {
  const auto file = run_at(function, memory_.word32(function.record + kFiles), address);
  const auto line = run_at(function, memory_.word32(function.record + kLines), address);
  if (!file || !line || file->value < 0 || line->value <= 0) return {};
  const u64 slot = 4 * (u64{memory_.word32(function.record + kUnit)} + static_cast<u32>(file->value));
  if (slot >= module_.unit_files.size) return {};
  std::string path = text_in(module_.files, memory_.word32(module_.unit_files.start + slot));
  if (path.empty()) return {};
  return {.file = std::move(path), .line = static_cast<u32>(line->value)};
}

std::vector<RuntimeFrame> FunctionTable::frames_at(u64 address) {
  const auto function = function_at(address);
  if (!function) return {};
  const u64 tables = flags_of(function->record) + 4;
  const u64 table_count = memory_.word32(function->record + kTableCount);
  const bool has_tree = table_count > kInlineIndexTable && memory_.byte(tables - 1) > kInlineTreeData;
  const u32 tree = has_tree ? memory_.word32(tables + 4 * (table_count + kInlineTreeData)) : kAbsent;
  const u32 indexes = tree != kAbsent ? memory_.word32(tables + u64{4} * kInlineIndexTable) : 0;
  const InlinedCallLayout& layout = module_.is_since_1_20 ? kInlinedCall120 : kInlinedCall118;

  std::vector<RuntimeFrame> frames;
  for (i32 inner = INT32_MAX; frames.size() < kDeepestInlining;) {
    frames.push_back(source_of(*function, address));
    const auto index = run_at(*function, indexes, address);
    if (!index || index->value < 0) return frames;
    const u64 call = module_.function_data + tree + layout.size * static_cast<u32>(index->value);
    frames.back().inlined = text_in(module_.names, memory_.word32(call + layout.name));
    address = function->start + memory_.word32(call + layout.call_site);
    if (frames.back().inlined.empty() || address >= function->end) {
      damaged();
      break;
    }
    // A call comes after the one that it is inlined in. Go's compiler does write loops, in packages' initialisers.
    if (index->value >= inner) break;
    inner = index->value;
  }
  return {};
}

}  // namespace prof::go
