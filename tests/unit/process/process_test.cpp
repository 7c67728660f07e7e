#include <set>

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

TEST_F(ProcessModelTest, TellsApartTheTasksThatHadOneId) {
  const auto born = [&](u64 when, u32 pid) {
    const TaskState task = model_.at(pid, pid, when);
    return std::pair(task.born, task.user->born);
  };
  for (const u32 pid : {2U, 3U}) {
    model_.apply(CommRecord{pid, pid, "old"}, 0);
    map(0, pid, "/bin/old");
  }
  // /proc was read just after the fork of 3. The other has gone before its id comes up again.
  fork(10, 99, 3);
  model_.apply(TaskRecord{true, 2, 1, 2, 1}, 20);
  fork(30, 99, 2);
  model_.apply(CommRecord{2, 2, "new", true}, 40);
  map(50, 2, "/bin/new");

  EXPECT_EQ(seen(15, 3), "old old");
  EXPECT_EQ(seen(25, 2), "old old");
  EXPECT_EQ(seen(35, 2), ":2 [unknown]");
  EXPECT_EQ(seen(55, 2), "new new");
  EXPECT_EQ(born(15, 3), born(25, 2));
  EXPECT_NE(born(25, 2), born(35, 2));
  EXPECT_EQ(born(55, 2), std::pair(u64{30}, u64{30}));
}

TEST_F(ProcessModelTest, StaysSmallWhileCodeIsGeneratedAtEverNewAddresses) {
  const auto address_of = [](u64 index) { return 0x100000 + index * 0x2000; };
  constexpr u64 kLibrary = 0x100000 + 5000 * 0x2000 + 0x1000;
  model_.apply(MapRecord{.pid = 1, .tid = 1, .start = kLibrary, .size = 0x1000, .path = "/lib/kept.so"}, 1);
  constexpr u64 kCount = 15'000;
  for (u64 index = 0; index < kCount; ++index) {
    model_.apply(MapRecord{.pid = 1, .tid = 1, .start = address_of(index), .size = 0x1000, .path = "//anon"},
                 10 + index);
    if (index % 5000 != 4999) continue;
    model_.trim();
    EXPECT_LE(model_.at(1, 1, 10 + index).user->space.jit_mappings(), 4096U);
  }
  const TaskState task = model_.at(1, 1, 10);
  EXPECT_TRUE(task.validity.contains(10 + kCount)) << "one state serves for all of them";
  for (u64 index = 0; index < kCount; ++index)
    ASSERT_EQ(task.user_place(address_of(index)), (Place{task.user->jit_image, address_of(index)}));
  EXPECT_EQ(model_.images()[task.user_place(kLibrary).image].path, "/lib/kept.so");
  EXPECT_EQ(task.user_place(address_of(kCount)).image, ImageTable::kUnmapped);
}

TEST_F(ProcessModelTest, KeepsAReplacedImageUntilItsTimeIsForgotten) {
  const auto paths_in_use = [&] {
    std::set<std::string> paths;
    for (const ImageId id : model_.trim()) paths.insert(model_.images()[id].path);
    paths.erase("");
    return paths;
  };
  map(10, 1, "/lib/a.so");
  fork(15, 1, 2);
  map(20, 1, "/lib/b.so");
  map(30, 1, "//anon");
  map(40, 1, "/lib/c.so");
  map(50, 1, "//anon");
  EXPECT_EQ(seen(45, 1), ":1 c.so");
  EXPECT_EQ(paths_in_use(), (std::set<std::string>{"/lib/a.so", "/lib/b.so", "/lib/c.so", "//anon"}));
  model_.keep_only_since(45);
  EXPECT_EQ(paths_in_use(), (std::set<std::string>{"/lib/a.so", "/lib/c.so", "//anon"}));
}

TEST(Chain, StartsAtTheSampleAndMarksReturnAddresses) {
  const auto frames_of = [](u16 mode, u64 ip, const std::vector<u64>& chain) {
    Sample sample;
    sample.misc = mode;
    sample.ip = ip;
    sample.chain = Words(chain);
    std::vector<ChainFrame> frames;
    read_chain({}, sample, frames, RuntimesOwnFrames::Shown);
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
