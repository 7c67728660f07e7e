// Which functions are taken for the same, and what is then said of them.
#include "diff/comparison.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "diff/stable_names.h"
#include "diff/wording.h"
#include "unit/support/profile_builder.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

using StackCounts = std::vector<std::pair<std::string, u64>>;
using DiffLines = std::vector<std::string>;

class Diff : public testing::Test {
 protected:
  // The first run is old, unless told otherwise. Each has a build of its own.
  Profile& add(const StackCounts& stacks, std::optional<bool> is_new = std::nullopt) {
    ProfileBuilder builder;
    for (const auto& [stack, samples] : stacks) builder.add(stack, samples);
    builder.profile.events[0].attr.sample_type = PERF_SAMPLE_CALLCHAIN;
    for (Profile::Binary& binary : builder.profile.images) binary.image.build_id = {++builds_};
    runs_.push_back({.file = fmt::format("run{}", runs_.size()),
                     .is_new = is_new.value_or(!runs_.empty()),
                     .profile = builder.profile,
                     .unfiltered = {builder.profile.events[0].total}});
    return runs_.back().profile;
  }

  Comparison compare() { return must(compare_runs(runs_, options_)); }

  // "name binary old new verdict remark" for each function with samples of its own, in samples.
  DiffLines own_costs() {
    const Comparison comparison = compare();
    DiffLines lines;
    for (const FunctionChange& row : comparison.functions) {
      if (row.self.before + row.self.after == 0) continue;
      const std::string remark = remark_on(comparison, row);
      lines.push_back(fmt::format("{} {} {} {} {}{}{}", row.name.full, comparison.binary_of(row),
                                  row.self.before / ProfileBuilder::kPeriod, row.self.after / ProfileBuilder::kPeriod,
                                  verdict_on(row.self), remark.empty() ? "" : " ", remark));
    }
    std::ranges::sort(lines);
    return lines;
  }

  bool warns_of(std::string_view kind) { return std::ranges::count(compare().warnings, kind, &DiffWarning::kind) != 0; }

  RegressionGate::Outcome gate(double percent) {
    options_.fail_above_percent = percent;
    return compare().gate.value_or(RegressionGate{}).outcome;
  }

  std::vector<DiffRun> runs_;
  DiffOptions options_;
  u8 builds_ = 0;
};

TEST(StableNames, LoseWhatACompilerAdds) {
  for (const char* symbol : {"f.isra.0", "f.cold", "f.cold.12", "f.constprop.3.isra.0.cold", "f.llvm.8812", "f.part.0",
                             "f.lto_priv.1", "f.__uniq.123.llvm.4", "f@@GLIBC_2.14", "f@LIBF_1"})
    EXPECT_EQ(without_compiler_suffixes(symbol), "f") << symbol;
  EXPECT_EQ(without_compiler_suffixes("_Z1fv.123"), "_Z1fv");
  for (const char* symbol : {"main.part", "main.init.0", "main.run.func1.2", "f@plt", ".cold", "x@v1.2/y.F", "", "."})
    EXPECT_EQ(without_compiler_suffixes(symbol), symbol);
  EXPECT_EQ(stable_jit_name("JS:*f /a.js:1:2"), stable_jit_name("JS:~f /a.js:1:2"));
  EXPECT_EQ(stable_jit_name("void A$$Lambda$14/0x00007f3c.run()"), "void A$$Lambda.run()");
  EXPECT_EQ(without_script_position("JS:f /a.js:1:2"), "JS:f");
  EXPECT_EQ(without_script_position("JS: /a.js:1:2"), "JS: /a.js:1:2");
}

TEST_F(Diff, ClonesAndRustHashesAreOneFunction) {
  add({{"f.isra.0 main", 90}, {"f.cold main", 10}, {"_ZN1a1g17h0123456789abcdefE main", 100}, {"_Z1hi main", 50}});
  add({{"f.constprop.1 main", 100}, {"_ZN1a1g17hfedcba9876543210E.llvm.77 main", 100}, {"_Z1hl main", 50}});
  EXPECT_EQ(own_costs(),
            (DiffLines{"a::g app 100 100 same", "f app 100 100 same", "h(long) app 50 50 same was h(int)"}));
  options_.code.symbols = {"f.isra.0"};
  EXPECT_EQ(own_costs(), DiffLines{"f app 100 100 same"});
}

TEST_F(Diff, FollowsRenamedBinariesAndMovedFunctions) {
  add({{"f@one", 100}, {"g@one", 100}, {"zip@one", 70}, {"0x10@libz.so.1", 40}, {"f@other", 30}});
  add({{"f@two", 100}, {"g@two", 300}, {"zip@libzip", 70}, {"0x90@libz.so.2", 40}, {"f@other", 30}});
  EXPECT_EQ(own_costs(),
            (DiffLines{"[unnamed] libz.so.1 -> libz.so.2 40 40 same", "f one -> two 100 100 same", "f other 30 30 same",
                       "g one -> two 100 300 more", "zip one -> libzip 70 70 same"}));
  options_.code.dsos = {"two"};
  EXPECT_EQ(own_costs(), (DiffLines{"f one -> two 100 100 same", "g one -> two 100 300 more"}));
}

TEST_F(Diff, UnrelatedProgramsStayApart) {
  add({{"main@ls", 50}, {"list@ls", 50}});
  add({{"main@cat", 50}, {"copy@cat", 50}});
  EXPECT_EQ(own_costs(), (DiffLines{"copy cat 0 50 more only in new", "list ls 50 0 less only in old",
                                    "main cat 0 50 more only in new", "main ls 50 0 less only in old"}));
}

TEST_F(Diff, GeneratedCodeIgnoresPidsTiersAndLines) {
  for (const u32 pid : {41U, 42U}) {
    Profile& profile = add({{"x", 100}});
    profile.functions[0].symbol = pid == 41 ? "JS:~f /a.js:1:2" : "JS:*f /a.js:9:2";
    profile.images[0] = {{.kind = Image::Kind::Anonymous, .pid = pid}, fmt::format("[JIT] tid {}", pid)};
  }
  EXPECT_EQ(own_costs(), DiffLines{"JS:f /a.js:9:2 [JIT] 100 100 same was JS:f /a.js:1:2"});
}

TEST_F(Diff, InliningMovesNoCost) {
  add({{"_ZL6helperi caller", 200}, {"caller", 100}});
  add({{"helper+caller", 200}, {"tiny+caller", 100}});
  EXPECT_EQ(own_costs(), (DiffLines{"caller app 100 100 same", "helper(int) app 200 200 same inlined in new"}));
  EXPECT_TRUE(std::ranges::none_of(compare().functions, [](const FunctionChange& row) { return row.total.marked(); }));
}

TEST_F(Diff, InliningWithoutDebugDataIsNoRegression) {
  add({{"helper caller", 200}, {"caller", 100}});
  add({{"caller", 310}});
  EXPECT_EQ(own_costs(), (DiffLines{"caller app 100 310 more", "helper app 200 0 less only in old"}));
  EXPECT_EQ(gate(5), RegressionGate::Outcome::Passed);
}

TEST_F(Diff, StartsOfStrippedFunctionsCountOnlyInOneBuild) {
  for (const u64 samples : {100U, 300U}) {
    for (Profile::Function& function : add({{"a", 400 - samples}, {"b", samples}}).functions) function.labelled = true;
  }
  EXPECT_EQ(own_costs(), DiffLines{"[unnamed] app 400 400 same"});
  runs_[1].profile.images = runs_[0].profile.images;
  EXPECT_EQ(own_costs(), (DiffLines{"a app 300 100 less", "b app 100 300 more"}));
}

TEST_F(Diff, WhatOneSideLacksIsLeftOutOfBoth) {
  add({{"f main", 100}, {"g main", 100}, {"read@k f main", 100}});
  Attr& attr = add({{"0x10", 200}}).events[0].attr;
  attr.exclude_kernel = 1;
  attr.sample_type = 0;
  EXPECT_EQ(own_costs(), DiffLines{"[unnamed] app 200 200 same"});
  for (const char* kind : {"kernel", "call_chains", "names"}) EXPECT_TRUE(warns_of(kind)) << kind;
  EXPECT_FALSE(compare().has_totals);
}

TEST_F(Diff, WarnsOfBiasedRecordings) {
  add({{"f", 100}});
  add({{"f", 100}});
  runs_[0].seconds = 1;
  runs_[1].seconds = 2;
  EXPECT_TRUE(compare().warnings.empty());
  runs_[0].open_end = "was stopped";
  runs_[0].quality = {.kept = 100, .with_stacks = 100, .cut = 20};
  runs_[0].missed = {.kept = 100, .lost = 1};
  runs_[0].processor = "one";
  runs_[1].processor = "another";
  for (const char* kind : {"duration", "cut_stacks", "loss", "machine", "work"}) EXPECT_TRUE(warns_of(kind)) << kind;
  options_.per_second = true;
  runs_[0].missed = {};
  EXPECT_FALSE(warns_of("duration"));
  EXPECT_EQ(own_costs(), DiffLines{"f app 100 50 less"});
}

TEST_F(Diff, TheGateIsForTheWholeCost) {
  add({{"tiny", 50}, {"big", 10000}});
  add({{"tiny", 150}, {"big", 10000}});
  EXPECT_EQ(own_costs(), (DiffLines{"big app 10000 10000 same", "tiny app 50 150 more"}));
  EXPECT_EQ(gate(2), RegressionGate::Outcome::Passed);
  EXPECT_FALSE(compare().whole.marked());
  EXPECT_EQ(gate(0.5), RegressionGate::Outcome::Failed);
  runs_.pop_back();
  add({{"tiny", 50}, {"big", 10100}});
  EXPECT_EQ(gate(0.5), RegressionGate::Outcome::WithinNoise);
}

using Outcome = RegressionGate::Outcome;

// Eight functions of 1,000 samples, times `shared`. The first `changed` of them cost `factor` times as much again.
StackCounts eight_functions(double shared, int changed = 0, double factor = 1) {
  StackCounts stacks;
  for (int index = 0; index < 8; ++index) {
    stacks.emplace_back(fmt::format("f{} main", index), std::llround(1000 * shared * (index < changed ? factor : 1)));
  }
  return stacks;
}

class OneRunASide : public Diff {
 protected:
  // The functions whose self cost is marked.
  std::string marked_after(const StackCounts& stacks) {
    runs_.clear();
    add(eight_functions(1));
    add(stacks);
    return marked();
  }

  std::string marked() {
    std::vector<std::string> names;
    for (const FunctionChange& row : compare().functions) {
      if (row.self.marked()) names.push_back(row.name.full);
    }
    std::ranges::sort(names);
    return join(names, " ");
  }
};

TEST_F(OneRunASide, WhatAllFunctionsShareIsTheMachines) {
  for (const double shared : {0.7, 1.0, 1.25, 1.6}) {
    EXPECT_EQ(marked_after(eight_functions(shared)), "") << shared;
    EXPECT_FALSE(compare().whole.marked()) << shared;
    EXPECT_NEAR(compare().shared_factor.value_or(0), shared, 0.01);
    EXPECT_EQ(marked_after(eight_functions(shared, 1, 3)), "f0") << shared;
  }
  EXPECT_EQ(marked_after(eight_functions(1, 5, 1.7)), "f0 f1 f2 f3 f4");
  EXPECT_EQ(marked_after(eight_functions(2)), "f0 f1 f2 f3 f4 f5 f6 f7");
}

TEST_F(OneRunASide, TheGateNeverPassesASharedRise) {
  marked_after(eight_functions(1.2));
  EXPECT_EQ(gate(5), Outcome::Undecided);
  EXPECT_EQ(gate(25), Outcome::Passed);
  marked_after(eight_functions(1.5));
  EXPECT_EQ(gate(5), Outcome::Failed);
}

TEST_F(OneRunASide, ChosenFunctionsAreJudgedAgainstTheRest) {
  options_.code.symbols = {"f0", "f1", "f2"};
  EXPECT_EQ(marked_after(eight_functions(1, 3, 1.4)), "f0 f1 f2");
  EXPECT_EQ(gate(5), Outcome::Failed);
}

TEST_F(OneRunASide, CountsDoNotDependOnTheMachine) {
  marked_after(eight_functions(1.2));
  for (DiffRun& run : runs_) run.profile.events[0].attr.config = PERF_COUNT_HW_INSTRUCTIONS;
  EXPECT_EQ(gate(5), Outcome::Failed);
}

TEST_F(OneRunASide, APhaseVariesMoreThanWhatRunsThroughout) {
  const auto marked_in_phase = [&](double factor) {
    marked_after(eight_functions(1, 1, factor));
    for (DiffRun& run : runs_) run.profile.entries[0].slice = 3;
    return marked();
  };
  EXPECT_EQ(marked_after(eight_functions(1, 1, 1.4)), "f0");
  EXPECT_EQ(marked_in_phase(1.4), "");
  EXPECT_EQ(marked_in_phase(3), "f0");
}

TEST_F(OneRunASide, TheHostMaySlowTheClearingOfPages) {
  add({{"clear_page_erms@k f main", 20}, {"f main", 100}});
  add({{"clear_page_erms@k f main", 200}, {"f main", 100}});
  EXPECT_TRUE(std::ranges::none_of(compare().functions, [](const FunctionChange& row) { return row.total.marked(); }));
  EXPECT_NE(gate(5), Outcome::Passed);
}

TEST_F(Diff, LostSamplesCountForTheWholeButProveNothingOfAFunction) {
  add({{"first", 1000}, {"second", 1000}});
  add({{"first", 1000}});
  runs_[1].missed = {.kept = 1000, .lost = 1000};
  EXPECT_EQ(own_costs(), (DiffLines{"first app 1000 2000 same", "second app 1000 0 same only in old"}));
  EXPECT_EQ(gate(5), Outcome::Passed);
  runs_[1].missed.lost = 2000;
  EXPECT_EQ(gate(5), Outcome::Failed);
  options_.code.symbols = {"second"};
  EXPECT_EQ(gate(5), Outcome::Undecided);
}

TEST_F(Diff, ALossOfUnknownSizeNeverPasses) {
  add({{"f", 1000}});
  add({{"f", 900}});
  runs_[1].missed.unmeasured = true;
  EXPECT_EQ(gate(5), Outcome::Undecided);
}

TEST_F(Diff, CutStacksMoveNoCallersTotal) {
  add({{"f main", 500}});
  Profile& profile = add({{"f main", 100}, {"f", 400}});
  profile.stacks[profile.entries[1].stack].end = StackEnd::TooDeep;
  EXPECT_TRUE(std::ranges::none_of(compare().functions, [](const FunctionChange& row) { return row.total.marked(); }));
}

TEST_F(Diff, AnIdleCpuCostsNothing) {
  for (const u64 busy : {200U, 400U}) {
    Profile& profile = add({{"serve@k", busy}, {"default_idle@k", 1000 - busy}});
    profile.threads[0].tid = 0;
    profile.events[0].attr.type = PERF_TYPE_SOFTWARE;
  }
  EXPECT_EQ(gate(5), Outcome::Failed);
}

TEST_F(Diff, RecursionCountsOnce) {
  add({{"f f g f main", 100}});
  add({{"f main", 100}});
  for (const FunctionChange& row : compare().functions) EXPECT_EQ(row.total.marked(), row.name.full == "g");
}

TEST_F(Diff, WaitsNeedSeveralRuns) {
  const auto add_wait = [&](u64 period, bool is_new) {
    Profile& profile = add({{"spin", 100}, {"wait", 1}}, is_new);
    profile.events[0].wall = true;
    profile.entries[1].state = ThreadState::Lock;
    profile.entries[1].weight.period = period;
  };
  add_wait(5000, false);
  add_wait(15000, true);
  EXPECT_EQ(own_costs(), (DiffLines{"spin app 100 100 same", "wait app 500 1500 same"}));
  EXPECT_TRUE(warns_of("waits"));
  runs_.clear();
  for (const u64 period : {4900U, 5100U, 14900U, 15100U}) add_wait(period, period > 10000);
  EXPECT_EQ(own_costs(), (DiffLines{"spin app 100 100 same", "wait app 500 1500 more"}));
}

TEST_F(Diff, WallTimeMustBeRecordedAndChosenAlike) {
  for (const bool is_new : {false, true}) add({{"spin", 100}}, is_new).events[0].wall = true;
  EXPECT_FALSE(warns_of("filter"));
  runs_[1].idle_threads = 1;
  EXPECT_TRUE(warns_of("filter"));
  runs_[1].profile.events[0].attr.exclude_kernel = 1;
  const Result<Comparison> refused = compare_runs(runs_, {});
  ASSERT_FALSE(refused);
  EXPECT_TRUE(refused.error().message.starts_with("cannot compare wall time"));
}

}  // namespace
}  // namespace prof
