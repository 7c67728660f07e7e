// Plays the lines that Scenario in simulated_pmu.py wrote, on a thread of its own.
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>
#include <set>
#include <sstream>

#include "machine.h"

namespace pmu {
namespace {

constexpr int kIdle = -1;
// More than any one step or record needs.
constexpr u64 kHeadroom = 1024;
constexpr std::chrono::seconds kPatience(40);
constexpr std::array<std::string_view, 9> kKinds = {"taken",         "not_taken", "jump",    "call",   "indirect_jump",
                                                    "indirect_call", "return",    "syscall", "ptwrite"};

struct Sample {
  u64 ip = 0, addr = 0, weight = 0, data_src = 0, phys_addr = 0;
  std::string raw;
};

Fields sample_fields(const Event& event, const Sample& sample, Task task, int cpu, u64 time, u64 period) {
  Fields out;
  const auto add = [&](u64 bits, const auto&... values) {
    if (event.attr.sample_type & bits) out.add(values...);
  };
  add(PERF_SAMPLE_IDENTIFIER, event.id);
  add(PERF_SAMPLE_IP, sample.ip);
  add(PERF_SAMPLE_TID, task);
  add(PERF_SAMPLE_TIME, time);
  add(PERF_SAMPLE_ADDR, sample.addr);
  add(PERF_SAMPLE_ID, event.id);
  add(PERF_SAMPLE_STREAM_ID, event.id);
  add(PERF_SAMPLE_CPU, cpu, 0);
  add(PERF_SAMPLE_PERIOD, period);
  if (event.attr.sample_type & PERF_SAMPLE_READ) out.bytes += event.counts().bytes;
  add(PERF_SAMPLE_CALLCHAIN, u64{2}, u64{sample.ip >> 63 ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER}, sample.ip);
  add(PERF_SAMPLE_RAW, static_cast<u32>(sample.raw.size()));
  if (event.attr.sample_type & PERF_SAMPLE_RAW) out.bytes += sample.raw;
  for (const u64 empty : {PERF_SAMPLE_BRANCH_STACK, PERF_SAMPLE_REGS_USER, PERF_SAMPLE_STACK_USER}) add(empty, u64{0});
  add(PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT, sample.weight);
  add(PERF_SAMPLE_DATA_SRC, sample.data_src);
  for (const u64 empty : {PERF_SAMPLE_TRANSACTION, PERF_SAMPLE_REGS_INTR}) add(empty, u64{0});
  add(PERF_SAMPLE_PHYS_ADDR, sample.phys_addr);
  add(PERF_SAMPLE_CGROUP, u64{1});
  for (const u64 size : {PERF_SAMPLE_DATA_PAGE_SIZE, PERF_SAMPLE_CODE_PAGE_SIZE}) add(size, kPage);
  return out;
}

class Player {
 public:
  explicit Player(Machine& machine) : machine_(machine), lock_(machine.mutex) {}

  void play() {
    while (!is_ready()) rest();
    for (auto& [fd, event] : machine_.events) event.enabled |= starts_at_exec(event);
    std::ifstream file(machine_.directory + "/scenario");
    for (std::string line; !stalled_ && std::getline(file, line);) {
      std::istringstream in(line);
      act(next<std::string>(in), in);
    }
    for (size_t thread = tids_.size(); thread-- > 0;) end_thread(static_cast<int>(thread));
    const std::ofstream played(machine_.directory + "/played");
  }

 private:
  struct Mapping {
    u64 start, size, offset;
    std::string path;
  };

  template <typename T = u64>
  static T next(std::istream& in) {
    T value{};
    in >> value;
    return value;
  }

  static std::string remainder(std::istream& in) {
    std::string text;
    std::getline(in >> std::ws, text);
    return text;
  }

  void act(const std::string& verb, std::istream& in) {
    if (verb == "step") return add_step(in);
    wait_for_room();
    machine_.catch_up();
    if (verb == "exec") return exec(remainder(in));
    if (verb == "map") return map(in);
    if (verb == "fork") return fork(in);
    if (verb == "recover") return settle();
    if (verb == "snapshot") return snapshot(next<int>(in));
    if (verb == "burst") {
      settle();
      machine_.in_burst = true;
    } else if (verb == "touch") {
      const std::ofstream touched(remainder(in));
    } else if (verb == "await") {
      wait("a file", [path = remainder(in)] { return ::access(path.c_str(), F_OK) == 0; });
    } else {
      const int cpu = next<int>(in);
      if (verb == "switch") return switch_to(cpu, next<int>(in));
      if (verb == "run") return run(cpu, in);
      if (verb == "sample") return sample(cpu, in);
      if (Event* event = tracing_event(cpu); event != nullptr && event->tracer) event->tracer->overflow();
    }
  }

  void rest() {
    lock_.unlock();
    ::usleep(200);
    lock_.lock();
  }

  // The events may have changed, or gone, when this returns.
  void wait(const char* what, const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (!stalled_ && (machine_.callers_waiting > 0 || !condition())) {
      stalled_ = std::chrono::steady_clock::now() > deadline;
      if (stalled_) machine_.log("stalled", nullptr, std::string(", \"waiting_for\": \"") + what + '"');
      rest();
    }
  }

  bool all_events(const std::function<bool(Event&)>& test) {
    return std::all_of(machine_.events.begin(), machine_.events.end(), [&](auto& entry) { return test(entry.second); });
  }

  // Wakes the reader if not, which spares a test the wait for its timer.
  static bool has_room(Event& event, u64 bytes) {
    if (!event.ring) return true;
    Ring& ring = *event.ring;
    const auto fits = [bytes](const Area& area, const __u64& tail) {
      return area.room(tail) >= std::min(bytes, area.size);
    };
    if (fits(ring.data, ring.control->data_tail) && fits(ring.aux, ring.control->aux_tail)) return true;
    ring.publish(true);
    return false;
  }

  static bool is_drained(Event& event) { return has_room(event, ~u64{0}); }

  void wait_for_room() {
    wait("room in a buffer", [&] {
      return machine_.in_burst || all_events([&](Event& event) {
               if (!has_room(event, kHeadroom)) machine_.stop_trace(event);
               return has_room(event, kHeadroom);
             });
    });
  }

  void settle() {
    machine_.in_burst = false;
    wait("empty buffers and enabled tracing", [&] {
      return all_events([&](Event& event) {
        machine_.stop_trace(event);
        event.truncated = false;
        return is_drained(event) && (event.enabled || !event.traces());
      });
    });
  }

  void snapshot(int signal_number) {
    std::map<u64, u64> before;
    for (const auto& [fd, event] : machine_.events) before[event.id] = event.times_enabled;
    ::kill(::getpid(), signal_number);
    wait("a snapshot", [&] {
      return all_events([&](Event& event) { return !event.traces() || event.times_enabled > before[event.id]; });
    });
  }

  bool starts_at_exec(const Event& event) const {
    const auto leader = machine_.events.find(event.leader);
    if (leader != machine_.events.end()) return starts_at_exec(leader->second);
    return event.attr.enable_on_exec && event.tid == static_cast<int>(tids_[0]);
  }

  bool is_ready() {
    if (tids_.empty()) {
      std::ifstream file(machine_.directory + "/tids");
      for (u32 tid = 0; file >> tid;) tids_.push_back(tid);
    }
    const auto started = [&](Event& event) {
      // A recorder may keep a spare event, disabled, beside the one that it uses.
      return event.pmu == nullptr || !all_events([&](Event& other) {
               return other.pmu != event.pmu || other.tid != event.tid || other.cpu != event.cpu || !other.ring ||
                      !(other.enabled || starts_at_exec(other));
             });
    };
    return !tids_.empty() && all_events(started) && !all_events([](Event& event) { return event.pmu == nullptr; });
  }

  Task task(int thread) const {
    return thread == kIdle ? Task() : Task{tids_.at(processes_.contains(thread) ? thread : 0), tids_.at(thread)};
  }
  int running_on(int cpu) { return running_.try_emplace(cpu, kIdle).first->second; }

  bool covers(const Event& event, int thread, int cpu) {
    if (!event.ring || (event.cpu >= 0 && event.cpu != cpu)) return false;
    const auto tid = static_cast<int>(task(thread).tid);
    if (event.tid < 0 || event.tid == tid) return true;
    // A thread with events of its own was there before them, and has inherited none.
    return thread != kIdle && event.attr.inherit && event.tid == static_cast<int>(tids_[0]) &&
           all_events([tid](Event& other) { return other.tid != tid; });
  }

  void each_watcher(int thread, int cpu, const std::function<void(Event&)>& action) {
    for (auto& [fd, event] : machine_.events) {
      if (event.enabled && covers(event, thread, cpu)) action(event);
    }
  }

  // The thread is already running when its own events start, so they see no switch to it.
  void exec(const std::string& name) {
    running_[0] = 0;
    each_watcher(kIdle, 0, [&](Event& event) { tell_of_switch(event, 0, kIdle, 0, true); });
    each_watcher(0, 0, [&](Event& event) {
      if (event.tid < 0) tell_of_switch(event, 0, 0, kIdle, false);
      if (!event.attr.comm) return;
      machine_.write(event, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, Fields().add(task(0)).add_text(name), task(0),
                     0);
    });
  }

  void map(std::istream& in) {
    Mapping mapping{next(in), next(in), next(in), {}};
    const bool executable = next<bool>(in);
    mapping.path = remainder(in);
    struct stat file {};
    u64 generation = 0;
    if (const int fd = ::open(mapping.path.c_str(), O_RDONLY | O_CLOEXEC); fd >= 0) {
      ::fstat(fd, &file);
      real_call(SYS_ioctl, fd, FS_IOC_GETVERSION, reinterpret_cast<long>(&generation));
      real_call(SYS_close, fd);
    }
    each_watcher(0, 0, [&](Event& event) {
      if (executable ? !event.attr.mmap : !event.attr.mmap_data) return;
      Fields body;
      body.add(task(0), mapping.start, mapping.size, mapping.offset);
      if (event.attr.mmap2) {
        body.add(major(file.st_dev), minor(file.st_dev), u64{file.st_ino}, generation,
                 PROT_READ | (executable ? PROT_EXEC : PROT_WRITE), MAP_PRIVATE);
      }
      machine_.write(event, event.attr.mmap2 ? PERF_RECORD_MMAP2 : PERF_RECORD_MMAP,
                     PERF_RECORD_MISC_USER | (executable ? 0 : PERF_RECORD_MISC_MMAP_DATA), body.add_text(mapping.path),
                     task(0), 0);
    });
    mappings_.push_back(std::move(mapping));
  }

  void tell_of_task(u32 type, int thread, int writer, int cpu) {
    each_watcher(writer, cpu, [&](Event& event) {
      if (!event.attr.task && !event.attr.comm && !event.attr.mmap) return;
      machine_.write(event, type, 0,
                     Fields().add(task(thread).pid, tids_[0], tids_.at(thread), tids_[0], machine_.time_for(event)),
                     task(writer), cpu);
    });
  }

  void fork(std::istream& in) {
    const int thread = next<int>(in);
    if (next<bool>(in)) processes_.insert(thread);
    tell_of_task(PERF_RECORD_FORK, thread, 0, 0);
  }

  void end_thread(int thread) {
    int cpu = 0;
    for (const auto& [on, running] : running_) cpu = running == thread ? on : cpu;
    switch_to(cpu, thread);
    each_watcher(thread, cpu, [&](Event& event) { machine_.stop_trace(event); });
    machine_.catch_up();
    tell_of_task(PERF_RECORD_EXIT, thread, thread, cpu);
    each_watcher(kIdle, cpu, [&](Event& event) {
      tell_of_switch(event, cpu, thread, kIdle, true);
      tell_of_switch(event, cpu, kIdle, thread, false);
    });
    running_[cpu] = kIdle;
  }

  void tell_of_switch(Event& event, int cpu, int thread, int other, bool out) {
    if (!event.attr.context_switch) return;
    machine_.catch_up();
    machine_.write(event, event.tid < 0 ? PERF_RECORD_SWITCH_CPU_WIDE : PERF_RECORD_SWITCH,
                   out ? PERF_RECORD_MISC_SWITCH_OUT : 0, event.tid < 0 ? Fields().add(task(other)) : Fields(),
                   task(thread), cpu);
  }

  void switch_to(int cpu, int thread) {
    const int previous = running_on(cpu);
    if (previous == thread) return;
    for (const auto& [other, running] : running_) {
      if (running == thread && thread != kIdle) switch_to(other, kIdle);
    }
    each_watcher(previous, cpu, [&](Event& event) {
      if (event.tid >= 0) machine_.stop_trace(event);
      if (event.tid < 0 && event.tracer) {
        event.tracer->interrupt();
        machine_.store_trace(event);
      }
      tell_of_switch(event, cpu, previous, thread, true);
    });
    running_[cpu] = thread;
    each_watcher(thread, cpu, [&](Event& event) { tell_of_switch(event, cpu, thread, previous, false); });
    machine_.log(
        "switch", nullptr,
        member("cpu", cpu) + member("thread", thread) + member("time", static_cast<long long>(machine_.perf_time())));
  }

  void add_step(std::istream& in) {
    std::vector<Step>& steps = steps_[next<int>(in)];
    const auto kind = std::find(kKinds.begin(), kKinds.end(), next<std::string>(in)) - kKinds.begin();
    steps.push_back({static_cast<Step::Kind>(kind), next(in), next(in), next(in), next(in), next(in), next(in)});
  }

  Event* tracing_event(int cpu) {
    for (auto& [fd, event] : machine_.events) {
      if (event.traces() && covers(event, running_on(cpu), cpu) && event.ring->aux.size != 0) return &event;
    }
    return nullptr;
  }

  void start_trace(Event& event, int cpu) {
    event.traced = task(running_on(cpu));
    event.traced_cpu = cpu;
    if (event.tracer) return;
    if (!event.ring->tracer) event.ring->tracer.emplace(event.attr.config);
    event.tracer = &*event.ring->tracer;
    std::vector<std::pair<u64, u64>> ranges;
    for (const AddressFilter& filter : event.filters) {
      ranges.emplace_back();  // A filter whose file is not mapped lets nothing through.
      for (const Mapping& mapping : mappings_) {
        std::error_code error;
        if (!std::filesystem::equivalent(filter.path, mapping.path, error)) continue;
        const u64 start = mapping.start - mapping.offset + filter.offset;
        ranges.emplace_back(start, start + filter.size);
      }
    }
    event.tracer->set_ranges(std::move(ranges));
    machine_.write(event, PERF_RECORD_ITRACE_START, 0, Fields().add(event.traced), event.traced, cpu);
    machine_.catch_up();
  }

  void run(int cpu, std::istream& in) {
    const std::vector<Step>& steps = steps_[running_on(cpu)];
    const u64 first = next(in);
    const u64 length = next(in) - first;
    const u64 total = length * next(in);
    for (u64 done = 0; done < total && !stalled_;) {
      wait_for_room();
      Event* event = tracing_event(cpu);
      if (event != nullptr && !event->enabled && !machine_.in_burst) {
        wait("tracing to be enabled", [&] { return (event = tracing_event(cpu)) == nullptr || event->enabled; });
        continue;
      }
      if (event == nullptr || !event->enabled || event->attr.exclude_user) return;
      // However quick the reader is, a burst makes one gap.
      if (machine_.in_burst && event->truncated) return;
      start_trace(*event, cpu);
      const Area& aux = event->ring->aux;
      // Few enough steps for the headroom.
      for (const u64 end = std::min(total, done + 32); done < end; ++done) {
        const Step& step = steps[first + done % length];
        event->tracer->take(step, machine_.tsc);
        machine_.tsc += step.count;
      }
      machine_.store_trace(*event);
      if (!machine_.in_burst && !aux.overwrite && aux.head - aux.woken_at >= aux.watermark) machine_.stop_trace(*event);
    }
  }

  void sample(int cpu, std::istream& in) {
    const u64 times = next(in);
    const u64 type = next(in);
    const u64 adjusted_period = next(in);
    Sample sample{next(in), next(in), next(in), next(in), next(in), {}};
    const bool in_kernel = sample.ip >> 63 != 0;
    const u32 misc = (next<bool>(in) ? PERF_RECORD_MISC_EXACT_IP : 0) |
                     (in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
    const std::string hex = remainder(in);
    for (size_t at = 0; at < hex.size(); at += 2)
      sample.raw += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
    sample.raw.resize((sample.raw.size() + 4 + 7) / 8 * 8 - 4);
    const int thread = running_on(cpu);
    for (u64 done = 0; done < times && !stalled_; ++done) {
      wait_for_room();
      machine_.catch_up();
      each_watcher(thread, cpu, [&](Event& event) {
        if (event.pmu == nullptr || event.pmu->type != type) return;
        if (in_kernel ? event.attr.exclude_kernel : event.attr.exclude_user) return;
        const u64 period = event.attr.freq ? adjusted_period : event.attr.sample_period;
        event.count += period;
        machine_.write(event, PERF_RECORD_SAMPLE, misc,
                       sample_fields(event, sample, task(thread), cpu, machine_.time_for(event), period), task(thread),
                       cpu);
      });
    }
  }

  Machine& machine_;
  std::unique_lock<std::mutex> lock_;
  std::vector<u32> tids_;
  std::map<int, int> running_;              // threads by CPU
  std::map<int, std::vector<Step>> steps_;  // by thread
  std::set<int> processes_;                 // threads that have a pid of their own
  std::vector<Mapping> mappings_;
  bool stalled_ = false;
};

}  // namespace

void play(Machine& machine) { Player(machine).play(); }

}  // namespace pmu
