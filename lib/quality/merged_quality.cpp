#include "quality/merged_quality.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace prof {
namespace {

std::string some_files(std::span<const std::string> files) {
  constexpr size_t kMostListed = 4;
  if (files.size() <= kMostListed) return join(files, ", ");
  return fmt::format("{} and {} more", join(files.first(kMostListed - 1), ", "), files.size() - kMostListed + 1);
}

}  // namespace

void QualityMerger::add(const std::string& file, const Profile& profile, const Quality& quality,
                        std::span<const u32> events, std::optional<TimeRange> times) {
  ++files_;
  for (const auto count : {&Quality::kept, &Quality::lost, &Quality::chosen}) sum_.*count += quality.*count;
  for (const auto flag : {&Quality::wall, &Quality::plain_walk, &Quality::has_user, &Quality::has_kernel,
                          &Quality::kernel_hidden, &Quality::clock_fallback, &Quality::broken_trace})
    sum_.*flag |= quality.*flag;
  for (const auto& [gap, samples] : quality.gaps) sum_.gaps[gap] += samples;
  sum_.counts_instructions &= quality.counts_instructions;
  for (const Shortfall& shortfall : quality.shortfalls) {
    if (shortfall.kind != "too_few_samples") add_fault(file, shortfall);
  }
  for (const Notice& warning : quality.warnings) add_fault(file, {.notice = warning});

  for (size_t index = 0; index < events.size(); ++index) {
    files_of_event_.resize(std::max<size_t>(files_of_event_.size(), events[index] + 1));
    sum_.events.resize(files_of_event_.size());
    files_of_event_[events[index]].push_back(file);
    sum_.events[events[index]] += quality.events[index];
  }

  if (!times) return;
  std::set<std::pair<u32, u32>> sampled;
  for (const Profile::Entry& entry : profile.entries)
    sampled.emplace(events[entry.event], profile.threads[entry.thread].tid);
  check_overlap(profile.hosts[0], {file, *times, {sampled.begin(), sampled.end()}});
}

// A hundred machines with one stripped binary make one warning.
void QualityMerger::add_fault(const std::string& file, const Shortfall& shortfall) {
  auto fault = std::ranges::find_if(faults_, [&](const Fault& known) {
    const Shortfall& other = known.worst;
    if (other.kind != shortfall.kind || other.cause != shortfall.cause || other.event != shortfall.event) return false;
    return other.cause.empty() ? other.notice == shortfall.notice : other.binary == shortfall.binary;
  });
  if (fault == faults_.end()) fault = faults_.insert(fault, {shortfall});
  fault->samples += shortfall.samples;
  fault->files.push_back(file);
  if (shortfall.samples <= fault->worst.samples) return;
  fault->worst = shortfall;
  std::swap(fault->files.front(), fault->files.back());
}

void QualityMerger::check_overlap(const std::string& host, Coverage coverage) {
  std::vector<Coverage>& earlier = by_host_[host];
  const auto twin = std::ranges::find_if(earlier, [&](const Coverage& other) {
    const auto in_other = [&](const auto& one) { return std::ranges::binary_search(other.sampled, one); };
    return other.times.first_ns <= coverage.times.last_ns && coverage.times.first_ns <= other.times.last_ns &&
           std::ranges::any_of(coverage.sampled, in_other);
  });
  if (twin != earlier.end()) {
    add_fault(coverage.file,
              {.notice = {fmt::format("sampled the same threads at the same time as {}, so work may be counted twice",
                                      twin->file),
                          "leave out copies, and recordings that overlap"}});
  }
  earlier.push_back(std::move(coverage));
}

void QualityMerger::explain_unlike_events(const Profile& merged) {
  constexpr size_t kMostExplained = 6;
  std::vector<std::string> lines;
  for (size_t index = 0; index < files_of_event_.size(); ++index) {
    if (files_of_event_[index].size() == files_) continue;
    const Profile::Event& event = merged.events[index];
    lines.push_back(fmt::format("{}{}{} is only in {}", event.name, event.cgroup.empty() ? "" : " of cgroup ",
                                event.cgroup, some_files(files_of_event_[index])));
  }
  if (lines.empty()) return;
  if (const size_t all = lines.size(); all > kMostExplained) {
    lines.resize(kMostExplained);
    lines.back() = fmt::format("and so on for {} more", all - kMostExplained + 1);
  }
  sum_.warnings.push_back({"unlike events are not added up: " + join(lines, "; "), "record each with the same -e"});
}

Quality QualityMerger::finish(const Profile& merged) && {
  explain_unlike_events(merged);
  for (Fault& fault : faults_) {
    Shortfall& shortfall = fault.worst;
    std::string& message = shortfall.notice.message;
    if (fault.files.size() == 1) {
      message.insert(0, fault.files[0] + ": ");
    } else if (shortfall.cause.empty()) {
      message = fmt::format("each of {}: {}", some_files(fault.files), message);
    } else {
      message =
          fmt::format("{}: {} (likewise {})", fault.files[0], message, some_files(std::span(fault.files).subspan(1)));
    }
    shortfall.samples = fault.samples;
    if (shortfall.kind.empty()) {
      sum_.warnings.push_back(std::move(shortfall.notice));
    } else {
      sum_.shortfalls.push_back(std::move(shortfall));
    }
  }

  judge_events(sum_, merged.events);
  return std::move(sum_);
}

}  // namespace prof
