#include "profile/hybrid_events.h"

#include "base/text.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

// Event i has one entry, of 2^i samples.
Profile with_events(std::string_view names) {
  Profile profile;
  for (const std::string_view name : split(names, ' ')) {
    const auto event = static_cast<u32>(profile.events.size());
    const Weight weight{u64{1} << event, 10};
    profile.events.push_back({.name = std::string(name), .total = weight});
    profile.entries.push_back({.event = event, .weight = weight});
  }
  return profile;
}

TEST(HybridEvents, MergesOnlyTheSameEventOnDifferentCores) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"cpu_atom/cycles/P faults cpu_core/cycles/P", "cycles:P=5 faults=2"},
      {"cpu_atom/cycles:u/ cpu_core/cycles:u/ cpu_lowpower/cycles:u/", "cycles:u=7"},
      {"armv8_cortex_a53/cycles/ armv8_cortex_a72/cycles/", "cycles=3"},
      {"cpu_atom/ref-cycles/ cpu_core/ref-cycles/", "ref-cycles=3"},
      {"cpu_atom/cycles/ cpu_atom/cycles/ cpu_core/cycles/ cpu_core/cycles/", "cycles=5 cycles=10"},
      {"cpu_atom/cycles/u cpu_core/cycles/k", "cpu_atom/cycles/u=1 cpu_core/cycles/k=2"},
      {"cpu_atom/event=1/ cpu_core/event=1/", "cpu_atom/event=1/=1 cpu_core/event=1/=2"},
      {"cpu_atom/r1a/ cpu_core/r1a/", "cpu_atom/r1a/=1 cpu_core/r1a/=2"},
      {"imc_0/reads/ imc_1/reads/", "imc_0/reads/=1 imc_1/reads/=2"}};
  for (const auto& [names, expected] : cases) {
    Profile profile = with_events(names);
    const bool was_split = is_split_by_core_type(profile);
    EXPECT_EQ(merge_hybrid_events(profile), was_split) << names;
    std::vector<Weight> sums(profile.events.size());
    for (const Profile::Entry& entry : profile.entries) sums.at(entry.event) += entry.weight;
    std::vector<std::string> merged;
    for (const Profile::Event& event : profile.events) {
      EXPECT_TRUE(event.total == sums[merged.size()]) << names;
      merged.push_back(fmt::format("{}={}", event.name, event.total.samples));
    }
    EXPECT_EQ(join(merged, " "), expected);
  }
}

TEST(HybridEvents, KeepsCgroupsApart) {
  Profile profile = with_events("cpu_atom/cycles/ cpu_core/cycles/");
  profile.events[1].cgroup = "/web";
  EXPECT_FALSE(merge_hybrid_events(profile));
}

}  // namespace
}  // namespace prof
