#include "runtimes/go/goroutine_stacks.h"

#include <algorithm>

#include "runtimes/bpf_routine.h"
#include "runtimes/go/goroutine_layout.h"

namespace prof::go {
namespace {

// Where Go's assembly and its C code expect them, in every release.
constexpr i32 kStackLowInG = 0;
constexpr i32 kStackHighInG = 8;
constexpr i32 kThreadInG = 48;
constexpr i32 kSavedSpInG = 56;
constexpr i32 kSavedPcInG = 64;
constexpr i32 kSystemGInThread = 0;

constexpr i32 kMostGoroutineFrames = 256;

enum GoroutineParameter : size_t {
  kGOffset,
  kGOffsetSlot,
  kGoroutineOffset,
  kSavedFpOffset,
  kMorestack,
  kMorestackNoctxt,
  kMayCallC,
  kFramelessDepth,
  kCallbackStart,
  kCallbackSize,
  kCallbackDepth,
};

// Why the goroutine has left off.
enum Errand : i32 { kOtherErrand, kGrowth };

// Gives an Errand and then the goroutine's return addresses, the innermost first, if the thread is on its system stack.
class GoroutineProbe final : public SampleProbe {
 public:
  void write_bpf(BpfRoutine& code) const override {
    const bpf::Label end = code.label();
    const bpf::Label other = code.label();
    const bpf::Label has_fp = code.label();
    find_goroutine(code, end);
    leave_morestack(code, other, end);
    code.jump(has_fp);
    code.bind(other);
    leave_c(code, end);
    code.bind(has_fp);
    walk(code, end);
    code.bind(end);
  }

 private:
  // R9 = its g, and R7 = the sp that it has left off at.
  static void find_goroutine(BpfRoutine& code, bpf::Label end) {
    using namespace bpf;
    const Label has_offset = code.label();
    code.load(U64, R7, BpfRoutine::parameter(kGOffset));
    code.load(U64, R1, BpfRoutine::parameter(kGOffsetSlot));
    code.jump_if(R1, If::Equal, 0, has_offset);
    code.read(U64, R7, R1, 0, end);
    code.bind(has_offset);
    code.load(U64, R1, BpfRoutine::thread(&ProbedThread::thread_pointer));
    code.read(U64, R7, R1, R7, end);
    code.read(U64, R8, R7, kThreadInG, end);
    code.read(U64, R0, R8, kSystemGInThread, end);
    code.jump_if(R0, If::NotEqual, R7, end);
    code.read_field(U64, R9, R8, kGoroutineOffset, end);
    code.read(U64, R0, R9, kThreadInG, end);
    code.jump_if(R0, If::NotEqual, R8, end);
    code.read(U64, R7, R9, kSavedSpInG, end);
  }

  // R7 = the frame pointer, if the goroutine has left off in a call of morestack. The function that made the call has
  // no frame yet, so its own return address is at sp.
  static void leave_morestack(BpfRoutine& code, bpf::Label other, bpf::Label end) {
    using namespace bpf;
    const Label grows = code.label();
    code.read(U64, R8, R9, kSavedPcInG, other);
    code.read(U32, R0, R8, -4, other);
    code.add(R0, R8);
    code.shift_left(R0, 32);  // the call's operand gives the lower half of its target
    for (const size_t entry : {kMorestack, kMorestackNoctxt}) {
      code.load(U64, R1, BpfRoutine::parameter(entry));
      code.shift_left(R1, 32);
      code.jump_if(R0, If::Equal, R1, grows);
    }
    code.jump(other);
    code.bind(grows);
    code.push(kGrowth, end);
    code.push(R8, end);
    code.read(U64, R0, R7, 0, end);
    code.push(R0, end);
    code.read_field(U64, R7, R9, kSavedFpOffset, end);
  }

  // R7 = the frame pointer, and R8 = the end of the stack, which neither changes nor moves while the goroutine is in C.
  static void leave_c(BpfRoutine& code, bpf::Label end) {
    using namespace bpf;
    code.load(U64, R0, BpfRoutine::parameter(kMayCallC));
    code.jump_if(R0, If::Equal, 0, end);
    code.read(U64, R8, R9, kStackHighInG, end);
    code.read(U64, R0, R9, kStackLowInG, end);
    code.jump_if(R7, If::Below, R0, end);
    code.push(kOtherErrand, end);
    leave_asmcgocall(code, end);
  }

  // Turns the sp in R7, at which the goroutine has left off for C, into a frame pointer.
  static void leave_asmcgocall(BpfRoutine& code, bpf::Label end) {
    using namespace bpf;
    const Label has_record = code.label();
    code.load(U64, R0, BpfRoutine::parameter(kFramelessDepth));
    code.jump_if(R0, If::Equal, 0, has_record);
    code.read(U64, R0, R7, 0, end);
    code.push(R0, end);
    code.load(U64, R0, BpfRoutine::parameter(kFramelessDepth));
    code.add(R7, R0);
    code.bind(has_record);
  }

  static void walk(BpfRoutine& code, bpf::Label end) {
    using namespace bpf;
    constexpr At kSavedFp{Fp, -16};
    constexpr At kReturn{Fp, -8};
    const Label frame = code.label();
    const Label callback = code.label();
    const Label next = code.label();
    const Label follow = code.label();
    code.move(R9, 0);

    code.bind(frame);
    code.read_bytes(kSavedFp, 16, R7, 0, end);
    code.load(U64, R0, kReturn);
    code.push(R0, end);
    code.load(U64, R1, BpfRoutine::parameter(kCallbackStart));
    code.load(U64, R2, BpfRoutine::parameter(kCallbackSize));
    code.subtract(R0, R1);
    code.jump_if(R0, If::Below, R2, callback);
    code.load(U64, R0, kSavedFp);
    // A stack that grows is copied whole before any pointer to it is changed, and the old one is freed only after the
    // last. So the chain may lead from the new stack into the old, and has the same callers in either.
    code.load(U64, R1, BpfRoutine::word(0));
    code.jump_if(R1, If::Equal, kGrowth, follow);
    code.jump_if(R0, If::AtMost, R7, end);
    code.jump_if(R0, If::AtLeast, R8, end);
    code.bind(follow);
    code.move(R7, R0);
    code.jump(next);

    // Here the frame pointer leads into C. cgocallback has put its frame and a return address just below the sp at
    // which the goroutine left off for that C.
    code.bind(callback);
    code.load(U64, R0, BpfRoutine::parameter(kCallbackDepth));
    code.add(R7, R0);
    code.add(R7, 24);
    code.read(U64, R0, R7, -8, end);
    code.push(R0, end);
    leave_asmcgocall(code, end);

    code.bind(next);
    code.add(R9, 1);
    code.jump_if(R9, If::Below, kMostGoroutineFrames, frame);
  }
};

class GoProcess final : public RuntimeProcess {
 public:
  GoProcess(const GoroutineLayout& layout, const Roots& roots, u64 bias, std::unique_ptr<ProbedProcess> probed)
      : layout_(layout), roots_(roots), bias_(bias), probed_(std::move(probed)) {}

  void add_frames(const RuntimeSample& sample, WalkedStack& stack) override {
    if (stack.end == StackEnd::Unchecked) return;
    std::vector<WalkedFrame>& frames = stack.frames;
    const auto first_in = [&](Extent function) {
      return std::ranges::find_if(frames, [&](const WalkedFrame& frame) { return is_in(function, frame.address); });
    };
    auto call = first_in(layout_.morestack);
    const bool grows = call != frames.end();
    if (!grows) call = first_in(layout_.asmcgocall);
    if (call == frames.end()) return;
    // After a handover the thread's goroutine may be another, which has left off in morestack too.
    if (first_in(layout_.gosched) < call || first_in(layout_.preempt_park) < call) return;
    std::vector<u64> words;
    if (!grows && !is_cut(stack.end)) return;
    if (sample.is_from_procfs()) {
      words = read_waiting(sample.sample.pid, call->fp);
    } else if (probed_->words_of(sample.sample, words)) {
      return;
    }
    if (words.size() < 2) return;
    const std::span<const u64> callers = std::span(words).subspan(1);
    // Otherwise the goroutine has left off for something else, such as systemstack.
    if (grows ? words[0] != kGrowth : !is_in(layout_.cgocall, callers[0])) return;
    const size_t kept = static_cast<size_t>(call - frames.begin()) + 1;
    const auto [count, end] = check(callers);
    if (end != StackEnd::Root && kept + count <= frames.size()) return;
    frames.resize(kept);
    for (size_t index = 0; index < count; ++index) {
      // What stands in for a callback's C callers may be the very start of a function.
      const bool is_planted = index != 0 && is_in(layout_.cgocallback, callers[index - 1]);
      frames.push_back({.address = callers[index], .is_return = !is_planted});
    }
    stack.end = end;
  }

 private:
  bool is_in(Extent extent, u64 address) const { return address - bias_ - extent.start < extent.size; }

  // The probe's words for a thread that waits in C. Unwinding has restored `fp` to what it was in asmcgocall.
  std::vector<u64> read_waiting(u32 pid, u64 fp) const {
    const auto memory = open_target_memory(roots_, pid);
    if (!memory || fp == 0) return {};
    std::vector<u64> words = {kOtherErrand};
    const auto word_at = [&](u64 address) { return (*memory)->read<u64>(address).value_or(0); };
    if (layout_.frameless_depth != 0) words.push_back(word_at(fp - layout_.frameless_depth));
    while (fp != 0 && words.size() <= kMostGoroutineFrames) {
      words.push_back(word_at(fp + 8));
      if (!is_in(layout_.cgocallback, words.back())) {
        fp = word_at(fp);
        continue;
      }
      const u64 sp = fp + layout_.callback_depth + 24;  // as in GoroutineProbe::walk
      words.push_back(word_at(sp - 8));
      if (layout_.frameless_depth != 0) words.push_back(word_at(sp));
      fp = sp + layout_.frameless_depth;
    }
    return words;
  }

  // How many of them can be trusted, and how the stack ends there.
  std::pair<size_t, StackEnd> check(std::span<const u64> callers) const {
    for (size_t index = 0; index < callers.size(); ++index) {
      const u64 address = callers[index];
      const bool follows_callback = index >= 2 && is_in(layout_.cgocallback, callers[index - 2]);
      if (!is_in(follows_callback ? layout_.cgocall : layout_.code, address)) return {index, StackEnd::NoCode};
      if (is_in(layout_.goexit, address)) return {index + 1, StackEnd::Root};
      // The function that faulted may have no frame, and the chain would then pass over its caller.
      if (is_in(layout_.sigpanic, address)) return {index + 1, StackEnd::NoRule};
    }
    return {callers.size(), callers.size() >= kMostGoroutineFrames ? StackEnd::TooDeep : StackEnd::NoCode};
  }

  const GoroutineLayout& layout_;
  const Roots& roots_;
  const u64 bias_;
  const std::unique_ptr<ProbedProcess> probed_;
};

class GoBinary final : public RuntimeBinary {
 public:
  GoBinary(const GoroutineLayout& layout, const RuntimeContext& context, const SampleProbe& probe)
      : layout_(layout), context_(context), probe_(probe) {}

  std::unique_ptr<RuntimeProcess> attach(u32 pid, u64 bias) override {
    ProbeParameters parameters{};
    parameters[kGOffset] = static_cast<u64>(layout_.g_offset);
    parameters[kGOffsetSlot] = layout_.g_offset_slot != 0 ? layout_.g_offset_slot + bias : 0;
    parameters[kGoroutineOffset] = layout_.goroutine_offset;
    parameters[kSavedFpOffset] = layout_.saved_fp_offset;
    parameters[kMorestack] = layout_.morestack.start + bias;
    parameters[kMorestackNoctxt] = layout_.morestack_noctxt.start + bias;
    parameters[kMayCallC] = layout_.may_call_c;
    parameters[kFramelessDepth] = layout_.frameless_depth;
    parameters[kCallbackStart] = layout_.cgocallback.start + bias;
    parameters[kCallbackSize] = layout_.cgocallback.size;
    parameters[kCallbackDepth] = layout_.callback_depth;
    return std::make_unique<GoProcess>(layout_, context_.roots, bias, context_.probes->watch(probe_, pid, parameters));
  }

 private:
  const GoroutineLayout layout_;
  const RuntimeContext& context_;
  const SampleProbe& probe_;
};

class GoroutineStacks final : public LiveRuntime {
 public:
  explicit GoroutineStacks(const RuntimeContext& context) : context_(context) {}

  std::unique_ptr<RuntimeBinary> examine(const ElfFile& file, const ExportedSymbols& /*symbols*/) override {
    const std::optional<GoroutineLayout> layout = find_goroutine_layout(file);
    return layout ? std::make_unique<GoBinary>(*layout, context_, probe_) : nullptr;
  }

 private:
  const RuntimeContext& context_;
  const GoroutineProbe probe_{};
};

}  // namespace

std::unique_ptr<LiveRuntime> start_goroutine_stacks(const RuntimeContext& context) {
  return std::make_unique<GoroutineStacks>(context);
}

}  // namespace prof::go
