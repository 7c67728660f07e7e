#include "process/process_model.h"

#include <fmt/core.h>

namespace prof {
namespace {

// A runtime that keeps its code in one piece never comes near this.
constexpr size_t kMostJitMappings = 4096;

Place place_in(const AddressSpace& space, u64 address, ImageId otherwise) {
  const Mapping* mapping = space.find(address);
  return mapping == nullptr ? Place{otherwise, address} : Place{mapping->image, mapping->offset_of(address)};
}

// Every task outside the recorder's PID namespace has the id 0, so what one of them does says nothing of the others.
bool is_outsider(u32 id, u64 when) { return id == 0 && when != 0; }

}  // namespace

Place TaskState::user_place(u64 address) const {
  const Mapping* mapping = user->space.find(address);
  if (mapping == nullptr && SourceAddress::is_one(address)) {
    const SourceAddress source = SourceAddress::from_word(address);
    return {ImageTable::kFirstLanguage + static_cast<ImageId>(source.language), source.offset()};
  }
  if (mapping == nullptr) return {ImageTable::kUnmapped, address};
  if (!mapping->jit) return {mapping->image, mapping->offset_of(address)};
  return {user->jit_image, place_in(user->changed_code, address, user->jit_image).offset};
}

Place TaskState::entry_place(u64 address) const {
  const Place place = user_place(address);
  return place.image == ImageTable::kUnmapped ? place_in(user->before_exec, address, ImageTable::kUnmapped) : place;
}

// The kernel's record covers only its main text, and kallsyms knows more: init code, and older BPF programs.
// A late interrupt can give a sample the kernel's mode though its address is a user's, or the kernel was not recorded.
Place TaskState::kernel_place(u64 address) const {
  const bool in_user_half = address >> 32 != 0 && address >> 63 == 0;
  if (in_user_half || kernel->version == 0) return {ImageTable::kUnmapped, address};
  return place_in(kernel->space, address, ImageTable::kKernel);
}

ProcessModel::ProcessModel() { names_[0].set(0, {"swapper"}); }

void ProcessModel::apply(const Sideband& record, u64 when) {
  if (const auto* mapped = std::get_if<MapRecord>(&record)) {
    if (mapped->cpu_mode == PERF_RECORD_MISC_GUEST_KERNEL || mapped->cpu_mode == PERF_RECORD_MISC_GUEST_USER) return;
    if (mapped->cpu_mode != PERF_RECORD_MISC_KERNEL && is_outsider(mapped->pid, when)) return;
    map(mapped->cpu_mode == PERF_RECORD_MISC_KERNEL ? kernel_ : processes_[mapped->pid], images_.add(*mapped), when);
  } else if (const auto* symbol = std::get_if<KernelSymbolRecord>(&record)) {
    map(kernel_, images_.add(*symbol), when);
  } else if (const auto* comm = std::get_if<CommRecord>(&record)) {
    if (!is_outsider(comm->tid, when)) rename(*comm, when);
  } else if (const auto* task = std::get_if<TaskRecord>(&record)) {
    if (is_outsider(task->tid, when)) return;
    task->exit ? note_exit(task->tid) : fork(*task, when);
  } else if (const auto* cgroup = std::get_if<CgroupRecord>(&record)) {
    cgroups_[cgroup->id] = cgroup->path;
  }
}

void ProcessModel::apply(const CodeChange& change) {
  Timeline<Memory>& timeline = processes_[change.pid];
  if (timeline.latest() == nullptr) return;
  Memory memory = *timeline.latest();
  memory.changed_code = memory.changed_code.with(change.code);
  memory.version = ++versions_;
  timeline.set(change.when, std::move(memory));
}

void ProcessModel::map(Timeline<Memory>& timeline, const Mapping& mapping, u64 when) {
  const Memory& now = timeline.latest() == nullptr ? no_memory_ : *timeline.latest();
  // A JIT's mprotect calls announce the same mapping again and again.
  const Mapping* known = now.space.find(mapping.start);
  if (known != nullptr && known->image == mapping.image && known->end >= mapping.end &&
      known->offset_of(mapping.start) == mapping.offset) {
    return;
  }
  // More generated code changes the place of no address that could be sampled before. So it amends the latest state,
  // and a busy JIT leaves no trail of them.
  const bool amends =
      mapping.jit && mapping.image == now.jit_image && now.space.has_only_jit_in(mapping.start, mapping.end);
  timeline.set(amends ? 0 : when, {now.space.with(mapping), now.before_exec, ++versions_,
                                   mapping.jit ? mapping.image : now.jit_image, now.changed_code, now.born});
  timeline.keep_only_since(horizon_);
}

void ProcessModel::rename(const CommRecord& comm, u64 when) {
  Timeline<Name>& names = names_[comm.tid];
  names.set(when, {std::string(comm.name), names.latest() == nullptr ? 0 : names.latest()->born});
  names.keep_only_since(horizon_);
  if (!comm.exec) return;
  Timeline<Memory>& memory = processes_[comm.pid];
  if (const Memory* old = memory.latest())
    memory.set(when, {.before_exec = old->space, .version = ++versions_, .born = old->born});
}

// The task keeps its state, as it is still sampled on its way out.
void ProcessModel::note_exit(u32 tid) {
  const auto names = names_.find(tid);
  if (names != names_.end() && !names->second.changed_after(0)) exited_unchanged_.insert(tid);
}

void ProcessModel::fork(const TaskRecord& task, u64 when) {
  if (task.already_running) return;
  const auto latest = [](const auto& timelines, u32 id) {
    const auto found = timelines.find(id);
    return found == timelines.end() ? nullptr : found->second.latest();
  };
  // What /proc said of the id at moment 0 can be of this very child. Anything later is of an earlier task.
  const bool exited = exited_unchanged_.erase(task.tid) != 0;
  const bool is_process = task.pid != task.parent_pid;
  const bool reused =
      exited || names_[task.tid].changed_after(0) || (is_process && processes_[task.pid].changed_after(0));
  // A model that forgets cannot know whether the id is new.
  const u64 born = reused || horizon_ != 0 ? when : 0;
  const auto inherited = [&](const auto& timelines, u32 parent, u32 child) {
    const auto* state = latest(timelines, parent);
    if (state == nullptr && !reused) state = latest(timelines, child);
    auto own = state == nullptr ? std::remove_cvref_t<decltype(*state)>() : *state;
    own.born = born;
    return own;
  };
  names_[task.tid].set(when, inherited(names_, task.parent_tid, task.tid));
  if (!is_process) return;
  Memory memory = inherited(processes_, task.parent_pid, task.pid);
  // From here on the two may generate different code at the same addresses.
  if (memory.jit_image != ImageTable::kUnmapped)
    memory = {memory.space, memory.before_exec, ++versions_, images_.add_jit(task.pid), {}, born};
  processes_[task.pid].set(when, std::move(memory));
}

void ProcessModel::forget_thread(u32 tid, u64 exited) {
  if (names_[tid].changed_after(exited)) return;
  names_.erase(tid);
  exited_unchanged_.erase(tid);
}

void ProcessModel::forget_process(u32 pid, u64 exited) {
  if (!processes_[pid].changed_after(exited)) processes_.erase(pid);
}

std::unordered_set<ImageId> ProcessModel::trim() {
  std::vector<const AddressSpace*> spaces;
  std::unordered_set<ImageId> jit_images;
  const auto trim_one = [&](Timeline<Memory>& timeline) {
    timeline.keep_only_since(horizon_);
    if (const Memory* latest = timeline.latest();
        latest != nullptr && latest->space.jit_mappings() > kMostJitMappings) {
      Memory joined = *latest;
      joined.space = joined.space.with_jit_joined(kMostJitMappings / 2);
      joined.version = ++versions_;
      timeline.set(0, std::move(joined));
    }
    timeline.for_each([&](const Memory& memory) {
      spaces.insert(spaces.end(), {&memory.space, &memory.before_exec});
      jit_images.insert(memory.jit_image);
    });
  };
  trim_one(kernel_);
  for (auto& [pid, timeline] : processes_) trim_one(timeline);
  std::unordered_set<ImageId> in_use = AddressSpace::images_of(spaces);
  in_use.merge(jit_images);
  return in_use;
}

std::vector<u32> ProcessModel::task_ids() const {
  std::vector<u32> ids;
  for (const auto& [tid, names] : names_) ids.push_back(tid);
  for (const auto& [pid, memory] : processes_) {
    if (!names_.contains(pid)) ids.push_back(pid);
  }
  return ids;
}

TaskState ProcessModel::at(u32 pid, u32 tid, u64 when) const {
  TaskState task;
  if (const auto names = names_.find(tid); names != names_.end()) {
    if (const Name* name = names->second.at(when, task.validity)) {
      task.comm = name->comm ? &*name->comm : nullptr;
      task.born = name->born;
    }
  }
  if (const auto process = processes_.find(pid); process != processes_.end()) {
    task.user = process->second.at(when, task.validity);
  }
  task.kernel = kernel_.at(when, task.validity);
  if (task.user == nullptr) task.user = &no_memory_;
  if (task.kernel == nullptr) task.kernel = &no_memory_;
  return task;
}

std::string_view ProcessModel::cgroup_path(u64 id) const {
  const auto found = cgroups_.find(id);
  return found == cgroups_.end() ? std::string_view() : found->second;
}

std::string comm_of(const TaskState& task, u32 tid) {
  return task.comm != nullptr ? *task.comm : fmt::format(":{}", static_cast<i32>(tid));
}

}  // namespace prof
