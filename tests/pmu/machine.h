// The simulated kernel: its events, their buffers, and its side of the system calls. One mutex guards it all.
#pragma once

#include <linux/perf_event.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "tracer.h"

namespace pmu {

constexpr u64 kPage = 4096;

struct Task {
  u32 pid = 0;
  u32 tid = 0;
};

// A record's body.
struct Fields {
  template <typename... T>
  Fields& add(const T&... values) {
    (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
    return *this;
  }
  Fields& add_text(const std::string& text) {
    bytes += text + std::string(8 - text.size() % 8, '\0');
    return *this;
  }
  std::string bytes;
};

// An area that the kernel writes round and round. The reader sees `head` only once it has been published.
struct Area {
  void put(u64 position, std::string_view bytes) const;
  u64 room(const __u64& tail) const {
    return overwrite ? ~u64{0} : size - (head - __atomic_load_n(&tail, __ATOMIC_ACQUIRE));
  }

  char* memory = nullptr;
  u64 size = 0;
  u64 head = 0;
  u64 published = 0;
  u64 woken_at = 0;
  u64 watermark = 0;
  bool overwrite = false;
};

struct Ring {
  void publish(bool wake);

  perf_event_mmap_page* control = nullptr;
  int readiness = -1;  // an eventfd
  Area data;
  Area aux;
  std::optional<Tracer> tracer;
  u64 lost = 0;
  bool paused = false;
};

struct Pmu {
  struct Condition {
    u64 word, mask, equal, value;
  };
  struct Refusal {
    int error;
    std::vector<Condition> conditions;
  };
  u32 type = 0;
  bool traces = false;
  bool takes_precise_cycles = false;
  size_t most_filters = 0;
  std::vector<Refusal> refusals;
};

struct AddressFilter {
  u64 offset, size;
  std::string path;
};

struct Event {
  bool traces() const { return pmu != nullptr && pmu->traces; }
  Fields counts() const;

  perf_event_attr attr{};
  const Pmu* pmu = nullptr;  // none for side band
  int tid = -1;              // -1 if it is for a CPU or a cgroup
  int cpu = -1;
  int leader = -1;
  u64 id = 0;
  u64 count = 0;
  u64 lost = 0;
  u64 times_enabled = 0;
  bool enabled = false;
  bool truncated = false;  // in this burst
  std::shared_ptr<Ring> ring;
  std::vector<AddressFilter> filters;
  Tracer* tracer = nullptr;  // the ring's, once this event has started it
  Task traced;               // most recently
  int traced_cpu = 0;
};

class Machine {
 public:
  explicit Machine(std::string path);

  // These give a negative errno on failure. Behind each simulated event is a real dummy, which lends it a descriptor
  // and an id, and has the real kernel check its target.
  std::optional<long> open(const perf_event_attr& given, int pid, int cpu, int group, unsigned long flags);
  long map(Event& event, size_t size, int protection, int flags, u64 offset);
  long control(int fd, unsigned long request, unsigned long argument);

  // Adds the sample id to any record but a sample.
  void write(Event& event, u32 type, u32 misc, Fields body, Task task, int cpu);
  // Moves the tracer's packets to the AUX area.
  void store_trace(Event& event);
  // What the driver does when the event is scheduled out, disabled or interrupted.
  void stop_trace(Event& event);

  // Virtual time falls behind while steps are played, and catch_up() brings it to the processor's.
  void catch_up();
  u64 perf_time() const;
  u64 time_for(const Event& event) const;
  void log(const char* what, const Event* event, const std::string& members) const;

  const std::string directory;
  std::mutex mutex;
  std::atomic<int> callers_waiting = 0;
  std::map<int, Event> events;  // by descriptor
  u64 tsc = 0;
  bool in_burst = false;

 private:
  void read_setup();
  void calibrate();
  int check(const Event& event, const std::array<u64, 17>& words) const;
  long map_data(Event& event, size_t size, int protection);
  int set_output(int fd, int target);
  void set_enabled(Event& event, bool enabled);
  void append(Event& event, const std::string& record);
  void publish_trace(Event& event, u64 flags);

  std::vector<Pmu> pmus_;
  perf_event_mmap_page clock_{};
  bool stable_tsc_ = true;
  int log_;
};

// A member of a line of the log.
std::string member(const char* name, long long value);
// Makes a system call past the interposed functions, and gives a negative errno on failure.
long real_call(long number, long a, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0);
// Plays the machine's scenario to its end.
void play(Machine& machine);

}  // namespace pmu
