#include "samples/sample_reader.h"

#include "process/replay.h"

namespace prof {
namespace {

constexpr size_t kMostCachedTasks = 50000;
const CounterHistory kNoCounterHistory;

}  // namespace

SampleReader::SampleReader(const SampleSource& source, ProfileTables* tables)
    : source_(source),
      tables_(tables),
      group_counts_(source.events, source.counter_history != nullptr ? *source.counter_history : kNoCounterHistory) {
  for (const RecordedEvent& event : source.events.all())
    ibs_sources_.push_back(ibs_source(source.metadata, event.attr));
}

bool SampleReader::needs_order(const EventTable& events) {
  return std::any_of(events.all().begin(), events.all().end(),
                     [](const RecordedEvent& event) { return carries_counts(event.attr); });
}

bool SampleReader::read(Record record, u64 position) {
  const std::optional<size_t> event = source_.events.find(record);
  if (!event) return false;
  if (std::exchange(event_, *event) != *event) sample_ = {};
  sample_.chain = {};
  known_end_.reset();
  if (!parse_sample(attr(), record, sample_)) return false;
  chain_complete_ = lacks_address_ = lacks_ibs_address(ibs_sources_[event_], sample_);
  if (lacks_address_) {
    sample_.ip = 0;
    sample_.misc &= ~PERF_RECORD_MISC_CPUMODE_MASK;
    sample_.chain = {};
  }
  when_ = moment_of(source_.events, sample_.time_ns, position);
  own_gain_ = {static_cast<u32>(event_), sample_.period};
  gains_ = carries_counts(attr()) ? group_counts_.gains(attr(), sample_) : std::span(&own_gain_, 1);
  return true;
}

SampleReader::Task& SampleReader::find_task(u32 pid, u32 tid, u64 moment) {
  if (tasks_.size() == kMostCachedTasks) tasks_.clear();
  task_ = &tasks_[tid];
  if (task_->pid != pid || !task_->state.validity.contains(moment))
    *task_ = {pid, tid, source_.model.at(pid, tid, moment)};
  return *task_;
}

void SampleReader::forget_tasks() {
  tasks_.clear();
  task_ = nullptr;
}

void SampleReader::join_deferred_chain() {
  const Words own = sample_.chain;
  const std::span<const u64> user = source_.deferred_chains->find(sample_.tid, own[own.size() - 1]);
  // The cookie goes in any case, or no two such chains would be equal.
  joined_.resize(own.size() - 1);
  std::memcpy(joined_.data(), own.bytes().data(), joined_.size() * sizeof(u64));
  if (!user.empty()) {
    joined_.back() = PERF_CONTEXT_USER;
    joined_.insert(joined_.end(), user.begin(), user.end());
    known_end_ = StackEnd::Unchecked;  // the attr's limit on depth is not this walk's
  }
  sample_.chain = Words(joined_);
}

std::span<const ChainFrame> SampleReader::frames_with_source() {
  size_t index = 0;
  while (index < sample_.chain.size() && !SourceAddress::is_one(sample_.chain[index])) ++index;
  if (index == sample_.chain.size()) return {};
  read_chain(attr(), sample_, frames_, source_.own_frames);
  return frames_;
}

void SampleReader::drop_chain() {
  const std::span<const ChainFrame> shown = frames_with_source();
  sample_.chain = {};
  if (!shown.empty()) {
    sample_.ip = shown[0].address - shown[0].is_return;
    chain_.assign({sample_.ip, PERF_CONTEXT_USER});
    for (const ChainFrame& frame : shown.subspan(1)) {
      if (SourceAddress::is_one(frame.address) && SourceAddress::from_word(frame.address).language == Language::Gap)
        chain_.push_back(frame.address);
    }
    sample_.chain = Words(chain_);
  }
  known_end_ = StackEnd::Unchecked;
  chain_complete_ = true;
}

void SampleReader::complete_chain() {
  if (std::exchange(chain_complete_, true)) return;
  const size_t size = sample_.chain.size();
  if (size >= 2 && sample_.chain[size - 2] == kContextUserDeferred && source_.deferred_chains != nullptr)
    join_deferred_chain();
  if ((attr().sample_type & PERF_SAMPLE_STACK_USER) && source_.unwind_tables != nullptr) {
    if (!unwinder_) unwinder_.emplace(*source_.unwind_tables);
    known_end_ = unwinder_->unwind(attr(), sample_, task().state, chain_).end;
    sample_.chain = Words(chain_);
  } else if (has_lbr_call_stacks(attr()) && chain_from_lbr(sample_, chain_)) {
    sample_.chain = Words(chain_);
  }
}

// XXH3 is much slower on a long input that has a seed, so the chain and the rest are hashed apart.
Hash128 SampleReader::key_of_chain() {
  complete_chain();
  const TaskState& state = task().state;
  const std::array<u64, 2> rest = {sample_.ip, u64{state.user->version} << 32 | state.kernel->version};
  const Hash128 of_rest = hash128(bytes_of(rest), u64{sample_.cpu_mode()} << 32 | (event_ + 1));
  const Hash128 of_chain = hash128(sample_.chain.bytes());
  return {of_rest.low ^ of_chain.low, of_rest.high ^ of_chain.high};
}

u32 SampleReader::label(Task& task) {
  const TaskState& state = task.state;
  return task.label.emplace(tables_->thread({.pid = task.pid,
                                             .tid = task.tid,
                                             .comm = comm_of(state, task.tid),
                                             .born = state.born,
                                             .process_born = state.user->born}));
}

u32 SampleReader::cgroup(u64 id, std::string_view otherwise) {
  const auto [known, added] = cgroups_.try_emplace(id);
  if (added) known->second = tables_->cgroup(source_.model.cgroup_path(id));
  return known->second != 0 || otherwise.empty() ? known->second : tables_->cgroup(otherwise);
}

LocationId SampleReader::find_location(Place place) {
  const auto [id, added] = locations_.emplace(key_of_place(place));
  if (added) id = tables_->location(place);
  return id;
}

std::span<const LocationId> SampleReader::locate(std::span<const ChainFrame> frames, const TaskState& task) {
  stack_.resize(frames.size());
  for (size_t index = 0; index < frames.size(); ++index) stack_[index] = location(frames[index], task);
  return stack_;
}

SampleReader::Stack SampleReader::locate_stack() {
  complete_chain();
  const StackEnd end = read_chain(attr(), sample_, frames_, source_.own_frames);
  return {frames_, locate(frames_, task().state), known_end_.value_or(end)};
}

StackId SampleReader::stack() {
  const auto [id, added] = stacks_.emplace(key_of_chain());
  if (!added) return id;
  const Stack located = locate_stack();
  return id = tables_->stack(located.locations, located.end);
}

StackId SampleReader::stack(std::span<const ChainFrame> frames, StackEnd end, const TaskState& task) {
  return tables_->stack(locate(frames, task), end);
}

}  // namespace prof
