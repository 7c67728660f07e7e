#include "quality/fault_tally.h"

namespace prof {

std::vector<Shortfall> FaultTally::shortfalls(const Profile& profile, u64 whole, u64 tolerated_percent,
                                              const Explain& explain) const {
  const auto too_much = [&](Portion portion) {
    return (portion.measured || portion.samples >= kLeastFaultySamples) &&
           portion.weight * 100 > whole * tolerated_percent;
  };
  if (!too_much(total_)) return {};
  std::map<BinaryKey, Portion> of_binaries;
  for (const auto& [key, portion] : portions_) of_binaries[key_of(profile.images[key.first])] += portion;
  std::map<std::pair<std::string_view, BinaryKey>, Cause> by_cause;
  for (const auto& [key, portion] : portions_) {
    const Profile::Binary& binary = profile.images[key.first];
    Diagnosis diagnosis = explain(binary, key.second);
    const BinaryKey own = key_of(binary);
    Cause& cause = by_cause[{diagnosis.cause, too_much(of_binaries[own]) ? own : BinaryKey()}];
    const auto [at, added] = cause.binaries.try_emplace(own);
    Share& share = at->second;
    // Several files may have had one path. The choice among them must not depend on their ids.
    if (added || diagnosis.reason < share.diagnosis.reason) share.diagnosis = std::move(diagnosis);
    share.pid = binary.image.pid;
    share.weight += portion.weight;
    cause.total += portion;
  }
  std::vector<const Cause*> causes;
  causes.reserve(by_cause.size());
  for (const auto& [name, cause] : by_cause) causes.push_back(&cause);
  std::ranges::stable_sort(causes, [](auto* a, auto* b) { return a->total.weight > b->total.weight; });
  std::vector<Shortfall> found;
  for (const Cause* cause : causes) {
    if (found.empty() || too_much(cause->total)) found.push_back(describe(profile, *cause, whole));
  }
  return found;
}

Shortfall FaultTally::describe(const Profile& profile, const Cause& cause, u64 whole) const {
  const auto& [key, main] =
      *std::ranges::max_element(cause.binaries, {}, [](const auto& one) { return one.second.weight; });
  const bool has_namesake = std::ranges::any_of(portions_, [&, &key = key](const auto& one) {
    const BinaryKey other = key_of(profile.images[one.first.first]);
    return other.first == key.first && other != key;
  });
  const std::string_view name = has_namesake ? key.second : key.first;
  const u64 weight = cause.total.weight;
  const std::string place = (weight - main.weight) * 10 < weight
                                ? fmt::format(" in {}", name)
                                : fmt::format(", {} in {}", percent_of(main.weight, whole), name);
  return {kind_,
          {fmt::format("{} {}{}: {}", percent_of(weight, whole), predicate_, place, main.diagnosis.reason),
           main.diagnosis.cause == kNoJitMapCause ? jit_remedy_for(profile, main.pid) : main.diagnosis.remedy},
          main.diagnosis.cause,
          std::string(name),
          cause.total.samples};
}

}  // namespace prof
