#include "diff/work.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "samples/sampling_interval.h"

namespace prof {
namespace {

constexpr double kLeastWork = 1e-6;
constexpr double kMostWork = 1e18;
constexpr double kSaturatedShare = 0.5;

// Such as "12,500" or "1,000,000.5".
bool has_thousands_commas(std::string_view text) {
  const std::vector<std::string_view> groups = split(text.substr(0, text.find('.')), ',');
  const auto is_group = [](std::string_view group) { return group.size() == 3 && parse_u64(group); };
  return groups.size() > 1 && groups[0].size() <= 3 && parse_u64(groups[0]).value_or(0) != 0 &&
         std::all_of(groups.begin() + 1, groups.end(), is_group);
}

std::optional<double> parse_amount(std::string_view text) {
  // What follows a thousands separator.
  if (text.size() > 1 && text[0] == '0' && text[1] != '.') return std::nullopt;
  std::string digits(text);
  if (has_thousands_commas(text)) std::erase(digits, ',');
  std::erase(digits, '_');
  if (digits.empty()) return std::nullopt;
  const int suffix = std::tolower(static_cast<unsigned char>(digits.back()));
  const double multiple = suffix == 'k' ? 1e3 : suffix == 'm' ? 1e6 : suffix == 'g' ? 1e9 : 1;
  if (multiple != 1) digits.pop_back();
  const double amount = parse_double(digits).value_or(0) * multiple;
  return amount >= kLeastWork && amount <= kMostWork ? std::optional(amount) : std::nullopt;
}

// Empty unless all are amounts.
std::vector<double> parse_amounts(std::span<const std::string_view> pieces) {
  std::vector<double> amounts;
  for (const std::string_view piece : pieces) {
    const std::optional<double> amount = parse_amount(piece);
    if (!amount) return {};
    amounts.push_back(*amount);
  }
  return amounts;
}

// Whether one of the commas could part two amounts, and the others their thousands.
bool reads_as_pair(std::string_view text) {
  for (size_t at = text.find(','); at != std::string_view::npos; at = text.find(',', at + 1)) {
    if (parse_amount(text.substr(0, at)) && parse_amount(text.substr(at + 1))) return true;
  }
  return false;
}

}  // namespace

std::string why_open_ended(const Metadata& metadata) {
  const RunExtent& extent = metadata.extent;
  if (extent.target == RunExtent::Target::Tasks) return "watched processes that were already running";
  if (extent.target == RunExtent::Target::Cpus) return "watched whole CPUs or cgroups";
  if (extent.target != RunExtent::Target::Command) return "did not follow a command from its start";
  if (extent.ending != RunExtent::Ending::CommandExited) return "did not follow its command to its own end";
  return extent.partial ? "left out a part of its command's run" : "";
}

Result<std::vector<double>> parse_work(std::string_view text, size_t old_runs, size_t new_runs) {
  const size_t runs = old_runs + new_runs;
  // A comma either parts two values or groups the digits of one. A space always parts them.
  std::vector<std::string_view> words;
  std::vector<std::string_view> pieces;
  for (std::string_view word : split_words(text)) {
    if (word.starts_with(',')) word.remove_prefix(1);
    if (word.ends_with(',')) word.remove_suffix(1);
    if (word.empty()) continue;
    words.push_back(word);
    std::ranges::copy(split(word, ','), std::back_inserter(pieces));
  }
  const auto fits = [&](const std::vector<double>& amounts) { return amounts.size() == 2 || amounts.size() == runs; };
  const std::vector<double> parted = parse_amounts(pieces);
  const std::vector<double> grouped = parse_amounts(words);
  const bool maybe_pair = words.size() == 1 && pieces.size() > 2 && reads_as_pair(words[0]);
  if (maybe_pair || (fits(parted) && fits(grouped) && parted != grouped)) {
    return fail_usage(fmt::format("--work '{}' is ambiguous: a comma may part two values or group thousands", text),
                      "put a space after each comma that parts two values, as in --work '12,500, 3,200'");
  }
  std::vector<double> amounts = fits(grouped) ? grouped : parted;
  const std::string remedy =
      fmt::format("give OLD,NEW, as in --work 50000,12.5k{}",
                  runs == 2 ? "" : fmt::format(", or a value for each of the {} recordings, the old ones first", runs));
  const auto bad = std::ranges::find_if(pieces, [](std::string_view piece) { return !parse_amount(piece); });
  if (amounts.empty() && bad != pieces.end())
    return fail_usage(fmt::format("'{}' in --work is not an amount from {:g} to {:g}", *bad, kLeastWork, kMostWork),
                      remedy);
  if (!fits(amounts)) return fail_usage(fmt::format("--work has {}", count_of(amounts.size(), "value")), remedy);
  if (amounts.size() == runs) return amounts;
  std::vector<double> each(old_runs, amounts[0]);
  each.resize(runs, amounts[1]);
  return each;
}

bool may_be_saturated(const DiffRun& run) {
  const auto interval_ns = static_cast<double>(sampling_interval_ns(run.compared().attr));
  if (interval_ns == 0) return false;
  std::map<std::pair<u32, u32>, double> busy_ns;  // by thread
  double all_ns = 0;
  for (const Profile::Entry& entry : run.profile.entries) {
    if (entry.event != run.event || entry.state != ThreadState::Running) continue;
    const double ns = static_cast<double>(entry.weight.samples) * interval_ns / run.missed.kept_share();
    // In a folder, the threads of one name have no id, and count as one.
    const u32 tid = run.profile.threads[entry.thread].tid;
    busy_ns[{tid, tid == kNoTask ? entry.thread : 0}] += ns;
    all_ns += ns;
  }
  const double most_ns = kSaturatedShare * run.seconds * static_cast<double>(kNsPerSecond);
  return (run.cpus != 0 && all_ns > most_ns * run.cpus) ||
         std::ranges::any_of(busy_ns, [&](const auto& thread) { return thread.second > most_ns; });
}

}  // namespace prof
