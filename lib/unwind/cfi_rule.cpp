#include "unwind/cfi_rule.h"

#include <dwarf.h>

#include <utility>

namespace prof {
namespace {

using Expression = std::span<const Dwarf_Op>;

struct RegisterRule {
  enum class Kind { Undefined, Same, Saved, IsCfa, Other, Refused };
  Kind kind = Kind::Refused;
  i64 offset = 0;
};

// libunwind trusts its input, and these could make it loop or trap. No compiler's tables have them.
bool is_harmless(Expression expression) {
  return std::none_of(expression.begin(), expression.end(), [](const Dwarf_Op& op) {
    return op.atom == DW_OP_bra || op.atom == DW_OP_skip || op.atom == DW_OP_div || op.atom == DW_OP_mod ||
           op.atom == DW_OP_pick;
  });
}

bool has_atoms(Expression expression, std::initializer_list<u8> atoms) {
  return std::equal(expression.begin(), expression.end(), atoms.begin(), atoms.end(),
                    [](const Dwarf_Op& op, u8 atom) { return op.atom == atom; });
}

RegisterRule register_rule(Dwarf_Frame* row, unsigned number) {
  using Kind = RegisterRule::Kind;
  Dwarf_Op room[3];
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_register(row, static_cast<int>(number), room, &ops, &count) != 0) return {};
  if (count == 0) return {ops == nullptr ? Kind::Same : Kind::Undefined};
  const Expression expression(ops, count);
  if (has_atoms(expression, {DW_OP_call_frame_cfa, DW_OP_stack_value})) return {Kind::IsCfa};
  if (has_atoms(expression, {DW_OP_call_frame_cfa, DW_OP_plus_uconst})) {
    const auto offset = static_cast<i64>(ops[1].number);
    if (offset != 0 && std::in_range<i32>(offset)) return {Kind::Saved, offset};
  }
  return {is_harmless(expression) ? Kind::Other : Kind::Refused};
}

// The GNU linkers describe all the stubs of x86-64 at once: rsp + 8, and 8 more from some byte of each stub on.
std::optional<i64> plt_cfa_offset(Expression cfa, u64 address) {
  if (cfa.size() != 9 || cfa[4].atom < DW_OP_lit0 || cfa[4].atom > DW_OP_lit15) return std::nullopt;
  const bool matches = has_atoms(cfa, {DW_OP_breg7, DW_OP_breg16, DW_OP_lit15, DW_OP_and, cfa[4].atom, DW_OP_ge,
                                       DW_OP_lit3, DW_OP_shl, DW_OP_plus});
  if (!matches || cfa[0].number != 8 || cfa[1].number != 0) return std::nullopt;
  return address % 16 >= static_cast<u64>(cfa[4].atom - DW_OP_lit0) ? 16 : 8;
}

bool set_cfa(const CallingConvention& convention, Expression cfa, u64 address, FrameLayout& layout) {
  if (has_atoms(cfa, {DW_OP_bregx}) && cfa[0].number < convention.register_count &&
      std::in_range<i32>(static_cast<i64>(cfa[0].number2))) {
    layout.cfa_register = static_cast<u8>(cfa[0].number);
    layout.cfa_offset = static_cast<i32>(cfa[0].number2);
    return true;
  }
  const auto offset = convention.architecture == Architecture::X86_64 ? plt_cfa_offset(cfa, address) : std::nullopt;
  layout.cfa_register = convention.sp;
  layout.cfa_offset = static_cast<i32>(offset.value_or(0));
  return offset.has_value();
}

}  // namespace

FrameLayout frameless_layout(const CallingConvention& convention, i32 pushed) {
  const i32 return_size = convention.has_link_register ? 0 : 8;
  return {.cfa_register = convention.sp, .cfa_offset = pushed + return_size, .return_offset = -return_size};
}

UnwindRule rule_of_row(const CallingConvention& convention, Dwarf_Frame* row, u64 address) {
  using Kind = RegisterRule::Kind;
  const int return_column = dwarf_frame_info(row, nullptr, nullptr, nullptr);
  if (return_column < 0 || return_column > convention.register_count) return {UnwindRule::Kind::Stop};
  if (register_rule(row, return_column).kind == Kind::Undefined) return {UnwindRule::Kind::Root};

  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(row, &ops, &count) != 0 || count == 0 || !is_harmless({ops, count})) {
    return {UnwindRule::Kind::Stop};
  }
  UnwindRule rule{UnwindRule::Kind::Layout};
  FrameLayout& layout = rule.layout;
  bool compact = set_cfa(convention, {ops, count}, address, layout) && return_column == convention.return_column;

  // Undefined is taken as unchanged: libdw says it of rbx wherever a table does not mention that register.
  const auto offset_of = [&](unsigned number) {
    const RegisterRule found = register_rule(row, number);
    compact &= found.kind <= Kind::Saved;
    return static_cast<i32>(found.offset);
  };
  layout.return_offset = offset_of(convention.return_column);
  layout.fp_offset = offset_of(convention.fp);
  for (size_t index = 0; index < convention.callee_saved.size(); ++index) {
    const i32 offset = offset_of(convention.callee_saved[index]);
    compact &= offset % 8 == 0 && std::in_range<std::int16_t>(offset / 8);
    layout.saved_words[index] = static_cast<std::int16_t>(offset / 8);
  }
  const Kind sp = register_rule(row, convention.sp).kind;
  if (compact && (sp == Kind::IsCfa || sp <= Kind::Same)) {
    rule.has_frame_record = layout.cfa_register == convention.fp && layout.fp_offset != 0 &&
                            i64{layout.cfa_offset} + layout.fp_offset == 0 &&
                            layout.return_offset == i64{layout.fp_offset} + 8;
    return rule;
  }

  constexpr unsigned kLibunwindColumns = 97;  // aarch64's; it evaluates every one
  for (unsigned number = 0; number < kLibunwindColumns; ++number) {
    if (register_rule(row, number).kind == Kind::Refused) return {UnwindRule::Kind::Stop};
  }
  return {UnwindRule::Kind::General};
}

}  // namespace prof
