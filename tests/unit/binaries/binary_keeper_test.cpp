#include "binaries/binary_keeper.h"

#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/units.h"
#include "binaries/held_files.h"
#include "elf/build_id.h"
#include "process/image_table.h"
#include "symbols/debuginfod.h"
#include "unit/symbols/naming.h"

namespace prof {
namespace {

constexpr u32 kGonePid = 5'000'000;  // above any pid_max

size_t open_descriptors() { return must(list_directory("/proc/self/fd")).size(); }

class Keeper : public testing::Test {
 protected:
  // An ELF header, and then bytes that tell it from others.
  std::string write_elf(const std::string& name, const std::string& tail) const {
    Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT}};
    return dir_.write(name, std::string(as_text(bytes_of(header))) + tail);
  }
  static MapRecord mapping_of(const std::string& path, u32 pid = kGonePid) {
    const FileStamp stamp = *stamp_of(must(open_file(path)).get());
    return {.pid = pid,
            .tid = pid,
            .device_major = major(stamp.device),
            .device_minor = minor(stamp.device),
            .inode = stamp.inode,
            .path = path};
  }
  Image identify(MapRecord record, std::optional<u64> age_ns = {}) {
    keeper_.identify(record, age_ns);
    return images_[images_.add(record).image];
  }
  std::string tail_of(const Image& image) const {
    const std::optional<NamedElf> held = keeper_.open(image);
    std::array<u8, 3> tail{};
    return held && held->file.read(sizeof(Elf64_Ehdr), tail) ? std::string(as_text(tail)) : "none";
  }

  TempDir dir_;
  BinaryKeeper keeper_{Roots{}};
  ImageTable images_;
};

TEST_F(Keeper, AFileWrittenOrReplacedSinceItWasMappedIsNeverUsed) {
  const std::string path = write_elf("a", "one");
  const Image written = identify(mapping_of(path), 60 * kNsPerSecond);
  MapRecord other = mapping_of(path);
  ++other.inode;
  const u64 just_after_writing_ns = stamp_of(must(open_file(path)).get())->changed_ns + kFileTimeStepNs / 4;
  ::usleep(10'000);
  const Image doubtful = identify(mapping_of(path), clock_ns(CLOCK_REALTIME) - just_after_writing_ns);
  for (const Image& image : {written, doubtful, identify(other)}) {
    EXPECT_EQ(image.content_hash, kUnidentifiedFile);
    EXPECT_EQ(tail_of(image), "none");
    EXPECT_FALSE(Symbolizer({}, {}).open_binary(image));
  }
  const Image known = identify(mapping_of(path));
  EXPECT_EQ(tail_of(known), "one");
  EXPECT_TRUE(Symbolizer({}, {}).open_binary(known));
}

TEST_F(Keeper, KeepsEachContentOfOneInodeApart) {
  const std::string path = write_elf("a", "one");
  const Image first = identify(mapping_of(path));
  write_elf("a", "two");
  const Image second = identify(mapping_of(path));
  write_elf("a", "");
  EXPECT_EQ(tail_of(first), "one");
  EXPECT_EQ(tail_of(second), "two");
}

TEST_F(Keeper, AKnownFileIsNeitherOpenedNorReadAgain) {
  const std::string path = write_elf("a", "one");
  const MapRecord record = mapping_of(path, ::getpid());
  ::usleep(30'000);  // until its time stamp can be trusted
  const Image first = identify(record);
  const Fd watch(::inotify_init1(IN_NONBLOCK));
  ASSERT_GE(::inotify_add_watch(watch.get(), path.c_str(), IN_OPEN | IN_ACCESS), 0);
  for (int i = 0; i < 100; ++i) ASSERT_EQ(identify(record), first);
  std::array<char, 256> events{};
  EXPECT_EQ(::read(watch.get(), events.data(), events.size()), -1);
  EXPECT_EQ(tail_of(first), "one");
}

TEST_F(Keeper, ADeviceAndInodeFlaggedAsABuildIdAreRecognised) {
  const std::string path = write_elf("a", "one");
  for (const u32 major_number : {mapping_of(path).device_major, 0U, 254U, 259U}) {
    MapRecord record = mapping_of(path);
    const bool real = std::exchange(record.device_major, major_number) == major_number;
    Buffer bytes;
    encode_sideband(Attr{}, record, {}, bytes);
    store<u16>(bytes.data() + 4, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_BUILD_ID);
    const MapRecord parsed = std::get<MapRecord>(*parse_sideband(*Records(bytes).begin()));
    if (real) {
      EXPECT_EQ(tail_of(identify(parsed)), "one");
    } else {
      EXPECT_EQ(parsed.inode, record.inode);
    }
  }
}

TEST_F(Keeper, DescriptorsStayBoundedAndLiveProcessesKeepTheirFiles) {
  rlimit before{};
  ::getrlimit(RLIMIT_NOFILE, &before);
  const size_t at_start = open_descriptors();
  const rlimit low{at_start + 60, before.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &low), 0);
  const auto self = static_cast<u32>(::getpid());
  const std::string server_path = write_elf("server", "srv");
  const Image server = identify(mapping_of(server_path, self));
  ::setrlimit(RLIMIT_NOFILE, &before);
  ::unlink(server_path.c_str());

  Image last;
  for (u32 pid = kGonePid; pid < kGonePid + 300; ++pid) {
    const std::string path = write_elf(std::to_string(pid), "job" + std::to_string(pid));
    keeper_.observe(TaskRecord{.pid = pid, .parent_pid = self, .tid = pid, .parent_tid = self, .time_ns = 1});
    last = identify(mapping_of(path, pid));
    keeper_.observe(TaskRecord{.exit = true, .pid = pid, .tid = pid, .time_ns = 2});
    ::unlink(path.c_str());
    ASSERT_EQ(keeper_.root_of(pid), keeper_.root_of(self));
  }
  EXPECT_LT(open_descriptors(), at_start + 30);
  EXPECT_EQ(tail_of(server), "srv");
  EXPECT_EQ(tail_of(last), "job");
  EXPECT_EQ(keeper_.root_of(kGonePid - 1), nullptr);
}

TEST(ContentHash, SeesBothEndsAndTheSizeOfAHugeFile) {
  const TempDir dir;
  const Fd fd = must(open_file(dir.write("huge", ""), O_RDWR));
  constexpr u64 kSize = u64{1} << 36;
  std::set<u64> hashes;
  for (const u64 offset : {kSize, u64{0}, u64{1} << 20, kSize - (u64{7} << 20), kSize - 1, kSize + 1}) {
    must(write_at(fd.get(), offset, as_bytes("x")));
    const u64 hash = hash_content(fd.get()).value();
    EXPECT_EQ(hash >> 62, 2U);
    EXPECT_TRUE(hashes.insert(hash).second) << offset;
  }
}

TEST(DebuginfodLibrary, ItsAbsenceIsExplainedOnce) {
  const Debuginfod client("libabsent.so.0");
  EXPECT_TRUE(client.notices().empty());
  EXPECT_FALSE(client.fetch_debug_file(as_bytes("id")));
  EXPECT_FALSE(client.fetch_executable(as_bytes("id")));
  ASSERT_EQ(client.notices().size(), 1U);
  EXPECT_TRUE(contains(client.notices()[0].message, "libabsent.so.0 cannot be loaded"));
}

}  // namespace
}  // namespace prof
