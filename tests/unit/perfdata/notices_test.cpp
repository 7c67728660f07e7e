#include "base/notice.h"
#include "jit/jit_code.h"
#include "perfdata/attachment.h"
#include "perfdata/older_files.h"
#include "perfdata/survey.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

std::vector<Notice> stored_and_read(std::vector<Notice> notices) {
  return decode_metadata(encode_metadata({.notices = std::move(notices)})).value_or(Metadata()).notices;
}

TEST(Notices, EveryKindHasWordsAndSurvivesAFile) {
  for (u32 number = 1; number <= static_cast<u32>(NoticeKind::TooFewSamples); ++number) {
    if (number == 44) continue;  // no kind has it
    for (const Figure& figure : {Figure(0), Figure(7), Figure("name")}) {
      const Notice notice = make_notice(static_cast<NoticeKind>(number), std::vector(8, figure));
      EXPECT_FALSE(notice.message.empty());
      EXPECT_EQ((notice.message + notice.remedy).find_first_of("{|}"), std::string::npos) << notice.message;
      EXPECT_EQ(stored_and_read({notice}), std::vector{notice});
    }
  }
}

TEST(Notices, FiguresChooseAndFillTheWords) {
  EXPECT_EQ(make_notice(NoticeKind::ClosedMappings, {1, "{0}|", 1200, false}).message,
            "the mappings of process 1 ({0}|) and 1,200 more cannot be read, so that code will have no names");
  EXPECT_EQ(make_notice(NoticeKind::NoWakeUps, {""}).remedy, "leave out --no-wakeups");
  EXPECT_EQ(make_notice(NoticeKind::TriggerUnavailable, {"oom", "gone", ""}).remedy, "");
  EXPECT_EQ(make_notice(NoticeKind::ShortAfterTrigger, {1'240'000'000, 2 * kNsPerSecond, false}).message,
            "this capture holds only 1.2 s of the 2 s after its trigger");
}

TEST(Notices, AReaderUsesItsOwnWordsForAKindThatItKnows) {
  EXPECT_EQ(stored_and_read({{"other words", "", NoticeKind::CpuOffline, {3, "noon"}}}).at(0).message,
            "CPU 3 went offline at noon");
}

TEST(Notices, AnUnknownKindOrOneWithoutItsFiguresKeepsTheRecordersWords) {
  const std::vector<Notice> notices{{"news", "remedy", static_cast<NoticeKind>(9999), {1, "a"}},
                                    {"old words", "old remedy", NoticeKind::CpuOffline}};
  EXPECT_EQ(stored_and_read(notices), notices);
}

TEST(Notices, ThoseOfJitCodeAreStoredAsValues) {
  const JitCode code{.notices = {make_notice(NoticeKind::JitFileUnused, {"/tmp/perf-7.map", 7, "it is a link", ""})}};
  std::vector<Attachment> attachments;
  attach_jit_code(code, attachments);
  EXPECT_EQ(decode_jit_code(attachments.at(0).content, attachments), code);
  EXPECT_EQ(decode_jit_code(attachments.at(0).content).value_or(JitCode()).notices.at(0).message,
            code.notices[0].message);
}

TEST(OlderFiles, WarningsKeepTheirWordsAndGetTheirKinds) {
  const std::pair<std::string, NoticeKind> cases[] = {
      {"kernel time is not shown: only user space is measured", NoticeKind::KernelHidden},
      {"waits are timed but have no stacks or causes, and time in the kernel has no stacks: this user may not sample "
       "it",
       NoticeKind::StacklessWaits},
      {"this machine cannot sample cycles, so cpu-clock is sampled instead", NoticeKind::ClockFallback},
      {"the mappings of process 1 (init) cannot be read, so that code will have no names", NoticeKind::ClosedMappings},
      {"wake-ups are not recorded, so the wait for a CPU after one counts as part of the wait before it",
       NoticeKind::NoWakeUps},
      {"ring buffers have 512.0 KB instead of 4.0 MB, to fit the limit on locked memory", NoticeKind::RingsShrunk},
      {"CPU 1 went offline at 12:00:00", NoticeKind::Text}};
  for (const auto& [words, kind] : cases) {
    Metadata metadata{.notices = {{words, "remedy"}}};
    complete_older_metadata(metadata);
    EXPECT_EQ(metadata.notices.at(0), (Notice{words, "remedy", kind}));
    EXPECT_EQ(metadata.rings_shrunk, kind == NoticeKind::RingsShrunk);
  }
}

TEST(OlderFiles, TheExtentIsInferredOnlyIfItIsNotStated) {
  Metadata metadata{.events = {{}}, .command_line = {"perf", "record", "--", "app", "--duration", "1"}};
  const auto extent = [&] {
    Metadata completed = metadata;
    complete_older_metadata(completed);
    return completed.extent;
  };
  EXPECT_EQ(extent().target, RunExtent::Target::Unknown);
  Attr& attr = metadata.events[0].attr;
  attr.enable_on_exec = 1;
  EXPECT_EQ(extent().target, RunExtent::Target::Command);
  EXPECT_EQ(extent().ending, RunExtent::Ending::CommandExited);
  metadata.command_line[1] = "--duration=1";
  EXPECT_EQ(extent().ending, RunExtent::Ending::Other);
  metadata.command_line[1] = "--control";
  EXPECT_TRUE(extent().partial);
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_DUMMY;
  EXPECT_EQ(extent().target, RunExtent::Target::Unknown);
  metadata.extent.target = RunExtent::Target::Tasks;
  EXPECT_FALSE(extent().partial);
}

TEST(LossRemedies, LeaveOutWhatWasDoneOrCannotBe) {
  for (const bool shrunk : {false, true}) {
    for (const u32 copy_bytes : {0, 8192}) {
      Metadata metadata{.events = {{}}, .rings_shrunk = shrunk};
      metadata.events[0].attr.sample_stack_user = copy_bytes;
      Losses lost{.samples = 10, .side_band = 1, .trace_gaps = 1};
      keep_own_losses(lost, metadata);
      const std::vector<Notice> notices = explain_losses(lost, 100);
      ASSERT_EQ(notices.size(), 3U);
      for (const Notice& notice : notices) EXPECT_EQ(bool{contains(notice.remedy, "(-m")}, !shrunk);
      EXPECT_EQ(bool{contains(notices[0].remedy, "--call-graph fp")}, copy_bytes != 0);
    }
  }
}

}  // namespace
}  // namespace prof
