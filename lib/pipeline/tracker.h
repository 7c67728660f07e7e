// What the recorder knows of the processes that it samples: their mappings over the last moments, and their files.
#pragma once

#include <deque>
#include <shared_mutex>
#include <thread>

#include "binaries/jit_watch.h"
#include "host/removed_cgroups.h"
#include "perfdata/attachment.h"
#include "pipeline/consumer.h"
#include "pipeline/lock_namer.h"
#include "pipeline/runtime_watch.h"
#include "symbols/symbolizer.h"
#include "unwind/unwinder.h"

namespace prof {

class MovedText;

enum class NameDetail { Functions, Lines };

class Tracker {
 public:
  // The last of the events is the side band's.
  Tracker(const Metadata& metadata, const Roots& roots, NameDetail detail = NameDetail::Lines);
  ~Tracker();

  const Roots& roots() const { return roots_; }
  // To add sources to, before anything is tracked.
  SampleProbes& probes() { return *probes_; }

  // The side-band lane's stage, whose records take effect at once. It completes each mapping record with the identity
  // of its file, for `next`.
  std::unique_ptr<RecordConsumer> make_stage(std::unique_ptr<RecordConsumer> next);
  // The same for what was running before. Call it once, before that stage gets any record.
  Buffer add_already_running(Bytes records);
  // For a command that is waiting to be released, before anything is tracked.
  void expect_program(const std::string& path, std::span<const std::string> words, u32 pid);
  // Mappings of modules, which take effect at once.
  void add_modules(Bytes records);

  // Holds the model still.
  class View {
   public:
    explicit View(const Tracker& tracker)
        : lock_(tracker.model_mutex_), model_(tracker.model_), runtimes_(*tracker.runtimes_) {}
    const ProcessModel& operator*() const { return model_; }
    const ProcessModel* operator->() const { return &model_; }
    const RuntimeWatch& runtimes() const { return runtimes_; }

   private:
    std::shared_lock<std::shared_mutex> lock_;
    const ProcessModel& model_;
    const RuntimeWatch& runtimes_;
  };

  // Null on an architecture that prof cannot unwind. Use them only under a View.
  UnwindTables* unwind_tables() { return tables_ ? &*tables_ : nullptr; }

  // At the end of each round. No sample older than the round before it can still come, so that past is forgotten,
  // as far as `needed_since_ns`.
  void finish_round(u64 needed_since_ns);

  // For a recorder that never names the forgotten past: lets go of the names, images and cgroups that only it needed.
  // No image id from before the call may be used after it.
  // The names of `wanted` are kept too.
  void sweep(std::vector<const Image*> wanted = {});

  // Whatever will need a name must be noted, as a file is read for the last time when its last process has gone.
  void note_places(const View& model, std::span<const Place> places, u64 time_ns) {
    places_.note(model->images(), places, time_ns);
  }
  UsedPlaces used_places() const { return places_.all(); }
  LockNamer& locks() { return locks_; }

  // Before anything is tracked. `store` gets the names of newly sampled functions every few seconds, on another thread.
  void store_names_early(std::function<void(std::span<const Attachment>)> store);
  // After this no file is closed, and no name is stored early.
  void stop();
  // Of files that could not be read in time, since the last call.
  std::vector<Notice> take_notices() const { return keeper_.take_notices(); }

  // The attachments that name these places, and the locks that have no names yet.
  std::vector<Attachment> name(const UsedPlaces& used);
  // For a caller that names them itself, from any thread.
  std::optional<NamedElf> open_held(const Image& image) const { return keeper_.open(image); }
  SymbolOptions held_files_only() const;
  const RecordedMachine& machine() const { return machine_; }
  // Those of a file that has been closed are recalled, in the tracker's detail. `symbolizer` is asked for the others.
  ImageNames name(const Image& image, std::span<const u64> offsets, const Symbolizer& symbolizer) const {
    return places_.name(image, offsets, symbolizer);
  }
  // Empty unless all were named as the image's file was closed.
  std::optional<ImageNames> recall(const Image& image, std::span<const u64> offsets, const SymbolOptions& detail) const;
  const SourceFunctions& source_functions() const { return source_functions_; }
  SourceFunctions& source_functions() { return source_functions_; }
  JitCode generated_code(const JitAddresses& sampled);

 private:
  class Stage;
  class Intake;
  struct Exit {
    u32 pid = 0;
    u32 tid = 0;
    u64 time_ns = 0;
    u64 due_ns = 0;  // it is looked at once the past up to here is forgotten
  };

  void note_exit(u32 pid, u32 tid, u64 time_ns);
  Buffer take(Bytes records, bool already_running);
  void forget_exited(u64 before_ns, u64 now_ns);
  void find_unreported_exits();
  void tend_files(const std::stop_token& stop);
  void close_idle_files();

  const Attr attr_;
  const u64 event_id_;
  const Roots roots_;
  const NameDetail detail_;
  const RecordedMachine machine_;
  SourceFunctions source_functions_;
  const std::unique_ptr<SampleProbes> probes_;

  std::mutex mutex_;  // for the members from here to `model_mutex_`; taken first
  BinaryKeeper keeper_;
  JitWatch jit_;
  const std::unique_ptr<MovedText> moved_;
  u64 newest_ns_ = 0;
  std::array<u64, 2> round_ends_ns_{};
  u64 forgotten_before_ns_ = 0;
  std::deque<Exit> exits_;
  std::unordered_map<u32, u64> latest_exit_ns_;  // of any thread, by pid
  bool lost_records_ = false;
  RemovedCgroups removed_cgroups_;

  mutable std::shared_mutex model_mutex_;
  ProcessModel model_;
  const Symbolizer symbolizer_;
  std::optional<UnwindTables> tables_;
  RuntimeContext runtime_context_;
  std::optional<RuntimeWatch> runtimes_;

  SampledPlaces places_;
  LockNamer locks_;
  std::function<void(std::span<const Attachment>)> store_early_;
  std::atomic<u64> rounds_ = 0;
  std::jthread tender_;  // does what is too slow for the end of a round
};

}  // namespace prof
