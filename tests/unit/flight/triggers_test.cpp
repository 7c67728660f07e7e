#include "flight/hit_details.h"
#include "flight/trigger_plan.h"
#include "unit/support/sysfs_fixture.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

TEST(TriggerSyntax, Thresholds) {
  const std::pair<std::string, StallThreshold> cases[] = {
      {"psi:memory", {"memory", false, 200'000, 2'000'000}},
      {"psi:cpu:2.5%", {"cpu", false, 50'000, 2'000'000}},
      {"psi:io:full", {"io", true, 200'000, 2'000'000}},
      {"psi:io:some:150ms", {"io", false, 150'000, 2'000'000}},
      {"psi:memory:full:50%/4s", {"memory", true, 2'000'000, 4'000'000}}};
  for (const auto& [text, threshold] : cases) EXPECT_TRUE(must(parse_trigger({text})).threshold == threshold) << text;
}

TEST(TriggerSyntax, Filters) {
  const TriggerRequest same[] = {{"a:b if f == \"/x\""}, {"a:b/f == \"/x\"/"}, {"a:b", "f == \"/x\""}};
  for (const TriggerRequest& request : same) {
    EXPECT_EQ(must(parse_trigger(request)).tracepoint, "a:b");
    EXPECT_EQ(must(parse_trigger(request)).filter, "f == \"/x\"");
  }
  EXPECT_EQ(must(parse_trigger({"a:b if x || y", "z"})).filter, "(x || y) && (z)");
}

TEST(TriggerSyntax, Mistakes) {
  const std::pair<std::string, std::string> cases[] = {{"kmem_activty", "mean 'kmem_activity'"},
                                                       {"psi:memroy", "mean 'psi:memory'"},
                                                       {"memory", "mean 'psi:memory'"},
                                                       {"psi", "needs a resource"},
                                                       {"psi:io:10", "with its unit"},
                                                       {"psi:io:101%", "percentage"},
                                                       {"psi:io:0%", "above 0"},
                                                       {"psi:io:3s", "at most the window"},
                                                       {"psi:io:1%/11s", "500ms to 10s"},
                                                       {"psi:io:1%:full", "too many parts"},
                                                       {"oom if pid == 1", "takes no filter"},
                                                       {"a:b if", "empty"},
                                                       {"a:b/x", "not a filter"},
                                                       {"a:b,oom", "repeat --trigger"},
                                                       {"", "no trigger"}};
  for (const auto& [text, part] : cases) EXPECT_TRUE(contains(error_text(check_trigger({text})), part));
}

TEST(TriggerPlan, ConfinesOnlyWhatBelongsToACgroupAndNamesWhatIsMissing) {
  const SysfsFixture machine;
  machine.add_tracepoint("vmscan", "mm_vmscan_kswapd_wake", 1);
  machine.add_tracepoint("vmscan", "mm_vmscan_direct_reclaim_begin", 2);
  machine.add_tracepoint("vmscan", "mm_vmscan_memcg_reclaim_begin", 3);
  machine.add_tracepoint("oom", "mark_victim", 4);
  EventCatalog catalog(machine.roots());
  std::vector<ParsedTrigger> triggers;
  for (const char* text : {"kmem_activity", "oom", "sched:*", "signal"})
    triggers.push_back(must(parse_trigger({text})));
  const Cgroup cgroups[] = {{"db", "/db"}};
  std::vector<Notice> notices;
  const auto watched = find_tracepoints(triggers, cgroups, CLOCK_BOOTTIME, catalog, notices);
  ASSERT_EQ(notices.size(), 1U);
  EXPECT_TRUE(contains(notices[0].message, "no compaction:mm_compaction_begin"));

  const EventPlan plan = must(plan_tracepoints(watched, {0, 2, 3}));
  std::string reach;
  for (size_t index = 0; index < watched.size(); ++index) {
    const EventSpec& spec = plan.events.at(index).spec;
    const char* scope = spec.cgroup ? "db" : watched[index].victim_in.empty() ? "all" : "victim";
    reach += fmt::format("{}:{} ", u64{spec.attr.config}, scope);
    EXPECT_EQ(plan.events[index].scopes.size(), 3U);
    EXPECT_TRUE(spec.attr.disabled && spec.attr.sample_period == 1 && spec.attr.clockid == CLOCK_BOOTTIME);
  }
  EXPECT_EQ(reach, "1:all 2:all 3:db 4:db 4:victim 300:db 301:db ");
  EXPECT_EQ(plan.rings.at(0).data_pages, 1U);
  EXPECT_EQ(plan.rings.at(0).wake_share, 0);
}

TEST(TriggerHit, NamesTheVictimFromThePayloadOrElseFromProc) {
  const TempDir proc;
  proc.write("71/comm", "dd\n");
  proc.write("90/comm", "old\n");
  const std::string format = "field:int common_pid;\toffset:4;\nfield:int pid;\toffset:8;\n";
  const u32 payload[] = {0, 71, 90, 4 << 16 | 16, load<u32>(as_bytes("new").data()) & 0xffffff};
  Sample hit;
  hit.pid = hit.tid = 71;
  hit.cpu = 2;
  hit.raw = bytes_of(payload);
  const auto described = [&](const std::string& text) {
    return describe_kill(hit, parse_victim_layout(text), {.proc = proc.path()});
  };
  EXPECT_EQ(described(format), "killing old (pid 90), in dd (pid 71) on CPU 2");
  EXPECT_EQ(described(format + "field:__data_loc char[] comm;\toffset:12;"),
            "killing new (pid 90), in dd (pid 71) on CPU 2");
  hit.pid = hit.tid = 0;
  EXPECT_EQ(described(format), "killing pid 90 of the host, on CPU 2");
}

}  // namespace
}  // namespace prof
