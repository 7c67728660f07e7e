// Follows which processes generate code, opens the files in which they describe it, and decides whether to believe
// them. The recorder uses it as things happen, and a reader afterwards, for a recording that stored no names.
#pragma once

#include <functional>
#include <memory>

#include "host/root_directory.h"
#include "host/roots.h"
#include "jit/jit_code.h"
#include "perfdata/metadata.h"
#include "process/image_table.h"

namespace prof {

struct JitSearch {
  Roots roots;
  // Null if unknown. `running` says that the pid still belongs to the recorded process.
  std::function<std::shared_ptr<const RootDirectory>(u32 pid, bool running)> root_of;
  // The earliest and the latest that a record's time can be on the wall clock.
  std::function<TimeRange(u64 time_ns)> wall_time;
  // Of the recording, on the wall clock.
  u64 began_ns = 0;
  std::optional<u64> ended_by_ns;
};

class JitFinder {
 public:
  explicit JitFinder(JitSearch search);
  ~JitFinder();

  void observe(const Sideband& record);
  // Looks for maps that have appeared or been replaced.
  void poll();
  // Forgets the processes that are not `wanted`, unless one that is runs their code.
  void keep_only(const std::function<bool(u32 pid)>& wanted);
  // Reads and closes the files of processes that, like all that run their code, have not been `running` for `calls`
  // calls. What the files said of the `sampled` addresses is kept.
  void close_files(const std::function<bool(u32 pid)>& running, int calls,
                   const std::function<JitAddresses()>& sampled);

  JitCode collect(const JitAddresses& sampled) { return prepare(sampled)(); }
  // The slow part of that, which another thread may run while the finder is in use.
  std::function<JitCode()> prepare(const JitAddresses& sampled);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace prof
