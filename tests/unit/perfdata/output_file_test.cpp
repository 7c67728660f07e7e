#include "perfdata/output_file.h"

#include <filesystem>

#include "base/file.h"
#include "unit/support/temp_dir.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

class OutputFileTest : public testing::Test {
 protected:
  OutputFile published() const {
    OutputFile file = must(OutputFile::create(path_));
    must(write_all(file.fd(), as_bytes(content_)));
    must(file.publish());
    return file;
  }

  const TempDir directory_;
  const std::string path_ = directory_.path() + "/perf.data";
  const std::string content_ = std::string(300'000, 'x') + "end";
};

TEST_F(OutputFileTest, HasItsNameFromBeforeItIsPublishedUntilItIsClosed) {
  directory_.write(".perf.data.lock", "");  // as a killed recorder leaves it
  {
    OutputFile first = must(OutputFile::create(path_));
    EXPECT_TRUE(contains(error_text(OutputFile::create(path_)), "another prof is recording"));
    must(first.publish());
    EXPECT_TRUE(contains(error_text(OutputFile::create(path_)), "another prof is recording"));
    EXPECT_FALSE(must(first.confirm()));
  }
  must(OutputFile::create(path_));
  EXPECT_EQ(must(list_directory(directory_.path())), std::vector<std::string>{"perf.data"});
}

TEST_F(OutputFileTest, IsFollowedWhenMoved) {
  OutputFile file = published();
  std::filesystem::rename(path_, path_ + ".moved");
  EXPECT_TRUE(contains(must(file.confirm()).value_or(Notice()).message, "was moved"));
  EXPECT_TRUE(file.path().ends_with("/perf.data.moved"));
}

TEST_F(OutputFileTest, IsWrittenAgainWhenRemoved) {
  OutputFile file = published();
  std::filesystem::remove(path_);
  EXPECT_TRUE(contains(must(file.confirm()).value_or(Notice()).message, "written again"));
  EXPECT_EQ(must(read_file(path_)), content_);
}

TEST_F(OutputFileTest, TakesAnotherNameWhenReplaced) {
  OutputFile file = published();
  std::filesystem::remove(path_);
  directory_.write("perf.data", "another's");
  EXPECT_TRUE(contains(error_text(file.confirm()), "was replaced"));
  EXPECT_EQ(must(read_file(path_)), "another's");
  EXPECT_EQ(must(read_file(file.path())), content_);
}

TEST_F(OutputFileTest, FailsWhenOverwritten) {
  OutputFile file = published();
  directory_.write("perf.data", "another's");
  EXPECT_TRUE(contains(error_text(file.confirm()), "damaged"));
}

}  // namespace
}  // namespace prof
