#include "annotate/disassembly.h"

#include <capstone/capstone.h>
#include <elf.h>

#include <algorithm>
#include <set>

#include "annotate/x86_length.h"

namespace prof {
namespace {

constexpr size_t kArmInstructionSize = 4;
constexpr size_t kUndecodedRowSize = 16;

class Capstone {
 public:
  Capstone(u16 machine, AsmSyntax syntax) : is_arm_(machine == EM_AARCH64) {
    const cs_mode mode = is_arm_ ? CS_MODE_ARM : machine == EM_386 ? CS_MODE_32 : CS_MODE_64;
    if (cs_open(is_arm_ ? CS_ARCH_ARM64 : CS_ARCH_X86, mode, &handle_) != CS_ERR_OK) return;
    if (!is_arm_ && syntax == AsmSyntax::Att) cs_option(handle_, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
    cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
    last_ = cs_malloc(handle_);
  }
  Capstone(const Capstone&) = delete;
  Capstone& operator=(const Capstone&) = delete;
  ~Capstone() {
    if (last_) cs_free(last_, 1);
    if (handle_ != 0) cs_close(&handle_);
  }

  bool works() const { return last_ != nullptr; }

  // Valid until the next call.
  const cs_insn* decode(Bytes code, u64 address) {
    const u8* data = code.data();
    size_t size = code.size();
    return cs_disasm_iter(handle_, &data, &size, &address, last_) ? last_ : nullptr;
  }

  // These two are of the instruction last decoded.
  std::optional<u64> target() const {
    if (!branches()) return std::nullopt;
    if (is_arm_) {
      const cs_arm64& arm = last_->detail->arm64;
      if (arm.op_count == 0 || arm.operands[arm.op_count - 1].type != ARM64_OP_IMM) return std::nullopt;
      return arm.operands[arm.op_count - 1].imm;
    }
    const cs_x86& x86 = last_->detail->x86;
    if (x86.op_count != 1 || x86.operands[0].type != X86_OP_IMM) return std::nullopt;
    return x86.operands[0].imm;
  }

  std::optional<u64> slot() const {
    if (is_arm_ || !branches()) return std::nullopt;
    const cs_x86& x86 = last_->detail->x86;
    if (x86.op_count != 1 || x86.operands[0].type != X86_OP_MEM || x86.operands[0].mem.base != X86_REG_RIP) {
      return std::nullopt;
    }
    return last_->address + last_->size + x86.operands[0].mem.disp;
  }

 private:
  bool branches() const {
    return cs_insn_group(handle_, last_, CS_GRP_JUMP) || cs_insn_group(handle_, last_, CS_GRP_CALL) ||
           cs_insn_group(handle_, last_, CS_GRP_BRANCH_RELATIVE);
  }

  bool is_arm_;
  csh handle_ = 0;
  cs_insn* last_ = nullptr;
};

}  // namespace

Result<Disassembly> disassemble(Bytes code, u64 address, u16 machine, AsmSyntax syntax, std::span<const u64> starts) {
  if (machine != EM_X86_64 && machine != EM_386 && machine != EM_AARCH64) {
    return fail(fmt::format("it is for ELF machine {}, and prof disassembles only x86 and aarch64", machine));
  }
  Capstone capstone(machine, syntax);
  if (!capstone.works()) return fail("this build of Capstone lacks its architecture", "build prof with a full one");

  Disassembly result;
  std::set<u64> known_starts(starts.begin(), starts.end());
  const auto take = [&](size_t size) -> Annotation::Instruction& {
    result.instructions.push_back({address, Buffer(code.data(), code.data() + size)});
    code = code.subspan(size);
    address += size;
    return result.instructions.back();
  };
  while (!code.empty()) {
    size_t length = 0;  // where the encoding alone tells it
    if (machine == EM_AARCH64) length = std::min(kArmInstructionSize, code.size());
    if (machine == EM_X86_64) length = x86_extension_length(code).value_or(0);
    // Capstone 4 takes the index of these for a vector: (%rdi,%rdx) becomes (%rdi,%xmm2).
    const bool trusted = machine != EM_X86_64 || !is_evex_with_sib_and_high_register(code);
    const cs_insn* decoded = trusted ? capstone.decode(code, address) : nullptr;
    if (decoded && (length == 0 || decoded->size == length)) {
      if (const auto slot = capstone.slot()) result.slots.push_back({result.instructions.size(), *slot});
      Annotation::Instruction& instruction = take(decoded->size);
      instruction.mnemonic = decoded->mnemonic;
      instruction.operands = decoded->op_str;
      instruction.target = capstone.target();
      if (instruction.target) known_starts.insert(*instruction.target);
    } else if (length != 0) {
      take(length);
    } else {
      const auto next = known_starts.upper_bound(address);
      size_t left = next == known_starts.end() ? code.size() : std::min<u64>(*next - address, code.size());
      while (left != 0) left -= take(std::min(left, kUndecodedRowSize)).bytes.size();
    }
  }
  return result;
}

}  // namespace prof
