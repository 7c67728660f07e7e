#include "profile/short_names.h"

#include <algorithm>
#include <set>

#include "profile/filter.h"
#include "profile/function_names.h"
#include "unit/support/profile_builder.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

using NameList = std::vector<std::string>;

NameList shortened(const NameList& whole, NameSyntax syntax = NameSyntax::Cpp) {
  std::vector<LongName> names;
  for (const std::string& name : whole) names.push_back({name, syntax});
  return shorten_names(names);
}

TEST(ShortNames, Cpp) {
  const std::string text = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
  const std::map<std::string, std::string> cases = {
      {"a::f(int (*)(char)) const", "a::f"},
      {"std::pair<int, int> a::f<x<y> >(int)", "a::f<x<...>>"},
      {"s::Handler<17ul, std::vector<std::pair<int, double> > >::handle(int)",
       "s::Handler<17, std::vector<...>>::handle"},
      {"std::vector<int, std::allocator<int> >::push_back(int const&)", "std::vector<int>::push_back"},
      {text + "::append(char const*)", "std::string::append"},
      {"void (anonymous namespace)::f<" + text + " >()", "f<std::string>"},
      {"name[abi:cxx11](int) [clone .isra.0] [clone .cold]", "name.isra.0.cold"},
      {"f(int)::{lambda(int)#1}::operator()(int) const", "f::{lambda#1}::operator()"},
      {"auto a::f() const::{lambda(auto:1)#2}::operator()<int>(int) const", "a::f::{lambda#2}::operator()<int>"},
      {"std::function<void (int)>::operator()(int) const", "std::function<void (int)>::operator()"},
      {"bool operator< <int>(a, b)", "operator< <int>"},
      {"a<b>::operator->() &&", "a<b>::operator->"},
      {"a::operator>>=(int)", "a::operator>>="},
      {"a::operator,(int)", "a::operator,"},
      {"a::operator+(int)", "a::operator+"},
      {"a::operator unsigned long() const", "a::operator unsigned long"},
      {"a::operator char const*() const", "a::operator char const*"},
      {"operator new[](unsigned long)@plt", "operator new[]@plt"},
      {"non-virtual thunk to a::~a()", "non-virtual thunk to a::~a"},
      {"std::enable_if<(N)<(3), void>::type f<2>(int)", "f<2>"},
      {"decltype ({parm#1}->x) f<a>(a)", "f<a>"},
      {"t<7, " + std::string(50, 'x') + ", y>::f()", "t<7, ...>::f"},
      {"odd)", "odd)"},
  };
  for (const auto& [whole, brief] : cases) EXPECT_EQ(shortened({whole})[0], brief);
}

TEST(ShortNames, Rust) {
  const std::map<std::string, std::string> cases = {
      {"<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop", "<Vec<T, A> as Drop>::drop"},
      {"<core::fmt::Formatter>::pad", "Formatter::pad"},
      {"core::ptr::drop_in_place::<alloc::vec::Vec<u8>>", "core::ptr::drop_in_place<Vec<...>>"},
      {"core::fmt::num::<impl core::fmt::Debug for u8>::fmt", "core::fmt::num::<impl Debug for u8>::fmt"},
      {"<fn(u8) -> u8 as app::Call>::call::{{closure}}", "<fn(u8) -> u8 as Call>::call::{{closure}}"},
  };
  for (const auto& [whole, brief] : cases) EXPECT_EQ(shortened({whole}, NameSyntax::Rust)[0], brief);
  EXPECT_EQ(shortened({"<a::Error as c::Debug>::fmt", "<b::Error as c::Debug>::fmt"}, NameSyntax::Rust),
            (NameList{"<a::Error as Debug>::fmt", "<b::Error as Debug>::fmt"}));
}

TEST(ShortNames, KeepJustWhatTellsThemApart) {
  const std::string big(45, 'x');
  const std::pair<NameList, NameList> cases[] = {
      {{"f(int)", "f(long)", "f", "g(int)"}, {"f(int)", "f(long)", "f", "g"}},
      {{"a::f()", "a::f() const"}, {"a::f()", "a::f() const"}},
      {{"t<u<1>, v<w> >::f(int)", "t<u<2>, v<w> >::f(int)"}, {"t<u<1>, v<...>>::f", "t<u<2>, v<...>>::f"}},
      {{"f(" + big + ", int)", "f(" + big + ", char)", "f(" + big + ")"}, {"f(..., int)", "f(..., char)", "f(...)"}},
      {{"int f<a>(int)", "long f<a>(int)"}, {"int f<a>", "long f<a>"}},
      {{"f[abi:v2]()", "f()"}, {"f[abi:v2]", "f"}},
      {{"f<1u>()", "f<1l>()"}, {"f<1u>()", "f<1l>()"}},
  };
  for (const auto& [whole, brief] : cases) EXPECT_EQ(shortened(whole), brief);
}

TEST(ShortNames, AreNeverAlikeAndIgnoreOrder) {
  const NameList pieces = {"a",
                           "b",
                           "<",
                           ">",
                           "(",
                           ")",
                           ", ",
                           "::",
                           " ",
                           "...",
                           "operator",
                           " const",
                           "[abi:x]",
                           "<a<b> >",
                           "(int)",
                           "{",
                           "}",
                           " [clone .c]",
                           "std::allocator<a>",
                           "->",
                           "1u",
                           "[",
                           "]"};
  std::mt19937 random(3);
  for (const NameSyntax syntax : {NameSyntax::Cpp, NameSyntax::Rust}) {
    std::set<std::string> distinct{std::string(5000, '<') + std::string(5000, '>')};
    while (distinct.size() < 20'000) {
      std::string name;
      for (size_t count = 1 + random() % 7; count > 0; --count) name += pieces[random() % pieces.size()];
      distinct.insert(name);
    }
    const NameList forward = shortened({distinct.begin(), distinct.end()}, syntax);
    EXPECT_EQ(std::set(forward.begin(), forward.end()).size(), distinct.size());
    EXPECT_TRUE(NameList(forward.rbegin(), forward.rend()) == shortened({distinct.rbegin(), distinct.rend()}, syntax));
  }
}

TEST(ShortNames, SurviveFiltersAndAreAcceptedByThem) {
  const Profile whole = ProfileBuilder().add("_Z1fISt6vectorIiEEvi", 1).add("_Z1fISt6vectorIlEEvi", 2).profile;
  const std::map<std::string, u64> cases = {
      {"f<std::vector<int>>", 1}, {"f<std::vector<...>>", 3}, {"void f<std::vector<long> >(int)", 2}};
  for (const auto& [name, samples] : cases) {
    Profile profile = whole;
    apply_filter(profile, {.symbols = {name}});
    EXPECT_EQ(profile.events[0].total.samples, samples) << name;
    EXPECT_EQ(FunctionNames(profile).of(0).shown, "f<std::vector<int>>");
  }
}

TEST(ShortNames, LeaveOtherLanguagesAlone) {
  const Profile profile = ProfileBuilder().add("main.(*T).run JS:*f(a)", 1).profile;
  const FunctionNames names(profile);
  EXPECT_EQ(names.of(0).shown, "main.(*T).run");
  EXPECT_EQ(names.of(1).shown, "JS:*f(a)");
}

}  // namespace
}  // namespace prof
