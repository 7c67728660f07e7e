#include "profile/frame_walk.h"

#include "unit/support/profile_builder.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

TEST(FrameWalk, ACutIsTheOutermostFrame) {
  Profile profile = ProfileBuilder().add("a+b c+d", 1).profile;
  profile.stacks[0].end = StackEnd::CopyTooShort;
  const FunctionNames names(profile);
  const auto walked = [&](Toward toward, std::optional<StackPosition> start = std::nullopt) {
    std::string text;
    for (FrameWalk walk(profile, 0, toward, start); !walk.done();) {
      const ShownFrame frame = walk.next(profile);
      text += frame.name(names).full + (frame.inlined ? "+ " : " ");
    }
    return text;
  };
  EXPECT_EQ(walked(Toward::Callers), "a+ b c+ d [cut] ");
  EXPECT_EQ(walked(Toward::Callees), "[cut] d c+ b a+ ");
  EXPECT_EQ(walked(Toward::Callers, StackPosition{0, 1}), "b c+ d [cut] ");
  EXPECT_EQ(walked(Toward::Callees, StackPosition{1, 1}), "[cut] d c+ b a+ ");
  EXPECT_EQ(walked(Toward::Callees, StackPosition{1, 0}), "c+ b a+ ");
  profile.stacks[0].end = StackEnd::Root;
  EXPECT_EQ(walked(Toward::Callers), "a+ b c+ d ");
}

}  // namespace
}  // namespace prof
