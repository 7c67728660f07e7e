#include "runtimes/python/probe_plan.h"

namespace prof::python {
namespace {

// The C++ routine. frame_probe_bpf.cpp follows it step by step.
class ChainReader {
 public:
  ChainReader(const ProbeParameters& parameters, const TargetMemory& memory) : at_(parameters), memory_(memory) {}

  void read(const ProbedThread& thread, std::vector<u64>& words) {
    const size_t first = words.size();
    const bool has_state = find_state(thread);
    words.insert(words.end(), {static_cast<u64>(ChainEnd::NoThread), distance_, cframe_});
    if (!has_state) return;
    const ChainEnd end = walk(words);
    words[first] = static_cast<u64>(end);
  }

 private:
  u64 fetch(u64 address, plan::Parameter offset) const { return memory_.read<u64>(address + at_[offset]).value_or(0); }

  void take_frame_of(u64 state) {
    cframe_ = fetch(state, plan::kThreadCFrame);
    frame_ = fetch(at_[plan::kFrameInCFrameMask] != 0 ? cframe_ : state, plan::kCurrentFrame);
  }

  // A thread has a state in each interpreter that it has run in. The newest that has frames is the one in use.
  bool find_state(const ProbedThread& thread) {
    using namespace plan;
    u64 key = thread.thread_pointer != 0 ? thread.thread_pointer - kBelowThreadPointer : thread.sp;
    const u64 newest = fetch(0, kInterpreters);
    const u64 holder = fetch(newest & at_[kGilHolderMask], kGilHolder);
    distance_ = fetch(holder, kThreadId) - key;
    if (distance_ < kNear) take_frame_of(holder);
    if (frame_ != 0) return true;

    const u64 farthest = thread.thread_pointer != 0 ? kNear : kFar;
    distance_ = farthest;
    u64 interpreter = newest;
    u64 id = 0;
    for (u64 step = 0, state = 0; step < kMostSearchSteps; ++step) {
      if (state == 0) {
        if (interpreter == 0) {
          if (distance_ != kFar || thread.tid != thread.pid || id == key) return distance_ != farthest;
          key = id;
          interpreter = newest;
        }
        state = fetch(interpreter, kInterpreterThreads);
        interpreter = fetch(interpreter, kInterpreterNext);
        continue;
      }
      id = fetch(state, kThreadId);
      if (id - key < distance_ || (id - key == distance_ && frame_ == 0)) {
        distance_ = id - key;
        take_frame_of(state);
        if (frame_ != 0 && distance_ < kNear) return true;
      }
      state = fetch(state, kThreadNext);
    }
    return false;
  }

  // A loop is found when it comes back to the mark, which moves on at every power of two.
  ChainEnd walk(std::vector<u64>& words) {
    using namespace plan;
    ObjectHead frame;
    ObjectHead code;
    for (u64 depth = 0, mark = 0; frame_ != 0; ++depth) {
      if (depth == kMostFrames) return ChainEnd::TooDeep;
      if (frame_ == mark || !frame.read(memory_, frame_, at_[kFrameSize])) return ChainEnd::Broken;
      if ((depth & (depth - 1)) == 0) mark = frame_;
      const u64 address = frame.word(at_[kFrameCode]) & static_cast<u64>(i64{kReferenceMask});
      if (!code.read(memory_, address, at_[kCodeSize])) code = {};
      words.insert(words.end(), {address | u64{frame.bytes[at_[kFrameKind]]} << 56,
                                 u64{fingerprint_of(code, at_, memory_)} << 32 | frame.half(at_[kFrameInstruction]),
                                 at_[kGlobalsMask] != 0 ? frame.word(at_[kFrameGlobals]) : frame_});
      frame_ = frame.word(at_[kFramePrevious]);
    }
    return ChainEnd::Whole;
  }

  const ProbeParameters& at_;
  const TargetMemory& memory_;
  u64 distance_ = 0;
  u64 cframe_ = 0;
  u64 frame_ = 0;
};

}  // namespace

ProbeParameters probe_parameters(const Layout& layout, u64 runtime) {
  using namespace plan;
  const auto mask = [](bool is_set) { return is_set ? ~u64{0} : 0; };
  ProbeParameters at{};
  at[kInterpreters] = runtime + layout.interpreters;
  at[kGilHolder] = (layout.minor >= 12 ? 0 : runtime) + layout.gil_holder;
  at[kGilHolderMask] = mask(layout.minor >= 12);
  at[kInterpreterNext] = layout.interpreter_next;
  at[kInterpreterThreads] = layout.interpreter_threads;
  at[kThreadNext] = layout.thread_next;
  at[kThreadId] = layout.thread_id;
  at[kThreadCFrame] = layout.thread_cframe;
  at[kCurrentFrame] = layout.current_frame;
  at[kFrameInCFrameMask] = mask(layout.is_frame_in_cframe());
  at[kFrameSize] = layout.frame_size();
  at[kFramePrevious] = layout.frame_previous;
  at[kFrameCode] = layout.frame_code;
  at[kFrameInstruction] = layout.frame_instruction;
  at[kFrameKind] = layout.frame_kind;
  at[kFrameGlobals] = layout.frame_globals;
  at[kGlobalsMask] = mask(layout.frame_globals != 0);
  at[kCodeSize] = layout.code_size();
  at[kCodeName] = layout.code_name;
  at[kCodeQualifiedName] = layout.code_qualified_name;
  at[kCodeFile] = layout.code_file;
  at[kCodeLineTable] = layout.code_line_table;
  at[kCodeFirstLine] = layout.code_first_line;
  at[kCodeVersion] = layout.code_version;
  at[kStringHash] = layout.string_hash();
  return at;
}

u32 fingerprint_of(const ObjectHead& code, const ProbeParameters& parameters, const TargetMemory& memory) {
  using namespace plan;
  u64 mixed = memory.read<u64>(code.word(parameters[kCodeName]) + parameters[kStringHash]).value_or(0);
  for (const Parameter field : kFingerprintWords) mixed = (mixed ^ code.word(parameters[field])) * kFingerprintFactor;
  for (const Parameter field : kFingerprintHalves) mixed = (mixed ^ code.half(parameters[field])) * kFingerprintFactor;
  return static_cast<u32>(mixed * kFingerprintFactor >> 32);
}

void FrameProbe::read(const ProbedThread& thread, const ProbeParameters& parameters, const TargetMemory& memory,
                      std::vector<u64>& words) const {
  ChainReader(parameters, memory).read(thread, words);
}

}  // namespace prof::python
