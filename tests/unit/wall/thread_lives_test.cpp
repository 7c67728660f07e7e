#include "wall/thread_lives.h"

#include <gtest/gtest.h>

#include <random>

#include "profile/thread_states.h"
#include "unit/support/profile_builder.h"

namespace prof {
namespace {

using LifeKind = LifeEvent::Kind;

LifeEvent life_event(u64 time_ns, LifeKind kind, u32 tid = 7, u32 cpu = 0) {
  return {.time_ns = time_ns, .pid = 7, .tid = tid, .cpu = cpu, .parent = 7, .kind = kind};
}

// "tid:state:from-to ...", of a recording from 0 to 100.
std::string spells_of(const std::vector<LifeEvent>& events, std::vector<SwitchGaps::Gap> gaps = {},
                      std::optional<u64> seen_blocked_ns = std::nullopt) {
  std::map<u32, std::string> texts;
  ThreadLives lives({{}}, SwitchGaps(std::move(gaps)), 0, [&](const Spell& spell) {
    texts[spell.tid] += fmt::format("{}:{}:{}-{} ", spell.tid, state_name(spell.state), spell.from_ns, spell.to_ns);
  });
  if (seen_blocked_ns) lives.add_present({.pid = 7, .tid = 7, .state = ThreadState::Blocked}, *seen_blocked_ns);
  for (const LifeEvent& event : events) lives.add(event);
  lives.finish(100, false, [](u32, u32) { return true; });
  std::string all;
  for (const auto& [tid, text] : texts) all += text;
  return all;
}

TEST(ThreadLives, RunFromBirthToExit) {
  using enum LifeEvent::Kind;
  EXPECT_EQ(spells_of({life_event(1, Born), life_event(3, Resumed), life_event(5, Blocked),
                       life_event(20, Resumed, 7, 1), life_event(30, Exited, 7, 1), life_event(31, Blocked, 7, 1)}),
            "7:runnable:1-3 7:running:3-5 7:blocked:5-20 7:running:20-30 7:running:30-31 ");
}

TEST(ThreadLives, TrustProcfsOnlyIfTheThreadHadNotWokenYet) {
  const std::vector events{life_event(10, LifeKind::Resumed)};
  EXPECT_EQ(spells_of(events, {}, 5), "7:blocked:0-10 7:running:10-100 ");
  EXPECT_EQ(spells_of(events, {}, 15), "7:unknown:0-10 7:running:10-100 ");
}

TEST(ThreadLives, TheLastWakeUpStartsTheWaitForACpu) {
  using enum LifeEvent::Kind;
  const std::vector events{life_event(1, Resumed),  life_event(3, Woken),   life_event(5, Blocked),
                           life_event(10, Woken),   life_event(20, Woken),  life_event(21, Woken, 8),
                           life_event(30, Resumed), life_event(40, Blocked)};
  EXPECT_EQ(spells_of(events), "7:running:1-5 7:blocked:5-20 7:runnable:20-30 7:running:30-40 7:blocked:40-100 ");
  EXPECT_EQ(spells_of(events, {{1, 12, 14}}),
            "7:running:1-5 7:blocked:5-12 7:unknown:12-20 7:unknown:20-30 7:running:30-40 7:blocked:40-100 ");
  EXPECT_EQ(spells_of({life_event(10, Woken)}, {}, 5), "7:blocked:0-10 7:runnable:10-100 ");
  EXPECT_EQ(spells_of({life_event(10, Woken)}, {}, 15), "7:blocked:0-100 ");
}

TEST(ThreadLives, AGapEndsWaitsEverywhereAndRunsOnItsCpu) {
  using enum LifeEvent::Kind;
  EXPECT_EQ(
      spells_of({life_event(1, Blocked), life_event(2, Resumed, 8), life_event(90, Resumed, 7, 1)}, {{1, 40, 50}}),
      "7:blocked:1-40 7:unknown:40-90 7:running:90-100 8:running:2-100 ");
}

TEST(ThreadLives, AThreadThatExecsGoesOnUnderTheFirstId) {
  using enum LifeEvent::Kind;
  EXPECT_EQ(spells_of({life_event(1, Resumed, 8, 1), life_event(2, Resumed), life_event(5, Exited),
                       life_event(6, Sampled, 8, 1), life_event(7, Exec, 7, 1)}),
            "7:running:2-5 7:running:7-100 8:running:1-6 ");
}

// Runs of records are dropped from each CPU, and reported as the kernel would.
TEST(ThreadLives, NoLossGivesAWrongState) {
  constexpr u32 kThreads = 4;
  constexpr u64 kEnd = 600;
  for (u32 seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<std::vector<ThreadState>> truth(kThreads + 1, std::vector(kEnd, ThreadState::Blocked));
    struct Cpu {
      u32 tid = 0;
      u64 last_ns = 0;
      u32 lost = 0;
      u32 to_lose = 0;
    } cpus[2];
    std::vector<LifeEvent> kept;
    std::vector<SwitchGaps::Gap> gaps;
    for (u64 now = 1; now < kEnd; ++now) {
      const u32 number = random() % 2;
      Cpu& cpu = cpus[number];
      LifeEvent event = life_event(now, random() % 2 ? LifeKind::Blocked : LifeKind::Preempted, cpu.tid, number);
      if (cpu.tid == 0) event = life_event(now, LifeKind::Resumed, 1 + random() % kThreads, number);
      if (event.tid == cpus[1 - number].tid) continue;
      const bool resumed = cpu.tid == 0;
      cpu.tid = resumed ? event.tid : 0;
      std::fill(truth[event.tid].begin() + static_cast<long>(now), truth[event.tid].end(),
                resumed                           ? ThreadState::Running
                : event.kind == LifeKind::Blocked ? ThreadState::Blocked
                                                  : ThreadState::Runnable);
      if (cpu.lost == 0 && cpu.to_lose == 0 && now < kEnd - 100 && random() % 40 == 0)
        cpu.to_lose = static_cast<u32>(2 + random() % 5);
      if (cpu.to_lose != 0) {
        --cpu.to_lose;
        ++cpu.lost;
        continue;
      }
      if (std::exchange(cpu.lost, 0) != 0) gaps.push_back({number, cpu.last_ns, now});
      cpu.last_ns = now;
      kept.push_back(event);
    }
    u64 known_ns = 0;
    std::map<u32, u64> ends;
    ThreadLives lives({{}}, SwitchGaps(gaps), 0, [&](const Spell& spell) {
      ASSERT_EQ(ends.try_emplace(spell.tid, spell.from_ns).first->second, spell.from_ns) << seed;
      ends[spell.tid] = spell.to_ns;
      if (spell.state == ThreadState::Unknown) return;
      for (u64 at = spell.from_ns; at < spell.to_ns; ++at, ++known_ns)
        ASSERT_EQ(truth[spell.tid][at], spell.state) << seed;
    });
    for (const LifeEvent& event : kept) lives.add(event);
    lives.finish(kEnd, false, [](u32, u32) { return true; });
    EXPECT_GT(known_ns, kEnd) << seed;
  }
}

TEST(ThreadStates, TheInnermostKernelFrameThatTellsDecides) {
  const auto cause = [](std::string_view stack) {
    ProfileBuilder builder;
    builder.add(stack, 1);
    return cause_of_wait(builder.profile, builder.profile.entries[0].stack);
  };
  EXPECT_EQ(cause("schedule@k __futex_wait@k main"), ThreadState::Lock);
  EXPECT_EQ(cause("schedule@k rwsem_down_write_slowpath@k ext4_buffered_write_iter@k main"), ThreadState::Lock);
  EXPECT_EQ(cause("schedule@k jbd2_log_wait_commit@k main"), ThreadState::Disk);
  EXPECT_EQ(cause("schedule@k schedule_hrtimeout_range@k ep_poll@k main"), ThreadState::Network);
  EXPECT_EQ(cause("schedule@k do_wait@k futex_in_user_code"), ThreadState::Other);
  EXPECT_EQ(cause("0x10@k main"), ThreadState::Blocked);
  EXPECT_EQ(cause("do_task_dead@k do_exit@k"), std::nullopt);
}

}  // namespace
}  // namespace prof
