// The PMUs and tracepoints of a machine, each read when it is first needed.
#pragma once

#include <optional>

#include "host/pmu.h"
#include "host/tracefs.h"

namespace prof {

class EventCatalog {
 public:
  explicit EventCatalog(Roots roots) : roots_(std::move(roots)) {}

  const Roots& roots() const { return roots_; }
  const std::vector<Pmu>& pmus();
  Result<const Tracefs*> tracefs();

 private:
  Roots roots_;
  std::optional<std::vector<Pmu>> pmus_;
  std::optional<Result<Tracefs>> tracefs_;
};

}  // namespace prof
