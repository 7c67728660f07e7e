#include "quality/quality.h"

#include <set>

#include "base/notice.h"
#include "profile/stack_roots.h"
#include "unit/support/profile_builder.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

// The binary "none" is outside any mapping. With an `end`, the last stack has it and the others are whole.
Profile with_chains(std::initializer_list<std::pair<const char*, u64>> stacks, std::optional<StackEnd> end = {}) {
  ProfileBuilder builder;
  for (const auto& [stack, samples] : stacks) builder.add(stack, samples);
  Profile& profile = builder.profile;
  profile.events[0].attr.sample_type = PERF_SAMPLE_CALLCHAIN;
  for (Profile::Binary& binary : profile.images) {
    if (binary.name == "none") binary.image.kind = Image::Kind::Unmapped;
  }
  if (end) {
    profile.events[0].attr.sample_stack_user = 8192;
    for (Profile::Stack& stack : profile.stacks) stack.end = StackEnd::Root;
    profile.stacks.back().end = *end;
  }
  judge_walked_stacks(profile);
  return profile;
}

Quality quality_of(const Profile& profile) { return assess_quality(profile, profile.events[0].total.samples); }

TEST(Quality, MentionsClosedMappingsOnlyIfSamplesSuffer) {
  for (const bool suffers : {false, true}) {
    Profile profile = with_chains({{suffers ? "0x41@none" : "f main", 200}});
    for (Profile::Binary& binary : profile.images) {
      if (binary.name == "none") binary.problem = NameProblem::Unmapped;
    }
    const u32 pid = profile.threads[0].pid;
    for (const u32 closed : {pid, pid + 1})
      profile.notices.push_back(make_notice(NoticeKind::ClosedMappings, {closed, "init", 0, true}));
    EXPECT_EQ(quality_of(profile).warnings.size(), suffers ? 1U : 0U);
  }
}

TEST(Quality, AdvisesLargerRingsForUnmappedCodeOnlyIfTheyWouldHelp) {
  Profile profile = with_chains({{"0x41@none", 200}});
  for (Profile::Binary& binary : profile.images) binary.problem = NameProblem::Unmapped;
  const auto advises = [&](const Losses& lost, std::string_view words) {
    profile.lost = lost;
    const std::vector<Shortfall> found = quality_of(profile).shortfalls;
    EXPECT_EQ(std::ranges::count(found, "unmapped", &Shortfall::cause), 1);
    return std::ranges::any_of(found, [&](const Shortfall& one) { return bool{contains(one.notice.remedy, words)}; });
  };
  EXPECT_FALSE(advises({}, "(-m)"));
  EXPECT_FALSE(advises({}, "lost records"));
  EXPECT_TRUE(advises({.side_band = 1}, "lost records"));
  EXPECT_TRUE(advises({.side_band = 1}, "(-m)"));
  EXPECT_FALSE(advises({.side_band = 1, .rings_shrunk = true}, "(-m)"));
  EXPECT_TRUE(advises({.side_band = 1, .rings_shrunk = true}, "ulimit -l"));
}

TEST(Quality, SuggestsFramePointersWhereGeneratedCodeWasInDoubt) {
  Profile profile = with_chains({{"f@jit", 200}}, StackEnd::NoRule);
  for (Profile::Binary& binary : profile.images) binary.image.kind = Image::Kind::Anonymous;
  EXPECT_TRUE(quality_of(profile).shortfalls.at(0).notice.remedy.starts_with("--call-graph fp"));
}

TEST(Quality, JudgesTheKernelsWalk) {
  const std::map<std::string, StackEnd> cases = {
      {"f main", StackEnd::Root},
      {"f main 0x41@none", StackEnd::Root},
      {"f start_thread@libc.so.6", StackEnd::Root},
      {"f clone3@libc.so.6", StackEnd::Root},
      {"f@k kthread@k ret_from_fork_asm@k", StackEnd::Root},
      {"f 0x41@none main", StackEnd::NoCode},
      {"f g", StackEnd::NoRule},
      {"0x10", StackEnd::NoRule},
      {"f@k clone3@libc.so.6", StackEnd::NoRule},
      {"f@k ret_from_fork@k g", StackEnd::NoRule},
      {"do_exit@k do_syscall_64@k", StackEnd::NoStack},
      {"f 0x10@libc.so.6", StackEnd::Unchecked},
  };
  for (const auto& [stack, end] : cases) EXPECT_EQ(with_chains({{stack.c_str(), 1}}).stacks[0].end, end) << stack;
}

TEST(Quality, StraysAndTheClockAreNoShortfalls) {
  Profile profile = with_chains({{"f main 0x9@libc.so.6 _start", 996}, {"0x10@ld-linux.so", 4}}, StackEnd::NoRule);
  profile.notices.push_back(make_notice(NoticeKind::ClockFallback, {"cycles"}));
  const Quality quality = quality_of(profile);
  EXPECT_EQ(summarize(quality),
            "1,000 samples (margin 3.1 points), none lost; 99.6% whole stacks; 99.6% named; user and kernel; "
            "cpu-clock in place of cycles");
  EXPECT_TRUE(quality.shortfalls.empty() && quality.warnings.empty());
}

TEST(Quality, EachEndHasItsOwnCauseAndNamesWhereItStopped) {
  std::set<std::string> remedies;
  for (const StackEnd end : {StackEnd::CopyTooShort, StackEnd::NoRule, StackEnd::NoFile, StackEnd::NoCode,
                             StackEnd::NoStack, StackEnd::TooDeep}) {
    const Quality quality = quality_of(with_chains({{"f main", 150}, {"f g@libz", 50}}, end));
    ASSERT_EQ(quality.shortfalls.size(), 1U);
    EXPECT_TRUE(contains(quality.shortfalls[0].notice.message, "25.0% of stacks are cut in libz: "));
    EXPECT_TRUE(remedies.insert(quality.shortfalls[0].notice.remedy).second);
  }
  const Quality walked = quality_of(with_chains({{"f g@libz 0x41@none", 60}, {"f", 40}, {"f 0x9@libc.so.6", 100}}));
  ASSERT_EQ(walked.shortfalls.size(), 2U);
  EXPECT_EQ(walked.shortfalls[0].notice.message,
            "30.0% of stacks are cut in libz: the chain of frame pointers breaks there");
  EXPECT_TRUE(walked.shortfalls[1].notice.message.starts_with("20.0% of stacks are cut in "));
  EXPECT_TRUE(contains(summarize(walked), "0% whole stacks, 50.0% possibly whole but ending in unnamed code (by"));
}

TEST(Quality, EachNameProblemHasItsRemedy) {
  const std::map<NameProblem, std::string> cases = {
      {NameProblem::None, "debug package"},       {NameProblem::FileMissing, "--symfs"},
      {NameProblem::FileDiffers, "--symfs"},      {NameProblem::Unreadable, "--symfs"},
      {NameProblem::Stripped, "DEBUGINFOD_URLS"}, {NameProblem::KernelRestricted, "kptr_restrict"},
      {NameProblem::OtherKernel, "machine"},      {NameProblem::NoJitMap, "--perf-basic-prof"},
      {NameProblem::Unmapped, "in the guest"}};
  std::set<std::string_view> causes;
  for (const auto& [problem, remedy] : cases) {
    Profile profile = with_chains({{"0x10@lib 0x20@lib main@node", 100}, {"f@node main@node", 100}});
    profile.images[0].problem = problem;
    profile.images[0].image.pid = 1;
    const Quality quality = quality_of(profile);
    ASSERT_EQ(quality.shortfalls.size(), 1U);
    EXPECT_TRUE(contains(quality.shortfalls[0].notice.message, "50.0% of samples have no name in lib: "));
    EXPECT_TRUE(contains(quality.shortfalls[0].notice.remedy, remedy));
    EXPECT_TRUE(causes.insert(quality.shortfalls[0].cause).second);
  }
}

TEST(Quality, NamesEveryBinaryThatCostsOverAFewPercentOfNames) {
  const Profile profile = with_chains(
      {{"f main", 520}, {"0x10@big main", 400}, {"0x10@small main", 40}, {"0x10@a main", 25}, {"0x10@b main", 15}});
  std::vector<std::string> found;
  for (const Shortfall& one : quality_of(profile).shortfalls)
    found.push_back(one.notice.message.substr(0, one.notice.message.find(':')));
  EXPECT_EQ(found,
            (std::vector<std::string>{"40.0% of samples have no name in big", "4.0% of samples have no name, 2.5% in a",
                                      "4.0% of samples have no name in small"}));
}

TEST(Quality, ALabelIsNoNameEvenForACaller) {
  Profile profile = with_chains({{"memcpy@libc.so.6 label main", 100}});
  profile.functions[1].labelled = true;
  const Quality quality = quality_of(profile);
  ASSERT_EQ(quality.shortfalls.size(), 1U);
  EXPECT_EQ(quality.shortfalls[0].kind, "unnamed_callers");
  EXPECT_EQ(quality.shortfalls[0].binary, "app");
  EXPECT_EQ(quality.named, 100U);
}

TEST(Quality, OneLongWaitIsEnoughForAWarning) {
  Profile profile = with_chains({{"f main", 1000}, {"pause@libc.so.6", 1}}, StackEnd::Asleep);
  profile.events[0].wall = true;
  profile.entries[1].weight.period = 90'000;
  profile.events[0].total.period = 100'000;
  EXPECT_TRUE(quality_of(profile).shortfalls.empty());
  profile.entries[1].state = ThreadState::Sleep;
  const Quality quality = assess_quality(profile, 3000);
  EXPECT_TRUE(summarize(quality).starts_with("3,000 samples, none lost; 10.0% whole stacks;"));
  EXPECT_TRUE(
      quality.shortfalls.at(0).notice.message.starts_with("by wall time, 90.0% of stacks are cut in libc.so.6"));
}

TEST(Quality, AddsPeriodsOnlyOfLikeEvents) {
  Profile profile = ProfileBuilder().add("f", 100).add("0x10", 100, {.event = 1}).profile;
  profile.events[0].total.period = profile.entries[0].weight.period = 9 * profile.entries[1].weight.period;
  EXPECT_TRUE(contains(summarize(quality_of(profile)), "90.0% named"));
  profile.events[1].name = "page-faults";
  EXPECT_TRUE(contains(summarize(quality_of(profile)), "50.0% named"));
}

TEST(Quality, SaysOnceThatTheKernelWasHidden) {
  Profile profile = with_chains({{"f main", 100}});
  profile.kernel_hidden = true;
  profile.notices = {{"any words", "be root", NoticeKind::KernelHidden}, {"other"}};
  const Quality quality = quality_of(profile);
  ASSERT_EQ(quality.shortfalls.size(), 1U);
  EXPECT_EQ(quality.shortfalls[0].notice.remedy, "be root");
  EXPECT_EQ(quality.warnings, std::vector<Notice>{{"other"}});
}

}  // namespace
}  // namespace prof
