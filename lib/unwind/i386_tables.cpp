#include "unwind/i386_tables.h"

#include <dwarf.h>

#include "unwind/machine_code.h"

namespace prof {
namespace {

bool is_one_op(const I386Rule::Expression& expression, u8 atom) {
  return expression.size() == 1 && expression[0].atom == atom;
}

void read_i386_row(Dwarf_Frame* row, I386Rule& rule) {
  constexpr size_t kLongestExpression = 32;
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_info(row, nullptr, nullptr, &rule.is_signal) != kI386Pc) return;
  if (dwarf_frame_cfa(row, &ops, &count) != 0 || count == 0 || count > kLongestExpression) return;
  rule.cfa.assign(ops, ops + count);
  for (int number = 0; number <= kI386Pc; ++number) {
    Dwarf_Op room[3];
    if (dwarf_frame_register(row, number, room, &ops, &count) != 0 || count > kLongestExpression) return;
    if (count != 0) rule.saved[number].assign(ops, ops + count);
  }
  rule.kind = rule.saved[kI386Pc].empty() ? I386Rule::Kind::Root : I386Rule::Kind::Table;
  // The second is GCC's realigned frame, as in main, which has a copy of the return address after the saved ebp.
  const I386Rule::Expression& fp = rule.saved[kI386Fp];
  rule.has_frame_record =
      (is_one_op(rule.cfa, DW_OP_bregx) && rule.cfa[0].number == kI386Fp && rule.cfa[0].number2 == 8) ||
      (rule.cfa[0].atom == DW_OP_breg5 && !fp.empty() && fp.back().atom == DW_OP_breg5 && fp.back().number == 0);
}

// The rule of a trampoline that `code` is the start of. Not every vdso has a table that covers the byte before it.
std::optional<I386Rule> i386_signal_rule(std::string_view code) {
  using namespace std::string_view_literals;
  // pop %eax; mov $SYS_sigreturn, %eax; int $0x80. The other is for rt_sigreturn, whose frame has a siginfo too.
  const bool is_plain = code.starts_with("\x58\xb8\x77\0\0\0\xcd\x80"sv);
  if (!is_plain && !code.starts_with("\xb8\xad\0\0\0\xcd\x80"sv)) return std::nullopt;
  const u64 context = is_plain ? 4 : 160;
  constexpr u8 kOffsetsInContext[] = {44, 40, 36, 32, 28, 24, 20, 16, 56};
  I386Rule rule{.kind = I386Rule::Kind::Table, .can_be_returned_to = true, .is_signal = true};
  rule.cfa = {{.atom = DW_OP_breg4}};
  for (u8 number = 0; number <= kI386Pc; ++number) {
    rule.saved[number] = {{.atom = DW_OP_breg4, .number = context + kOffsetsInContext[number]}};
  }
  return rule;
}

}  // namespace

I386Tables::File& I386Tables::open(ImageId image) {
  const auto [found, added] = opened_.try_emplace(image);
  File& file = found->second;
  if (!added) return file;
  file.binary = files_.binary(images_[image]);
  if (file.binary && (file.binary->file.header().e_machine != EM_386 || file.binary->file.is_wide())) {
    file.binary.reset();
  }
  if (file.binary) file.table = CfiTable::from_eh_frame(file.binary->file, convention_of(Architecture::X86_64));
  return file;
}

const I386Rule& I386Tables::rule_at(Place place, bool is_return) {
  constexpr size_t kMostRules = 20'000;
  static const I386Rule not_code;
  static const I386Rule no_file{.kind = I386Rule::Kind::NoFile, .can_be_returned_to = true};
  static const I386Rule generated{.kind = I386Rule::Kind::NoTable, .can_be_returned_to = true};
  const Image& image = images_[place.image];
  if (image.kind == Image::Kind::Anonymous && image.pid != 0) return generated;
  if (image.kind != Image::Kind::File && image.kind != Image::Kind::Vdso) return not_code;
  File& file = open(place.image);
  if (!file.binary) return no_file;
  if (file.rules.size() == kMostRules) file.rules.clear();
  const auto [rule, added] = file.rules.try_emplace(place.offset << 1 | is_return);
  if (added) rule->second = make_rule(file, place.offset, is_return);
  return rule->second;
}

I386Rule I386Tables::make_rule(File& file, u64 offset, bool is_return) {
  const ElfFile& elf = file.binary->file;
  const auto address = elf.address_of(offset);
  if (!address) return {};
  if (std::array<u8, 8> next{}; elf.read(offset + is_return, next)) {
    if (auto rule = i386_signal_rule(as_text(next))) return std::move(*rule);
  }
  I386Rule rule{.kind = I386Rule::Kind::NoTable};
  if (file.table) file.table->with_row(*address, [&](Dwarf_Frame* row) { read_i386_row(row, rule); });
  // Calls are encoded as on x86-64.
  std::array<u8, 8> before{};
  rule.can_be_returned_to =
      rule.is_signal || (is_return && offset >= before.size() && elf.read(offset + 1 - before.size(), before) &&
                         x86_64_instructions().call_before({as_text(before), {}}).kind != UnwindRule::Call::None);
  // The loader's entry code has no table.
  constexpr u64 kEntryCode = 64;
  if (rule.kind == I386Rule::Kind::NoTable && is_return && *address - elf.header().e_entry < kEntryCode) {
    rule.kind = I386Rule::Kind::Root;
  }
  if (rule.kind == I386Rule::Kind::NoTable && is_return)
    rule.has_frame_record = makes_frame_record(file, offset, *address);
  return rule;
}

// Whether the function begins with push %ebp; mov %esp, %ebp.
bool I386Tables::makes_frame_record(File& file, u64 offset, u64 address) {
  if (!file.functions) file.functions.emplace(file.binary->file);
  const FunctionStarts::Function* function = file.functions->find(address);
  std::array<u8, 3> start{};
  return function != nullptr && file.binary->file.read(offset - (address - function->start), start) &&
         as_text(start) == "\x55\x89\xe5";
}

bool I386Tables::is_start_up(Place place) {
  const auto found = opened_.find(place.image);
  if (found == opened_.end() || !found->second.binary) return false;
  File& file = found->second;
  return file.marks.is_start_up(file.binary->file, file.table.get(), place.offset);
}

void I386Tables::forget_if(const std::function<bool(ImageId)>& unwanted) {
  std::erase_if(opened_, [&](const auto& entry) { return unwanted(entry.first); });
}

}  // namespace prof
