#include "profile/filter.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>

#include "base/notice.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "profile/cgroup_labels.h"
#include "profile/function_names.h"
#include "profile/profile_tables.h"
#include "profile/thread_times.h"
#include "profile/wait_purpose.h"

namespace prof {
namespace {

// One list of a Filter, applied to threads or to locations. Each of those is looked at once.
class Criterion {
 public:
  using Spellings = std::function<std::vector<std::string>(u32 subject)>;

  Criterion(std::string_view noun, std::span<const std::string> wanted, size_t subjects, Spellings spellings)
      : noun_(noun), spellings_(std::move(spellings)), verdicts_(wanted.empty() ? 0 : subjects) {
    for (const std::string& item : wanted) matched_[item] = false;
  }

  bool accepts(u32 subject) {
    if (matched_.empty()) return true;
    if (!verdicts_[subject]) verdicts_[subject] = judge(subject);
    return *verdicts_[subject];
  }

  void add_unmatched(std::vector<Notice>& notices, bool suggest) const {
    for (const auto& [item, matched] : matched_) {
      if (matched) continue;
      const auto nearest = suggest ? nearest_name(item, std::vector(seen_.begin(), seen_.end())) : std::nullopt;
      notices.push_back(make_notice(NoticeKind::FilterItemUnmatched, {noun_, item}));
      if (nearest) notices.back().remedy = fmt::format("did you mean '{}'?", printable(*nearest));
    }
  }

 private:
  bool judge(u32 subject) {
    bool any = false;
    for (std::string& spelling : spellings_(subject)) {
      if (const auto item = matched_.find(spelling); item != matched_.end()) any = item->second = true;
      seen_.insert(std::move(spelling));
    }
    return any;
  }

  std::string_view noun_;
  Spellings spellings_;
  std::vector<std::optional<bool>> verdicts_;
  std::map<std::string, bool> matched_;
  std::set<std::string> seen_;
};

std::vector<std::string> as_decimal(std::span<const u32> ids) {
  std::vector<std::string> texts;
  for (const u32 id : ids) texts.push_back(std::to_string(id));
  return texts;
}

std::vector<std::string> binary_spellings(const Profile::Binary& binary) { return {binary.name, binary.image.path}; }

// The row of a wait also answers to its state's mark and to its purpose.
std::vector<std::string> function_spellings(const Profile& profile, const FunctionNames& names, FunctionId id) {
  std::vector<std::string> spellings = names.spellings(id);
  const Profile::Function& function = profile.functions[id];
  if (profile.images[function.image].name != kStateMarkImage) return spellings;
  const auto [mark, purpose] = split_wait_name(function.symbol);
  if (!purpose.empty()) spellings.insert(spellings.end(), {std::string(mark), std::string(purpose)});
  return spellings;
}

std::vector<std::string> symbol_spellings(const Profile& profile, const FunctionNames& names, LocationId location) {
  std::vector<std::string> spellings;
  for (const Profile::Frame& frame : profile.frames_of(location)) {
    for (std::string& spelling : function_spellings(profile, names, frame.function))
      spellings.push_back(std::move(spelling));
  }
  return spellings;
}

Status add_names(std::string_view item, std::vector<std::string>& names) {
  constexpr std::string_view kFile = "file://";
  if (item.starts_with(kFile)) {
    const std::string lines = PROF_TRY(read_text_file(std::string(item.substr(kFile.size()))));
    for (const std::string_view line : split(lines, '\n')) {
      if (const std::string_view name = trim(line); !name.empty()) names.emplace_back(name);
    }
  } else if (!item.empty()) {
    names.emplace_back(item);
  }
  return {};
}

}  // namespace

Filtered apply_filter(Profile& profile, const Filter& filter) {
  Filtered result;
  for (const Profile::Event& event : profile.events) result.totals_before.push_back(event.total);
  if (profile.entries.empty() || filter == Filter{.in_callers = filter.in_callers}) return result;

  using Texts = std::vector<std::string>;
  const FunctionNames names(profile);
  const auto& threads = profile.threads;
  Criterion comms("command", filter.comms, threads.size(), [&](u32 id) {
    return Texts{threads[id].comm, printable(threads[id].comm)};
  });
  Criterion pids("process", as_decimal(filter.pids), threads.size(),
                 [&](u32 id) { return Texts{std::to_string(threads[id].pid)}; });
  Criterion tids("thread", as_decimal(filter.tids), threads.size(),
                 [&](u32 id) { return Texts{std::to_string(threads[id].tid)}; });
  Criterion dsos("shared object", filter.dsos, profile.images.size(),
                 [&](ImageId id) { return binary_spellings(profile.images[id]); });
  Criterion symbols("symbol", filter.symbols, profile.locations.size(),
                    [&](LocationId id) { return symbol_spellings(profile, names, id); });
  // An entry without a cgroup of its own has its event's. Those are numbered after the others.
  const auto own_cgroups = static_cast<u32>(profile.cgroups.size());
  Criterion cgroups("cgroup", filter.cgroups, own_cgroups + profile.events.size(), [&](u32 id) {
    return cgroup_spellings(profile, id < own_cgroups ? profile.cgroups[id] : profile.events[id - own_cgroups].cgroup);
  });
  std::vector<std::string> state_names;
  for (const ThreadState state : filter.states) state_names.emplace_back(state_name(state));
  Criterion states("state", state_names, kThreadStateCount,
                   [](u32 state) { return Texts{std::string(state_name(static_cast<ThreadState>(state)))}; });
  const IdleThreads idle = filter.hide_idle ? find_idle_threads(profile) : IdleThreads();

  std::erase_if(profile.entries, [&](const Profile::Entry& entry) {
    // Every criterion sees every entry, to learn which of its items match anything.
    const std::span<const LocationId> stack = profile.locations_of(entry.stack);
    bool in_code = false;
    for (const LocationId id : filter.in_callers ? stack : stack.first(1)) {
      const bool in_dso = dsos.accepts(profile.locations[id].image);
      in_code |= symbols.accepts(id) && in_dso;
    }
    const std::array verdicts = {
        comms.accepts(entry.thread),
        pids.accepts(entry.thread),
        tids.accepts(entry.thread),
        cgroups.accepts(entry.cgroup != 0 ? entry.cgroup : own_cgroups + entry.event),
        states.accepts(static_cast<u32>(entry.state)),
        !filter.hide_idle || !(idle.by_thread[entry.thread] || entry.state == ThreadState::Idle),
        in_code};
    return std::ranges::count(verdicts, false) > 0;
  });
  sum_event_totals(profile);

  for (const Criterion* criterion : {&comms, &dsos, &symbols, &cgroups})
    criterion->add_unmatched(result.unmatched, true);
  for (const Criterion* criterion : {&pids, &tids, &states}) criterion->add_unmatched(result.unmatched, false);
  result.idle_threads = idle.count;
  if (idle.count != 0) result.unmatched.push_back(make_notice(NoticeKind::IdleThreadsHidden, {idle.count}));
  if (profile.entries.empty() && result.unmatched.empty())
    result.unmatched.push_back(make_notice(NoticeKind::FiltersLeaveNothing));
  return result;
}

std::vector<bool> matching_functions(const Profile& profile, const Filter& filter) {
  if (filter.dsos.empty() && filter.symbols.empty()) return {};
  const FunctionNames names(profile);
  Criterion dsos("", filter.dsos, profile.images.size(),
                 [&](ImageId id) { return binary_spellings(profile.images[id]); });
  Criterion symbols("", filter.symbols, profile.functions.size(),
                    [&](FunctionId id) { return function_spellings(profile, names, id); });
  std::vector<bool> matching(profile.functions.size());
  for (FunctionId id = 0; id < matching.size(); ++id)
    matching[id] = dsos.accepts(profile.functions[id].image) && symbols.accepts(id);
  return matching;
}

void limit_stack_depth(Profile& profile, u32 depth) {
  for (Profile::Stack& stack : profile.stacks) {
    if (stack.size <= depth) continue;
    stack.size = depth;
    stack.end = StackEnd::TooDeep;
  }
}

Result<std::vector<std::string>> parse_name_list(std::string_view text) {
  std::vector<std::string> names;
  int open_brackets = 0;
  size_t start = 0;
  for (size_t at = 0; at <= text.size(); ++at) {
    const char c = at < text.size() ? text[at] : ',';
    open_brackets += (c == '(' || c == '<') - (c == ')' || c == '>');
    // The demangler puts a space after each of its commas, which tells them from the one in "operator<,main".
    if (c != ',' || (open_brackets > 0 && text.substr(at).starts_with(", "))) continue;
    PROF_TRY(add_names(trim(text.substr(start, at - start)), names));
    start = at + 1;
    open_brackets = 0;
  }
  if (names.empty()) return fail_usage("the list has no names");
  return names;
}

}  // namespace prof
