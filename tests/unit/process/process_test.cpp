#include "process/chain.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

TEST(AddressSpace, AgreesWithAPageTableAndKeepsItsPast) {
  constexpr u64 kPages = 64;
  std::mt19937_64 random(1);
  std::vector<std::pair<AddressSpace, std::vector<Place>>> history{{{}, std::vector<Place>(kPages)}};
  for (ImageId image = 1; image < 300; ++image) {
    auto [space, pages] = history[random() % history.size()];
    const u64 start = random() % kPages;
    const Mapping mapping{start, std::min(kPages, start + 1 + random() % 12), random() % 1000, image};
    for (u64 page = mapping.start; page < mapping.end; ++page) pages[page] = {image, mapping.offset_of(page)};
    history.emplace_back(space.with(mapping), pages);
  }
  for (const auto& [space, pages] : history) {
    for (u64 page = 0; page < kPages; ++page) {
      const Mapping* found = space.find(page);
      ASSERT_EQ((found == nullptr ? Place() : Place{found->image, found->offset_of(page)}), pages[page]);
    }
  }
}

class ProcessModelTest : public testing::Test {
 protected:
  void map(u64 when, u32 pid, std::string_view path) {
    model_.apply(MapRecord{.pid = pid, .tid = pid, .start = 0x1000, .size = 0x1000, .path = path}, when);
  }
  void fork(u64 when, u32 parent, u32 child) { model_.apply(TaskRecord{false, child, parent, child, parent}, when); }
  std::string seen(u64 when, u32 pid) const {
    const TaskState task = model_.at(pid, pid, when);
    return comm_of(task, pid) + " " + short_name(model_.images()[task.user_place(0x1800).image]);
  }

  ProcessModel model_;
};

TEST_F(ProcessModelTest, FollowsForkExecAndReuse) {
  model_.apply(CommRecord{1, 1, "sh"}, 0);
  map(0, 1, "/bin/sh");
  fork(10, 1, 2);
  map(20, 1, "/lib/other.so");
  model_.apply(CommRecord{2, 2, "ls", true}, 30);
  map(40, 2, "/bin/ls");
  model_.apply(TaskRecord{true, 2, 1, 2, 1}, 50);
  fork(60, 1, 2);
  fork(70, 99, 2);

  EXPECT_EQ(seen(5, 2), ":2 [unknown]");
  EXPECT_EQ(seen(15, 1), "sh sh");
  EXPECT_EQ(seen(25, 1), "sh other.so");
  EXPECT_EQ(seen(25, 2), "sh sh");
  EXPECT_EQ(seen(35, 2), "ls [unknown]");
  EXPECT_EQ(seen(55, 2), "ls ls");
  EXPECT_EQ(seen(65, 2), "sh other.so");
  EXPECT_EQ(seen(75, 2), ":2 [unknown]");
  EXPECT_EQ(model_.images()[model_.at(2, 2, 35).entry_place(0x1800).image].path, "/bin/sh");

  const Validity validity = model_.at(2, 2, 35).validity;
  EXPECT_EQ(std::pair(validity.from, validity.until), std::pair(u64{30}, u64{40}));
}

TEST(Chain, StartsAtTheSampleAndMarksReturnAddresses) {
  const auto frames_of = [](u16 mode, u64 ip, const std::vector<u64>& chain) {
    Sample sample;
    sample.misc = mode;
    sample.ip = ip;
    sample.chain = Words(chain);
    std::vector<ChainFrame> frames;
    read_chain({}, sample, frames);
    std::string text;
    for (const ChainFrame& frame : frames) {
      text += fmt::format("{}{}{} ", frame.space == ChainFrame::Space::Kernel ? "k" : "u", frame.address,
                          frame.is_return ? "r" : "");
    }
    return text;
  };
  constexpr auto kKernel = static_cast<u64>(PERF_CONTEXT_KERNEL);
  constexpr auto kUser = static_cast<u64>(PERF_CONTEXT_USER);
  EXPECT_EQ(frames_of(PERF_RECORD_MISC_KERNEL, 1, {kKernel, 1, 2, kUser, 3, 4}), "k1 k2r u3 u4r ");
  EXPECT_EQ(frames_of(PERF_RECORD_MISC_KERNEL, 1, {kUser, 3, 4}), "k1 u3 u4r ");
  EXPECT_EQ(frames_of(PERF_RECORD_MISC_USER, 9, {kKernel, 1, 2, kUser, 3, 4}), "u9 u4r ");
  EXPECT_EQ(frames_of(PERF_RECORD_MISC_USER, 9, {}), "u9 ");
}

}  // namespace
}  // namespace prof
