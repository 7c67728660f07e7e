#include "events/syntax.h"

#include <algorithm>

#include "events/lookup.h"
#include "events/modifiers.h"

namespace prof {
namespace {

struct Member {
  FoundEvent event;
  const TypedEvent* typed = nullptr;
};
using MemberList = std::vector<Member>;

Failure fail_event(const TypedEvent& typed, Error error) {
  return fail_in(fmt::format("event '{}'", typed.text), std::move(error));
}

// The kernel cannot schedule two hardware PMUs as one, so such a group becomes one for each. Its other members
// form a group of their own: in a core type's group they would count only while the task is on that type.
std::vector<MemberList> split_by_pmu(MemberList group) {
  const auto pmu_of = [](const Member& member) { return member.event.spec.cpus ? member.event.spec.pmu : ""; };
  std::vector<std::string> pmus;
  for (const Member& member : group) {
    if (std::find(pmus.begin(), pmus.end(), pmu_of(member)) == pmus.end()) pmus.push_back(pmu_of(member));
  }
  if (std::count_if(pmus.begin(), pmus.end(), [](const std::string& pmu) { return !pmu.empty(); }) < 2) return {group};
  std::vector<MemberList> groups(pmus.size());
  for (Member& member : group) {
    groups[std::find(pmus.begin(), pmus.end(), pmu_of(member)) - pmus.begin()].push_back(std::move(member));
  }
  return groups;
}

Result<EventSpec> finish(FoundEvent event, const std::string& group_modifiers) {
  std::string letters = event.modifiers;
  for (const char letter : group_modifiers) {
    if (letter == 'p' || letters.find(letter) == std::string::npos) letters += letter;
  }
  EventSpec& spec = event.spec;
  PROF_TRY(apply_modifiers(letters, spec));
  if (spec.probe && spec.attr.exclude_user) return fail_usage("a probe is only ever hit in user space");
  if (!event.renamed && !letters.empty()) spec.name += (spec.name.ends_with('/') ? "" : ":") + letters;
  return std::move(spec);
}

class Parser {
 public:
  explicit Parser(EventCatalog& catalog) : catalog_(catalog) {}

  Status add(const EventRequest& request) {
    const size_t first = specs_.size();
    for (const TypedGroup& group : PROF_TRY(split_events(request.text))) PROF_TRY(add_group(group, request.filter));
    const auto filtered = [](const EventSpec& spec) { return !spec.filter.empty(); };
    if (!request.filter.empty() && std::none_of(specs_.begin() + static_cast<long>(first), specs_.end(), filtered)) {
      return fail_usage(fmt::format("--filter follows '{}', which takes no filter", request.text),
                        "put it after the -e of a tracepoint, or of a PMU that has address filters");
    }
    return {};
  }

  std::vector<EventSpec> take() { return std::move(specs_); }

 private:
  Status add_group(const TypedGroup& typed_group, const std::string& filter) {
    MemberList members;
    for (const TypedEvent& typed : typed_group.events) {
      Result<std::vector<FoundEvent>> found = look_up_event(typed, catalog_);
      if (!found) return fail_event(typed, found.error());
      if (specs_.size() + members.size() + found->size() > kEventLimit) {
        return fail_usage(fmt::format("there are more than {} events", kEventLimit), "measure fewer at a time");
      }
      for (FoundEvent& event : *found) {
        event.spec.typed_position = position_;
        if (event.takes_filter) event.spec.filter = filter;
        members.push_back({std::move(event), &typed});
      }
      ++position_;
    }
    for (MemberList& group : split_by_pmu(std::move(members))) {
      for (Member& member : group) {
        member.event.spec.in_group = typed_group.braced && &member != &group.front();
        Result<EventSpec> spec = finish(std::move(member.event), typed_group.modifiers);
        if (!spec) return fail_event(*member.typed, spec.error());
        specs_.push_back(std::move(*spec));
      }
    }
    return {};
  }

  EventCatalog& catalog_;
  std::vector<EventSpec> specs_;
  size_t position_ = 0;
};

}  // namespace

Result<std::vector<EventSpec>> parse_events(std::span<const EventRequest> requests, EventCatalog& catalog) {
  Parser parser(catalog);
  for (const EventRequest& request : requests) PROF_TRY(parser.add(request));
  return parser.take();
}

}  // namespace prof
