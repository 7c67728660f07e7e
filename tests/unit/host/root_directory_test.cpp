#include "host/root_directory.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "unit/support/temp_dir.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

class RootDirectoryTest : public testing::TestWithParam<RootDirectory::Resolver> {
 protected:
  std::string content(const std::string& root, const std::string& path) const {
    const Result<Fd> fd = must(RootDirectory::open(root, GetParam())).open_regular(path);
    return fd ? must(read_to_end(fd->get())) : "refused";
  }
};

TEST_P(RootDirectoryTest, StaysInsideAndOpensOnlyRegularFiles) {
  const TempDir dir;
  const std::string outside = dir.write("file", "outside");
  dir.write("root/file", "top");
  dir.write("root/a/b/file", "deep");
  dir.write("root/a/file", "middle");
  const std::string root = dir.path() + "/root";
  const std::map<std::string, std::string> links{{"a/absolute", "/file"}, {"a/up", "../../../file"},
                                                 {"out", outside},        {"loop", "loop"},
                                                 {"short", "a/b"},        {"zero", "/dev/zero"}};
  for (const auto& [name, target] : links) ASSERT_EQ(::symlink(target.c_str(), (root + "/").append(name).c_str()), 0);
  ASSERT_EQ(::mkfifo((root + "/fifo").c_str(), 0600), 0);

  const std::map<std::string, std::string> expected{
      {"/file", "top"}, {"a//./b/file", "deep"}, {"/../../file", "top"},      {"/a/absolute", "top"},
      {"/a/up", "top"}, {"/short/file", "deep"}, {"/short/../file", "middle"}};
  for (const auto& [path, text] : expected) EXPECT_EQ(content(root, path), text) << path;
  for (const char* path : {"/out", "/loop", "/zero", "/fifo", "/a", "/", "", "/file/", "/file/../file", "/absent"}) {
    EXPECT_EQ(content(root, path), "refused") << path;
  }
  EXPECT_EQ(content(root, std::string("/file\0x", 7)), "refused");
}

TEST_P(RootDirectoryTest, RefusesTheKernelsFilesAndLinks) {
  const TempDir dir;
  const std::string file = dir.write("file", "text");
  const Fd fd = must(open_file(file));
  EXPECT_EQ(content("/", file), "text");
  for (const std::string& path :
       {fmt::format("/proc/self/fd/{}", fd.get()), "/proc/self/root" + file, std::string("/proc/version"),
        std::string("/sys/devices/system/cpu/online"), std::string("/dev/null")}) {
    EXPECT_EQ(content("/", path), "refused") << path;
  }
}

INSTANTIATE_TEST_SUITE_P(Resolvers, RootDirectoryTest,
                         testing::Values(RootDirectory::Resolver::Kernel, RootDirectory::Resolver::Walk));

}  // namespace
}  // namespace prof
