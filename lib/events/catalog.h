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
  const std::vector<Pmu>& core_pmus();
  bool hybrid() { return core_pmus().size() > 1; }

  struct NamedEvent {
    Pmu pmu;
    std::string name;
  };
  // The aliases of every PMU.
  const std::vector<NamedEvent>& aliases();

  Result<const Tracefs*> tracefs();
  Result<std::span<const std::string>> tracepoints();

 private:
  Roots roots_;
  std::optional<std::vector<Pmu>> pmus_;
  std::optional<std::vector<Pmu>> core_pmus_;
  std::optional<std::vector<NamedEvent>> aliases_;
  std::optional<Result<Tracefs>> tracefs_;
  std::optional<std::vector<std::string>> tracepoints_;
};

}  // namespace prof
