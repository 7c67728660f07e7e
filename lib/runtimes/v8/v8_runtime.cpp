#include "runtimes/v8/v8_runtime.h"

#include <chrono>

#include "runtimes/v8/stacks.h"

namespace prof::v8 {
namespace {

u64 steady_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

// For a process that cannot be read. A stack that holds generated code gets a gap, and is otherwise left to perf maps.
class UnreadProcess final : public RuntimeProcess {
 public:
  explicit UnreadProcess(GapCause cause) : cause_(cause) {}

  bool step_over_generated(const GeneratedFrame& frame) override {
    const std::lock_guard lock(mutex_);
    if (pages_.size() == 65'536) pages_.clear();
    pages_.insert(frame.registers.pc >> kPageBits);
    return false;
  }

  void add_frames(const RuntimeSample& /*sample*/, WalkedStack& stack) override {
    const std::lock_guard lock(mutex_);
    const auto outermost = std::find_if(stack.frames.rbegin(), stack.frames.rend(), [&](const WalkedFrame& frame) {
      return pages_.contains(frame.address >> kPageBits);
    });
    if (outermost != stack.frames.rend())
      stack.frames.insert(outermost.base(), WalkedFrame::of(gap_address(Language::JavaScript, cause_)));
  }

 private:
  const GapCause cause_;
  std::mutex mutex_;
  absl::flat_hash_set<u64> pages_;
};

class NodeProcess final : public RuntimeProcess {
 public:
  NodeProcess(const RuntimeContext& context, const FrameProbe& probe, const Build& build, u32 pid, u64 bias,
              std::unique_ptr<TargetMemory> memory)
      : memory_(std::move(memory)), stacks_(build, *memory_, context.functions) {
    stacks_.add_builtins(bias);
    if (context.probes == nullptr) return;
    probed_ = context.probes->watch(probe, pid, FrameProbe::parameters(build.layout),
                                    [this, probes = context.probes](const ProbedThread&, std::vector<u64>& words) {
                                      const std::lock_guard lock(mutex_);
                                      if (stacks_.prepare(ProbedStack(words), steady_ns())) probes->note_familiar();
                                    });
  }

  void add_copy(u64 bias) override {
    const std::lock_guard lock(mutex_);
    stacks_.add_builtins(bias);
  }

  bool steps_over(u64 address) override {
    const std::lock_guard lock(mutex_);
    return stacks_.is_builtin(address);
  }

  // All of V8's code leaves the frame pointer at a frame record. Where that is the caller's, Stacks finds the caller.
  bool step_over_generated(const GeneratedFrame& frame) override {
    constexpr unsigned kFp = 6, kSp = 7;
    constexpr u64 kLargestFrame = 1 << 20;
    Registers& registers = frame.registers;
    {
      const std::lock_guard lock(mutex_);
      stacks_.note_generated(registers.pc);
    }
    const u64 record = registers.values[kFp];
    u64 saved_fp = 0;
    u64 return_address = 0;
    if (!registers.has(kFp) || record % 8 != 0 || record - registers.values[kSp] > kLargestFrame) return false;
    // The kernel's walk would go on from here, but would give no frame's function.
    frame.is_dead_end = !frame.stack.read(record + 8, return_address) || !frame.stack.read(record, saved_fp);
    if (frame.is_dead_end) return false;
    registers.known = 0;
    registers.pc = return_address;
    registers.set(kFp, saved_fp);
    registers.set(kSp, record + 16);
    return true;
  }

  void add_frames(const RuntimeSample& sample, WalkedStack& stack) override {
    std::vector<u64> words;
    if (probed_ && !sample.is_from_procfs() && probed_->words_of(sample.sample, words)) words.clear();
    const std::lock_guard lock(mutex_);
    stacks_.add_frames(ProbedStack(words), sample.sample.user_stack, steady_ns(), stack);
  }

 private:
  const std::unique_ptr<TargetMemory> memory_;
  std::mutex mutex_;
  Stacks stacks_;
  std::unique_ptr<ProbedProcess> probed_;
};

class NodeBinary final : public RuntimeBinary {
 public:
  NodeBinary(const RuntimeContext& context, const FrameProbe& probe, Build build)
      : context_(context), probe_(probe), build_(std::move(build)) {}

  std::optional<RuntimeDescription> describe() const override {
    return RuntimeDescription{Language::JavaScript, build_.version, build_.obstacle};
  }

  std::unique_ptr<RuntimeProcess> attach(u32 pid, u64 bias) override {
    if (build_.obstacle) return std::make_unique<UnreadProcess>(*build_.obstacle);
    auto memory = open_target_memory(context_.roots, pid);
    if (memory) return std::make_unique<NodeProcess>(context_, probe_, build_, pid, bias, std::move(*memory));
    const bool is_refused = memory.error().errno_value == EACCES || memory.error().errno_value == EPERM;
    return std::make_unique<UnreadProcess>(is_refused ? GapCause::NoPermission : GapCause::ReadTooLate);
  }

 private:
  const RuntimeContext& context_;
  const FrameProbe& probe_;
  const Build build_;
};

class LiveV8 final : public LiveRuntime {
 public:
  explicit LiveV8(const RuntimeContext& context) : context_(context) {}

  std::unique_ptr<RuntimeBinary> examine(const ElfFile& file, const ExportedSymbols& symbols) override {
    std::optional<Build> build = recognise(file, symbols);
    return build ? std::make_unique<NodeBinary>(context_, probe_, std::move(*build)) : nullptr;
  }

 private:
  const RuntimeContext& context_;
  FrameProbe probe_;
};

class V8Runtime final : public Runtime {
 public:
  std::unique_ptr<LiveRuntime> start(const RuntimeContext& context) const override {
    return std::make_unique<LiveV8>(context);
  }
};

}  // namespace

const Runtime& runtime() {
  static constexpr V8Runtime kRuntime;
  return kRuntime;
}

}  // namespace prof::v8
