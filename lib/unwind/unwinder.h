// Turns a sample's registers and copy of the user stack into a call chain. It serves both the recorder and the
// reading of recordings that hold the copies.
#pragma once

#include <functional>

#include "process/process_model.h"
#include "process/stack_end.h"
#include "process/thread_copy.h"
#include "symbols/debug_file.h"

namespace prof {

class RuntimeProcess;

// From uname's name for it. Empty for one that prof cannot unwind.
std::optional<Architecture> find_architecture(std::string_view name);
// The registers that a recorder should ask for, as sample_regs_user.
u64 registers_for_unwinding(Architecture architecture);

// The unwind rules of every image, read as they are needed. Any number of threads may share one.
class UnwindTables {
 public:
  struct Files {
    // The file that ran, if it can be had. Called from several threads, once for each image.
    std::function<std::optional<NamedElf>(const Image&)> binary;
    // Its separate debug file, for .debug_frame.
    std::function<std::optional<NamedElf>(const NamedElf&)> debug;
  };

  // `images` may grow, though not during a call to an Unwinder.
  UnwindTables(Architecture architecture, const ImageTable& images, Files files);
  ~UnwindTables();

  // Closes its file and frees its rules. No Unwinder may be running.
  void forget(ImageId image);
  void forget_if(const std::function<bool(ImageId)>& unwanted);

 private:
  friend class Unwinder;
  struct State;
  std::unique_ptr<State> state_;
};

// The part of a frame from where the kernel's copy stopped, though it had room for more, to the frame's end.
struct StackGap {
  u64 start = 0;
  u32 size = 0;
};

struct Unwound {
  StackEnd end = StackEnd::Root;
  // The smallest copy that would have given this same chain, with the kernel's frame-pointer chain taking over.
  u32 bytes_needed = 0;
  StackGap gap;
};

// One for each thread.
class Unwinder {
 public:
  explicit Unwinder(UnwindTables& tables);
  ~Unwinder();

  // Replaces `chain` with one in the kernel's layout: the kernel frames of `sample.chain`, PERF_CONTEXT_USER, the
  // user frames, and the StackEnd's markers. Another PERF_CONTEXT_USER goes before each address that was interrupted
  // by a signal, and so is not a return address. If `sample.chain` has the kernel's walk of the user frame pointers,
  // that is followed beyond the copy for as long as it is known to be right. A kernel thread's stack is whole.
  // `runtimes` are those of the sample's process, and add their frames.
  Unwound unwind(const Attr& attr, const Sample& sample, const TaskState& task, std::vector<u64>& chain,
                 std::span<RuntimeProcess* const> runtimes = {});
  // For a sample without a copy: replaces `chain` with the kernel's own, and the frames of the runtimes.
  void add_to_kernel_walk(const Sample& sample, std::span<RuntimeProcess* const> runtimes, std::vector<u64>& chain);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace prof
