#include "probes/still_memory.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <memory>
#include <numeric>

namespace prof {
namespace {

TEST(StillMemory, EachReadingSeesTheMemoryOfItsOwnTime) {
  // More than it has room for.
  std::vector<u64> words(40'000);
  const auto memory = std::make_unique<StillMemory>();
  for (u64 reading = 0; reading < 3; ++reading) {
    std::iota(words.begin(), words.end(), reading);
    memory->begin(static_cast<u32>(::gettid()));
    for (size_t at = 0; at + 1 < words.size(); ++at) {
      using Pair = std::array<u64, 2>;
      ASSERT_EQ(memory->read<Pair>(std::bit_cast<u64>(&words[at])), (Pair{at + reading, at + reading + 1}));
    }
  }
}

TEST(StillMemory, ABlockThatHasGoneCostsOnlyItself) {
  const auto page = static_cast<size_t>(::getpagesize());
  auto* const pages =
      static_cast<u8*>(::mmap(nullptr, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_NE(pages, MAP_FAILED);
  const auto memory = std::make_unique<StillMemory>();
  const auto read_all = [&] {
    memory->begin(static_cast<u32>(::gettid()));
    std::vector<std::optional<u8>> found;
    for (size_t index = 0; index < 3; ++index)
      found.push_back(memory->read<u8>(std::bit_cast<u64>(pages + index * page)));
    return found;
  };
  EXPECT_EQ(read_all(), (std::vector<std::optional<u8>>{u8{0}, u8{0}, u8{0}}));
  pages[0] = 1;
  pages[2 * page] = 3;
  ASSERT_EQ(::mprotect(pages + page, page, PROT_NONE), 0);
  EXPECT_EQ(read_all(), (std::vector<std::optional<u8>>{u8{1}, std::nullopt, u8{3}}));
  ::munmap(pages, 3 * page);
}

}  // namespace
}  // namespace prof
