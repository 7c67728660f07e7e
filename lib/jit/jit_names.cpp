#include "jit/jit_names.h"

#include <set>

#include "base/units.h"

namespace prof {
namespace {

using Dating = JitFunction::Dating;

// No user address has the top bit. The rest is the function's index times kLargestJitFunction, plus the distance
// from its start.
constexpr u64 kChangedCode = u64{1} << 63;

// Adds [start, end) to disjoint ranges, and says whether it met any.
bool claim_range(std::map<u64, u64>& start_by_end, u64 start, u64 end) {
  bool met = false;
  for (auto at = start_by_end.upper_bound(start); at != start_by_end.end() && at->second < end; met = true) {
    start = std::min(start, at->second);
    end = std::max(end, at->first);
    at = start_by_end.erase(at);
  }
  start_by_end[end] = start;
  return met;
}

const JitFunction::Line* line_at(const JitFunction& function, u64 distance) {
  const auto after = std::partition_point(function.lines.begin(), function.lines.end(),
                                          [&](const JitFunction::Line& line) { return line.offset <= distance; });
  return after == function.lines.begin() ? nullptr : &after[-1];
}

}  // namespace

struct JitNames::Answer {
  const JitFunction* function = nullptr;
  u64 distance = 0;        // from its start
  size_t rivals = 0;       // other names that the address may have had
  std::string_view rival;  // one of them

  std::string name() const {
    if (rivals == 0) return function->name;
    return fmt::format("{} [or {}]", function->name, rivals == 1 ? std::string(rival) : count_of(rivals, "other"));
  }
};

// The functions that cover an address, as it rises.
class JitNames::Cover {
 public:
  explicit Cover(const std::vector<JitFunction>& functions) : functions_(functions) {}

  void add(u32 index, Dating dating) {
    const JitFunction& function = functions_[index];
    ends_.insert({function.start + function.size, {index, dating}});
    of(dating).insert({function.loaded_ns, index});
    if (dating == Dating::Unknown) ++undated_names_[function.name];
  }

  Answer at(u64 address) {
    while (!ends_.empty() && ends_.begin()->first <= address) remove_first();
    const JitFunction* settled = latest(Dating::Settled);
    Answer answer{latest(Dating::Timed)};
    if (answer.function == nullptr && !undated_names_.empty()) {
      answer.function = latest(Dating::Unknown);
      answer.rivals = undated_names_.size() - 1;
      const std::string_view first = undated_names_.begin()->first;
      answer.rival = first != answer.function->name ? first : undated_names_.rbegin()->first;
      if (settled != nullptr && !undated_names_.contains(settled->name)) {
        ++answer.rivals;
        answer.rival = settled->name;
      }
    }
    if (answer.function == nullptr) answer.function = settled;
    if (answer.function != nullptr) answer.distance = address - answer.function->start;
    return answer;
  }

 private:
  std::set<std::pair<u64, u32>>& of(Dating dating) { return by_age_[static_cast<size_t>(dating)]; }
  const JitFunction* latest(Dating dating) {
    return of(dating).empty() ? nullptr : &functions_[of(dating).rbegin()->second];
  }

  void remove_first() {
    const auto [index, dating] = ends_.extract(ends_.begin()).mapped();
    const JitFunction& function = functions_[index];
    of(dating).erase({function.loaded_ns, index});
    if (dating == Dating::Unknown && --undated_names_[function.name] == 0) undated_names_.erase(function.name);
  }

  const std::vector<JitFunction>& functions_;
  std::multimap<u64, std::pair<u32, Dating>> ends_;
  std::set<std::pair<u64, u32>> by_age_[3];
  std::map<std::string_view, size_t> undated_names_;
};

JitNames::JitNames(JitCode code, bool monotonic) : notices_(std::move(code.notices)) {
  for (auto& [pid, stored] : code.processes) {
    Process& process = processes_[pid] = {stored.parent, stored.forked_ns};
    for (JitFunction& function : stored.functions) {
      process.by_start.push_back(static_cast<u32>(functions_.size()));
      process.has_timed_code |= function.dating == Dating::Timed;
      functions_.push_back(std::move(function));
    }
    std::sort(process.by_start.begin(), process.by_start.end(),
              [&](u32 a, u32 b) { return functions_[a].start < functions_[b].start; });
  }
  is_change_.resize(functions_.size());
  for (const auto& [pid, process] : processes_) list_changes(pid, process);
  std::stable_sort(changes_.begin(), changes_.end(), [](const auto& a, const auto& b) { return a.when < b.when; });
  if (monotonic) return;

  if (!changes_.empty()) {
    notices_.push_back(
        {"JIT code was replaced, and the samples are not on the jitdump's clock, so some names are "
         "uncertain: they are marked [or ...]",
         "record with -k mono"});
  }
  changes_.clear();
  is_change_.assign(functions_.size(), false);
  for (JitFunction& function : functions_) {
    if (function.dating == Dating::Timed) function.dating = Dating::Unknown;
    function.loaded_ns = 0;
  }
}

const JitNames::Process* JitNames::find(u32 pid) const {
  const auto found = processes_.find(pid);
  return found == processes_.end() ? nullptr : &found->second;
}

bool JitNames::inherits_timed_code(const Process& process) const {
  const Process* above = find(process.parent);
  for (int depth = 0; above != nullptr && depth < kMostJitAncestors; ++depth, above = find(above->parent)) {
    if (above->has_timed_code) return true;
  }
  return false;
}

// The first function at an address is not a change: it also names earlier samples, since runtimes log code late.
void JitNames::list_changes(u32 pid, const Process& process) {
  std::set<std::pair<u64, u32>> by_time;
  for (const u32 index : process.by_start) {
    if (functions_[index].dating == Dating::Timed) by_time.insert({functions_[index].loaded_ns, index});
  }
  const bool inherits = !by_time.empty() && inherits_timed_code(process);
  std::map<u64, u64> claimed;
  for (const auto& [loaded_ns, index] : by_time) {
    const u64 start = functions_[index].start;
    const u64 end = start + functions_[index].size;
    if (!claim_range(claimed, start, end) && !inherits) continue;
    is_change_[index] = true;
    changes_.push_back({loaded_ns, pid, {start, end, kChangedCode + index * kLargestJitFunction}});
  }
}

void JitNames::look_up(const Process& process, std::optional<u64> as_of_ns, std::span<const u64> addresses,
                       std::span<Answer> answers) const {
  Cover cover(functions_);
  auto next = process.by_start.begin();
  for (size_t at = 0; at < addresses.size() && addresses[at] < kChangedCode; ++at) {
    if (answers[at].function != nullptr) continue;
    for (; next != process.by_start.end() && functions_[*next].start <= addresses[at]; ++next) {
      const JitFunction& function = functions_[*next];
      if (function.start + function.size <= addresses[at]) continue;
      if (function.dating != Dating::Timed) {
        // What an ancestor has replaced, its descendant may still have.
        cover.add(*next, as_of_ns ? Dating::Unknown : function.dating);
      } else if (as_of_ns ? function.loaded_ns <= *as_of_ns : !is_change_[*next]) {
        cover.add(*next, Dating::Timed);
      }
    }
    answers[at] = cover.at(addresses[at]);
  }
}

ImageNames JitNames::name(u32 pid, std::span<const u64> offsets, bool with_lines) const {
  std::vector<Answer> answers(offsets.size());
  ImageNames names{.first_frame = {0}, .problem = NameProblem::NoJitMap};
  const Process* process = find(pid);
  std::optional<u64> as_of_ns;
  for (int depth = 0; process != nullptr && depth <= kMostJitAncestors; ++depth, process = find(process->parent)) {
    look_up(*process, as_of_ns, offsets, answers);
    if (!process->by_start.empty()) names.problem = NameProblem::None;
    as_of_ns = process->forked_ns;
  }

  // Code that was moved or compiled again under the same name is one function.
  std::map<std::string, u32> function_named;
  std::map<std::string_view, u32> file_named;
  for (size_t at = 0; at < offsets.size(); ++at) {
    Answer& answer = answers[at];
    if (const u64 index = (offsets[at] - kChangedCode) / kLargestJitFunction;
        offsets[at] >= kChangedCode && index < functions_.size()) {
      answer = {&functions_[index], offsets[at] % kLargestJitFunction};
    }
    if (answer.function != nullptr) {
      const auto [function, added] = function_named.try_emplace(answer.name(), names.functions.size());
      if (added) names.functions.push_back({function->first, offsets[at] - answer.distance, answer.function->size});
      ImageNames::Frame& frame = names.frames.emplace_back(ImageNames::Frame{function->second});
      const JitFunction::Line* line = line_at(*answer.function, answer.distance);
      if (line != nullptr && with_lines && answer.rivals == 0) {
        const auto [file, is_new] = file_named.try_emplace(line->file, names.files.size());
        if (is_new) names.files.push_back(line->file);
        frame.file = file->second;
        frame.line = line->number;
      }
    }
    names.first_frame.push_back(static_cast<u32>(names.frames.size()));
  }
  return names;
}

}  // namespace prof
