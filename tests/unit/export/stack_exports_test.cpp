#include "export/stack_exports.h"

#include <zlib.h>

#include "unit/support/profile_builder.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

std::string exported(const Profile& profile, decltype(write_folded) write, std::string_view event = "") {
  const ExportedEvents chosen = choose_exported_events(profile, event, true).value();
  Sink out;
  EXPECT_TRUE(write(out, {profile, chosen.events}).has_value());
  return out.text();
}

std::string gunzip(std::string packed) {
  std::string plain(4096, 0);
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_in = static_cast<uInt>(packed.size()),
                  .next_out = reinterpret_cast<Bytef*>(plain.data()),
                  .avail_out = static_cast<uInt>(plain.size())};
  EXPECT_EQ(inflateInit2(&stream, MAX_WBITS + 16), Z_OK);
  EXPECT_EQ(inflate(&stream, Z_FINISH), Z_STREAM_END);
  inflateEnd(&stream);
  return plain.substr(0, stream.total_out);
}

TEST(StackExports, FoldedMergesByNameAndKeepsNamesAsText) {
  ProfileBuilder builder;
  builder.add("in+out main", 1).add("in out main", 2, {.tid = 2}).add("0x10@libc.so main", 4);
  builder.add("0x20@libc.so main", 8).add("a;b", 16, {.comm = "x\ny"}).add("last", 32);
  builder.profile.stacks.back().end = StackEnd::CopyTooShort;
  builder.profile.functions.back().symbol = "closure 12";
  EXPECT_EQ(exported(builder.profile, write_folded),
            "app;[cut];closure\\x2012 32\napp;main;[libc.so] 12\napp;main;out;in 3\nx\\x0ay;a\\x3bb 16\n");
}

TEST(StackExports, WallTimeIsInMicrosecondsThatAddUp) {
  ProfileBuilder builder;
  builder.add("a", 140).add("b", 140).add("c", 140);  // 1,400 ns each
  builder.profile.events[0].wall = true;
  builder.profile.entries[1].state = ThreadState::Lock;
  EXPECT_EQ(exported(builder.profile, write_folded), "app;a 1\napp;b 2\napp;c 1\n");
  const std::string plain = gunzip(exported(builder.profile, write_pprof));
  for (const char* text : {"wall", "nanoseconds", "state", "running", "lock"})
    EXPECT_NE(plain.find(text), std::string::npos) << text;
}

TEST(StackExports, OnlyAnEventsCgroupsAreAddedTogether) {
  ProfileBuilder builder;
  builder.add("f", 1).add("f", 2, {.event = 1}).add("f", 4, {.event = 2});
  Profile& profile = builder.profile;
  profile.events[0].cgroup = profile.events[2].cgroup = "/a";
  profile.events[1].cgroup = "/b";
  EXPECT_EQ(exported(profile, write_folded), "app;f 3\n");
  EXPECT_EQ(exported(profile, write_folded, "cpu-clock@b"), "app;f 2\n");
  EXPECT_EQ(exported(profile, write_folded, "cpu-clock#2"), "app;f 4\n");
  EXPECT_EQ(choose_exported_events(profile, "", false)->notices.at(0).message, "cpu-clock is the sum over 2 cgroups");
  EXPECT_EQ(choose_exported_events(profile, "cpu-clock@/c", true).error().remedy, "its cgroups are: /a, /b");
}

}  // namespace
}  // namespace prof
