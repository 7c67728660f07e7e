#include "base/cursor.h"
#include "base/file.h"
#include "jit/jit_advice.h"
#include "jit/jit_formats.h"
#include "jit/jit_names.h"
#include "unit/support/temp_dir.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

using JitDating = JitFunction::Dating;
using JitList = std::vector<std::string>;

constexpr u64 kJitSampled[] = {0x1010, 0x2010};

Fd jit_file(std::string_view content) { return must(open_file(TempDir().write("file", content))); }

JitList listed_names(const JitListing& listing) {
  JitList names;
  for (const JitFunction& function : listing.functions) names.push_back(function.name);
  return names;
}

struct DumpBuilder {
  Buffer bytes;
  Encoder out{bytes};

  DumpBuilder() {
    for (const u32 word : {0x4A695444, 1, 40, 0, 0, 0, 0, 0, 0, 0}) out.u32(word);
  }
  void add(u32 type, u64 time_ns, const std::vector<u64>& words, std::string_view tail = {}) {
    out.u32(type);
    out.u32(static_cast<u32>(16 + 8 * words.size() + tail.size()));
    out.u64(time_ns);
    for (const u64 word : words) out.u64(word);
    out.bytes(as_bytes(tail));
  }
  void load(u64 time_ns, u64 start, u64 index, const std::string& name) {
    add(0, time_ns, {0, start, start, 0x100, index}, name + '\0');
  }
  void move(u64 time_ns, u64 to, u64 index) { add(1, time_ns, {0, to, 0, to, 0x100, index}); }
  // Each row's line is its position, from 1.
  void lines(u64 start, const std::vector<u64>& addresses) {
    Buffer rows;
    Encoder row(rows);
    for (size_t at = 0; at < addresses.size(); ++at) {
      row.u64(addresses[at]);
      row.u64(at + 1);
      row.padded_text(at == 0 ? "a.js" : "\xff", 1);
    }
    add(2, 0, {start, addresses.size()}, as_text(rows));
  }
  Result<JitListing> read(const JitClock& clock = {}) const {
    return read_jitdump(jit_file(as_text(bytes)).get(), {kJitSampled}, clock);
  }
};

// The name of each address, or "".
JitList jit_names_of(const JitNames& jit, u32 pid, const std::vector<u64>& offsets) {
  const ImageNames names = jit.name(pid, offsets, true);
  JitList found;
  for (size_t at = 0; at < offsets.size(); ++at) {
    const bool named = names.first_frame[at] != names.first_frame[at + 1];
    found.push_back(named ? names.functions[names.frames[names.first_frame[at]].function].name : "");
  }
  return found;
}

TEST(PerfMap, KeepsOnlyWholeLinesThatCoverASample) {
  const std::string huge(3 << 20, 'x');
  const std::pair<std::string, JitList> cases[] = {
      {"1000 20 a b(c)\n1000 10 short\n1011 10 late\n", {"a b(c)"}},
      {"0x0000000000002000  0x20\tjava\r\n", {"java"}},
      {"junk\n\n1000 zz a\n1000 ffffffffffffffff wraps\n0 80000000 vast\n1000 20 b\n", {"b"}},
      {"1000 20 a\n2000 20 tor", {"a"}},
      {"1000 20\n", {"[unnamed code at 0x1000]"}},
      {"1000 20 " + huge + "\n2000 20 b\n", {huge.substr(0, kLongestJitName), "b"}},
  };
  for (const auto& [text, names] : cases) {
    EXPECT_EQ(listed_names(must(read_perf_map(jit_file(text).get(), {kJitSampled}, 0))), names) << text.substr(0, 80);
  }
}

TEST(PerfMap, IsRefusedWhenItNeedsTooMuchRoom) {
  std::string text;
  for (int line = 0; line < 100; ++line) text += "1000 20 a\n";
  EXPECT_TRUE(contains(error_text(read_perf_map(jit_file(text).get(), {kJitSampled, 1024}, 0)), "need more than"));
}

TEST(Jitdump, GivesTheWholeRecordsBeforeAnyCut) {
  DumpBuilder dump;
  dump.load(1, 0x1000, 1, "a");
  const size_t first_end = dump.bytes.size();
  dump.add(99, 2, {1, 2});
  dump.load(3, 0x2000, 2, "b");
  EXPECT_EQ(listed_names(must(dump.read())), (JitList{"a", "b"}));
  while (!dump.bytes.empty()) {
    dump.bytes.pop_back();
    EXPECT_EQ(must(dump.read()).functions.size(), dump.bytes.size() >= first_end ? 1U : 0U);
  }
}

TEST(Jitdump, FollowsMovesOfCodeThatWasLoggedOutOfTurn) {
  DumpBuilder dump;
  for (u64 at = 0; at < 3000; ++at) {
    const u64 index = at * 7 % 3001;
    dump.load(1, 0x9000, index, std::to_string(index));
    if (at % 1100 == 1099) dump.move(2, 0x1000, 7);
  }
  dump.move(3, 0x2000, 2999 * 7 % 3001);
  dump.move(4, 0x2000, 5000);
  EXPECT_EQ(listed_names(must(dump.read())), (JitList{"7", "7", "2987", "[unnamed code at 0x2000]"}));
}

TEST(Jitdump, BelievesOnlyTimesWithinItsProcesssLife) {
  DumpBuilder dump;
  dump.load(1050, 0x1000, 1, "a");
  EXPECT_EQ(must(dump.read({1000, {10, 100}})).functions.at(0).loaded_ns, 50U);
  EXPECT_EQ(must(dump.read({0, {10, 100}})).functions.at(0).dating, JitDating::Unknown);
}

TEST(Jitdump, KeepsTheLinesOfSampledAddresses) {
  using Lines = std::vector<JitFunction::Line>;
  const std::pair<std::vector<u64>, Lines> cases[] = {
      {{0x1000, 0x1008, 0x1020}, {{8, 2, "a.js"}}},
      {{0x1040, 0x1048, 0x1060}, {{8, 2, "a.js"}}},  // as V8 writes them
      {{0x1040, 0xdeadbeef}, {}},
  };
  for (const auto& [addresses, lines] : cases) {
    DumpBuilder dump;
    dump.lines(0x1000, addresses);
    dump.load(1, 0x1000, 1, "a");
    EXPECT_EQ(must(dump.read()).functions.at(0).lines, lines);
  }
}

TEST(JitCode, SurvivesStorageAndIsRefusedWhenCut) {
  const JitCode code{{{7, {3, 99, {{0x1000, 0x20, JitDating::Timed, 5, "a", {{4, 2, "a.js"}}}}}}}, {{"why", "how"}}};
  Buffer stored = encode_jit_code(code);
  EXPECT_EQ(decode_jit_code(stored), code);
  for (stored.pop_back(); !stored.empty(); stored.pop_back()) EXPECT_FALSE(decode_jit_code(stored));
}

TEST(JitNames, MarksWhatOrderCannotDecide) {
  const auto entry = [](u64 start, u64 size, const char* name, JitDating dating = JitDating::Unknown) {
    return JitFunction{start, size, dating, 0, name};
  };
  JitCode code;
  code.processes[1].functions = {entry(0, 20, "dead", JitDating::Settled), entry(0, 20, "old", JitDating::Settled),
                                 entry(10, 40, "a"), entry(30, 20, "b"), entry(40, 10, "c")};
  code.processes[2].parent = 1;
  const JitNames jit(code, true);
  EXPECT_EQ(jit_names_of(jit, 1, {5, 15, 25, 35, 45, 50}),
            (JitList{"old", "a [or old]", "a", "b [or a]", "c [or 2 others]", ""}));
  EXPECT_EQ(jit_names_of(jit, 2, {5}), JitList{"old [or dead]"});
  EXPECT_EQ(jit.name(3, kJitSampled, false).problem, NameProblem::NoJitMap);
}

TEST(JitNames, AgreesWithASearchOfEveryLoad) {
  std::mt19937_64 random(1);
  JitCode code;
  std::vector<JitFunction>& loads = code.processes[1].functions;
  for (u64 when = 1; when <= 100; ++when) {
    loads.push_back({random() % 1000, 1 + random() % 50, JitDating::Timed, when, std::to_string(when)});
  }
  const JitNames jit(code, true);
  ProcessModel model;
  model.apply(MapRecord{.pid = 1, .size = 4096, .path = "//anon"}, 0);
  for (const CodeChange& change : jit.changes()) model.apply(change);
  int compared = 0;
  for (int round = 0; round < 2000; ++round) {
    const u64 when = random() % 100, address = random() % 1000;
    const auto latest = std::find_if(loads.rbegin(), loads.rend(), [&](const JitFunction& load) {
      return load.loaded_ns <= when && address - load.start < load.size;
    });
    if (latest == loads.rend()) continue;
    ++compared;
    ASSERT_EQ(jit_names_of(jit, 1, {model.at(1, 1, when).user_place(address).offset}), JitList{latest->name});
  }
  EXPECT_GT(compared, 1000);
}

TEST(JitAdvice, NamesTheRuntimesFlag) {
  const std::tuple<JitList, const char*, const char*> cases[] = {
      {{"/usr/bin/python3.12", "/jdk/lib/server/libjvm.so"}, "python3", "DumpPerfMapAtExit"},
      {{"/lib/libnode.so.108"}, "MainThread", "--perf-basic-prof"},
      {{}, "php-fpm8.2", "opcache.jit_debug"},
      {{"beam.smp"}, "1_scheduler", "+JPperf"},
      {{"/bin/node_exporter"}, "node_exporter", "/tmp/perf-PID.map"},
  };
  for (const auto& [images, comm, flag] : cases) EXPECT_TRUE(contains(jit_map_remedy(images, comm), flag));
}

}  // namespace
}  // namespace prof
