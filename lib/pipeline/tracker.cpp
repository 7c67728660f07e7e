#include "pipeline/tracker.h"

#include <ctime>
#include <mutex>

#include "base/file.h"
#include "base/parallel.h"
#include "base/units.h"
#include "binaries/early_names.h"
#include "binaries/moved_text.h"
#include "host/processes.h"
#include "process/replay.h"
#include "runtimes/runtime.h"
#include "runtimes/sample_probe.h"
#include "symbols/recorded_machine.h"
#include "symbols/stored_names.h"
#include "unwind/found_files.h"

namespace prof {

SymbolOptions Tracker::held_files_only() const {
  SymbolOptions options{.roots = roots_};
  options.symfs = keeper_.host();
  options.inlines = options.lines = detail_ == NameDetail::Lines;
  options.held = [this](const Image& image) { return keeper_.open(image); };
  options.source_functions = &source_functions_;
  return options;
}

// Completes one batch of records and applies it to the model. The tracker's mutex is held throughout.
class Tracker::Intake {
 public:
  Intake(Tracker& tracker, bool already_running) : tracker_(tracker), already_running_(already_running) {}

  void add(Record record) {
    const Attr& attr = tracker_.attr_;
    const SampleId id = parse_sample_id(attr, record);
    Sideband parsed = parse_sideband(record).value_or(OtherRecord());
    tracker_.lost_records_ |= std::holds_alternative<LostRecord>(parsed);
    tracker_.newest_ns_ = std::max(tracker_.newest_ns_, id.time_ns);
    if (const auto* task = std::get_if<TaskRecord>(&parsed); task != nullptr && task->already_running)
      listed_ = {task->pid, id.time_ns};
    if (auto* const map = std::get_if<MapRecord>(&parsed); map != nullptr && map->cpu_mode == PERF_RECORD_MISC_USER)
      return add_mapping(*map, record, id);
    tracker_.keeper_.observe(parsed);
    tracker_.jit_.observe(parsed);
    Encoder(out_).bytes(record.bytes());
    model_lacks_files_ = true;
  }

  void add_late_text() {
    for (const MovedText::Text& text : tracker_.moved_->find_late()) {
      const u64 time_ns = now_ns(tracker_.newest_ns_);
      write(text.as_record(),
            {.pid = text.pid, .tid = text.pid, .time_ns = time_ns, .id = tracker_.event_id_, .cpu = 0});
    }
  }

  Buffer finish() && {
    update_model();
    return std::move(out_);
  }

 private:
  u64 now_ns(u64 otherwise) const { return tracker_.attr_.use_clockid ? clock_ns(tracker_.attr_.clockid) : otherwise; }

  void add_mapping(MapRecord& map, Record original, const SampleId& id) {
    if (map.executable) {
      const u64 age_ns = std::max(now_ns(id.time_ns), id.time_ns) - id.time_ns;
      tracker_.keeper_.identify(map, already_running_ ? std::nullopt : std::optional(age_ns));
    }
    const size_t before = out_.size();
    if (map.executable) {
      encode_sideband(tracker_.attr_, map, id, out_);
    } else {
      Encoder(out_).bytes(original.bytes());
    }
    tracker_.jit_.observe(map);
    if (!may_hold_moved_text(map)) {
      model_lacks_files_ = true;
      return;
    }
    // From the stored record, as the keeper's views do not outlast its next call.
    const auto stored = std::get<MapRecord>(*parse_sideband(*Record::first_of(Bytes(out_).subspan(before))));
    const std::vector<MovedText::Text> moved = find_moved_text(stored, before, id.time_ns);
    model_lacks_files_ |= stored.executable && !holds_generated_code(stored);
    if (moved.size() == 1 && moved[0].as_record().size == stored.size) out_.resize(before);
    for (const MovedText::Text& text : moved) write(text.as_record(), id);
  }

  // `before` is where the mapping's own record starts.
  std::vector<MovedText::Text> find_moved_text(const MapRecord& map, size_t before, u64 time_ns) {
    if (listed_ == std::pair(map.pid, time_ns)) return tracker_.moved_->find_in_listed(map);
    // Not for every piece of generated code, as it holds up the samples.
    if (model_lacks_files_) update_model(before);
    return tracker_.moved_->find_in_new(map, *View(tracker_));
  }

  void write(const MapRecord& map, const SampleId& id) {
    encode_sideband(tracker_.attr_, map, id, out_);
    model_lacks_files_ = true;
  }

  void update_model(size_t end = ~size_t{0}) {
    end = std::min(end, out_.size());
    model_lacks_files_ = false;
    if (applied_ == end) return;
    const std::unique_lock model_lock(tracker_.model_mutex_);
    for (const Record record : Records(Bytes(out_).first(end).subspan(std::exchange(applied_, end)))) {
      const Sideband parsed = parse_sideband(record).value_or(OtherRecord());
      const u64 time_ns = parse_sample_id(tracker_.attr_, record).time_ns;
      tracker_.model_.apply(parsed, time_ns);
      tracker_.runtimes_->observe(parsed, time_ns, tracker_.model_);
      if (const auto* task = std::get_if<TaskRecord>(&parsed); task != nullptr && task->exit)
        tracker_.note_exit(task->pid, task->tid, task->time_ns);
    }
  }

  Tracker& tracker_;
  const bool already_running_;
  Buffer out_;
  size_t applied_ = 0;  // of `out_`
  bool model_lacks_files_ = false;
  std::optional<std::pair<u32, u64>> listed_;  // the process and time of the records that were made from procfs
};

class Tracker::Stage : public PassingStage {
 public:
  Stage(Tracker& tracker, std::unique_ptr<RecordConsumer> following)
      : PassingStage(std::move(following)), tracker_(tracker) {}

  Status consume(Bytes records) override { return next->consume(tracker_.take(records, false)); }
  Status flush() override {
    std::unique_lock lock(tracker_.mutex_);
    tracker_.jit_.poll();
    Intake intake(tracker_, false);
    intake.add_late_text();
    const Buffer late = std::move(intake).finish();
    lock.unlock();
    if (!late.empty()) PROF_TRY(next->consume(late));
    return next->flush();
  }

 private:
  Tracker& tracker_;
};

Tracker::Tracker(const Metadata& metadata, const Roots& roots, NameDetail detail)
    : attr_(metadata.events.back().attr),
      event_id_(metadata.events.back().ids.empty() ? 0 : metadata.events.back().ids[0]),
      roots_(roots),
      detail_(detail),
      machine_(recorded_machine(metadata, clock_ns(CLOCK_REALTIME))),
      probes_(std::make_unique<SampleProbes>()),
      keeper_(roots),
      jit_(keeper_, roots, attr_.use_clockid ? attr_.clockid : CLOCK_MONOTONIC),
      moved_(std::make_unique<MovedText>(keeper_, roots)),
      model_(empty_model(metadata)),
      symbolizer_(held_files_only(), machine_),
      runtime_context_{.roots = roots, .functions = source_functions_, .probes = probes_.get()} {
  if (const auto architecture = find_architecture(metadata.architecture)) {
    runtime_context_.architecture = *architecture;
    tables_.emplace(*architecture, model_.images(), files_found_by(symbolizer_));
  }
  // A runtime's frames go into chains that have user frames, and that are not left for a reader to unwind.
  const bool has_chains = tables_ && std::ranges::any_of(metadata.events, [](const RecordedEvent& event) {
                            const Attr& attr = event.attr;
                            return (attr.sample_type & PERF_SAMPLE_CALLCHAIN) && !attr.exclude_callchain_user &&
                                   !(attr.sample_type & PERF_SAMPLE_STACK_USER);
                          });
  runtimes_.emplace(
      has_chains ? start_live_runtimes(runtime_context_) : std::vector<std::unique_ptr<LiveRuntime>>(),
      [this](const Image& image) { return keeper_.open(image); }, *probes_);
}

Tracker::~Tracker() {
  stop();
  probes_->remove_sources();
}

std::unique_ptr<RecordConsumer> Tracker::make_stage(std::unique_ptr<RecordConsumer> next) {
  return std::make_unique<Stage>(*this, std::move(next));
}

Buffer Tracker::add_already_running(Bytes records) {
  Buffer completed = take(records, true);
  tender_ = std::jthread([this](const std::stop_token& stop) { tend_files(stop); });
  return completed;
}

void Tracker::expect_program(const std::string& path, std::span<const std::string> words, u32 pid) {
  runtimes_->load_probes_for(path, words, pid);
}

void Tracker::add_modules(Bytes records) {
  const std::unique_lock lock(model_mutex_);
  for (const Record record : Records(records))
    model_.apply(parse_sideband(record).value_or(OtherRecord()), parse_sample_id(attr_, record).time_ns);
}

// All under one lock, so that a sweep never finds a process that is watched for generated code and not yet in the
// model.
Buffer Tracker::take(Bytes records, bool already_running) {
  const std::lock_guard lock(mutex_);
  Intake intake(*this, already_running);
  for (const Record record : Records(records)) intake.add(record);
  return std::move(intake).finish();
}

void Tracker::finish_round(u64 needed_since_ns) {
  const std::lock_guard lock(mutex_);
  const u64 now_ns = attr_.use_clockid ? clock_ns(attr_.clockid) : newest_ns_;
  const u64 sampled_before_ns = std::exchange(round_ends_ns_[0], std::exchange(round_ends_ns_[1], now_ns));
  const u64 before_ns = std::min(needed_since_ns, sampled_before_ns);
  const std::unique_lock model_lock(model_mutex_);
  model_.keep_only_since(before_ns);
  forget_exited(before_ns, now_ns);
  runtimes_->forget(sampled_before_ns);
  probes_->forget(sampled_before_ns);
  forgotten_before_ns_ = before_ns;
  ++rounds_;
  rounds_.notify_one();
}

void Tracker::store_names_early(std::function<void(std::span<const Attachment>)> store) {
  store_early_ = std::move(store);
  places_.list_new_places();
}

void Tracker::stop() {
  if (!tender_.joinable()) return;
  tender_.request_stop();
  ++rounds_;
  rounds_.notify_one();
  tender_.join();
}

void Tracker::tend_files(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "prof-names");
  EarlyNames early(places_, held_files_only(), machine_,
                   [this](const JitAddresses& sampled) { return generated_code(sampled); });
  for (u64 seen = 0;;) {
    rounds_.wait(seen);
    seen = rounds_;
    if (stop.stop_requested()) return;
    try {
      if (const auto locks = locks_.name_new(symbolizer_); !locks.empty() && store_early_) store_early_(locks);
      close_idle_files();
      if (const auto due = store_early_ ? early.take_due() : std::vector<Attachment>(); !due.empty()) store_early_(due);
    } catch (const std::bad_alloc&) {
      // The files stay open, and are named at the end.
    }
  }
}

void Tracker::close_idle_files() {
  std::unique_lock lock(mutex_);
  const std::function<bool(const Image&)> is_idle = keeper_.find_idle(*View(*this));
  jit_.close_idle([this] { return places_.in_generated_code(); });
  if (is_idle) {
    lock.unlock();
    places_.name_for_good(is_idle, symbolizer_);
    lock.lock();
  }
  const auto is_closed = keeper_.close_idle();
  const std::unique_lock model_lock(model_mutex_);
  if (tables_) tables_->forget_if([&](ImageId id) { return is_closed(id, model_.images()[id]); });
}

void Tracker::note_exit(u32 pid, u32 tid, u64 time_ns) {
  exits_.push_back({pid, tid, time_ns, time_ns});
  latest_exit_ns_[pid] = time_ns;
}

// A process ends with whichever of its threads is last, and the records do not say which that is.
void Tracker::forget_exited(u64 before_ns, u64 now_ns) {
  for (size_t left = exits_.size(); left > 0 && exits_.front().due_ns < before_ns; --left) {
    const Exit exit = exits_.front();
    exits_.pop_front();
    model_.forget_thread(exit.tid, exit.time_ns);
    const auto latest = latest_exit_ns_.find(exit.pid);
    if (latest == latest_exit_ns_.end() || latest->second != exit.time_ns) continue;
    if (is_reaped(exit.pid)) {
      model_.forget_process(exit.pid, exit.time_ns);
      latest_exit_ns_.erase(latest);
    } else {
      // It runs on, or is a zombie that has yet to be reaped.
      exits_.push_back({exit.pid, exit.tid, exit.time_ns, now_ns});
    }
  }
}

void Tracker::sweep(std::vector<const Image*> wanted) {
  const std::lock_guard lock(mutex_);
  const std::unique_lock model_lock(model_mutex_);
  if (std::exchange(lost_records_, false)) find_unreported_exits();
  for (const u64 id : removed_cgroups_.take(model_.cgroups(), forgotten_before_ns_, newest_ns_, roots_))
    model_.forget_cgroup(id);

  const std::unordered_set<ImageId> in_use = model_.trim();
  for (const ImageId id : model_.images().remove_unused(in_use)) {
    if (tables_) tables_->forget(id);
    runtimes_->forget_image(id);
  }
  source_functions_.sweep(attr_.use_clockid ? clock_ns(attr_.clockid) : newest_ns_, forgotten_before_ns_);
  places_.forget_before(forgotten_before_ns_, wanted);
  if (tables_ && detail_ == NameDetail::Functions) {
    // In time nearly every program on a machine gets a sample, and a large one's table takes megabytes.
    const UsedPlaces sampled = places_.all();
    tables_->forget_if([&](ImageId id) { return !sampled.contains(id); });
  }
  jit_.keep_only([&](u32 pid) { return model_.knows_process(pid); });
}

void Tracker::find_unreported_exits() {
  for (const u32 id : model_.task_ids()) {
    if (is_reaped(id)) note_exit(id, id, newest_ns_);
  }
}

JitCode Tracker::generated_code(const JitAddresses& sampled) {
  std::unique_lock lock(mutex_);
  const std::function<JitCode()> read = jit_.prepare(sampled);
  lock.unlock();
  return read();
}

std::optional<ImageNames> Tracker::recall(const Image& image, std::span<const u64> offsets,
                                          const SymbolOptions& detail) const {
  std::optional<ImageNames> names = places_.recall(image, offsets);
  return names ? std::optional(with_detail(offsets, std::move(*names), detail)) : std::nullopt;
}

std::vector<Attachment> Tracker::name(const UsedPlaces& used) {
  std::vector<std::pair<Image, std::span<const u64>>> wanted;
  JitAddresses generated;
  {
    const View model(*this);
    for (const auto& [id, offsets] : used) {
      const Image& image = model->images()[id];
      if (image.kind != Image::Kind::Anonymous && image.kind != Image::Kind::KernelSymbol)
        wanted.emplace_back(image, offsets);
      if (image.is_jit()) generated[image.pid] = offsets;
    }
  }
  // One of its own, so that the kernel's symbols are those of now, and are not held afterwards.
  const Symbolizer symbolizer(held_files_only(), machine_);
  std::vector<Attachment> attachments(wanted.size());
  parallel_for(wanted.size(), [&](size_t index) {
    const auto& [image, offsets] = wanted[index];
    attachments[index] = {AttachmentKind::Names,
                          encode_names(image, offsets, places_.name(image, offsets, symbolizer))};
  });
  // Even without names, so that no reader looks for files that were not there, or were refused, at the time.
  if (!generated.empty()) attach_jit_code(generated_code(generated), attachments);
  std::ranges::move(locks_.name_new(symbolizer), std::back_inserter(attachments));
  return attachments;
}

}  // namespace prof
