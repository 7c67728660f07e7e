#include "probes/prompt_source.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/file.h"
#include "events/catalog.h"
#include "events/opener.h"
#include "probes/stillness.h"
#include "session/sampling_plan.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

TEST(Stillness, NeedsTheCpuOrALog) {
  EXPECT_EQ(judge_stillness({.sample_ns = 100}), Stillness::No);
  EXPECT_EQ(judge_stillness({.sample_ns = 100, .is_of_switch = true}), Stillness::No);
  EXPECT_EQ(judge_stillness({.sample_ns = 100, .has_held_cpu = true}), Stillness::IfStillQueuedHere);
  EXPECT_TRUE((Turns{7, 4}.is_one_prompt_turn_after({7, 3})));
  EXPECT_FALSE((Turns{8, 4}.is_one_prompt_turn_after({7, 3})));
  EXPECT_FALSE((Turns{7, 5}.is_one_prompt_turn_after({7, 3})));
  EXPECT_FALSE(Turns().is_one_prompt_turn_after({}));
}

TEST(Stillness, ALogMustEndWithTheSampledRun) {
  const auto judge = [](std::optional<LastRun> run, bool has_held_cpu, bool is_of_switch = false) {
    return judge_stillness({100, is_of_switch, has_held_cpu, true, run, 10});
  };
  EXPECT_EQ(judge(LastRun{50, 105, true}, true), Stillness::Yes);
  EXPECT_EQ(judge(LastRun{50, 105, false}, false, true), Stillness::Yes);
  EXPECT_EQ(judge(LastRun{50, 105, true}, false), Stillness::IfStackIsUnchanged);
  EXPECT_EQ(judge(LastRun{50, 111, true}, false), Stillness::No);
  EXPECT_EQ(judge(LastRun{50, 105, false}, false), Stillness::No);
  EXPECT_EQ(judge(LastRun{0, 105, true}, false, true), Stillness::No);
  // It is running on another CPU, or has done so.
  EXPECT_EQ(judge(std::nullopt, true), Stillness::No);
  EXPECT_EQ(judge(LastRun{103, 105, true}, true), Stillness::No);
}

TEST(Stillness, AnEarlySwitchProvesNothingWhereThreadsOftenRunOn) {
  const auto after = [](u64 exit_ns, bool has_held_cpu) {
    ExitTimes times;
    for (int sample = 0; sample < 200; ++sample)
      times.learn({100, false, has_held_cpu, true, LastRun{50, 100 + exit_ns, true}});
    return times.longest_ns();
  };
  EXPECT_NEAR(static_cast<double>(after(3000, true)), 12'000, 100);
  EXPECT_GT(after(3000, false), 3000U);
  EXPECT_EQ(after(900'000, false), 0U);
}

// Reads the word at its parameter.
struct CounterProbe : SampleProbe {
  void write_bpf(BpfRoutine& /*routine*/) const override {}
  bool can_read() const override { return true; }
  void read(const ProbedThread& thread, const ProbeParameters& parameters, const TargetMemory& memory,
            std::vector<u64>& words) const override {
    if (dawdles && thread.sp != 0) std::this_thread::sleep_for(std::chrono::microseconds(300));
    words = {memory.read<u64>(parameters[0]).value_or(0), thread.sp, thread.own_tid};
  }
  bool dawdles = false;
};

// A child counts in a word of its stack, so each sample's copy says what the probe must find. The word lies beyond the
// part of the stack that the reader compares.
class PromptSourceTest : public testing::Test {
 protected:
  [[gnu::noinline, gnu::no_sanitize_address]] void start_counting() {
    volatile u64 frame[256] = {};
    counter_ = reinterpret_cast<u64>(&frame[255]);
    child_ = ::fork();
    if (child_ == 0) ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (child_ == 0) frame[255] = frame[255] + 1;
  }

  void SetUp() override {
    start_counting();
    ASSERT_GT(child_, 0);
    const Target target = must(resolve_target({.pids = {child_}}, std::nullopt, roots_));
    EventSpec clock{.name = "cpu-clock:u", .levels_given = true};
    clock.attr = {.type = PERF_TYPE_SOFTWARE, .size = kStoredAttrSize, .config = PERF_COUNT_SW_CPU_CLOCK};
    clock.attr.exclude_kernel = clock.attr.exclude_hv = 1;
    const SamplingPlan plan = plan_sampling({clock}, {.frequency = 999, .stack_copy_bytes = 4096}, target, false);
    Result<EventSet> opened = open_events(must(plan_events(plan.specs, target, {plan.rings})), *kernel_, roots_);
    if (!opened) GTEST_SKIP() << opened.error().message;
    events_.emplace(std::move(*opened));
    std::vector<RecordedEvent> recorded;
    for (const OpenEvent& event : events_->events()) {
      recorded.push_back({event.spec.attr});
      for (const Counter& counter : event.counters) recorded.back().ids.push_back(counter.id);
    }
    table_ = EventTable(std::move(recorded));
    probes_.add_source(make_prompt_source(probes_, *events_, kSampleRings, table_, *kernel_, roots_));
    must(events_->start());
  }

  void TearDown() override {
    probes_.remove_sources();
    if (child_ <= 0) return;
    ::kill(child_, SIGKILL);
    ::waitpid(child_, nullptr, 0);
  }

  // Checks samples until there have been that many, and that many with words.
  void check_samples(size_t least, size_t least_read) {
    const auto process = probes_.watch(probe_, static_cast<u32>(child_), {counter_});
    size_t samples = 0;
    size_t read = 0;
    Buffer records;
    records.reserve(size_t{8} << 20);
    while (samples < least || read < least_read) {
      ASSERT_LT(samples, 20'000U) << read << " were read";
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      records.clear();
      for (OpenRing& open : events_->rings()) open.ring.drain_into(records);
      for (const Record record : Records(records)) {
        Sample sample;
        std::vector<u64> words;
        if (record.type() != PERF_RECORD_SAMPLE || !parse_sample(table_[0].attr, record, sample)) continue;
        ++samples;
        if (process->words_of(sample, words)) continue;
        ++read;
        ASSERT_LE(counter_ - words.at(1) + sizeof(u64), sample.user_stack.size());
        // An interrupt takes a few instructions to arrive.
        EXPECT_LT(words[0] - load<u64>(&sample.user_stack[counter_ - words[1]]), 50U);
        EXPECT_EQ(words.at(2), static_cast<u64>(child_));
      }
    }
    RecordProperty("read", fmt::format("{} of {}", read, samples));
  }

  size_t own_threads() const { return must(list_directory(roots_.proc + "/self/task")).size(); }

  const Roots roots_{};
  const std::unique_ptr<Kernel> kernel_ = make_running_kernel();
  int child_ = 0;
  u64 counter_ = 0;
  std::optional<EventSet> events_;
  EventTable table_;
  CounterProbe probe_;
  SampleProbes probes_;
};

TEST_F(PromptSourceTest, ReadsTheThreadAsItWasAtTheSample) { check_samples(500, 50); }

TEST_F(PromptSourceTest, GivesNoWordsOnceTheThreadHasRunOn) {
  probe_.dawdles = true;
  check_samples(200, 0);
}

TEST_F(PromptSourceTest, SignalsOnlyWhileAProbeIsOn) {
  const auto is_signalling = [&] {
    return std::ranges::any_of(events_->events().front().counters,
                               [](const Counter& counter) { return ::fcntl(counter.fd.get(), F_GETFL) & O_ASYNC; });
  };
  EXPECT_FALSE(is_signalling());
  const size_t threads = own_threads();
  auto process = probes_.watch(probe_, static_cast<u32>(child_), {counter_});
  while (!is_signalling()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT_GT(own_threads(), threads);
  process.reset();
  for (int wait = 0; wait < 3000 && is_signalling(); ++wait) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_FALSE(is_signalling());
}

}  // namespace
}  // namespace prof
