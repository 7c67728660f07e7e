// What a SampleProbe writes its BPF routine with.
//
// The routine ends by running off its end. It must leave R6 alone, and has R7 to R9 and the stack from -496 up
// to itself. A loop needs a counter that starts at a constant. The verifier follows every round of it, up to a million
// instructions in all, and keeps at most 8,192 branches pending.
#pragma once

#include "runtimes/bpf_assembler.h"
#include "runtimes/sample_probe.h"

namespace prof {

// What R6 points at. The part from `time_ns` to the last word in use is sent to prof.
struct BpfCapture {
  ProbeParameters parameters;
  u64 time_ns;
  u64 sample_ns;
  u32 probe;
  u32 count;
  ProbedThread thread;
  std::array<u64, kMostProbeWords> words;
};

class BpfRoutine : public bpf::Assembler {
 public:
  // Places to load 64 bits from, such as thread(&ProbedThread::sp).
  static bpf::At parameter(size_t index) { return at(offsetof(BpfCapture, parameters) + index * sizeof(u64)); }
  static bpf::At thread(u64 ProbedThread::*field);
  // Of 32 bits: how many words there are. A routine may store a smaller number.
  static bpf::At count() { return at(offsetof(BpfCapture, count)); }
  // One of the first words, to fill in after it has been pushed.
  static bpf::At word(size_t index) { return at(offsetof(BpfCapture, words) + index * sizeof(u64)); }
  static bpf::At at(size_t offset) { return {bpf::R6, static_cast<i32>(offset)}; }

  // These read the target's memory at `address` + `offset`, and lose R0 to R5 like any call. A page that is not
  // resident cannot be read. The first uses the stack's lowest eight bytes, at -512.
  void read(bpf::Size size, bpf::Reg to, bpf::Reg address, bpf::Operand offset, bpf::Label failed);
  void read_bytes(bpf::At to, i32 size, bpf::Reg address, bpf::Operand offset, bpf::Label failed);
  // Likewise, where a parameter holds the offset.
  void read_field(bpf::Size size, bpf::Reg to, bpf::Reg address, size_t offset_parameter, bpf::Label failed);

  // Appends a word. It loses R4 and R5, which therefore cannot be the value.
  void push(bpf::Operand value, bpf::Label full);
};

}  // namespace prof
