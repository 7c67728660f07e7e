// The spellings of symbols that libiberty does not know, or leaves half done. A function that is given a symbol
// returns nothing unless its language's compiler could have written it.
#pragma once

#include <string>
#include <string_view>

namespace prof {

// "Shop.hot_loop" for "camlShop__hot_loop_87", "camlShop.hot_loop_87" and "camlShop$hot_loop_87".
std::string ocaml_name(std::string_view symbol);
// "shop::tally" for gfortran's "__shop_MOD_tally".
std::string fortran_name(std::string_view symbol);

// libiberty stops decoding a part of a legacy Rust name at its first character outside ASCII. This does the rest.
std::string finish_rust_escapes(std::string_view demangled);

bool is_d_symbol(std::string_view symbol);
// "shop.tally!(int)(int)" for "shop.tally!(int).tally(int)": a function template is named once in source code.
std::string without_repeated_d_templates(std::string_view demangled);
// "shop.tally" for "shop.tally!(int)(int)".
std::string without_d_arguments(std::string_view demangled);

}  // namespace prof
