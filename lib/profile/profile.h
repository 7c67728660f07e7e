// The one model behind every view: distinct stacks with their weights, as integer ids into flat arrays.
//
// The order of each array depends on how threads shared the reading, so a view sorts by names and weights, never
// by id. Every name is raw bytes that a profiled program chose.
#pragma once

#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "perfdata/survey.h"
#include "process/image.h"
#include "process/stack_end.h"
#include "records/sample.h"
#include "symbols/image_names.h"

namespace prof {

using FunctionId = u32;
using LocationId = u32;
using StackId = u32;

struct Weight {
  u64 samples = 0;
  u64 period = 0;  // shares are shares of this
  u64 calls = 0;   // in a traced event: how often the function was entered here

  Weight& operator+=(const Weight& other) {
    samples += other.samples;
    period += other.period;
    calls += other.calls;
    return *this;
  }
  bool operator==(const Weight&) const = default;
};

// What a thread was doing. Only a recording of wall time has samples in any state but the first.
// Idle is a wait for work. Blocked is a wait whose cause was not recorded. In Unknown time the thread may have been in
// any of the others.
enum class ThreadState : u8 { Running, Runnable, Lock, Gil, Disk, Network, Sleep, Idle, Other, Blocked, Unknown };

// A function of Python, Java or JavaScript, as its runtime gave it.
struct SourceName {
  std::string name;
  std::string file;  // may be empty
  u32 first_line = 0;
};

struct Profile {
  struct Event {
    std::string name;
    std::string cgroup;  // that -G confined it to
    Attr attr{};
    Weight total;  // of its entries
    // Decoded from a hardware trace. In an exact one, each instruction is a sample and calls are counted.
    bool traced = false;
    bool exact = false;
    bool wall = false;         // periods are nanoseconds of threads' lives, on the CPU and off it
    bool timed_calls = false;  // periods are nanoseconds that calls took
  };
  struct Binary {
    Image image;
    std::string name;  // short_name(image)
    NameProblem problem = NameProblem::None;
    BuildTraits build;
  };
  // An address that cannot be named is a function of its own, with no symbol, which starts at its offset.
  struct Function {
    std::string symbol;  // mangled
    ImageId image = 0;
    u64 start = 0;
    bool in_kernel = false;
    bool labelled = false;  // `symbol` only says where it starts: "libfoo.so+0x1a40"
    // Only in an image of the Source kind. `symbol` is then a label to show as it is; see source_labels.h.
    std::shared_ptr<const SourceName> source;
  };
  struct Frame {
    FunctionId function = 0;
    u32 file = 0;  // into `source_files`; meaningless when `line` is 0
    u32 line = 0;
  };
  // One address. It has at least one frame: the innermost inlined function first, and the real one last.
  struct Location {
    ImageId image = 0;
    u64 offset = 0;
    u32 first_frame = 0;
    u32 frame_count = 0;
  };
  // Never empty: the sampled address comes first, then its callers.
  struct Stack {
    u64 first = 0;  // into `stack_locations`
    u32 size = 0;
    StackEnd end = StackEnd::Unchecked;
  };
  // A thread under one of the names that it had.
  struct Thread {
    u32 pid = 0;
    u32 tid = 0;
    std::string comm;
    u32 host = 0;  // into `hosts`
    // These tell apart the threads, and the processes, that had one id. See TaskState::born.
    u64 born = 0;
    u64 process_born = 0;

    using Task = std::tuple<u32, u32, u64>;
    // The same under all its names: the host, the id and the birth of the thread or of its process.
    Task task(bool of_process) const { return of_process ? Task(host, pid, process_born) : Task(host, tid, born); }
  };
  // Several entries may agree in everything but their weight.
  struct Entry {
    u32 event = 0;
    u32 thread = 0;
    u32 cgroup = 0;    // into `cgroups`
    u32 cpu = kNoCpu;  // only when asked for, and recorded
    StackId stack = 0;
    u16 slice = 0;  // which of `slices` equal parts of `times`
    ThreadState state = ThreadState::Running;
    Weight weight;
    double squared_periods = 0;  // summed over its samples; 0 takes their periods to be equal
    u32 detail = 0;              // into `details`
    u32 longest_us = 0;          // of its waits
  };

  std::vector<Event> events;  // in the recording's order, without those that only track processes
  std::vector<Binary> images;
  std::vector<Function> functions;
  std::vector<std::string> source_files;
  std::vector<Frame> frames;
  std::vector<Location> locations;
  std::vector<LocationId> stack_locations;
  std::vector<Stack> stacks;
  std::vector<Thread> threads;
  std::vector<std::string> cgroups;    // paths; the first is empty, for samples whose cgroup is unknown
  std::vector<std::string> hosts{""};  // several only when recordings have been merged
  // By path. Only the agent's recordings have any; see cgroup_labels.h.
  std::map<std::string, CgroupLabel> cgroup_labels;
  // What tells apart the samples of one stack: a tracepoint's fields, or the lock that was waited for.
  std::vector<std::string> details{""};
  std::vector<Entry> entries;
  TimeRange times;  // only when there is more than one slice
  u16 slices = 1;

  Losses lost;
  u64 traced_samples = 0;            // that decoding made, whatever times and CPUs were chosen
  std::vector<Notice> trace_errors;  // each kind that left a part of a trace undecoded
  bool kernel_hidden = false;
  std::vector<Notice> notices;  // the recorder's and the reader's warnings
  std::vector<Notice> damage;   // with any, the profile is incomplete

  std::span<const LocationId> locations_of(StackId id) const {
    return std::span(stack_locations).subspan(stacks[id].first, stacks[id].size);
  }
  std::span<const Frame> frames_of(LocationId id) const {
    return std::span(frames).subspan(locations[id].first_frame, locations[id].frame_count);
  }
  // The one that was not inlined.
  FunctionId function_at(LocationId id) const { return frames_of(id).back().function; }
};

}  // namespace prof
