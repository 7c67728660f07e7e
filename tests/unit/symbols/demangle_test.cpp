#include "symbols/demangle.h"

#include "unit/support/testing.h"

namespace prof {
namespace {

TEST(Demangle, KnownNames) {
  const std::pair<const char*, const char*> cases[] = {
      {"main", "main"},
      {"i", "i"},
      {"_Z", "_Z"},
      {"_Rubbish", "_Rubbish"},
      {"_ZN2ns4workEPKci", "ns::work(char const*, int)"},
      {"_Z1fv.cold", "f() [clone .cold]"},
      {"_Znwm@plt", "operator new(unsigned long)@plt"},
      {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
      {"_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"},
  };
  for (const auto& [symbol, name] : cases) EXPECT_EQ(demangle(symbol), name);
}

TEST(Demangle, OtherLanguages) {
  const std::pair<const char*, const char*> cases[] = {
      {"camlShop__hot_loop_92", "Shop.hot_loop"},
      {"camlShop__$3e$3e$3d_85", "Shop.>>="},
      {"camlShop___under_89", "Shop._under"},
      {"camlShop__go$27_81", "Shop.go'"},
      {"camlShop__fun_108", "Shop.fun_108"},
      {"camlShop__entry", "Shop.entry"},
      {"camlStdlib__List.map__all_12", "Stdlib.List.map__all"},
      {"camlStdlib__Map$add_12", "Stdlib.Map.add"},
      {"camlShop$go$$27_81", "Shop.go'"},
      {"_D4shop__T5tallyTiZQjFNaNbNiNfiZm", "shop.tally!(int)(int)"},
      {"_D4shop__T5tallyTiZQjFNaNbNiNfiZm.part.0", "shop.tally!(int)(int) [clone .part.0]"},
      {"_D4shop__T4CartTlZQi3sumMxFNaNbNiNflZl", "shop.Cart!(long).sum(long) const"},
      {"_Dmain", "D main"},
      {"__shop_MOD_hot_loop", "shop::hot_loop"},
      {"__shop_MOD_hot_loop._omp_fn.0", "shop::hot_loop._omp_fn.0"},
      {"MAIN__", "MAIN"},
      {"_ZN63_$LT$r..Gr$uf6$$udf$e$LT$T$GT$$u20$as$u20$r..$u8a08$$u7b97$$GT$15_$u5408$$u8a08$17hbbc96b5d732e663aE",
       "<r::Größe<T> as r::計算>::合計"},
      {"_RNvXCs6GmmlP4bgsG_1rINtB2_u9Gre_6ka8ihENtB2_u7lzzs90au7_8prq07jB2_", "<r::Größe<u8> as r::計算>::合計"},
  };
  for (const auto& [symbol, name] : cases) EXPECT_EQ(demangle(symbol), name);
  EXPECT_EQ(demangle("_D4shop__T5tallyTiZQjFNaNbNiNfiZm", Parameters::Omit), "shop.tally!(int)");
}

TEST(Demangle, CNamesThatLookAlikeStay) {
  for (const char* symbol : {"caml_alloc_1", "camlFoo_1", "camlFoo__bar", "_DYNAMIC", "_D3x", "BN_MOD_exp",
                             "__BN_MOD_exp", "__a_MOD_INIT", "___MOD_x", "MAIN__loop", "dgemm_"}) {
    EXPECT_EQ(demangle(symbol), symbol);
  }
}

TEST(Demangle, LongNames) {
  const std::string word(3000, 'a');
  EXPECT_EQ(demangle("_Z3000" + word + "i"), word + "(int)");
}

// A template whose every argument is the one before it, twice. The template's own name is S_.
std::string doubling_type() {
  std::string type = "1aIS_IiiE";
  for (const char id : std::string_view("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
    type += fmt::format("S_IS{0}_S{0}_E", id);
  return type + "E";
}

TEST(Demangle, HostileNamesComeBackAsTheyAre) {
  for (const std::string& symbol : {"_Z1f" + doubling_type(), "_Z1fDp" + doubling_type(),
                                    "_Z1f" + std::string(30'000, 'P') + "i", "_Z1f" + std::string(3'000'000, 'P') + "i",
                                    std::string("_RNvMINvC1a1bFGzzzzzzzzzz_EuEu1f"), "_R" + std::string(1000, 'I')}) {
    EXPECT_TRUE(demangle(symbol) == symbol) << symbol.substr(0, 40);
  }
}

}  // namespace
}  // namespace prof
