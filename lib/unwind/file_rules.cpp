#include "unwind/file_rules.h"

#include "unwind/runtime_rule.h"

namespace prof {
namespace {

using Kind = UnwindRule::Kind;

constexpr u64 kLongestCodeSearch = 32 << 10;
constexpr u64 kLongestFramelessFunction = 4 << 10;
constexpr u64 kLongestStartRoutine = 256;

bool is_executable(const ElfFile& file, u64 offset) {
  return std::any_of(file.segments().begin(), file.segments().end(), [&](const GElf_Phdr& segment) {
    return segment.p_type == PT_LOAD && (segment.p_flags & PF_X) && offset - segment.p_offset < segment.p_filesz;
  });
}

// As much as there is, since a file may end with its code.
std::string_view read_code(const ElfFile& file, u64 offset, std::span<u8> room) {
  while (!room.empty() && !file.read(offset, room)) room = room.first(room.size() - 1);
  return as_text(room);
}

UnwindRule frameless_rule(const CallingConvention& convention, i32 pushed) {
  return {.kind = Kind::Layout, .layout = frameless_layout(convention, pushed)};
}

}  // namespace

FileRules::FileRules(NamedElf binary, const CallingConvention& convention, const UnwindTables::Files& files)
    : binary_(std::move(binary)),
      convention_(convention),
      instructions_(convention.architecture == Architecture::X86_64 ? x86_64_instructions() : aarch64_instructions()),
      files_(files),
      runtime_(open_runtime_file(binary_.file)),
      eh_frame_(CfiTable::from_eh_frame(binary_.file, convention)) {}

UnwindRule FileRules::rule_at(u64 offset, bool is_return) {
  constexpr size_t kMostRemembered = 50'000;
  if (made_.size() == kMostRemembered) made_.clear();
  const auto [rule, added] = made_.try_emplace({offset, is_return});
  if (added) rule->second = make_rule(offset, is_return);
  return rule->second;
}

UnwindRule FileRules::make_rule(u64 offset, bool is_return) {
  const auto address = binary_.file.address_of(offset - is_return);
  if (!address || !is_executable(binary_.file, offset - is_return)) return {Kind::NotCode};
  const CodeAround code = code_around(offset);
  const CallSite call = is_return ? instructions_.call_before(code) : CallSite();
  UnwindRule rule = choose_rule({offset, *address + is_return, is_return}, code, call.kind != UnwindRule::Call::None);
  rule.call = call.kind;
  rule.call_displacement = call.displacement;
  return rule;
}

UnwindRule FileRules::choose_rule(const Spot& spot, CodeAround code, bool follows_call) {
  const auto eh_frame_rule = [&](u64 address) { return eh_frame_ ? eh_frame_->rule_at(address) : std::nullopt; };
  // A handler returns only to the trampoline's first instruction.
  if (instructions_.is_signal_return(spot.is_return ? CodeAround{{}, code.after} : code)) {
    return {.kind = Kind::Signal, .is_trampoline = true};
  }
  if (const auto step = runtime_ ? runtime_->step_at(spot.address, spot.is_return) : std::nullopt) {
    return rule_of_step(*step, convention_);
  }
  if (is_go_without_table()) {
    const FunctionStarts::Function* function = function_at(spot.instruction());
    if (const auto rule = go_mark_at(function ? function->name : "", code, convention_.architecture)) return *rule;
  }
  if (instructions_.is_context_exit(code)) return {.kind = Kind::Root, .is_trampoline = true};
  if (spot.is_return && !follows_call) {
    const auto own = eh_frame_rule(spot.address);
    const auto entry = own && own->kind == Kind::Root ? eh_frame_->entry_at(spot.address) : std::nullopt;
    // _start's address is on every stack, in the auxiliary vector.
    const bool is_root = entry && entry->start == spot.address && spot.address != binary_.file.header().e_entry;
    return {.kind = is_root ? Kind::Root : Kind::NotCode, .is_trampoline = is_root};
  }
  if (!spot.is_return && instructions_.is_after_clone(code)) {
    return {.kind = Kind::Layout, .after_clone = true, .layout = frameless_layout(convention_)};
  }
  if (is_in_start_routine(spot) || instructions_.is_thread_start(code)) return {Kind::Root};
  if (root_marks_.starts_greenlet(binary_, spot.instruction())) return {Kind::Root};

  if (auto rule = eh_frame_rule(spot.instruction())) {
    rule->has_frame_record |= rule->kind == Kind::Layout && keeps_frame_record(spot, rule->layout);
    return *rule;
  }
  if (!spot.is_return && is_in_plt(spot.address)) return frameless_rule(convention_, instructions_.pushed_in_plt(code));
  if (const auto rule = debug_frame_rule(spot.instruction())) return *rule;
  if (const auto rule = analysed_rule(spot)) return *rule;
  return rule_from_code(spot, code);
}

// The table is malformed, or in a format that prof does not know.
bool FileRules::is_go_without_table() const {
  return (!runtime_ || runtime_->is_damaged()) && binary_.file.section_named(".go.buildinfo") != nullptr;
}

std::optional<UnwindRule> FileRules::analysed_rule(const Spot& spot) {
  if (is_go_without_table()) return std::nullopt;
  return analysis().rule_at(spot.address, spot.is_return);
}

FrameAnalysis& FileRules::analysis() {
  if (!functions_) functions_.emplace(binary_.file);
  if (!analysis_) analysis_.emplace(binary_.file, *functions_, convention_);
  return *analysis_;
}

std::optional<u32> FileRules::fixed_frame_size(u64 offset) {
  const auto [known, is_new] = frame_sizes_.try_emplace(offset);
  const auto address = binary_.file.address_of(offset - 1);
  const auto entry = is_new && address && eh_frame_ ? eh_frame_->entry_at(*address) : std::nullopt;
  if (entry) known->second = analysis().fixed_frame_size(entry->start, *address + 1);
  return known->second;
}

std::optional<u64> FileRules::hidden_caller(u64 offset, std::optional<u64> to_callee, u64 to_outer) {
  const auto address = binary_.file.address_of(offset);
  if (!address || !runtime_) return std::nullopt;
  const auto caller = runtime_->hidden_caller(*address, to_callee ? *address + *to_callee : 0, *address + to_outer);
  return caller ? std::optional(*caller - *address) : std::nullopt;
}

std::optional<UnwindRule> FileRules::debug_frame_rule(u64 address) {
  if (!debug_frame_) {
    debug_frame_ = CfiTable::from_debug_frame(binary_.file, convention_);
    const auto debug = *debug_frame_ || !files_.debug ? std::nullopt : files_.debug(binary_);
    if (debug) debug_frame_ = CfiTable::from_debug_frame(debug->file, convention_);
  }
  auto rule = *debug_frame_ ? (*debug_frame_)->rule_at(address) : std::nullopt;
  if (!rule) return std::nullopt;
  // libunwind cannot be handed this section.
  if (rule->kind == Kind::General) rule->kind = Kind::Stop;
  return rule;
}

// On aarch64, GCC's tables stay with sp though x29 points at the saved pair. Only the code tells that from x29 being
// saved for use as an ordinary register.
bool FileRules::keeps_frame_record(const Spot& spot, const FrameLayout& layout) {
  if (!convention_.has_link_register || layout.fp_offset == 0 || layout.return_offset != i64{layout.fp_offset} + 8) {
    return false;
  }
  const auto entry = eh_frame_->entry_at(spot.instruction());
  return entry && instructions_.sets_frame_pointer(code_before(spot.offset, spot.address - entry->start));
}

UnwindRule FileRules::rule_from_code(const Spot& spot, CodeAround code) {
  if (const auto pushed = spot.is_return ? std::nullopt : instructions_.pushed_before(code)) {
    return frameless_rule(convention_, *pushed);
  }
  UnwindRule rule{.kind = Kind::NoTable};
  if (is_go_without_table()) rule.evidence = UnwindRule::Evidence::Habit;
  const FunctionStarts::Function* function = function_at(spot.instruction());
  const u64 distance = function != nullptr ? spot.address - function->start : kLongestFramelessFunction;
  if (function == nullptr && spot.is_return) return rule;

  const std::string_view before = code_before(spot.offset, distance);
  if (!spot.is_return) rule.frameless_bytes = static_cast<u16>(instructions_.frameless_suffix(before));
  if (function == nullptr) return rule;
  if (!spot.is_return && rule.frameless_bytes == distance) rule.frameless_bytes = UnwindRule::kWholeFunction;
  if (instructions_.sets_frame_pointer(before)) rule.evidence = UnwindRule::Evidence::Habit;
  if (before.size() == distance && instructions_.is_surely_in_frame(before)) {
    rule.evidence = UnwindRule::Evidence::Prologue;
  }
  return rule;
}

bool FileRules::is_in_plt(u64 address) const {
  for (const char* name : {".plt", ".plt.sec", ".plt.got", ".iplt"}) {
    const ElfFile::Section* section = binary_.file.section_named(name);
    if (section != nullptr && address - section->header.sh_addr < section->header.sh_size) return true;
  }
  return false;
}

// The loader's has no table, or one that does not say it is the root.
bool FileRules::is_in_start_routine(const Spot& spot) const {
  const u64 entry = binary_.file.header().e_entry;
  const u64 distance = spot.instruction() - entry;
  if (distance >= kLongestStartRoutine) return false;
  std::array<u8, kLongestStartRoutine> room{};
  return distance < instructions_.start_routine_size(read_code(binary_.file, spot.offset - spot.address + entry, room));
}

const FunctionStarts::Function* FileRules::function_at(u64 address) {
  if (!functions_) functions_.emplace(binary_.file);
  return functions_->find(address);
}

CodeAround FileRules::code_around(u64 offset) {
  constexpr u64 kReach = 24;
  constexpr u64 kPieceSize = 512;
  constexpr size_t kMostPieces = 8192;
  const u64 first = offset / kPieceSize * kPieceSize;
  const u64 start = first - std::min(first, kReach);
  if (code_pieces_.size() == kMostPieces) code_pieces_.clear();
  const auto [piece, added] = code_pieces_.try_emplace(first);
  if (std::array<u8, kPieceSize + 2 * kReach> room{}; added) piece->second = read_code(binary_.file, start, room);
  const std::string_view code = piece->second;
  if (code.size() < offset - start) return {};
  const u64 before = std::min(offset, kReach);
  return {code.substr(offset - start - before, before), code.substr(offset - start, kReach)};
}

std::string_view FileRules::code_before(u64 offset, u64 size) {
  before_.resize(std::min({offset, size, kLongestCodeSearch}));
  return binary_.file.read(offset - before_.size(), before_) ? as_text(before_) : std::string_view();
}

std::optional<FrameDescription> FileRules::describe(u64 offset) {
  const auto address = binary_.file.address_of(offset);
  const auto entry = address && eh_frame_ ? eh_frame_->entry_at(*address) : std::nullopt;
  if (!entry) return std::nullopt;
  return FrameDescription{eh_frame_->section_bytes(), eh_frame_->section_address(), *entry, *address};
}

bool FileRules::cannot_return(u64 offset) {
  const auto address = binary_.file.address_of(offset);
  return address && eh_frame_ && eh_frame_->cannot_return(*address);
}

bool FileRules::is_in_entry_function(u64 offset) {
  const auto description = describe(offset);
  return description && binary_.file.header().e_entry - description->entry.start < description->entry.size;
}

}  // namespace prof
