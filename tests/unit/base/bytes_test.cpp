// Bytes in and out: the cursor, files and sinks.
#include "base/cursor.h"
#include "base/file.h"
#include "base/sink.h"
#include "unit/support/temp_dir.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

TEST(Cursor, ReadsWhatTheEncoderWroteAndNoticesEveryCut) {
  Buffer bytes;
  Encoder out(bytes);
  out.u8(1);
  out.u16(2);
  out.i32(-3);
  out.u64(4);
  out.padded_text("12345678", 8);
  out.padded_text("c", 1);
  out.varint(UINT64_MAX);
  out.text("end");
  const auto read = [](Cursor& in) {
    return std::tuple{in.u8(), in.u16(), in.i32(), in.u64(), in.padded_text(16), in.c_string(), in.varint(), in.text()};
  };

  Cursor whole(bytes);
  EXPECT_TRUE(read(whole) == std::tuple(1, 2, -3, 4U, "12345678", "c", UINT64_MAX, "end"));
  EXPECT_FALSE(whole.overran());
  EXPECT_EQ(whole.remaining(), 0U);
  for (size_t size = 0; size < bytes.size(); ++size) {
    const Buffer cut(bytes.begin(), bytes.begin() + static_cast<long>(size));
    Cursor in(cut);
    read(in);
    EXPECT_TRUE(in.overran()) << size;
  }
}

TEST(Cursor, ACountThatOverflowsIsAnOverrun) {
  const Buffer bytes(16, 0xff);
  Cursor in(bytes);
  EXPECT_TRUE(in.words((u64{1} << 61) + 1).empty());
  EXPECT_TRUE(in.overran());
  EXPECT_EQ(in.u8(), 0);
}

TEST(File, ReadsWholeFilesUpToALimit) {
  const TempDir directory;
  const std::string content(10000, 'x');
  const std::string path = directory.write("big", content);
  EXPECT_EQ(must(read_file(path, AT_FDCWD, content.size())), content);
  EXPECT_EQ(read_file(path, AT_FDCWD, content.size() - 1).error().errno_value, EFBIG);
  EXPECT_TRUE(contains(must(read_file("/proc/self/status")), "Pid:"));
  EXPECT_TRUE(contains(error_text(read_file(path + "2")), "big2: no such file"));
  EXPECT_EQ(read_integer(directory.write("a", " -1\n")), -1);
  EXPECT_EQ(read_integer(path), std::nullopt);
  EXPECT_EQ(must(list_directory(directory.path())), (std::vector<std::string>{"a", "big"}));
}

TEST(File, ReadsAndWritesAtOffsets) {
  const TempDir directory;
  const Fd fd = must(open_file(directory.write("file", "abcdef"), O_RDWR));
  EXPECT_EQ(::fcntl(fd.get(), F_GETFD), FD_CLOEXEC);
  must(write_at(fd.get(), 5, as_bytes("XY")));
  Buffer into(8);
  into.resize(must(read_at(fd.get(), 3, into)));
  EXPECT_EQ(as_text(into), "deXY");
}

TEST(Sink, KeepsOrderWhateverTheSizes) {
  const TempDir directory;
  const std::string path = directory.write("file", "");
  const Fd fd = must(open_file(path, O_WRONLY));
  std::string expected;
  {
    Sink out(fd.get());
    char letter = 'a';
    for (const size_t size : {1, 65535, 1, 200000, 0, 65536, 7}) {
      const std::string piece(size, letter++);
      out.write(piece);
      expected += piece;
    }
  }
  EXPECT_TRUE(must(read_file(path)) == expected);
}

TEST(Sink, RemembersAFailedWrite) {
  const Fd full = must(open_file("/dev/full", O_WRONLY));
  Sink out(full.get());
  out.write(std::string(100000, 'x'));
  EXPECT_TRUE(out.failed());
  EXPECT_EQ(out.flush().error().errno_value, ENOSPC);
}

}  // namespace
}  // namespace prof
