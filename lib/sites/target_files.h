// Finds functions and static probes by name in the files that a target has mapped, or is about to.
#pragma once

#include "events/target.h"
#include "host/cgroups.h"
#include "sites/site.h"

namespace prof {

class TargetFiles {
 public:
  // For a command that has yet to start, these are its program and the libraries that the loader will give it.
  TargetFiles(const TargetRequest& request, const Target& target, std::span<const Cgroup> cgroups, const Roots& roots);
  ~TargetFiles();

  enum class Need { Entries, EntriesAndExits };
  // `request` is NAME[@FILE], where NAME is plain, demangled or a glob. Only a glob gives several. A name that is
  // missing, ambiguous, only inlined or unsafe to probe is an error, with the near matches.
  Result<std::vector<FunctionSites>> find_functions(std::string_view request, Need need);
  // `request` is [PROVIDER:]NAME[@FILE].
  Result<StaticProbe> find_static_probe(std::string_view request);

  // What the user should know of the answers so far, such as that a function is also inlined in places.
  std::vector<Notice> take_notices();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace prof
