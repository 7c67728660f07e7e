// Reads a thread's chain of Python frames at the moment of a sample.
//
// The thread's state is the one in the interpreters' lists whose pthread_t is the thread's. That is next to the thread
// pointer. Where the thread pointer is not known, it is the nearest above the stack pointer, as C libraries keep it at
// the top of the thread's stack. The main thread's is elsewhere, and its state is the oldest.
#pragma once

#include "runtimes/python/layout.h"
#include "runtimes/sample_probe.h"

namespace prof::python {

enum class ChainEnd : u8 { Whole, TooDeep, Broken, NoThread };

// The probe's words are a ProbedChain, and then a ProbedFrame for each frame from the innermost on.
struct ProbedChain {
  u64 end;       // a ChainEnd
  u64 distance;  // from where the search began to the pthread_t that it found
  u64 cframe;    // meaningless in a version that has none
};

struct ProbedFrame {
  u64 code_and_kind;  // the kind is the top byte
  u64 fingerprint_and_instruction;
  u64 place;  // the frame's globals before 3.11, and then its own address

  u64 code() const { return code_and_kind << 8 >> 8; }
  u8 kind() const { return static_cast<u8>(code_and_kind >> 56); }
  u32 fingerprint() const { return static_cast<u32>(fingerprint_and_instruction >> 32); }
  u32 instruction() const { return static_cast<u32>(fingerprint_and_instruction); }  // an index, or half an address
};

// The start of a code object or a frame.
struct ObjectHead {
  std::array<u8, kLargestObjectHead + 8> bytes{};

  bool read(const TargetMemory& memory, u64 address, u64 size) { return memory.read(address, {bytes.data(), size}); }
  u64 word(u64 offset) const { return load<u64>(&bytes[offset]); }
  u32 half(u64 offset) const { return load<u32>(&bytes[offset]); }
};

// `runtime` is the address of _PyRuntime in the process.
ProbeParameters probe_parameters(const Layout& layout, u64 runtime);

// Tells a code object from the others that have had its address. Its strings may be at their forerunners' addresses as
// well, so the hash of its name is part of it.
u32 fingerprint_of(const ObjectHead& code, const ProbeParameters& parameters, const TargetMemory& memory);

class FrameProbe final : public SampleProbe {
 public:
  void write_bpf(BpfRoutine& routine) const override;
  bool can_read() const override { return true; }
  void read(const ProbedThread& thread, const ProbeParameters& parameters, const TargetMemory& memory,
            std::vector<u64>& words) const override;
};

}  // namespace prof::python
