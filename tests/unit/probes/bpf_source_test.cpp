#include "probes/bpf_source.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/units.h"
#include "events/opener.h"
#include "session/sampling_plan.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

// Gives the word at its first parameter, the thread's sp, own tid and thread pointer, and then as many more words as
// its second parameter says.
struct BpfCounterProbe : SampleProbe {
  void write_bpf(BpfRoutine& code) const override {
    using namespace bpf;
    const Label end = code.label();
    code.load(U64, R7, BpfRoutine::parameter(0));
    code.read(U64, R0, R7, 0, end);
    code.push(R0, end);
    for (const auto field : {&ProbedThread::sp, &ProbedThread::own_tid, &ProbedThread::thread_pointer}) {
      code.load(U64, R0, BpfRoutine::thread(field));
      code.push(R0, end);
    }
    code.load(U64, R0, BpfRoutine::parameter(1));
    code.add(R0, 4);
    code.store(U32, BpfRoutine::count(), R0);
    code.bind(end);
  }
};

// A child counts in a word of its stack, so each sample's copy says what the probe must find. It makes system calls, so
// that many samples are in the kernel. When told to, it leaves the counting to a child of its own.
class BpfSourceTest : public testing::Test {
 protected:
  [[gnu::noinline, gnu::no_sanitize_address]] void start_counting() {
    volatile u64 counter = 0;
    counter_ = reinterpret_cast<u64>(&counter);
    child_ = ::fork();
    if (child_ != 0) return;
    // It calls nothing that ASan instruments, since that can have frames larger than the copy.
    auto* const told = reinterpret_cast<u32*>(page_.bytes().data());
    for (;;) {
      counter = counter + 1;
      ::syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
      if (__atomic_exchange_n(told, 0, __ATOMIC_SEQ_CST) == 1 && ::fork() != 0) ::pause();
    }
  }

  void SetUp() override {
    start_counting();
    ASSERT_GT(child_, 0);
    target_ = must(resolve_target({.pids = {child_}}, std::nullopt, roots_));
    EventSpec clock{.name = "cpu-clock", .levels_given = true};
    clock.attr = {.type = PERF_TYPE_SOFTWARE, .size = kStoredAttrSize, .config = PERF_COUNT_SW_CPU_CLOCK};
    const SamplingPlan plan = plan_sampling({clock}, {.frequency = 4000, .stack_copy_bytes = 1024}, target_, false);
    Result<EventSet> opened = open_events(must(plan_events(plan.specs, target_, {plan.rings})), *kernel_, roots_);
    if (!opened) GTEST_SKIP() << opened.error().message;
    events_.emplace(std::move(*opened));
    const auto source = BpfSource::open({*events_, target_, probes_, roots_, nullptr, [] {}});
    if (!source || !read_task_layout()) GTEST_SKIP() << "needs BPF and the kernel's BTF";
    source->stop();
    probes_.add_source(source);
  }

  void TearDown() override {
    probes_.remove_sources();
    if (child_ <= 0) return;
    ::kill(child_, SIGKILL);
    ::waitpid(child_, nullptr, 0);
  }

  std::atomic_ref<u32> shared() { return std::atomic_ref(*reinterpret_cast<u32*>(page_.bytes().data())); }

  // Samples until there are that many of processes other than `except`.
  std::vector<Sample> take_samples(size_t least, int except = 0) {
    records_.clear();
    records_.reserve(size_t{32} << 20);
    std::vector<Sample> samples;
    must(events_->enable());
    while (samples.size() < least) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      const size_t before = records_.size();
      for (OpenRing& open : events_->rings()) open.ring.drain_into(records_);
      for (const Record record : Records(Bytes(records_).subspan(before))) {
        Sample sample;
        if (record.type() == PERF_RECORD_SAMPLE && parse_sample(events_->events()[0].spec.attr, record, sample) &&
            sample.pid != static_cast<u32>(except) && !sample.user_stack.empty()) {
          samples.push_back(sample);
        }
      }
    }
    must(events_->disable());
    return samples;
  }

  void expect_words_of(const Sample& sample, const std::vector<u64>& words) const {
    ASSERT_LE(counter_ - words.at(1) + sizeof(u64), sample.user_stack.size());
    EXPECT_EQ(words[0], load<u64>(&sample.user_stack[counter_ - words[1]]));
    EXPECT_EQ(words.at(2), sample.tid);
    EXPECT_EQ(words.at(3), reinterpret_cast<u64>(__builtin_thread_pointer()));
  }

  const Roots roots_{};
  const std::unique_ptr<Kernel> kernel_ = make_running_kernel();
  const MemoryMap page_ = must(MemoryMap::map(page_size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS));
  int child_ = 0;
  u64 counter_ = 0;
  Target target_;
  std::optional<EventSet> events_;
  Buffer records_;
  BpfCounterProbe probe_;
  SampleProbes probes_;
};

TEST_F(BpfSourceTest, EverySampleGetsItsOwnWords) {
  size_t heard = 0;
  const auto process = probes_.watch(probe_, child_, {counter_}, [&](const ProbedThread&, auto&) { ++heard; });
  const std::vector<Sample> samples = take_samples(300);
  std::vector<u64> words;
  for (const Sample& sample : samples) {
    ASSERT_EQ(process->words_of(sample, words), std::nullopt);
    expect_words_of(sample, words);
  }
  EXPECT_GE(heard, samples.size());
  EXPECT_GT(std::ranges::count(samples, PERF_RECORD_MISC_KERNEL, &Sample::cpu_mode), 0);
}

TEST_F(BpfSourceTest, SamplesAfterTheProgramHasEndedGetNoWords) {
  const auto process = probes_.watch(probe_, child_, {counter_});
  std::vector<u64> words;
  ASSERT_EQ(process->words_of(take_samples(10).back(), words), std::nullopt);
  probes_.end_process(child_);
  const u64 ended_ns = monotonic_ns();
  for (const Sample& sample : take_samples(50)) {
    if (sample.time_ns < ended_ns) continue;
    EXPECT_EQ(process->words_of(sample, words), ProbeMiss::NotTaken);
  }
}

TEST_F(BpfSourceTest, AForkedChildIsReadBeforeItIsKnown) {
  const auto parent = probes_.watch(probe_, child_, {counter_});
  shared() = 1;
  const std::vector<Sample> samples = take_samples(50, child_);
  const auto worker = probes_.watch(probe_, samples[0].pid, {counter_});
  std::vector<u64> words;
  for (const Sample& sample : samples) {
    ASSERT_EQ(worker->words_of(sample, words), std::nullopt);
    // A page that the child has yet to touch may not be mapped.
    if (&sample == &samples.back()) expect_words_of(sample, words);
  }
}

TEST_F(BpfSourceTest, AFullRingCostsSamplesOnlyTheirWords) {
  const auto process = probes_.watch(probe_, child_, {counter_});
  process->set_parameters({counter_, kMostProbeWords - 4});
  // More than the largest ring holds, which nothing empties meanwhile.
  const std::vector<Sample> samples = take_samples(std::min<size_t>(100 * target_.cpus.size() + 300, 2000));
  size_t overflowed = 0;
  std::vector<u64> words;
  for (const Sample& sample : samples) {
    const std::optional<ProbeMiss> miss = process->words_of(sample, words);
    overflowed += miss == ProbeMiss::Overflow;
    if (miss == ProbeMiss::Overflow) continue;
    ASSERT_EQ(words.size(), kMostProbeWords);
    expect_words_of(sample, words);
  }
  EXPECT_GT(overflowed, 0U);
  EXPECT_LT(overflowed, samples.size());
}

// As kernels before 6.3 give them.
TEST(SampleProbes, AnEarlyCaptureGoesOnlyToTheNextSampleOfItsThread) {
  struct AnySource : ProbeSource {
    bool turn_on(const SampleProbe&, u32, const ProbeParameters&) override { return true; }
    void turn_off(const SampleProbe&, u32) override {}
    void catch_up(const Sample&) override {}
  };
  const BpfCounterProbe probe{};
  SampleProbes probes;
  probes.add_source(std::make_shared<AnySource>());
  const auto process = probes.watch(probe, 7, {});
  probes.deliver(probe, {.pid = 7, .tid = 8, .pc = 0x40}, {1000, true}, {42});
  std::vector<u64> words;
  const auto ask = [&](u32 tid, u64 time_ns, u64 ip) {
    return process->words_of({{.pid = 7, .tid = tid, .time_ns = time_ns}, PERF_RECORD_MISC_USER, ip}, words);
  };
  EXPECT_EQ(ask(9, 1010, 0x40), ProbeMiss::NotTaken);
  EXPECT_EQ(ask(8, 990, 0x40), ProbeMiss::NotTaken);
  EXPECT_EQ(ask(8, 1010, 0x44), ProbeMiss::NotTaken);
  EXPECT_EQ(ask(8, 1010, 0x40), std::nullopt);
  EXPECT_EQ(words, std::vector<u64>{42});
  EXPECT_EQ(ask(8, 2010, 0x40), ProbeMiss::NotTaken);
}

}  // namespace
}  // namespace prof
