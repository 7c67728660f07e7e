// Rows, call trees, and the filters before them.
#include "profile/table.h"

#include <algorithm>

#include "base/text.h"
#include "profile/filter.h"
#include "profile/time_selection.h"
#include "unit/support/profile_builder.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

using Texts = std::vector<std::string>;

// "cell cell self/total" for each row.
Texts rows_of(const Profile& profile, std::string_view keys, bool children = false) {
  const FunctionNames names(profile);
  const Grouping grouping{must(parse_sort_keys(keys)), children};
  const Table table(profile, names, 0, grouping);
  Texts rows;
  for (const Table::Row& row : table.rows()) {
    std::string text;
    for (size_t key = 0; key < grouping.keys.size(); ++key) text += table.cell(row, key).shown + " ";
    rows.push_back(fmt::format("{}{}/{}", text, row.self.samples, row.total.samples));
  }
  return rows;
}

Profile mixed_profile() {
  return ProfileBuilder()
      .add("work main", 6, {.comm = "web", .pid = 7, .tid = 7, .cpu = 1, .cgroup = "/web"})
      .add("read@k read@libc main", 5, {.comm = "pool", .pid = 7, .tid = 8, .cpu = 0, .cgroup = "/web"})
      .add("read@libc main", 3, {.comm = "pool", .pid = 7, .tid = 9, .cpu = 1, .cgroup = "/web"})
      .add("_ZN2ns1fEii main", 2, {.comm = "db", .pid = 20, .tid = 20, .cpu = 0})
      .add("0x1a40@libc", 1, {.comm = "sh", .pid = 20, .tid = 20, .cpu = 0})
      .profile;
}

TEST(Table, GroupsByEachKey) {
  const std::map<std::string, Texts> cases = {
      {"comm", {"pool 8/8", "web 6/6", "db 2/2", "sh 1/1"}},
      {"pid", {"7:web 14/14", "20:db 3/3"}},
      {"tid", {"7:web 6/6", "8:pool 5/5", "9:pool 3/3", "20:db 3/3"}},
      {"overhead,dso", {"app 8/8", "[kernel.kallsyms] 5/5", "libc 4/4"}},
      {"symbol", {"[.] work 6/6", "[k] read 5/5", "[.] read 3/3", "[.] ns::f 2/2", "[.] 0x1a40 1/1"}},
      {"cpu", {"001 9/9", "000 8/8"}},
      {"cgroup,cpu,cgroup", {"/web 001 9/9", "/web 000 5/5", "[unknown] 000 3/3"}},
  };
  for (const auto& [keys, rows] : cases) EXPECT_EQ(rows_of(mixed_profile(), keys), rows) << keys;
  EXPECT_TRUE(contains(error_text(parse_sort_keys("comm,cgruop")), "did you mean 'cgroup'"));
}

TEST(Table, MergesFunctionsThatLookTheSame) {
  const Profile profile = ProfileBuilder().add("_ZN1AC1Ev", 1).add("_ZN1AC2Ev", 2).add("_ZN1AC2Ev@lib", 4).profile;
  EXPECT_EQ(rows_of(profile, "sym"), Texts{"[.] A::A 7/7"});
  EXPECT_EQ(rows_of(profile, "dso,sym"), (Texts{"lib [.] A::A 4/4", "app [.] A::A 3/3"}));
}

TEST(Table, ChildrenCountRecursionOnce) {
  const Profile profile = ProfileBuilder().add("a b a b main", 4).add("x+b main", 1).profile;
  EXPECT_EQ(rows_of(profile, "sym", true), (Texts{"[.] b 1/5", "[.] main 0/5", "[.] a 4/4", "[.] x (inlined) 0/1"}));
  EXPECT_EQ(rows_of(profile, "dso", true), Texts{"app 5/5"});
}

using Counts = std::map<Texts, u64>;

// Expands the tree in a random order, as a browser might, and gives the stacks that it holds.
Counts stacks_in(CallTree tree, std::mt19937& random) {
  Counts found;
  std::vector<std::pair<CallTree::Node, Texts>> waiting{{tree.root(), {}}};
  while (!waiting.empty()) {
    std::swap(waiting[random() % waiting.size()], waiting.back());
    const auto [node, path] = waiting.back();
    waiting.pop_back();
    const CallTree::Expansion parts = tree.expand(node);
    Weight sum = parts.ended;
    u64 previous = ~u64{0};
    for (const CallTree::Node& child : parts.children) {
      sum += child.weight;
      EXPECT_LE(child.weight.period, std::exchange(previous, child.weight.period));
      waiting.emplace_back(child, path).second.push_back(child.name->full + (child.inlined ? "+" : ""));
    }
    EXPECT_EQ(sum, node.weight);
    if (parts.ended.samples > 0) {
      EXPECT_TRUE(found.emplace(path, parts.ended.samples).second);
    }
  }
  return found;
}

TEST(CallTree, HoldsExactlyTheStacksThroughItsRow) {
  std::mt19937 random(1);
  for (int round = 0; round < 10; ++round) {
    ProfileBuilder builder;
    Counts stacks;
    const auto any_name = [&] { return fmt::format("f{}", random() % (2 + 2 * round)); };
    for (int count = 0; count < 100; ++count) {
      Texts locations;
      Texts frames;
      for (size_t depth = 1 + random() % 5; depth > 0; --depth) {
        const std::string inlined = random() % 4 == 0 ? any_name() + "+" : "";
        if (!inlined.empty()) frames.push_back(inlined);
        locations.push_back(inlined + frames.emplace_back(any_name()));
      }
      const u64 samples = 1 + random() % 9;
      builder.add(join(locations, " "), samples);
      stacks[frames] += samples;
    }
    const FunctionNames names(builder.profile);
    const Table table(builder.profile, names, 0, {must(parse_sort_keys("sym")), true});
    for (const Table::Row& row : table.rows()) {
      const std::string name = table.cell(row, 0).name + (table.cell(row, 0).inlined ? "+" : "");
      Counts callers;
      Counts callees;
      for (const auto& [frames, samples] : stacks) {
        if (std::ranges::count(frames, name) == 0) continue;
        callers[Texts(std::find(frames.begin(), frames.end(), name), frames.end())] += samples;
        callees[Texts(std::find(frames.rbegin(), frames.rend(), name), frames.rend())] += samples;
      }
      EXPECT_EQ(stacks_in(table.tree(row, Toward::Callers), random), callers);
      EXPECT_EQ(stacks_in(table.tree(row, Toward::Callees), random), callees);
    }
  }
}

TEST(Filter, KeepsWhatMatchesEveryList) {
  const std::pair<Filter, u64> cases[] = {
      {{}, 17},
      {{.comms = {"web", "db"}}, 8},
      {{.dsos = {"libc"}}, 4},
      {{.dsos = {"/bin/libc"}}, 4},
      {{.symbols = {"read"}}, 8},
      {{.symbols = {"ns::f"}}, 2},
      {{.symbols = {"ns::f(int, int)"}}, 2},
      {{.symbols = {"_ZN2ns1fEii", "0x1a40"}}, 3},
      {{.symbols = {"main"}, .in_callers = true}, 16},
      {{.dsos = {"libc"}, .symbols = {"read", "main"}, .in_callers = true}, 8},
      {{.pids = {7}}, 14},
      {{.tids = {7}}, 6},
      {{.comms = {"pool"}, .dsos = {"libc"}}, 3},
  };
  for (const auto& [filter, samples] : cases) {
    Profile profile = mixed_profile();
    const Filtered filtered = apply_filter(profile, filter);
    EXPECT_EQ(profile.events[0].total.samples, samples);
    EXPECT_EQ(filtered.totals_before[0].samples, 17U);
    EXPECT_TRUE(filtered.unmatched.empty());
  }
}

TEST(Filter, SaysWhatMatchedNothing) {
  const std::pair<Filter, Notice> cases[] = {
      {{.comms = {"web", "poool"}}, {"no sample fell in command 'poool'", "did you mean 'pool'?"}},
      {{.pids = {21}}, {"no sample fell in process '21'"}},
      {{.comms = {"db"}, .pids = {7}}, {"no sample matches all of the filters at once"}},
  };
  for (const auto& [filter, notice] : cases) {
    Profile profile = mixed_profile();
    const std::vector<Notice> told = apply_filter(profile, filter).unmatched;
    ASSERT_EQ(told.size(), 1U) << notice.message;
    EXPECT_EQ(told[0].message, notice.message);
    EXPECT_EQ(told[0].remedy, notice.remedy);
  }
}

TEST(Filter, ListsKeepCppNamesWhole) {
  EXPECT_EQ(must(parse_name_list("a, f<x, y>(int, char),operator<,b,")),
            (Texts{"a", "f<x, y>(int, char)", "operator<", "b"}));
  EXPECT_TRUE(contains(error_text(parse_name_list(",")), "no names"));
}

TEST(FunctionNames, BareNames) {
  const std::map<std::string, std::string> cases = {
      {"main", "main"},
      {"a::f(int (*)(char)) const", "a::f"},
      {"std::pair<int, int> a::f<x<y> >(int)", "a::f<x<y> >"},
      {"void (anonymous namespace)::f<int>()", "(anonymous namespace)::f<int>"},
      {"f()::{lambda(int)#1}::operator()(int) const", "f()::{lambda(int)#1}::operator()"},
      {"a<b, c>::operator->()", "a<b, c>::operator->"},
      {"bool operator< <int>(a, b)", "operator< <int>"},
      {"operator new(unsigned long) [clone .cold]", "operator new"},
      {"main.(*T).run", "main.(*T).run"},
      {"odd)", "odd)"},
  };
  for (const auto& [full, bare] : cases) EXPECT_EQ(bare_name(full), bare);
}

TEST(TimeSelection, TakesPerfsForms) {
  const std::map<std::string, std::string> cases = {
      {"1.5,2", "1500000000-2000000000 "},
      {",0.000000007 1798184669.000000001,", "0-7 1798184669000000001-18446744073709551615 "},
      {"10%", "1000-1099 "},
      {"10%/2,10%/10", "1100-1199 1900-2000 "},
      {"0%-12.5%,50%-100%", "1000-1124 1500-2000 "},
  };
  for (const auto& [text, expected] : cases) {
    const TimeSelection selection = must(parse_time_selection(text));
    std::string found;
    for (const TimeRange& range :
         selection.slices.empty() ? selection.ranges : ranges_of(selection.slices, {1000, 2000})) {
      found += fmt::format("{}-{} ", range.first_ns, range.last_ns);
    }
    EXPECT_EQ(found, expected);
  }
  for (const char* text : {"", "2,1", "1,2,3", "x", "1.0000000001,", "99999999999999,", "10%/0", "10%/11", "5%-1%",
                           "0%-101%", "-5%", "10%,3"}) {
    EXPECT_TRUE(contains(error_text(parse_time_selection(text)), "is not a span of time")) << text;
  }
}

}  // namespace
}  // namespace prof
