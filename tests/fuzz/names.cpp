// The names of OCaml, Fortran, D and Rust, and the tables of split DWARF. An input is taken as each in turn.
#include "dwarf/split_units.h"
#include "fuzz/fuzzing.h"
#include "symbols/language_names.h"

namespace prof {

void fuzz_one(Bytes input) {
  const std::string_view text = as_text(input);
  for (const auto read :
       {ocaml_name, fortran_name, finish_rust_escapes, without_repeated_d_templates, without_d_arguments}) {
    require(read(text).size() <= text.size(), "no name grows");
  }
  require(read_package_index(input).size() <= input.size() / 12, "each unit has a slot");

  Cursor in(input);
  const u8 address_size = in.u8();
  const u64 place = in.varint();
  const SplitAddresses tables{address_size, 0, input, input, in.rest()};
  u64 ranges = 0;
  const auto count = [&](u64, u64) { return ++ranges != 0; };
  tables.visit_ranges(place, count);
  tables.visit_range_list(place, count);
  tables.visit_numbered_range_list(place, count);
  require(ranges <= 3 * input.size(), "each range takes some bytes");
}

}  // namespace prof
