#include "unwind/unwinder.h"

#include "unwind/i386_walk.h"
#include "unwind/precise_walk.h"
#include "unwind/runtime_frames.h"

namespace prof {
namespace {

constexpr u64 kUserMarker = static_cast<u64>(PERF_CONTEXT_USER);

// Moves what is before the user frames to `chain`, and returns those.
Words split_at_user_frames(Words whole, std::vector<u64>& chain) {
  for (size_t index = 0; index < whole.size(); ++index) {
    if (whole[index] == kUserMarker) return Words(whole.bytes().subspan((index + 1) * 8));
    if (whole[index] == kContextUserDeferred) break;
    chain.push_back(whole[index]);
  }
  return {};
}

bool meant_other_code_before_exec(const TaskState& task, u64 address) {
  const auto* const old = task.user->before_exec.find(address);
  return old != nullptr && old->image != task.user_place(address).image;
}

bool has_later_registers(const CallingConvention& convention, const Attr& attr, const Sample& sample, u64 pc,
                         Words kernel_walk) {
  if (convention.architecture != Architecture::X86_64 || pc != sample.ip) return false;
  if (kernel_walk.empty()) return attr.precise_ip != 0 && (sample.misc & PERF_RECORD_MISC_EXACT_IP);
  return kernel_walk[0] != pc && !is_context_marker(kernel_walk[0]);
}

Unwound unwind_user_frames(WalkTools& tools, I386Tables& i386_tables, const Attr& attr, const Sample& sample,
                           const TaskState& task, Words kernel_walk, std::vector<u64>& chain) {
  const bool in_user = sample.cpu_mode() == PERF_RECORD_MISC_USER;
  const SampledRegisters& sampled = sample.user_registers;
  const bool has_registers = (attr.sample_type & PERF_SAMPLE_REGS_USER) && sampled.abi != PERF_SAMPLE_REGS_ABI_NONE;
  if (!has_registers && !in_user && kernel_walk.empty()) return {};

  chain.push_back(kUserMarker);
  const auto registers =
      has_registers ? read_registers(tools.store.convention(), attr.sample_regs_user, sampled.values) : std::nullopt;
  const auto cut_at = [&](u64 address, StackEnd end) {
    chain.push_back(is_context_marker(address) ? 0 : address);
    return Unwound{end};
  };
  if (!registers) return cut_at(in_user ? sample.ip : kernel_walk.empty() ? 0 : kernel_walk[0], StackEnd::NoStack);
  const bool is_32_bit = sampled.abi != PERF_SAMPLE_REGS_ABI_64;
  if ((is_32_bit && tools.store.convention().architecture != Architecture::X86_64) ||
      is_context_marker(registers->pc)) {
    return cut_at(registers->pc, StackEnd::NoRule);
  }
  // Inside execve the registers are still the old program's, and its stack is gone.
  if (!in_user && task.user->space.find(registers->pc) == nullptr) return cut_at(registers->pc, StackEnd::NoStack);
  const size_t first = chain.size();
  const WalkInput input{*registers, sample.user_stack, sample.user_stack_room, kernel_walk, task, sample.time_ns};
  if (is_32_bit) return walk_i386_stack(i386_tables, input, chain);
  if (in_user && has_later_registers(tools.store.convention(), attr, sample, registers->pc, kernel_walk)) {
    return walk_precise_stack(tools, input, chain);
  }
  const Unwound unwound = walk_stack(tools, input, chain);
  // Where both programs are at a fixed address, the new one would be blamed for whatever it has there.
  const bool found_no_caller =
      is_cut(unwound.end) && unwound.end != StackEnd::CopyTooShort && chain.size() == first + 1;
  if (in_user || !found_no_caller || !meant_other_code_before_exec(task, registers->pc)) return unwound;
  chain.pop_back();
  return cut_at(0, StackEnd::NoStack);
}

}  // namespace

struct UnwindTables::State {
  State(Architecture architecture, const ImageTable& images, Files files)
      : rules(architecture, images, files), i386_tables(images, std::move(files)) {}

  RuleStore rules;
  I386Tables i386_tables;
  KnownOuterFrames outer_frames;
  SeenFrames seen_frames;
};

UnwindTables::UnwindTables(Architecture architecture, const ImageTable& images, Files files)
    : state_(std::make_unique<State>(architecture, images, std::move(files))) {}

UnwindTables::~UnwindTables() = default;

void UnwindTables::forget(ImageId image) {
  state_->rules.forget(image);
  state_->i386_tables.forget(image);
}

void UnwindTables::forget_if(const std::function<bool(ImageId)>& unwanted) {
  state_->i386_tables.forget_if(unwanted);
  for (const ImageId image : state_->rules.opened()) {
    if (unwanted(image)) forget(image);
  }
}

struct Unwinder::State : WalkTools {
  using WalkTools::WalkTools;
  I386Tables* i386_tables = nullptr;
  RuntimeFrames runtime_frames;
};

Unwinder::Unwinder(UnwindTables& tables)
    : state_(std::make_unique<State>(tables.state_->rules, tables.state_->outer_frames, tables.state_->seen_frames)) {
  state_->i386_tables = &tables.state_->i386_tables;
}

Unwinder::~Unwinder() = default;

Unwound Unwinder::unwind(const Attr& attr, const Sample& sample, const TaskState& task, std::vector<u64>& chain,
                         std::span<RuntimeProcess* const> runtimes) {
  chain.clear();
  state_->runtimes = runtimes;
  state_->pointers.clear();
  const Words kernel_walk = split_at_user_frames(sample.chain, chain);
  Unwound unwound = unwind_user_frames(*state_, *state_->i386_tables, attr, sample, task, kernel_walk, chain);
  if (!runtimes.empty()) {
    const auto registers =
        read_registers(state_->store.convention(), attr.sample_regs_user, sample.user_registers.values);
    unwound = state_->runtime_frames.add(runtimes, {sample, registers ? &*registers : nullptr}, state_->pointers,
                                         unwound, chain);
  }
  chain.insert(chain.end(), static_cast<size_t>(unwound.end), kUserMarker);
  return unwound;
}

void Unwinder::add_to_kernel_walk(const Sample& sample, std::span<RuntimeProcess* const> runtimes,
                                  std::vector<u64>& chain) {
  chain.clear();
  for (size_t index = 0; index < sample.chain.size(); ++index) chain.push_back(sample.chain[index]);
  state_->runtime_frames.add(runtimes, {sample}, {}, {StackEnd::Unchecked}, chain);
}

}  // namespace prof
