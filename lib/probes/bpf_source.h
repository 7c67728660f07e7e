// Runs the runtimes' probes as BPF programs on the sampling events, inside the interrupt that takes the sample.
//
// An event holds one program: the gate, or else one that does nothing more than the gate's last step, which is to go on
// to the first of a table of programs. The table is empty, and nothing else is made, until a probe is turned on.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <thread>

#include "events/event_set.h"
#include "probes/probe_program.h"

struct ring_buffer;

namespace prof {

class BpfSource final : public ProbeSource {
 public:
  // The references must outlive the source.
  struct Setup {
    EventSet& events;
    const Target& target;
    SampleProbes& probes;
    Roots roots;
    std::shared_ptr<const Fd> programs;    // the gate's successors, if there is a gate
    std::function<void()> learn_of_forks;  // returns once the side band has caught up
  };

  // Before the events start. Null if this user cannot load BPF, or no event suits.
  static std::shared_ptr<BpfSource> open(Setup setup);
  explicit BpfSource(Setup setup);
  ~BpfSource() override;

  bool turn_on(const SampleProbe& probe, u32 pid, const ProbeParameters& parameters) override;
  void turn_off(const SampleProbe& probe, u32 pid) override;
  void catch_up(const Sample& sample) override;

  // Why probes could not be loaded, each once. They are for when another source has stood in.
  std::vector<Notice> take_notices();

  // Ends its thread, after which `learn_of_forks` is not called. catch_up still delivers.
  void stop();

 private:
  struct Loaded {
    const SampleProbe* probe = nullptr;
    Fd processes;
    absl::flat_hash_map<u32, u64> since_ns;  // by pid
  };
  struct Capture {
    const SampleProbe* probe = nullptr;
    SentCapture sent;
    std::vector<u64> words;
  };

  Status attach(bool (*chosen)(const EventSpec&));
  Status prepare();
  Status load_for_wakers(const SampleProbe& probe, const ProbeProgramPlan& of_samples);
  void note_refusal(const Error& error);
  Result<Fd> load(const SampleProbe& probe, u32 index);
  void listen();
  u64 unfamiliar_captures();
  bool drain();
  void receive(Bytes record);
  bool deliver(Capture& capture);

  const Setup setup_;
  const clockid_t clock_;

  std::mutex drain_mutex_;  // for the next four and the reader; taken first
  u64 clock_offset_ns_ = 0;
  std::deque<Capture> early_;  // of children whose forks the side band has yet to show
  bool has_new_early_ = false;
  u64 received_ = 0;
  std::atomic<u64> delivered_to_ns_ = 0;

  std::mutex mutex_;  // for the rest
  std::shared_ptr<const Fd> entry_;
  Fd waker_programs_;
  std::optional<bool> is_prepared_;
  TaskLayout tasks_;
  Fd scratch_;
  Fd ring_;
  size_t ring_size_ = 0;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> reader_;
  std::vector<Loaded> loaded_;  // in the table's order
  std::vector<const SampleProbe*> refused_;
  std::vector<Notice> notices_;
  Fd wake_;  // for a new process, or the end
  std::atomic<bool> is_stopped_ = false;
  std::thread listener_;
};

}  // namespace prof
