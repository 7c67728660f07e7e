#include "symbols/kallsyms.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"

namespace prof {
namespace {

constexpr u64 kSmallestPage = 4096;
// No function of a module, and no BPF program, is this long: such a gap is between two allocations.
constexpr u64 kLongestLoadedFunction = u64{1} << 20;

bool is_blank(char c) { return c == ' ' || c == '\t'; }

bool ends_text(std::string_view name) { return name == "_etext" || name == "_einittext" || name == "__exittext_end"; }

// The linker script's labels, which share their addresses with real functions.
bool is_boundary(std::string_view name) {
  return ends_text(name) || name == "_text" || name == "_stext" || name == "_sinittext" ||
         (name.starts_with("__") && (name.ends_with("_text_start") || name.ends_with("_text_end")));
}

}  // namespace

Kallsyms::Kallsyms(std::string text) : text_(std::move(text)) {
  const std::string_view all = std::string_view(text_).substr(0, UINT32_MAX);
  entries_.reserve(all.size() / 40);
  for (size_t start = 0, end = 0; start < all.size(); start = end + 1) {
    end = std::min(all.find('\n', start), all.size());
    const std::string_view line = trim(all.substr(start, end - start));
    u64 address = 0;
    const size_t space = std::from_chars(line.data(), line.data() + line.size(), address, 16).ptr - line.data();
    if (address == 0 || line.size() - space < 4 || !is_blank(line[space]) || !is_blank(line[space + 2])) continue;
    const std::string_view rest = line.substr(space + 1);
    if (rest[2] == '$' || rest.substr(2).starts_with(".L")) continue;  // labels inside a function
    entries_.push_back({address, static_cast<u32>(rest.data() - all.data()), static_cast<u32>(rest.size())});
  }
  // The kernel's own symbols come first, and already in order.
  const auto by_address = [](const Entry& a, const Entry& b) { return a.address < b.address; };
  const auto unsorted = std::is_sorted_until(entries_.begin(), entries_.end(), by_address);
  std::stable_sort(unsorted, entries_.end(), by_address);
  std::inplace_merge(entries_.begin(), unsorted, entries_.end(), by_address);
}

bool Kallsyms::is_code(const Entry& entry) const {
  return std::string_view("tTwW").find(text_[entry.line_rest]) != std::string_view::npos;
}

std::string_view Kallsyms::name_of(const Entry& entry) const {
  const std::string_view rest(text_.data() + entry.line_rest + 2, entry.length - 2);
  return rest.substr(0, rest.find_first_of("\t "));
}

std::string_view Kallsyms::module_of(const Entry& entry) const {
  const std::string_view rest(text_.data() + entry.line_rest, entry.length);
  if (!rest.ends_with(']')) return {};
  const size_t start = rest.rfind('[') + 1;
  return rest.substr(start, rest.size() - 1 - start);
}

std::optional<u64> Kallsyms::address_of(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (name_of(entry) == name && module_of(entry).empty()) return entry.address;
  }
  return std::nullopt;
}

std::optional<u64> Kallsyms::start_of_module(std::string_view module) const {
  constexpr u64 kMostPadding = 64;
  for (const Entry& entry : entries_) {
    if (!is_code(entry) || module_of(entry) != module) continue;
    if (entry.address % kSmallestPage > kMostPadding) break;
    return entry.address - entry.address % kSmallestPage;
  }
  return std::nullopt;
}

std::optional<Kallsyms::Match> Kallsyms::find(u64 address) const {
  const auto next =
      std::partition_point(entries_.begin(), entries_.end(), [&](const Entry& e) { return e.address <= address; });
  if (next == entries_.begin()) return std::nullopt;
  const u64 start = next[-1].address;

  // Among aliases the last listed wins, as in perf.
  const Entry* best = nullptr;
  for (auto alias = std::reverse_iterator(next); alias != entries_.rend() && alias->address == start; ++alias) {
    if (!is_code(*alias)) continue;
    if (!best || (is_boundary(name_of(*best)) && !is_boundary(name_of(*alias)))) best = &*alias;
  }
  if (!best || ends_text(name_of(*best))) return std::nullopt;

  // Where the next symbol does not show the end, only the rest of the page is sure to have the same owner.
  const std::string_view module = module_of(*best);
  u64 size = kSmallestPage - start % kSmallestPage;
  if (next != entries_.end()) {
    const u64 gap = next->address - start;
    const bool adjoins = module_of(*next) == module && (module.empty() || gap < kLongestLoadedFunction);
    size = adjoins ? gap : std::min(size, gap);
  }
  if (address - start >= size) return std::nullopt;
  return Match{{name_of(*best), start, size}, module};
}

}  // namespace prof
