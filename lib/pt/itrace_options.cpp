#include "pt/itrace_options.h"

#include <algorithm>
#include <charconv>
#include <optional>

namespace prof {
namespace {

std::optional<u64> take_number(std::string_view& text) {
  u64 value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  return value;
}

// As in perf, a number without a unit is of nanoseconds, and 0 is every instruction.
Status take_period(std::string_view& text, ItraceOptions& options) {
  constexpr std::pair<std::string_view, u64> kUnits[] = {{"ms", kNsPerMs}, {"us", 1000}, {"ns", 1}, {"i", 0}};
  const std::optional<u64> number = take_number(text);
  if (!number) return {};
  if (text.starts_with('t')) return fail_usage("--itrace takes no period in ticks", "give it in i, ns, us or ms");
  u64 scale = 1;
  for (const auto& [unit, ns] : kUnits) {
    if (!text.starts_with(unit)) continue;
    text.remove_prefix(unit.size());
    scale = ns;
    break;
  }
  options.unit = scale == 0 || *number == 0 ? ItraceOptions::Unit::Instructions : ItraceOptions::Unit::Nanoseconds;
  if (__builtin_mul_overflow(std::max<u64>(*number, 1), *number == 0 ? 1 : std::max<u64>(scale, 1), &options.period)) {
    return fail_usage("the period of --itrace is too long");
  }
  return {};
}

}  // namespace

Result<ItraceOptions> parse_itrace(std::string_view text) {
  constexpr u64 kLongestChain = 1024;
  constexpr u64 kUsualChain = 16;
  ItraceOptions options;
  const std::pair<char, bool*> letters[] = {{'b', &options.branches}, {'c', &options.calls},  {'r', &options.returns},
                                            {'i', &options.samples},  {'e', &options.errors}, {'w', &options.ptwrites}};
  if (text.empty()) text = "ibew";
  while (!text.empty()) {
    const char letter = text.front();
    text.remove_prefix(1);
    if (const auto* found = std::ranges::find(letters, letter, &std::pair<char, bool*>::first);
        found != std::end(letters)) {
      *found->second = true;
      if (letter == 'i') PROF_TRY(take_period(text, options));
    } else if (letter == 'g') {
      const u64 size = take_number(text).value_or(kUsualChain);
      if (size == 0 || size > kLongestChain) {
        return fail_usage(fmt::format("the call chains of --itrace take 1 to {} frames, not {}", kLongestChain, size));
      }
      options.chain_size = static_cast<u32>(size);
    } else if (letter != ' ' && letter != ',') {
      return fail_usage(fmt::format("--itrace has no '{}'", letter),
                        "it takes b (branches), c (calls), r (returns), i[PERIOD] (instructions), g[SIZE] (call "
                        "chains), e (errors) and w (ptwrite)");
    }
  }
  // As in perf, c and r narrow b.
  if (options.calls || options.returns) options.branches = false;
  return options;
}

}  // namespace prof
