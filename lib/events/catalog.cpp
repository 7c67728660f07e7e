#include "events/catalog.h"

namespace prof {

const std::vector<Pmu>& EventCatalog::pmus() {
  if (!pmus_) pmus_ = list_pmus(roots_);
  return *pmus_;
}

const std::vector<Pmu>& EventCatalog::core_pmus() {
  if (!core_pmus_) core_pmus_ = list_core_pmus(roots_);
  return *core_pmus_;
}

const std::vector<EventCatalog::NamedEvent>& EventCatalog::aliases() {
  if (!aliases_) {
    aliases_.emplace();
    for (const Pmu& pmu : pmus()) {
      for (std::string& name : list_pmu_aliases(pmu)) aliases_->push_back({pmu, std::move(name)});
    }
  }
  return *aliases_;
}

Result<const Tracefs*> EventCatalog::tracefs() {
  if (!tracefs_) tracefs_.emplace(Tracefs::open(roots_));
  if (!*tracefs_) return fail(tracefs_->error());
  return &**tracefs_;
}

Result<std::span<const std::string>> EventCatalog::tracepoints() {
  if (!tracepoints_) tracepoints_ = PROF_TRY(tracefs())->names();
  return std::span<const std::string>(*tracepoints_);
}

}  // namespace prof
