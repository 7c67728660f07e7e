// The kernel's tracepoints and their formats.
#pragma once

#include <optional>
#include <vector>

#include "base/fd.h"
#include "host/roots.h"

namespace prof {

class Tracefs {
 public:
  // Uses an existing mount, or else makes one that no other process can see and that ends with this object.
  static Result<Tracefs> open(const Roots& roots);
  // What open() does before Linux 5.2, where a mount has to be somewhere in some namespace.
  static Result<Tracefs> mount_in_own_namespace(const Roots& roots);

  // Every tracepoint, as "system:name", sorted by system and then name.
  std::vector<std::string> names() const;
  // The config of an attr for the tracepoint. The errno is ENOENT when there is none of that name.
  Result<u64> id(std::string_view name) const;

  // The TRACING_DATA feature of a perf.data whose tracepoints have these ids (their attrs' config).
  Result<Buffer> tracing_data(std::span<const u64> ids) const;

 private:
  explicit Tracefs(Fd directory) : directory_(std::move(directory)) {}

  Fd directory_;
};

}  // namespace prof
