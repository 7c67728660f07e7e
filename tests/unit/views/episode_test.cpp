#include "base/cursor.h"
#include "unit/support/profile_builder.h"
#include "unit/support/testing.h"
#include "views/episode_view.h"

namespace prof {
namespace {

constexpr u64 kMegabyte = 1 << 20;

Episode example_episode() {
  Episode episode{{"oom", "oom:mark_victim", "in \x1b[2J", 5 * kNsPerSecond}, 86400 * kNsPerSecond, 1, 2, 3, 4, true};
  const PressureLine stall{"memory", "some", 115, 2, 3, 9 * kNsPerSecond, 250 * kNsPerMs};
  const CgroupMemory db{"/a/db", 90 * kMegabyte, 0, 100 * kMegabyte, {}, 5, 6, 0, {{"max", 9}}, {{"max", 7}}, {stall}};
  CgroupMemory parent = db;
  parent.path = "/a";
  episode.memory = {10 * kNsPerSecond,
                    {{"MemTotal", 512 * kMegabyte}, {"MemAvailable", 8 * kMegabyte}},
                    {{"oom_kill", 3}},
                    {{"oom_kill", 2}},
                    {stall},
                    {{0, "DMA", {4, 0}}},
                    11 * kNsPerSecond,
                    {parent, db},
                    12 * kNsPerSecond,
                    {{7, "victim", 300 * kMegabyte, 0, {}, true, true},
                     {8, "steady", 200 * kMegabyte, 200 * kMegabyte},
                     {9, "hog\n", 80 * kMegabyte, 20 * kMegabyte, 0}}};
  return episode;
}

// With a period of 10 ms for every sample.
Profile on_cpu_clock(Profile profile) {
  for (Profile::Event& event : profile.events) {
    event.attr.type = PERF_TYPE_SOFTWARE;
    event.attr.config = PERF_COUNT_SW_CPU_CLOCK;
    event.attr.sample_type = PERF_SAMPLE_CALLCHAIN;
  }
  for (Profile::Entry& entry : profile.entries) entry.weight.period = entry.weight.samples * 10 * kNsPerMs;
  return profile;
}

Profile reclaiming_profile() {
  ProfileBuilder builder;
  builder.add("shrink_node@k try_to_free_pages@k main", 30, {"worker", 9, 10, 0, kNoCpu, "/a/db"})
      .add("try_to_free_mem_cgroup_pages@k reclaim_high.constprop.0@k", 5, {"hog", 9, 9, 0, kNoCpu, "/a/db"})
      .add("compact_zone+try_to_compact_pages@k main", 2, {"web", 4, 4, 0, kNoCpu, "/a/db"})
      .add("shrink_node@k balance_pgdat@k kswapd@k", 40, {"kswapd0", 50, 50})
      .add("compact_zone@k kcompactd@k", 1, {"kcompactd0", 51, 51})
      .add("try_to_free_mem_cgroup_pages@k memory_reclaim@k", 9, {"asked", 5, 5})
      .add("try_to_free_pages main", 9, {"user space", 6, 6});
  return on_cpu_clock(builder.profile);
}

TEST(Episode, SurvivesEncodingAndRefusesEveryTruncation) {
  const Buffer content = encode_episode(example_episode());
  const auto decoded = decode_episode(content);
  ASSERT_TRUE(decoded);
  EXPECT_EQ(decoded->memory, example_episode().memory);
  EXPECT_EQ(encode_episode(*decoded), content);

  const std::string_view fields = Cursor(content).text();
  const auto with_fields = [](std::string_view text) {
    Buffer changed;
    Encoder(changed).text(text);
    return decode_episode(changed);
  };
  for (size_t size = 0; size < fields.size(); ++size) EXPECT_FALSE(with_fields(fields.substr(0, size))) << size;
  EXPECT_TRUE(with_fields(std::string(fields) + "a later version's fields"));
}

TEST(Episode, AnyThatDecodesCanBeShown) {
  const Buffer content = encode_episode(example_episode());
  size_t shown = 0;
  for (size_t at = 0; at < content.size(); ++at) {
    Buffer damaged = content;
    damaged[at] ^= 0x5b;
    const auto episode = decode_episode(damaged);
    if (!episode) continue;
    Sink out;
    write_episode_summary(out, *episode, {});
    write_episode_details(out, *episode);
    EXPECT_EQ(out.text().find('\x1b'), std::string::npos);
    ++shown;
  }
  EXPECT_GT(shown, 100U);
}

TEST(Episode, SummarySaysWhoGrewAndWhoStalled) {
  Sink out;
  write_episode_summary(out, example_episode(), find_reclaim(reclaiming_profile()));
  for (const std::string_view line : {
           "# Trigger: oom: oom:mark_victim in \\x1b[2J\n#          at 1970-01-02 00:00:00 UTC (sample time 5.0000",
           "in the last 10.0 s: tasks stalled on memory for 250 ms, 1 OOM kill\n",
           "# Cgroups: /a/db: 90.0 MB used, 100.0 MB limit",
           "in 11.0 s: +90.0 MB, at a limit 7 times, stalled for 250 ms\n# Largest: steady",
           "# Grew:    in the last 12.0 s: hog\\x0a (pid 9) +60.0 MB to 80.0 MB\n# Gone:    victim (pid 7)",
           "hog (pid 9) in /a/db: 300 ms in direct reclaim (30 samples), 50 ms in reclaim at a cgroup's limit",
           "web (pid 4) in /a/db: 20 ms in direct compaction (2 samples)\n#          cgroup /a/db: 300 ms",
           "in the background: 400 ms in kswapd (40 samples), 10 ms in kcompactd (1 sample)\n",
       }) {
    EXPECT_TRUE(contains(out.text(), line));
  }
}

TEST(Reclaim, LeavesOutKernelThreadsRequestsAndUserFunctions) {
  const Reclaim reclaim = find_reclaim(reclaiming_profile());
  ASSERT_EQ(reclaim.processes.size(), 2U);
  ASSERT_EQ(reclaim.cgroups.size(), 1U);
  EXPECT_EQ(reclaim.cgroups[0].total.samples, 37U);
  Sink out;
  JsonWriter json(out);
  write_episode_json(json.begin_object(), {}, reclaim);
  json.end_object();
  EXPECT_TRUE(contains(out.text(), R"("cgroup_reclaim":{"samples":5,"cpu_ns":50000000})"));
}

TEST(Reclaim, CountsEachMomentOnce) {
  ProfileBuilder builder;
  for (u32 event = 0; event < 4; ++event) builder.add("try_to_free_pages@k", 1U << event, {.event = event});
  Profile profile = on_cpu_clock(builder.profile);
  EXPECT_EQ(find_reclaim(profile).by_kind[0].samples, 1U);
  for (u32 event = 0; const char* cgroup : {"/a/b", "/a", "/ab", "/a"}) profile.events[event++].cgroup = cgroup;
  EXPECT_EQ(find_reclaim(profile).by_kind[0].samples, 2U + 4U);
}

TEST(Reclaim, GivesCyclesAndNoTimeWithoutAClock) {
  Profile profile = reclaiming_profile();
  Attr& attr = profile.events[0].attr;
  attr.type = PERF_TYPE_HARDWARE;
  attr.freq = 1;
  attr.sample_freq = 50;
  const Reclaim reclaim = find_reclaim(profile);
  Sink out;
  write_episode_summary(out, example_episode(), reclaim);
  EXPECT_TRUE(contains(out.text(), "300,000,000 cycles in direct reclaim (30 samples)"));
  Sink text;
  JsonWriter json(text);
  write_episode_json(json.begin_object(), {}, reclaim);
  EXPECT_TRUE(contains(text.text(), R"("cgroup_reclaim":{"samples":5,"cpu_ns":null,"cycles":50000000})"));
}

TEST(Reclaim, IsUnknownRatherThanNoneWithoutKernelStacks) {
  for (void (*spoil)(Profile&) : std::initializer_list<void (*)(Profile&)>{
           [](Profile& profile) { profile.kernel_hidden = true; },
           [](Profile& profile) { profile.events[0].attr.sample_type = 0; },
           [](Profile& profile) { profile.events[0].attr.exclude_kernel = 1; },
           [](Profile& profile) { profile.events[0].attr.config = PERF_COUNT_SW_PAGE_FAULTS; },
           [](Profile& profile) {
             for (Profile::Function& function : profile.functions) function.symbol.clear();
           }}) {
    Profile profile = reclaiming_profile();
    spoil(profile);
    EXPECT_NE(find_reclaim(profile).unknown_because, "");
  }
}

}  // namespace
}  // namespace prof
