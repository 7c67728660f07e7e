// The kinds of notice that recordings store or that code tells apart. One table, in notice.cpp, has their words.
#pragma once

#include <optional>

#include "base/result.h"

namespace prof {

// Each comment lists the kind's figures. Recordings store the number and the figures, so neither may change: a new kind
// takes the next number, and a new figure goes last.
enum class NoticeKind : u32 {
  Text = 0,                   // only words, which no code looks into
  KernelHidden = 1,           // perf_event_paranoid
  StacklessWaits = 2,         // perf_event_paranoid
  ClockFallback = 3,          // event
  ClosedMappings = 4,         // pid, its name, other processes, whether prof was root
  NoWakeUps = 5,              // error, or none if they were not wanted
  OnlyInKernel = 6,           // event
  KernelAddressesHidden = 7,  // whether prof was root
  // KB needed, KB allowed (both 0 if the kernel had no memory), three pairs of size got and asked
  RingsShrunk = 8,
  ThreadTakenAsProcess = 9,  // tid, pid
  ChildrenLeftOut = 10,      // children, a list of pids or none
  TasksOverrideCpus = 11,    // the flag that holds, the flag that does not
  PerThreadIgnored = 12,
  ThreadsBornWhileAttaching = 13,  // threads
  OutsidePidNamespace = 14,        // the name that such tasks get
  NameTakenAsContainer = 15,       // name, cgroup
  NestedCgroups = 16,              // parent, child, how many are nested if there are more
  EventsWithoutCgroup = 17,        // events
  WholeMachineEvent = 18,          // event
  NotPrecise = 19,                 // event
  PeriodLimited = 20,              // event, ns got, ns asked
  RateLimited = 21,                // Hz got, Hz asked
  DepthLimited = 22,               // frames got, frames asked
  NoInheritedCounts = 23,
  OneLatency = 24,
  NoTextPokes = 25,
  NoSampleCgroups = 26,
  NoBpfNames = 27,
  NoNamespaces = 28,
  NoChosenDepth = 29,
  NoSwitches = 30,
  IncludesGuests = 31,      // event
  IncludesIdle = 32,        // event
  NeverCounted = 33,        // events, whether they are of one type of core
  PartlyCounted = 34,       // the same, thousandths of the time, a list of CPUs or none
  PinnedEventEvicted = 35,  // event
  CountsEstimated = 36,
  CpuAdded = 37,             // CPU, time
  CpuOffline = 38,           // CPU, time
  CpuNotReopened = 39,       // CPU, time, error
  CpuReopened = 40,          // CPU, time, ms missed
  CgroupRemoved = 41,        // cgroup, time
  CgroupNotReopened = 42,    // cgroup, time, error
  CgroupReopened = 43,       // cgroup, time, ms missed
  ShortTasksUnsampled = 45,  // percent
  TaskEventsCostly = 46,     // percent, context switches, tasks started
  ProcessMayBeMissing = 47,  // whether the rings were shrunk
  WaitsUnexplained = 48,     // threads
  TraceWithoutClock = 49,    // whether it is of CPUs
  TraceWithoutTimestamps = 50,
  TraceWithFewTimestamps = 51,
  SnapshotTooSmall = 52,       // its size, bytes between PSBs
  RemoteFileTooLarge = 53,     // path, limit
  TooManyRemoteFiles = 54,     // path, bytes held
  FileSystemSilent = 55,       // its type or none, where it is mounted
  JitFileUnused = 56,          // path, pid, error, its remedy
  TriggerUnavailable = 57,     // trigger, error, its remedy
  TriggerCgroupRemoved = 58,   // cgroup
  TriggerCgroupReturned = 59,  // cgroup
  MemoryNotLocked = 60,        // whether prof was root
  ShortBeforeTrigger = 61,     // ns held, ns asked, whether the history was too small
  ShortAfterTrigger = 62,      // the same
  CopyOfIncomplete = 63,       // the damage
  UnknownSampleFields = 64,    // their bits
  UnknownRecords = 65,         // records
  NoHybridEvents = 66,
  NoSamples = 67,            // file
  NoSampleChosen = 68,       // whether times were chosen, whether CPUs were
  TraceGaveNothing = 69,     // whether either were
  FilterItemUnmatched = 70,  // what the filter chooses by, the item
  FiltersLeaveNothing = 71,
  IdleThreadsHidden = 72,  // threads
  // event and cgroup or none, samples, as many of equal weight or 0, points of margin, whether some were left out
  TooFewSamples = 73,
};

Notice make_notice(NoticeKind kind, std::vector<Figure> figures = {});
// For what a file says: empty if this prof does not know the kind, or if figures are lacking.
std::optional<Notice> try_make_notice(NoticeKind kind, std::vector<Figure> figures);

}  // namespace prof
