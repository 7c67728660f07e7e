#include "quality/remedies.h"

#include <unistd.h>

#include "unit/support/testing.h"

namespace prof {
namespace {

constexpr StackEnd kCutEnds[] = {StackEnd::CopyTooShort, StackEnd::NoRule,  StackEnd::NoFile,
                                 StackEnd::NoCode,       StackEnd::NoStack, StackEnd::TooDeep};

// For every way in which a stack can be cut. No copy is --call-graph fp.
std::string all_cut_remedies(const Profile::Binary& binary, u32 copy_bytes, bool dwarf = false) {
  Attr attr{};
  attr.sample_stack_user = copy_bytes;
  attr.exclude_callchain_user = dwarf;
  std::string text;
  for (const StackEnd end : kCutEnds) {
    if (copy_bytes == 0 && end == StackEnd::CopyTooShort) continue;
    const std::string remedy = diagnose_cut(end, copy_bytes == 0, attr, binary).remedy;
    EXPECT_FALSE(remedy.empty());
    text += remedy + "\n";
  }
  return text;
}

TEST(Remedies, DoNotAskForFramePointersThatAreThere) {
  for (const u32 copy_bytes : {0, 8192, 65528}) {
    EXPECT_TRUE(contains(all_cut_remedies({}, copy_bytes), "-fno-omit-frame-pointer"));
    EXPECT_FALSE(contains(all_cut_remedies({.build = {.frame_pointers = true}}, copy_bytes), "-fno-omit"));
  }
}

TEST(Remedies, GiveNoFlagsOfGccForOtherCompilers) {
  using Compiler = BuildTraits::Compiler;
  for (const BuildTraits build : {BuildTraits{Compiler::Go, true}, {Compiler::Ghc}, {Compiler::Rust}}) {
    for (const u32 copy_bytes : {0, 8192})
      EXPECT_FALSE(contains(all_cut_remedies({.build = build}, copy_bytes), " -f")) << copy_bytes;
  }
  EXPECT_TRUE(contains(all_cut_remedies({.build = {Compiler::Rust}}, 0), "-C force-frame-pointers=yes"));
  EXPECT_TRUE(contains(diagnose_names({.problem = NameProblem::Stripped, .build = {Compiler::Go}}).remedy, "-ldflags"));
}

TEST(Remedies, DoNotAdviseTheFlagThatWasUsed) {
  for (const Image::Kind kind : {Image::Kind::File, Image::Kind::Anonymous}) {
    for (const bool frame_pointers : {false, true}) {
      const Profile::Binary binary{.image = {.kind = kind}, .build = {.frame_pointers = frame_pointers}};
      EXPECT_FALSE(contains(all_cut_remedies(binary, 0), "--call-graph fp"));
      EXPECT_FALSE(contains(all_cut_remedies(binary, 8192), "--call-graph auto"));
      EXPECT_TRUE(contains(all_cut_remedies(binary, 8192, true), "dwarf,65528"));
      EXPECT_FALSE(contains(all_cut_remedies(binary, 65528, true), "dwarf,65528"));
    }
  }
}

TEST(Remedies, AdviseRootOnlyToOthersAndForAClosedFile) {
  for (const NameProblem problem : {NameProblem::FileMissing, NameProblem::FileDiffers, NameProblem::Damaged,
                                    NameProblem::NotElf, NameProblem::Unreadable}) {
    EXPECT_FALSE(contains(all_cut_remedies({.problem = problem}, 8192), "root"));
    EXPECT_EQ(bool{contains(diagnose_names({.problem = problem}).remedy, "root")},
              problem == NameProblem::Unreadable && ::geteuid() != 0);
  }
}

}  // namespace
}  // namespace prof
