#include "views/report.h"

#include <algorithm>

#include "base/text.h"
#include "unit/support/profile_builder.h"
#include "unit/support/testing.h"
#include "views/ordered_output.h"

namespace prof {
namespace {

ReportOptions quiet(std::string_view call_graph, std::string_view keys = "sym", bool children = false) {
  ReportOptions options{.grouping = {must(parse_sort_keys(keys)), children}, .quiet = true};
  must(parse_call_graph(call_graph, options.call_graph));
  return options;
}

std::string render(const Profile& profile, const ReportOptions& options,
                   decltype(write_text_report) write = write_text_report) {
  Report report{profile, {}, assess_quality(profile, profile.events[0].total.samples)};
  for (const Profile::Event& event : profile.events) report.unfiltered.push_back(event.total);
  Sink out;
  write(out, report, options);
  return out.text();
}

TEST(TextReport, DefaultShape) {
  ProfileBuilder builder;
  builder.add("_raw_spin_lock@k unix_stream_recvmsg@k sock_read_iter@k", 610)
      .add("_raw_spin_lock@k unix_stream_sendmsg@k sock_write_iter@k", 386)
      .add("_raw_spin_lock@k rare@k", 3)
      .add("_raw_spin_lock@k rarer@k", 1);
  builder.profile.events[0].total = {5208, 52080};
  EXPECT_EQ(render(builder.profile, {.quiet = true}), R"(    19.20%  app  [kernel.kallsyms]  [k] _raw_spin_lock
            |
            ---_raw_spin_lock
               |
               |--61.00%--unix_stream_recvmsg
               |          sock_read_iter
               |
               |--38.60%--unix_stream_sendmsg
               |          sock_write_iter
               |
                --0.40%--[...]

)");
}

Profile small_profile() {
  return ProfileBuilder().add("f a main", 5).add("f a", 2).add("f i+b main", 1).add("g main", 2).profile;
}

TEST(TextReport, Styles) {
  const std::map<std::string, std::string> cases = {
      {"none", "    80.00%  [.] f\n    20.00%  [.] g\n"},
      {"fractal,12.5", R"(    80.00%  [.] f
            |
            ---f
               |
               |--87.50%--a
               |          |
               |          |--71.43%--main
               |          |
               |           --28.57%--[stack ends]
               |
                --12.50%--i (inlined)
                          b
                          main

    20.00%  [.] g
            |
            ---g
               main

)"},
      {"count,0,1,caller", R"(    80.00%  [.] f
            |
            |--6--main
            |          |
            |          |--5--a
            |          |          f
            |          |
            |           --1--[...]
            |
             --2--[...]

    20.00%  [.] g
            |
            ---main
               g

)"},
      {"callee,30,g", R"(    80.00%  [.] f
            |
            ---f
               |
                --70.00%--a
                          |
                           --50.00%--main

    20.00%  [.] g
)"},
      {"flat,30,period", R"(    80.00%  [.] f
           50
                f
                a
                main

    20.00%  [.] g
)"},
      {"folded,caller",
       "    80.00%  [.] f\n50.00% main;a;f\n20.00% a;f\n10.00% main;b;i (inlined);f\n"
       "    20.00%  [.] g\n20.00% main;g\n"},
      {"folded,0,1", "    80.00%  [.] f\n50.00% f;a;main\n    20.00%  [.] g\n20.00% g;main\n"},
  };
  for (const auto& [words, text] : cases) EXPECT_EQ(render(small_profile(), quiet(words)), text) << words;
  CallGraphOptions options;
  for (const char* words : {"tree", "101", "-1", "1,2,3", "1,2.5", "address"})
    EXPECT_FALSE(parse_call_graph(words, options));
}

TEST(TextReport, ChildrenShowCalleesAndOwnTime) {
  ReportOptions options = quiet("fractal", "sym", true);
  options.percent_limit = 100;
  EXPECT_EQ(render(ProfileBuilder().add("f main", 1).add("main", 3).profile, options), R"(   100.00%    75.00%  [.] main
            |
            ---main
               |
               |--25.00%--f
               |
                --75.00%--[self]

)");
}

TEST(TextReport, CutStacksAreMarkedInEveryStyle) {
  Profile profile = ProfileBuilder().add("f a main", 3).add("f a", 1).profile;
  profile.stacks[1].end = StackEnd::CopyTooShort;
  const std::map<std::string, std::string> cases = {
      {"fractal", " --25.00%--[cut]\n\n"},     {"graph,caller", " --25.00%--[cut]\n                       a\n"},
      {"flat", " a\n                [cut]\n"}, {"folded", "75.00% f;a;main\n25.00% f;a;[cut]\n"},
      {"folded,caller", "25.00% [cut];a;f\n"},
  };
  for (const auto& [words, text] : cases) EXPECT_TRUE(contains(render(profile, quiet(words)), text)) << words;
  const std::string children = render(profile, quiet("folded", "sym", true));
  EXPECT_TRUE(contains(children, "[.] a\n75.00% a;f\n25.00% [cut];a;f\n"));
  EXPECT_TRUE(contains(children, "[.] f\n100.00% f\n"));
}

TEST(TextReport, NamesAreShortOnlyForPeople) {
  const Profile profile = ProfileBuilder().add("_ZN2ns1fEii main", 1).profile;
  ReportOptions options = quiet("none");
  EXPECT_EQ(render(profile, options), "   100.00%  [.] ns::f\n");
  EXPECT_TRUE(contains(render(profile, options, write_json_report), "ns::f(int, int)"));
  EXPECT_TRUE(contains(render(profile, quiet("folded")), "% ns::f(int, int);main"));
  options.full_names = true;
  EXPECT_EQ(render(profile, options), "   100.00%  [.] ns::f(int, int)\n");
  options = quiet("none");
  options.separator = "|";
  EXPECT_EQ(render(profile, options), "100.00%|[.] ns::f(int, int)\n");
}

TEST(TextReport, OneLongNameDoesNotPadTheOthers) {
  const Profile profile = ProfileBuilder().add("f", 2).add("gg", 1).add(std::string(70, 'x'), 1).profile;
  EXPECT_TRUE(contains(render(profile, quiet("none", "sym,dso")), "  [.] f   app\n"));
}

TEST(TextReport, HeadingsWarningsAndEvents) {
  Profile profile = ProfileBuilder().add("f", 3, {.comm = "héllo-wörld"}).add("g", 1).add("h", 2, {.event = 1}).profile;
  profile.events[1].cgroup = "/web";
  profile.lost.samples = 1;
  EXPECT_EQ(render(profile, {.percent_limit = 30, .show_samples = true}),
            R"(# Quality: 4 samples, 1 lost; no stacks recorded; 100% named; user and kernel
# Warning: 1 sample lost, 20.00% of those taken, so shares may be skewed
#   record with a larger ring (-m) or a lower rate (-F)
# Warning: too few samples of cpu-clock in /web to trust: with 2, a share may be off by 41 percentage points
#   record for longer, or at a higher rate (-F); 1,000 samples give 3 points
#
# Samples: 4 of event 'cpu-clock'
# Event count (approx.): 40
#
# Overhead  Samples  Command      Shared Object  Symbol
# ........  .......  ...........  .............  ......
#
    75.00%        3  héllo-wörld  app            [.] f
# 1 row under 30% not shown

# Samples: 2 of event 'cpu-clock' in cgroup /web
# Event count (approx.): 20
#
# Overhead  Samples  Command  Shared Object  Symbol
# ........  .......  .......  .............  ......
#
   100.00%        2  app      app            [.] h
)");
}

TEST(TextReport, NamesCannotBreakFieldsOrTheTerminal) {
  const Profile profile = ProfileBuilder().add("a,b;c\x1b[2J main", 1, {.comm = "x\n\t:"}).profile;
  ReportOptions options = quiet("", "comm,sym");
  options.separator = ",";
  EXPECT_EQ(render(profile, options), "100.00%,x\\x0a\\x09:,[.] a.b;c\\x1b[2J\n");
  options.separator = "::";
  EXPECT_EQ(render(profile, options), "100.00%::x\\x0a\\x09.::[.] a,b;c\\x1b[2J\n");
  EXPECT_TRUE(contains(render(profile, quiet("folded")), "\n100.00% a,b:c\\x1b[2J;main\n"));
  EXPECT_FALSE(parse_field_separator("."));
}

TEST(TextReport, BranchesSumAndOrderOfEntriesDoesNotMatter) {
  std::mt19937 random(2);
  for (int round = 0; round < 20; ++round) {
    std::vector<std::pair<std::string, u64>> stacks;
    for (int count = 0; count < 150; ++count) {
      std::string stack = fmt::format("f{}", random() % 3);
      for (size_t depth = random() % 5; depth > 0; --depth) stack += fmt::format(" f{}", random() % (2 + round));
      stacks.emplace_back(stack, 1 + random() % 3);
    }
    const auto text_of = [&] {
      ProfileBuilder builder;
      for (const auto& [stack, samples] : stacks) builder.add(stack, samples);
      return render(builder.profile, quiet(fmt::format("fractal,{},{}", round, round % 3), "sym", round % 2 == 1));
    };
    const std::string text = text_of();
    std::shuffle(stacks.begin(), stacks.end(), random);
    ASSERT_EQ(text_of(), text);

    std::map<size_t, double> sums;  // by the column of the branches
    int groups = 0;
    for (const std::string_view line : split(text, '\n')) {
      const size_t end = line.find("%--");
      if (end == std::string_view::npos) continue;
      const size_t start = line.find("--");
      sums[start] += *parse_double(line.substr(start + 2, end - start - 2));
      if (line[start - 1] == '|') continue;
      EXPECT_NEAR(std::exchange(sums[start], 0), 100, 0.1);
      ++groups;
    }
    EXPECT_GT(groups, 0);
  }
}

TEST(TextReport, SurvivesVeryDeepStacks) {
  std::string stack = "f";
  for (int depth = 1; depth < 100'000; ++depth) stack += " f";
  const Profile profile = ProfileBuilder().add(stack, 1).profile;
  EXPECT_EQ(std::ranges::count(render(profile, quiet("fractal")), 'f'), 100'001);
  EXPECT_EQ(std::ranges::count(render(profile, quiet("folded")), ';'), 99'999);
}

TEST(JsonReport, HasEveryRow) {
  Profile profile = ProfileBuilder().add("f@k \"q", 2, {.pid = 7}).profile;
  profile.damage.push_back({"cut short"});
  profile.events[0].attr.sample_period = 1;
  EXPECT_EQ(render(profile, quiet("", "pid,sym", true), write_json_report),
            R"({"complete":false,"lost":0,"lost_side_band":0,"throttles":0,"kernel_hidden":false,"quality":{)"
            R"("summary":"2 samples, none lost; no stacks recorded; 100% named; user and kernel","samples":2,"lost":0,)"
            R"("chosen_samples":2,"whole_stacks":null,"cut_stacks":null,"frame_pointers_only":false,)"
            R"("named_samples":1.0,"unnamed_callers":null,"kernel_hidden":false,"cpu_clock_fallback":false,)"
            R"("too_few_samples":false,"margin_points":null,"missing_frames":[],"shortfalls":[]},"warnings":[],)"
            R"("damage":[{"message":"cut short","remedy":""}],"events":[{"name":"cpu-clock","samples":2,"period":20,)"
            R"("unfiltered_samples":2,"unfiltered_period":20,"rows":[)"
            R"({"pid":7,"sym":"\"q","kernel":false,"samples":0,"period":0,"children_samples":2,"children_period":20},)"
            R"({"pid":7,"sym":"f","kernel":true,"samples":2,"period":20,"children_samples":2,"children_period":20}]}]})"
            "\n");
}

TEST(OrderedOutput, KeepsOrderAndBoundsWhatItHolds) {
  const auto blocks = [](size_t index) { return index % 10 < 2 ? 100 : index % 3; };
  const auto block = [](size_t index) { return std::string(60'000, static_cast<char>('0' + index)); };
  Sink out;
  write_in_order(out, 25, [&](size_t index, TextPart& part) {
    for (size_t count = blocks(index); count > 0 && part.pace(); --count) part.text += block(index);
    EXPECT_LT(part.text.size(), 5U << 20);
  });
  std::string expected;
  for (size_t index = 0; index < 25; ++index) {
    for (size_t count = blocks(index); count > 0; --count) expected += block(index);
  }
  EXPECT_TRUE(out.text() == expected);
}

TEST(OrderedOutput, StopsWhenAProducerThrows) {
  Sink out;
  const auto produce = [](size_t index, TextPart& part) {
    if (index == 0) throw std::bad_alloc();
    while (part.pace()) part.text.append(1000, 'x');
  };
  EXPECT_THROW(write_in_order(out, 4, produce), std::bad_alloc);
}

}  // namespace
}  // namespace prof
