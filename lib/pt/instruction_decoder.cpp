#include "pt/instruction_decoder.h"

#ifdef PROF_LIBIPT

#include <intel-pt.h>

#include <algorithm>
#include <array>

namespace prof {
namespace {

Bytes without_prefixes(Bytes bytes, CodeWidth width) {
  constexpr std::string_view kLegacy = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3";
  const auto is_prefix = [&](u8 byte) {
    return kLegacy.find(static_cast<char>(byte)) != std::string_view::npos ||
           (width == CodeWidth::Bits64 && (byte & 0xf0) == 0x40);
  };
  while (bytes.size() > 1 && is_prefix(bytes[0])) bytes = bytes.subspan(1);
  return bytes;
}

// A MOV to the stack pointer, as longjmp and the C++ unwinder have before their last jump.
bool moves_to_stack_pointer(Bytes bytes, CodeWidth width) {
  u8 rex = 0;
  if (width == CodeWidth::Bits64) {
    if ((bytes[0] & 0xf8) != 0x48) return false;
    rex = bytes[0];
    bytes = bytes.subspan(1);
  }
  return bytes.size() >= 2 && ((bytes[0] == 0x89 && (bytes[1] & 0xc7) == 0xc4 && !(rex & 1)) ||
                               (bytes[0] == 0x8b && (bytes[1] & 0x38) == 0x20 && !(rex & 4)));
}

BranchKind kind_of_class(pt_insn_class iclass, u8 opcode) {
  switch (iclass) {
    case ptic_call:
      return BranchKind::Call;
    case ptic_return:
      return BranchKind::Return;
    case ptic_cond_jump:
      return BranchKind::Conditional;
    case ptic_jump:
    case ptic_far_jump:
      return BranchKind::Jump;
    case ptic_far_call:
      return opcode == 0x0f ? BranchKind::Syscall
                            : (opcode == 0x9a || opcode == 0xff ? BranchKind::Call : BranchKind::Interrupt);
    case ptic_far_return:
      return opcode == 0x0f ? BranchKind::Sysret : (opcode == 0xcf ? BranchKind::InterruptReturn : BranchKind::Return);
    default:
      return BranchKind::None;
  }
}

X86Instruction classify_instruction(const pt_insn& insn, CodeWidth width) {
  const Bytes bytes(insn.raw, insn.size);
  const Bytes body = without_prefixes(bytes, width);
  X86Instruction found{.size = insn.size, .kind = kind_of_class(insn.iclass, body[0])};
  found.far = insn.iclass == ptic_far_call || insn.iclass == ptic_far_return || insn.iclass == ptic_far_jump;
  found.ptwrite = insn.iclass == ptic_ptwrite;
  found.loads_stack_pointer = moves_to_stack_pointer(bytes, width);
  found.direct = found.kind != BranchKind::None && found.kind != BranchKind::Return && !found.far && body[0] != 0xff;
  if (found.direct) {
    const Bytes operand = body.subspan(std::min<size_t>(body.size(), body[0] == 0x0f ? 2 : 1));
    if (operand.size() == 1) found.displacement = (operand[0] ^ 0x80) - 0x80;
    if (operand.size() == 2) found.displacement = load<std::int16_t>(operand.data());
    if (operand.size() == 4) found.displacement = load<i32>(operand.data());
  }
  return found;
}

}  // namespace

// libipt decodes instructions only along a trace. This one starts at a fixed address, where the caller's bytes are.
struct InstructionDecoder::State {
  static constexpr u64 kAddress = 0x1000;
  static constexpr size_t kModeByte = 17;
  // PSB, MODE.Exec, FUP, PSBEND, and a TNT so that the trace does not end there.
  std::array<u8, 28> trace = {2, 0x82, 2,    0x82, 2,    0x82, 2,    0x82, 2, 0x82, 2, 0x82, 2,    0x82,
                              2, 0x82, 0x99, 1,    0x7d, 0,    0x10, 0,    0, 0,    0, 2,    0x23, 6};
  Bytes code;
  std::unique_ptr<pt_insn_decoder, void (*)(pt_insn_decoder*)> decoder{nullptr, pt_insn_free_decoder};

  static int read(u8* buffer, size_t size, const pt_asid* /*asid*/, u64 address, void* context) {
    const Bytes code = static_cast<State*>(context)->code;
    if (address - kAddress >= code.size()) return -pte_nomap;
    size = std::min(size, code.size() - (address - kAddress));
    std::memcpy(buffer, code.data() + (address - kAddress), size);
    return static_cast<int>(size);
  }
};

InstructionDecoder::InstructionDecoder() : state_(std::make_unique<State>()) {
  pt_config config;
  pt_config_init(&config);
  config.begin = state_->trace.data();
  config.end = config.begin + state_->trace.size();
  state_->decoder.reset(pt_insn_alloc_decoder(&config));
  if (!state_->decoder) throw std::bad_alloc();
  pt_image_set_callback(pt_insn_get_image(state_->decoder.get()), State::read, state_.get());
}

std::optional<X86Instruction> InstructionDecoder::decode(Bytes code, CodeWidth width) {
  state_->code = code;
  state_->trace[State::kModeByte] = width == CodeWidth::Bits64 ? 1 : (width == CodeWidth::Bits32 ? 2 : 0);
  pt_insn_decoder* decoder = state_->decoder.get();
  int status = pt_insn_sync_set(decoder, 0);
  for (pt_event event; status >= 0 && (status & pts_event_pending);) {
    status = pt_insn_event(decoder, &event, sizeof event);
  }
  // It fails after a branch that this trace says nothing of, but has described the instruction by then.
  pt_insn insn{};
  if (status >= 0) pt_insn_next(decoder, &insn, sizeof insn);
  if (insn.iclass == ptic_error || insn.size == 0 || insn.size > code.size()) return std::nullopt;
  return classify_instruction(insn, width);
}

}  // namespace prof

#else

namespace prof {

struct InstructionDecoder::State {};
InstructionDecoder::InstructionDecoder() = default;
std::optional<X86Instruction> InstructionDecoder::decode(Bytes /*code*/, CodeWidth /*width*/) { return std::nullopt; }

}  // namespace prof

#endif

prof::InstructionDecoder::~InstructionDecoder() = default;
