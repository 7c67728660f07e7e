// Capstone 4 lacks much of AVX-512, and takes too long for the recorder. Lengths and a few opcodes are all it takes.
#include "unwind/instruction_step.h"

namespace prof {
namespace {

// What follows each opcode, 16 to a row. m: ModRM. b, w: 1 or 2 bytes. z: 2 or 4, by the operand size. d: 4. B, Z:
// ModRM, then b or z. v: 2, 4 or 8. a: an address. e: 3. t: ModRM, and a number if it is `test`. p: it is a prefix. x:
// invalid.
constexpr std::string_view kOneByteForms =
    "mmmmbzxxmmmmbzxx"
    "mmmmbzxxmmmmbzxx"
    "mmmmbzpxmmmmbzpx"
    "mmmmbzpxmmmmbzpx"
    "pppppppppppppppp"
    "................"
    "xxxmppppzZbB...."
    "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm"
    "..........x....."
    "aaaa....bz......"
    "bbbbbbbbvvvvvvvv"
    "BBw.xxBZe.w..bx."
    "mmmmxxx.mmmmmmmm"
    "bbbbbbbbddxb...."
    "p.pp..tt......mm";
constexpr std::string_view kTwoByteForms =
    "mmmmx.....x.xm.B"
    "mmmmmmmmmmmmmmmm"
    "mmmmxxxxmmmmmmmm"
    "......x.xxxxxxxx"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "BBBBmmm.mmxxmmmm"
    "dddddddddddddddd"
    "mmmmmmmmmmmmmmmm"
    "...mBmxx...mBmmm"
    "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm";
static_assert(kOneByteForms.size() == 256 && kTwoByteForms.size() == 256);

constexpr u8 kDwarfNumbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
constexpr u8 kRbp = 6;
constexpr u8 kRsp = 7;
constexpr u8 kNone = InstructionStep::kNoRegister;

struct X86Fields {
  u8 size = 0;
  u8 map = 0;  // 0 for one byte, 1 after 0f, and so on
  u8 opcode = 0;
  u8 rex = 0;
  bool is_vector = false;  // VEX or EVEX
  bool is_short = false;   // with 16-bit operands
  bool has_segment = false;
  bool is_relative = false;  // the memory operand, to the next instruction
  u8 extension = 0;          // ModRM's middle field, as part of the opcode
  u8 reg = kNone;            // and as a register
  u8 rm = kNone;             // the other operand, if it is a register
  u8 base = kNone;           // or its base, if it is in memory and has no index
  i32 displacement = 0;
  i32 immediate = 0;

  bool is_wide() const { return rex & 8; }
};

i32 read_signed(Cursor& in, size_t size) {
  if (size == 1) return static_cast<std::int8_t>(in.u8());
  if (size == 4) return static_cast<i32>(in.u32());
  in.skip(size);
  return 0;
}

void read_modrm(Cursor& in, X86Fields& fields) {
  const u8 modrm = in.u8();
  const unsigned mode = modrm >> 6;
  const unsigned high_base = (fields.rex & 1) << 3;
  fields.extension = modrm >> 3 & 7;
  fields.reg = kDwarfNumbers[fields.extension | (fields.rex & 4) << 1];
  if (mode == 3) {
    fields.rm = kDwarfNumbers[(modrm & 7) | high_base];
    return;
  }
  const bool has_sib = (modrm & 7) == 4;
  const u8 last = has_sib ? in.u8() : modrm;
  const bool has_index = has_sib && ((last >> 3 & 7) != 4 || (fields.rex & 2));
  const bool has_base = mode != 0 || (last & 7) != 5;
  fields.is_relative = !has_base && !has_sib;
  if (has_base && !has_index && !fields.has_segment) fields.base = kDwarfNumbers[(last & 7) | high_base];
  fields.displacement = read_signed(in, mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0);
}

// Reads up to the opcode, and gives its form.
char read_opcode(Cursor& in, X86Fields& fields) {
  u8 byte = in.u8();
  for (; kOneByteForms[byte] == 'p'; byte = in.u8()) {
    fields.rex = byte >> 4 == 4 ? byte : 0;
    fields.is_short |= byte == 0x66;
    fields.has_segment |= byte == 0x64 || byte == 0x65;
  }
  if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) {
    fields.is_vector = true;
    const u8 first = in.u8();
    fields.map = byte == 0xc5 ? 1 : first & (byte == 0x62 ? 7 : 31);
    in.skip(byte == 0xc5 ? 0 : byte == 0xc4 ? 1 : 2);
    fields.opcode = in.u8();
    if (fields.map == 1 && fields.opcode == 0x77) return '.';  // vzeroupper
    if (fields.map == 3 || (fields.map == 1 && kTwoByteForms[fields.opcode] == 'B')) return 'B';
    return fields.map == 1 || fields.map == 2 || fields.map == 5 || fields.map == 6 ? 'm' : 'x';
  }
  fields.opcode = byte;
  if (byte != 0x0f) return kOneByteForms[byte];
  fields.opcode = in.u8();
  fields.map = fields.opcode == 0x38 ? 2 : fields.opcode == 0x3a ? 3 : 1;
  if (fields.map == 1) return kTwoByteForms[fields.opcode];
  fields.opcode = in.u8();
  return fields.map == 2 ? 'm' : 'B';
}

X86Fields read_fields(std::string_view code) {
  constexpr size_t kLongestInstruction = 15;
  Cursor in(as_bytes(code.substr(0, kLongestInstruction)));
  X86Fields fields;
  char form = read_opcode(in, fields);
  if (form == 'm' || form == 'B' || form == 'Z' || form == 't') read_modrm(in, fields);
  if (form == 't' && fields.extension < 2) form = fields.opcode & 1 ? 'z' : 'b';
  const size_t operand_size = fields.is_short && !fields.is_wide() ? 2 : 4;
  size_t size = 0;
  if (form == 'b' || form == 'B') size = 1;
  if (form == 'z' || form == 'Z') size = operand_size;
  if (form == 'v') size = fields.is_wide() ? 8 : operand_size;
  if (form == 'w' || form == 'e' || form == 'd' || form == 'a')
    size = form == 'w' ? 2 : form == 'e' ? 3 : form == 'd' ? 4 : 8;
  fields.immediate = read_signed(in, size);
  if (form != 'x' && !in.overran()) fields.size = static_cast<u8>(in.offset());
  return fields;
}

InstructionStep::Flow flow_of(const X86Fields& fields) {
  using Flow = InstructionStep::Flow;
  const u8 opcode = fields.opcode;
  if (fields.is_vector || fields.map > 1) return Flow::Next;
  if (fields.map == 1) {
    if (opcode == 0x0b || opcode == 0xb9 || opcode == 0xff) return Flow::Stop;  // ud2, ud1, ud0
    return opcode == 0x1f ? Flow::Padding : opcode >> 4 == 8 ? Flow::Branch : Flow::Next;
  }
  if (opcode >> 4 == 7 || (opcode >= 0xe0 && opcode <= 0xe3)) return Flow::Branch;
  switch (opcode) {
    case 0x90:
      return fields.rex == 0 ? Flow::Padding : Flow::Next;
    case 0xc3:
      return Flow::Return;
    case 0xe8:
      return Flow::Call;
    case 0xe9:
    case 0xeb:
      return Flow::Jump;
    case 0xff:
      if (fields.extension == 2) return Flow::IndirectCall;
      if (fields.extension == 4) return Flow::IndirectJump;
      return fields.extension < 2 || fields.extension == 6 ? Flow::Next : Flow::Stop;
    case 0xc2:  // returns that pop more
    case 0xca:
    case 0xcb:
    case 0xcf:
    case 0xc8:  // enter
    case 0xcc:  // int3
    case 0xf4:  // hlt
      return Flow::Stop;
    default:
      return Flow::Next;
  }
}

// The register that an ordinary instruction writes, or part of which it writes.
u8 destination_of(const X86Fields& fields) {
  const u8 opcode = fields.opcode;
  const u8 in_opcode = kDwarfNumbers[(opcode & 7) | (fields.rex & 1) << 3];
  if (fields.map == 1) {
    const bool writes_reg =
        opcode >> 4 == 4 || opcode == 0xaf || (opcode >= 0xb6 && opcode <= 0xbf && opcode != 0xba && opcode != 0xbb);
    return writes_reg ? fields.reg : kNone;
  }
  // cmp with sp is how a loop that probes a large frame ends, and that moves sp by an unknown amount.
  if (opcode == 0x39 || opcode == 0x3b) return fields.rm == kRsp || fields.reg == kRsp ? kRsp : kNone;
  if (opcode < 0x38) return (opcode & 7) == 1 ? fields.rm : (opcode & 7) == 3 ? fields.reg : kNone;
  if (opcode >> 3 == 0xb8 >> 3 || opcode >> 3 == 0x90 >> 3) return in_opcode;
  switch (opcode) {
    case 0x63:
    case 0x69:
    case 0x6b:
    case 0x8b:
    case 0x8d:
      return fields.reg;
    case 0x87:
      return fields.rm == kRsp ? kRsp : fields.reg;
    case 0x81:
    case 0x83:
      return fields.extension == 7 ? kNone : fields.rm;
    case 0xf7:
      return fields.extension == 2 || fields.extension == 3 ? fields.rm : kNone;
    case 0x89:
    case 0xc1:
    case 0xc7:
    case 0xd1:
    case 0xd3:
    case 0xff:
      return fields.rm;
    default:
      return kNone;
  }
}

// False if the instruction computes something that is not followed.
bool add_moves(const X86Fields& fields, InstructionStep& step) {
  using Kind = InstructionStep::Move::Kind;
  const u8 opcode = fields.opcode;
  const u8 in_opcode = kDwarfNumbers[(opcode & 7) | (fields.rex & 1) << 3];
  if (opcode >> 3 == 0x50 >> 3 || opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
      (opcode == 0xff && fields.extension == 6)) {
    step.add(Kind::Store, opcode >> 4 == 5 ? in_opcode : kNone, kRsp, -8);
    step.add(Kind::Set, kRsp, kRsp, -8);
  } else if (opcode >> 3 == 0x58 >> 3 || opcode == 0x8f || opcode == 0x9d) {
    step.add(Kind::Set, kRsp, kRsp, 8);
    step.add(Kind::Load, opcode >> 4 == 5 ? in_opcode : fields.rm, kRsp, -8);
  } else if (opcode == 0xc9) {
    step.add(Kind::Set, kRsp, kRbp, 8);
    step.add(Kind::Load, kRbp, kRsp, -8);
  } else if (!fields.is_wide()) {  // NOLINT(bugprone-branch-clone): it guards the rest
    return false;
  } else if (opcode == 0x8d) {
    step.add(Kind::Set, fields.reg, fields.base, fields.displacement);
  } else if ((opcode == 0x89 || opcode == 0x8b) && fields.rm == kNone) {
    step.add(opcode == 0x89 ? Kind::Store : Kind::Load, fields.reg, fields.base, fields.displacement);
  } else if (opcode == 0x89 || opcode == 0x8b) {
    step.add(Kind::Set, opcode == 0x89 ? fields.rm : fields.reg, opcode == 0x89 ? fields.reg : fields.rm, 0);
  } else if ((opcode == 0x81 || opcode == 0x83) && (fields.extension == 0 || fields.extension == 5)) {
    const i64 amount = fields.extension == 0 ? fields.immediate : -i64{fields.immediate};
    step.add(Kind::Set, fields.rm, fields.rm, static_cast<i32>(amount));
  } else {
    return false;
  }
  return true;
}

}  // namespace

InstructionStep x86_64_step(std::string_view code, u64 address) {
  using Flow = InstructionStep::Flow;
  const X86Fields fields = read_fields(code);
  if (fields.size == 0) return {};
  InstructionStep step{.flow = flow_of(fields), .size = fields.size};
  if (step.flow == Flow::IndirectJump || step.flow == Flow::IndirectCall) {
    if (fields.is_relative) step.target = address + fields.size + fields.displacement;
  } else if (step.flow != Flow::Next) {
    step.target = address + fields.size + fields.immediate;
  } else if (!fields.is_vector && fields.map < 2 && (fields.map == 1 || !add_moves(fields, step))) {
    step.overwrite(destination_of(fields));
  }
  return step;
}

}  // namespace prof
