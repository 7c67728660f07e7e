#include "runtimes/python/python_runtime.h"

#include <absl/container/inlined_vector.h>

#include "host/processes.h"
#include "runtimes/python/interpreter_code.h"
#include "runtimes/python/merge.h"
#include "runtimes/python/trampolines.h"

namespace prof::python {
namespace {

// What the processes of one file have in common.
struct Interpreter {
  const RuntimeContext& context;
  const FrameProbe& probe;
  Build build;
  InterpreterCode code;
  SourceFunctionRef gil_wait;
};

// A forked worker may be gone before its frames are named. The code that it inherited is still in its parent, and the
// fingerprints tell whether it is the same.
class InheritedMemory final : public TargetMemory {
 public:
  // The process lives for as long as `sign_of_life` can be read.
  InheritedMemory(const TargetMemory& own, std::shared_ptr<const TargetMemory> parents, u64 sign_of_life)
      : own_(own), parents_(std::move(parents)), sign_of_life_(sign_of_life) {}

  bool read(u64 address, std::span<u8> into) const override {
    return own_.read(address, into) || (parents_ && !own_.read<u8>(sign_of_life_) && parents_->read(address, into));
  }

 private:
  const TargetMemory& own_;
  const std::shared_ptr<const TargetMemory> parents_;
  const u64 sign_of_life_;
};

class PythonProcess final : public RuntimeProcess {
 public:
  PythonProcess(const Interpreter& interpreter, u32 pid, u64 bias, const PythonProcess* parent = nullptr)
      : interpreter_(interpreter),
        bias_(bias),
        parameters_(probe_parameters(interpreter.build.layout, interpreter.build.runtime + bias)),
        obstacle_(interpreter.build.obstacle),
        memory_(open_memory(pid, parent != nullptr && !parent->obstacle_)),
        code_memory_(*memory_, parent != nullptr ? parent->memory_ : nullptr, interpreter.build.runtime + bias),
        trampolines_(interpreter.context.architecture, *memory_),
        code_objects_(interpreter.build, bias, code_memory_, interpreter.context.functions) {
    if (obstacle_ || interpreter.context.probes == nullptr) return;
    probed_ = interpreter.context.probes->watch(interpreter.probe, pid, parameters_,
                                                [this](const ProbedThread&, std::vector<u64>& words) {
                                                  if (name(words)) interpreter_.context.probes->note_familiar();
                                                });
  }

  bool step_over_generated(const GeneratedFrame& frame) override {
    return trampolines_.step(frame, interpreter_.code.is_evaluator(frame.callee - bias_));
  }

  void add_frames(const RuntimeSample& sample, WalkedStack& stack) override {
    const Roles roles = roles_of(stack);
    NativeStack native{stack, roles};
    if (interpreter_.gil_wait) native.gil_wait = interpreter_.gil_wait->at(0);
    std::vector<u64> words;
    std::optional<GapCause> cause = obstacle_;
    if (!cause) cause = sample.is_from_procfs() ? read_waiting(sample, stack, words) : take_capture(sample, words);
    if (cause) return mark_gap(native, *cause);
    const bool wants_larger_copy = stack.end == StackEnd::CopyTooShort;
    // Without its registers, a waiting thread's walk ends at the first function that keeps a frame pointer.
    const bool lacks_registers = sample.is_from_procfs() && sample.sample.user_registers.values.size() <= 2;
    if (lacks_registers && is_cut(stack.end) && stack.end != StackEnd::TooDeep) stack.end = StackEnd::Asleep;
    merge_frames(native, NamedChain::from(words));
    if (wants_larger_copy) stack.bytes_needed = ~u32{0};
  }

 private:
  using Roles = absl::InlinedVector<NativeRole, 256>;

  std::unique_ptr<TargetMemory> open_memory(u32 pid, bool has_parent) {
    auto opened = open_target_memory(interpreter_.context.roots, pid);
    if (opened) return std::move(*opened);
    // The memory of a process that has exited is closed to its own user too.
    const auto status = read_task_status(interpreter_.context.roots, static_cast<int>(pid));
    const bool is_refused =
        (opened.error().errno_value == EACCES || opened.error().errno_value == EPERM) && status && status->state != 'Z';
    if (!obstacle_ && !has_parent) obstacle_ = is_refused ? GapCause::NoPermission : GapCause::ReadTooLate;
    return std::make_unique<UnreadableMemory>();
  }

  bool name(std::vector<u64>& words) {
    const std::lock_guard lock(naming_);
    return code_objects_.name(words);
  }

  Roles roles_of(const WalkedStack& stack) {
    const InterpreterCode& code = interpreter_.code;
    Roles roles;
    for (const WalkedFrame& frame : stack.frames) {
      const u64 address = frame.address - bias_ - frame.is_return;
      NativeRole role = NativeRole::Interpreter;
      if (code.is_evaluator(address)) {
        role = NativeRole::Evaluator;
      } else if (!code.holds(address) && !is_trampoline(frame, roles)) {
        role = NativeRole::Foreign;
      }
      if (frame.is_return && role == NativeRole::Interpreter && code.is_gil_wait(address + 1))
        role = NativeRole::GilWait;
      roles.push_back(role);
    }
    return roles;
  }

  bool is_trampoline(const WalkedFrame& frame, const Roles& inner) {
    if (interpreter_.build.layout.minor < 12) return false;
    if (inner.empty()) return trampolines_.is_known(frame.address);
    return inner.back() == NativeRole::Evaluator && trampolines_.holds(frame.address);
  }

  std::optional<GapCause> take_capture(const RuntimeSample& sample, std::vector<u64>& words) {
    const auto miss = probed_ ? probed_->words_of(sample.sample, words) : ProbeMiss::Unavailable;
    if (!miss) return std::nullopt;
    return *miss == ProbeMiss::Unavailable ? GapCause::NoPermission : GapCause::ReadTooLate;
  }

  // The frames count if the thread's native callers are still the same afterwards.
  std::optional<GapCause> read_waiting(const RuntimeSample& sample, const WalkedStack& stack, std::vector<u64>& words) {
    const u64 sp = stack.frames[0].sp;
    interpreter_.probe.read({.pid = sample.sample.pid, .tid = sample.sample.tid, .sp = sp}, parameters_, *memory_,
                            words);
    StackCopy copy(sp, sample.sample.user_stack);
    const bool is_x86_64 = interpreter_.context.architecture == Architecture::X86_64;
    u64 callees_record = 0;
    for (const WalkedFrame& frame : stack.frames) {
      // On aarch64 the address to return to is in the callee's frame record, and may be signed in its upper bits.
      const u64 slot = is_x86_64 ? frame.sp - 8 : std::exchange(callees_record, frame.fp) + 8;
      u64 word = 0;
      const bool was_there = frame.is_return && copy.read(slot, word) && word << 16 == frame.address << 16;
      if (was_there && memory_->read<u64>(slot) != word) return GapCause::ReadTooLate;
    }
    name(words);
    return std::nullopt;
  }

  const Interpreter& interpreter_;
  const u64 bias_;
  const ProbeParameters parameters_;
  std::optional<GapCause> obstacle_;
  const std::shared_ptr<const TargetMemory> memory_;
  const InheritedMemory code_memory_;
  Trampolines trampolines_;
  std::mutex naming_;
  CodeObjects code_objects_;
  std::unique_ptr<ProbedProcess> probed_;
};

class PythonBinary final : public RuntimeBinary {
 public:
  explicit PythonBinary(Interpreter interpreter) : interpreter_(std::move(interpreter)) {}

  std::optional<RuntimeDescription> describe() const override {
    return RuntimeDescription{Language::Python, interpreter_.build.version, interpreter_.build.obstacle};
  }
  std::unique_ptr<RuntimeProcess> attach(u32 pid, u64 bias) override {
    return std::make_unique<PythonProcess>(interpreter_, pid, bias);
  }
  std::unique_ptr<RuntimeProcess> attach_child(u32 pid, u64 bias, const RuntimeProcess& parent) override {
    return std::make_unique<PythonProcess>(interpreter_, pid, bias, &static_cast<const PythonProcess&>(parent));
  }

 private:
  const Interpreter interpreter_;
};

class LivePython final : public LiveRuntime {
 public:
  explicit LivePython(const RuntimeContext& context) : context_(context) {}

  std::unique_ptr<RuntimeBinary> examine(const ElfFile& file, const ExportedSymbols& symbols) override {
    const std::optional<Build> build = recognise(file, symbols);
    if (!build) return nullptr;
    return std::make_unique<PythonBinary>(
        Interpreter{context_, probe_, *build, read_interpreter_code(file, build->evaluator),
                    context_.functions.add(Language::Python, "[waiting for the GIL]", "", 0)});
  }

  const SampleProbe* probe_for_command(std::string_view clues) const override {
    return clues.find("python") != std::string_view::npos ? &probe_ : nullptr;
  }

 private:
  const RuntimeContext& context_;
  FrameProbe probe_;
};

class PythonRuntime final : public Runtime {
 public:
  std::unique_ptr<LiveRuntime> start(const RuntimeContext& context) const override {
    return std::make_unique<LivePython>(context);
  }
};

}  // namespace

const Runtime& runtime() {
  static constexpr PythonRuntime kRuntime;
  return kRuntime;
}

}  // namespace prof::python
