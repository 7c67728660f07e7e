#include "symbols/simpleperf_names.h"

#include "perfdata/features.h"
#include "symbols/symbol.h"

namespace prof {
namespace {

// After its path, an entry has a kind, its lowest code address, its symbols and, for an ELF file from a
// recent simpleperf, that address's file offset.
std::optional<ImageNames> names_from_entry(Cursor& in, const Image& image, std::span<const u64> offsets) {
  constexpr u32 kKernelEntry = 0;
  constexpr u32 kElfEntry = 2;
  const bool kernel = image.kind == Image::Kind::Kernel;
  if (in.u32() != (kernel ? kKernelEntry : kElfEntry)) return std::nullopt;
  const u64 lowest_address = in.u64();
  std::vector<Symbol> table;
  for (u32 left = in.u32(); left > 0 && !in.overran(); --left) {
    const u64 start = in.u64();
    const u64 size = in.u32();
    table.push_back({in.c_string(), start, size});
  }
  const u64 shift = kernel ? 0 : lowest_address - in.u64();
  if (in.overran() || table.empty()) return std::nullopt;
  std::sort(table.begin(), table.end(), [](const Symbol& a, const Symbol& b) { return a.start < b.start; });

  std::vector<u64> addresses;
  Symbols symbols;
  for (const u64 offset : offsets) {
    const u64 address = addresses.emplace_back(offset + shift);
    const auto next =
        std::partition_point(table.begin(), table.end(), [&](const Symbol& s) { return s.start <= address; });
    const bool covered = next != table.begin() && address - next[-1].start < next[-1].size;
    symbols.push_back(covered ? std::optional(next[-1]) : std::nullopt);
  }
  return to_image_names(offsets, addresses, symbols, short_name(image));
}

}  // namespace

std::optional<ImageNames> simpleperf_names(const Metadata& metadata, const Image& image, std::span<const u64> offsets) {
  const auto section = metadata.other_features.find(kFeatureSimpleperfSymbols);
  if (section == metadata.other_features.end()) return std::nullopt;
  for (Cursor entries(section->second); entries.remaining() != 0;) {
    Cursor in(entries.bytes(entries.u32()));
    if (in.c_string() == image.path) return names_from_entry(in, image, offsets);
  }
  return std::nullopt;
}

}  // namespace prof
