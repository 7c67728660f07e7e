#include "runtimes/bpf_routine.h"

namespace prof {

bpf::At BpfRoutine::thread(u64 ProbedThread::*field) {
  const ProbedThread model;
  const auto offset = reinterpret_cast<const u8*>(&(model.*field)) - reinterpret_cast<const u8*>(&model);
  return at(offsetof(BpfCapture, thread) + static_cast<size_t>(offset));
}

void BpfRoutine::read_bytes(bpf::At to, i32 size, bpf::Reg address, bpf::Operand offset, bpf::Label failed) {
  using namespace bpf;
  if (offset.source == BPF_X && offset.reg == R3) {
    add(R3, address);
  } else {
    move(R3, address);
    add(R3, offset);
  }
  move_address(R1, to);
  move(R2, size);
  call(BPF_FUNC_probe_read_user);
  jump_if(R0, If::NotEqual, 0, failed);
}

void BpfRoutine::read(bpf::Size size, bpf::Reg to, bpf::Reg address, bpf::Operand offset, bpf::Label failed) {
  using namespace bpf;
  constexpr At kSlot{Fp, -512};
  read_bytes(kSlot, size == U64 ? 8 : size == U32 ? 4 : size == U16 ? 2 : 1, address, offset, failed);
  load(size, to, kSlot);
}

void BpfRoutine::read_field(bpf::Size size, bpf::Reg to, bpf::Reg address, size_t offset_parameter, bpf::Label failed) {
  const bpf::Reg offset = address == bpf::R2 ? bpf::R1 : bpf::R2;
  load(bpf::U64, offset, parameter(offset_parameter));
  read(size, to, address, offset, failed);
}

// The count stays in memory, where the verifier does not follow it, so that paths with different counts can merge.
void BpfRoutine::push(bpf::Operand value, bpf::Label full) {
  using namespace bpf;
  load(U32, R4, count());
  jump_if(R4, If::AtLeast, static_cast<i32>(kMostProbeWords), full);
  move(R5, R4);
  add(R5, 1);
  store(U32, count(), R5);
  shift_left(R4, 3);
  add(R4, R6);
  store(U64, {R4, word(0).offset}, value);
}

}  // namespace prof
