// The kernel's tracepoints and their formats.
#pragma once

#include <vector>

#include "base/fd.h"
#include "host/roots.h"

namespace prof {

class Tracefs {
 public:
  // Uses an existing mount, or else makes one that no other process can see and that ends with this object.
  static Result<Tracefs> open(const Roots& roots);

  // The TRACING_DATA feature of a perf.data whose tracepoints have these ids (their attrs' config).
  Result<Buffer> tracing_data(std::span<const u64> ids) const;

 private:
  Fd directory_;
};

}  // namespace prof
