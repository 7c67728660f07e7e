// What the browser's views keep from one snapshot to the next, and that they stay inside any window.
#include <random>

#include "base/text.h"
#include "browser/surround.h"
#include "unit/support/profile_builder.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

BrowserSnapshot snapshot_of(const ProfileBuilder& builder) { return {std::make_shared<Profile>(builder.profile)}; }

std::string text_of(const ScreenLine& line) {
  std::string text;
  for (const ScreenLine::Run& run : line.runs()) text += run.text;
  return text;
}

// Without its heading, with single spaces, and with "*" for the cursor.
std::string table_text(BrowserView& view) {
  const ScreenLines lines = view.draw(80, 20);
  std::string text;
  for (const ScreenLine& line : std::span(lines).subspan(1)) {
    const std::string whole = text_of(line);
    for (const std::string_view word : split_words(whole)) (text += word) += ' ';
    text += line.runs()[0].ink == Ink::Bar ? "*\n" : "\n";
  }
  return text;
}

TEST(BrowserViews, CursorBranchesAndZoomsOutliveASnapshot) {
  const SampleOrigin other{.comm = "other", .pid = 2, .tid = 2};
  BrowserScope scope(
      snapshot_of(ProfileBuilder().add("a main", 5).add("b x main", 2).add("b y main", 1).add("c", 2, other)),
      {.grouping = {must(parse_sort_keys("sym"))}}, [] {});
  scope.zoom_in({Zoom::Kind::Thread, 1});
  const auto table = make_table_view(scope);
  const auto flame = make_flame_view(scope);
  for (const int key : {kKeyDown, kKeyEnter, kKeyDown, kKeyDown, kKeyEnter}) table->press(key);
  for (const int key : {kKeyDown, kKeyDown, kKeyRight}) flame->press(key);
  EXPECT_EQ(flame->detail(), "20.00%, 2 samples, 0.00% self: x");

  scope.replace(
      snapshot_of(ProfileBuilder().add("c", 10, other).add("b y main", 6).add("b x main", 3).add("a main", 1)));
  EXPECT_EQ(table_text(*table),
            "45.00% - [.] b \n"
            "| - 30.00% < y *\n"
            "| < main \n"
            "| + 15.00% < x \n"
            "5.00% + [.] a \n");
  EXPECT_EQ(flame->detail(), "15.00%, 3 samples, 0.00% self: x");

  scope.replace(snapshot_of(ProfileBuilder().add("a main", 3).add("b", 1)));
  EXPECT_EQ(table->detail(), "1 sample: b");
  EXPECT_EQ(flame->detail(), "75.00%, 3 samples, 0.00% self: main");
}

TEST(BrowserViews, AnyKeysFitAnyWindow) {
  const std::vector<ProfileBuilder> profiles = {
      ProfileBuilder(), ProfileBuilder().add("a", 1),
      ProfileBuilder().add("in+a a main", 50).add("a@k b@lib a main", 9).add("\x1b[2J漢 b@lib main", 1).add("main", 2)};
  const int keys[] = {kKeyUp,     kKeyDown, kKeyDown, kKeyLeft, kKeyRight, kKeyEnter, kKeyEscape, kKeyEnd,
                      kKeyPageUp, ' ',      'e',      'E',      'C',       'c',       'n'};
  std::mt19937 random(1);
  BrowserScope scope(snapshot_of(profiles[0]), {}, [] {});
  const std::unique_ptr<BrowserView> views[] = {make_table_view(scope), make_flame_view(scope)};
  for (int step = 0; step < 5000; ++step) {
    if (random() % 30 == 0) scope.replace(snapshot_of(profiles[std::min<size_t>(random() % 6, 2)]));
    if (random() % 30 == 0) scope.set_search(random() % 2 == 0 ? "a" : "");
    if (random() % 30 == 0 && !scope.zoom_out()) scope.zoom_in({Zoom::Kind::Binary, 0, "lib"});
    if (random() % 30 == 0)
      scope.set_options({.grouping = {.children = random() % 2 == 0}, .toward = static_cast<Toward>(random() % 2)});
    BrowserView& view = *views[random() % 2];
    view.press(keys[random() % std::size(keys)]);
    view.detail();
    const size_t width = 1 + random() % 60;
    const size_t height = random() % 12;
    for (const ScreenLines& lines : {view.draw(width, height), draw_heading(scope, "", width, height)}) {
      ASSERT_LE(lines.size(), std::max<size_t>(height, 1));
      for (const ScreenLine& line : lines) {
        ASSERT_LE(text_of(line).size(), width);
        ASSERT_EQ(printable(text_of(line)), text_of(line));
      }
    }
  }
}

}  // namespace
}  // namespace prof
