#include "elf/dynamic_segment.h"

#include <map>

#include "base/cursor.h"

namespace prof {
namespace {

constexpr u64 kLargestDynamicTable = u64{64} << 20;

// The last symbol is at the end of the chain that starts furthest in.
u64 count_by_gnu_hash(Bytes table, bool wide) {
  Cursor in(table);
  const u32 buckets = in.u32();
  const u32 first_hashed = in.u32();
  const u64 filter_words = in.u32();
  in.skip(4 + filter_words * (wide ? 8 : 4));
  u64 last = 0;
  for (u32 bucket = 0; bucket < buckets && !in.overran(); ++bucket) last = std::max<u64>(last, in.u32());
  if (last < first_hashed) return first_hashed;
  in.skip((last - first_hashed) * 4);
  while (!(in.u32() & 1) && !in.overran()) ++last;
  return in.overran() ? 0 : last + 1;
}

}  // namespace

DynamicSymbols find_dynamic_symbols(const ElfFile& file) {
  const auto& segments = file.segments();
  const auto dynamic = std::find_if(segments.begin(), segments.end(), [](auto& s) { return s.p_type == PT_DYNAMIC; });
  if (dynamic == segments.end() || !file.is_native_order()) return {};
  const bool wide = file.is_wide();
  Cursor in(file.loaded_bytes(dynamic->p_vaddr, std::min(dynamic->p_filesz, kLargestDynamicTable)));
  const auto word = [&] { return wide ? in.u64() : in.u32(); };
  std::map<u64, u64> values;
  while (const u64 tag = word()) values[tag] = word();
  if (!values.contains(DT_SYMTAB) || !values.contains(DT_STRTAB)) return {};

  u64 count = 0;
  if (values.contains(DT_HASH)) {
    count = Cursor(file.loaded_bytes(values[DT_HASH] + 4, 4)).u32();
  } else if (values.contains(DT_GNU_HASH)) {
    count = count_by_gnu_hash(file.loaded_bytes(values[DT_GNU_HASH], kLargestDynamicTable), wide);
  }
  return {file.loaded_bytes(values[DT_SYMTAB], count * (wide ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym))),
          file.loaded_bytes(values[DT_STRTAB], values[DT_STRSZ])};
}

}  // namespace prof
