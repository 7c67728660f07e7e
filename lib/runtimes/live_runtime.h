// The side of a runtime that is read from a running process, as Python's, Java's and JavaScript's frames must be.
//
//     Runtime -> LiveRuntime (a recording) -> RuntimeBinary (a file that holds the runtime) -> RuntimeProcess
//
// Each outlives what it has made. None may pause, signal or write to the target.
#pragma once

#include "elf/exported_symbols.h"
#include "process/stack_end.h"
#include "process/thread_copy.h"
#include "records/sample.h"
#include "runtimes/source_functions.h"
#include "runtimes/target_memory.h"

namespace prof {

class SampleProbe;
class SampleProbes;

// What a recording lends to its runtimes.
struct RuntimeContext {
  Roots roots;
  Architecture architecture = Architecture::X86_64;
  SourceFunctions& functions;
  SampleProbes* probes = nullptr;  // see sample_probe.h; null only in tests
};

// One frame of a user stack.
struct WalkedFrame {
  u64 address = 0;  // of native code, or a SourceAddress's word
  u64 sp = 0;       // the stack pointer in a native frame, whose locals lie from here up to its caller's; 0 if unknown
  u64 fp = 0;       // likewise, the frame pointer's register
  bool is_return = false;
  bool hidden = false;  // it is the runtime's own, and readers show it only on request

  static WalkedFrame of(SourceAddress source) { return {source.word()}; }
};

struct WalkedStack {
  std::vector<WalkedFrame> frames;     // the innermost first, which must stay the sampled address
  StackEnd end = StackEnd::Unchecked;  // which stays so, and is not stored, for the kernel's own walk
  u32 bytes_needed = 0;  // of the stack copy; a runtime raises it if it needs more than the native walk did
};

struct RuntimeSample {
  const Sample& sample;
  const Registers* registers = nullptr;  // of user space; null if the event does not take them

  // It was made from procfs, for a thread that is waiting. It has its pid, tid and stack copy, pc and sp, and no time.
  bool is_from_procfs() const { return sample.time_ns == 0; }
};

// A frame that the native walk has come to, in code that no file describes.
struct GeneratedFrame {
  Registers& registers;
  StackCopy& stack;
  bool is_return = false;  // pc is an address to return to
  u64 callee = 0;          // then an address in the function that it called
  u64 time_ns = 0;         // the sample's
  // A runtime sets it for code of its own that it cannot step over, if the frame pointer may mislead there.
  mutable bool is_dead_end = false;
};

// Several threads may use one at once.
class RuntimeProcess {
 public:
  virtual ~RuntimeProcess() = default;
  // Puts the language's frames among the native ones, or else a gap_address(). It is called for every sample of the
  // process that has user frames, up to a round after the sample was taken.
  virtual void add_frames(const RuntimeSample& sample, WalkedStack& stack) = 0;
  // If the code is the runtime's, turns the registers into its caller's and forgets those that it cannot restore.
  // Otherwise it leaves them alone and gives false.
  virtual bool step_over_generated(const GeneratedFrame& /*frame*/) { return false; }
  // Whether this code, which is in a file but has no unwind table, is to be stepped over like generated code.
  virtual bool steps_over(u64 /*address*/) { return false; }
  // The process has mapped some of the file's code again, elsewhere.
  virtual void add_copy(u64 /*bias*/) {}
};

// What can be told from a runtime's file alone.
struct RuntimeDescription {
  Language language = Language::Python;
  std::string version;               // such as "3.12"; empty if it cannot be told
  std::optional<GapCause> obstacle;  // why none of its frames can be had
};

class RuntimeBinary {
 public:
  virtual ~RuntimeBinary() = default;
  // Empty for a runtime whose frames are native ones.
  virtual std::optional<RuntimeDescription> describe() const { return std::nullopt; }
  // For each process that maps the file or inherits it, which may not have started the runtime yet. `bias` turns the
  // file's addresses into the process's. It holds up the side band, so it must be quick.
  virtual std::unique_ptr<RuntimeProcess> attach(u32 pid, u64 bias) = 0;
  // For the child of a fork. `parent` is one that this object has made.
  virtual std::unique_ptr<RuntimeProcess> attach_child(u32 pid, u64 bias, const RuntimeProcess& /*parent*/) {
    return attach(pid, bias);
  }
};

class LiveRuntime {
 public:
  virtual ~LiveRuntime() = default;
  // Once for every file that the target maps. Null unless it holds this runtime. The file is closed afterwards.
  virtual std::unique_ptr<RuntimeBinary> examine(const ElfFile& file, const ExportedSymbols& symbols) = 0;
  // Its probe, if a command is likely to start this runtime. `clues` has the command's words, the beginnings of its
  // scripts and the names that its program links to.
  virtual const SampleProbe* probe_for_command(std::string_view /*clues*/) const { return nullptr; }
};

}  // namespace prof
