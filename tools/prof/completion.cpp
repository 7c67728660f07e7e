#include "prof/completion.h"

#include <algorithm>

#include "base/text.h"
#include "events/listing.h"
#include "host/cgroups.h"
#include "host/processes.h"

namespace prof {
namespace {

using Candidates = std::vector<Completion::Candidate>;
using DeclaredFlag = CommandLine::DeclaredFlag;

Candidates event_candidates() {
  EventCatalog catalog{Roots()};
  Candidates found;
  for (const ListedEvent& event : list_events({}, catalog, *make_running_kernel()).value_or(EventListing()).events) {
    if (event.kind == EventKind::Form) continue;
    found.push_back({event.name});
    if (!event.other_name.empty()) found.push_back({event.other_name});
  }
  return found;
}

Candidates cgroup_candidates() {
  Candidates found;
  for (const Cgroup& cgroup : list_every_cgroup(Roots())) {
    found.push_back({cgroup.name});
    // A unit can be named without its slice.
    if (cgroup.name.ends_with(".service") || cgroup.name.ends_with(".scope"))
      found.push_back({std::string(base_name(cgroup.name))});
  }
  return found;
}

Candidates process_candidates() {
  const Roots roots;
  Candidates found;
  for (const int pid : list_processes(roots))
    found.push_back({std::to_string(pid), read_task_name(roots, pid, pid).value_or("")});
  return found;
}

// `before` is the part of the word that precedes `value`: "--event=".
Completion complete_value(const DeclaredFlag& flag, const std::string& before, const std::string& value) {
  if (flag.value_name == "FILE" || flag.value_name == "DIR") return {Completion::Kind::Files};
  Candidates found = flag.value_name == "EVENTS"    ? event_candidates()
                     : flag.value_name == "CGROUPS" ? cgroup_candidates()
                     : flag.value_name == "PIDS"    ? process_candidates()
                                                    : Candidates();
  for (const std::string& choice : flag.choices) found.push_back({choice});
  const std::string earlier_items = value.substr(0, value.find_last_of(",{") + 1);
  for (Completion::Candidate& candidate : found) candidate.word.insert(0, before + earlier_items);
  return {.candidates = std::move(found)};
}

const DeclaredFlag* flag_named(std::span<const DeclaredFlag> flags, const std::string& name) {
  const auto flag =
      std::ranges::find_if(flags, [&](const DeclaredFlag& f) { return std::ranges::count(f.names, name); });
  return flag == flags.end() ? nullptr : &*flag;
}

// The flag whose value is the word after `word`, which may be a cluster such as -age.
const DeclaredFlag* flag_awaiting_value(std::span<const DeclaredFlag> flags, const std::string& word) {
  const DeclaredFlag* flag = flag_named(flags, word);
  for (size_t at = 1; !word.starts_with("--") && at < word.size(); ++at) {
    flag = flag_named(flags, {'-', word[at]});
    if (!flag || (!flag->value_name.empty() && at + 1 < word.size())) return nullptr;
  }
  return flag && flag->takes_next ? flag : nullptr;
}

}  // namespace

Completion complete(const CommandLine& line, std::span<const std::string> words) {
  const std::vector<DeclaredFlag> flags = line.declared_flags();
  const std::string& typed = words.back();
  for (size_t at = 0; at + 1 < words.size(); ++at) {
    if (words[at] == "--" || !words[at].starts_with('-')) {
      if (line.runs_workload()) return {Completion::Kind::Workload, {}, at + (words[at] == "--")};
      continue;
    }
    const DeclaredFlag* flag = flag_awaiting_value(flags, words[at]);
    if (!flag || (!flag->needs_value && words[at + 1].starts_with('-'))) continue;
    if (++at + 1 == words.size()) return complete_value(*flag, "", typed);
  }
  if (const size_t equals = typed.find('='); typed.starts_with("--") && equals != std::string::npos) {
    const DeclaredFlag* flag = flag_named(flags, typed.substr(0, equals));
    return flag ? complete_value(*flag, typed.substr(0, equals + 1), typed.substr(equals + 1)) : Completion();
  }
  if (!typed.starts_with('-')) {
    if (line.runs_workload()) return {Completion::Kind::Workload, {}, words.size() - 1};
    if (line.takes_operands()) return {Completion::Kind::Files};
  }
  Completion completion{.candidates = {{"--help", "describe this command"}}};
  for (const DeclaredFlag& flag : flags) {
    for (const std::string& name : flag.names)
      completion.candidates.push_back({name, std::string(split(flag.help, '\n').front())});
  }
  return completion;
}

std::string format_completion(const Completion& completion, std::string_view typed) {
  if (completion.kind == Completion::Kind::Files) return "files\n";
  if (completion.kind == Completion::Kind::Workload) return fmt::format("workload {}\n", completion.first_word);
  std::string text = "words\n";
  for (const auto& [word, description] : completion.candidates) {
    // Whoever makes a cgroup names it.
    if (word.starts_with(typed) && !word.empty() && printable(word) == word)
      text += fmt::format("{}\t{}\n", word, printable(description));
  }
  return text;
}

}  // namespace prof
