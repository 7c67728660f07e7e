#include "events/listing.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "events/opener.h"
#include "events/syntax.h"
#include "records/generic_events.h"

namespace prof {
namespace {

struct KindNames {
  std::string_view name;
  std::string_view other_name;  // empty for a kind that is not the machine's
  std::string_view label;
};

// In the order of EventKind.
constexpr KindNames kKinds[] = {
    {"hardware", "hw", "Hardware event"},
    {"software", "sw", "Software event"},
    {"cache", "hwcache", "Hardware cache event"},
    {"tool", "tool", "Tool event"},
    {"pmu", "pmu", "Kernel PMU event"},
    {"tracepoint", "tracepoint", "Tracepoint event"},
    {"form", "forms", "Event form"},
    {"uprobe", "", "Function"},
    {"usdt", "", "Static probe"},
};

const KindNames& names_of(EventKind kind) { return kKinds[static_cast<size_t>(kind)]; }

class Filter {
 public:
  explicit Filter(std::span<const std::string> words) : everything_(words.empty()) {
    for (const std::string& word : words) {
      const auto* kind = std::find_if(std::begin(kKinds), std::end(kKinds), [&](const KindNames& names) {
        return !names.other_name.empty() && (names.name == word || names.other_name == word);
      });
      if (kind != std::end(kKinds)) {
        kinds_.push_back(static_cast<EventKind>(kind - kKinds));
      } else {
        globs_.push_back(word.find_first_of("*?[") == std::string::npos ? "*" + word + "*" : word);
      }
    }
  }

  bool names(EventKind kind) const { return std::find(kinds_.begin(), kinds_.end(), kind) != kinds_.end(); }
  bool may_pass(EventKind kind) const { return everything_ || !globs_.empty() || names(kind); }
  bool passes(const ListedEvent& event) const {
    const auto matches = [&](const std::string& glob) {
      return ::fnmatch(glob.c_str(), event.name.c_str(), FNM_CASEFOLD) == 0 ||
             (!event.other_name.empty() && ::fnmatch(glob.c_str(), event.other_name.c_str(), FNM_CASEFOLD) == 0);
    };
    return everything_ || names(event.kind) || std::any_of(globs_.begin(), globs_.end(), matches);
  }

 private:
  bool everything_;
  std::vector<EventKind> kinds_;
  std::vector<std::string> globs_;
};

class Lister {
 public:
  Lister(const Filter& filter, EventCatalog& catalog, Kernel& kernel)
      : filter_(filter), catalog_(catalog), kernel_(kernel) {}

  Result<EventListing> run() {
    add_generic_events();
    for (const NamedToolEvent& tool : kToolEvents)
      add({.kind = EventKind::Tool, .name = std::string(tool.name), .unit = "ns"});
    if (filter_.may_pass(EventKind::Pmu)) add_aliases();
    if (filter_.may_pass(EventKind::Tracepoint)) PROF_TRY(add_tracepoints());
    if (filter_.may_pass(EventKind::Form)) add_forms();
    if (listing_.events.empty() && listing_.notices.empty()) {
      note({"no event of this machine matches", "'prof list' shows them all"});
    }
    return std::move(listing_);
  }

 private:
  void add(ListedEvent event) {
    if (filter_.passes(event)) listing_.events.push_back(std::move(event));
  }

  void note(Notice notice) {
    std::vector<Notice>& notices = listing_.notices;
    if (std::find(notices.begin(), notices.end(), notice) == notices.end()) notices.push_back(std::move(notice));
  }

  // Opens the event on prof itself, in user space, which needs the least permission. A hybrid CPU gives one
  // answer for each core type.
  Result<std::vector<OpenEvent>> probe(const std::string& name) {
    const EventRequest request{name + ":u"};
    std::vector<EventSpec> specs = PROF_TRY(parse_events({&request, 1}, catalog_));
    for (EventSpec& spec : specs) spec.if_unsupported = EventSpec::IfUnsupported::Mark;
    const Target self{.kind = Target::Kind::Attached, .threads = {{::getpid(), ::gettid()}}, .inherit = false};
    const EventSet set =
        PROF_TRY(open_events(PROF_TRY(plan_events(std::move(specs), self, {})), kernel_, catalog_.roots()));
    std::vector<OpenEvent> answers;
    for (const OpenEvent& event : set.events()) answers.push_back({.spec = event.spec, .supported = event.supported});
    return answers;
  }

  void add_generic_events() {
    bool hardware_asked = false;
    bool hardware_found = false;
    bool denied = false;
    for (const GenericEvent& generic : list_generic_events()) {
      const EventKind kind = generic.type == PERF_TYPE_HARDWARE   ? EventKind::Hardware
                             : generic.type == PERF_TYPE_SOFTWARE ? EventKind::Software
                                                                  : EventKind::Cache;
      const ListedEvent event{kind, generic.name, generic.other_name};
      if (!filter_.passes(event)) continue;
      const Result<std::vector<OpenEvent>> answers = probe(generic.name);
      const size_t listed = listing_.events.size();
      if (answers) {
        add_supported(event, *answers);
      } else if (const int cause = answers.error().errno_value; cause == EACCES || cause == EPERM) {
        if (!denied)
          note({"hardware, software and cache events are not listed: " + answers.error().message,
                answers.error().remedy});
        denied = true;
      } else {
        note({answers.error().message, answers.error().remedy});
      }
      hardware_asked |= kind != EventKind::Software;
      hardware_found |= kind != EventKind::Software && listing_.events.size() > listed;
    }
    if (hardware_asked && !hardware_found && !denied && catalog_.core_pmus().empty()) {
      note({"this machine has no hardware or cache events",
            "virtual machines often have no PMU; cpu-clock samples by time"});
    }
  }

  // An event that only some core types have is listed under their PMUs.
  void add_supported(const ListedEvent& event, std::span<const OpenEvent> answers) {
    if (std::all_of(answers.begin(), answers.end(), [](const OpenEvent& answer) { return answer.supported; })) {
      listing_.events.push_back(event);
      return;
    }
    for (const OpenEvent& answer : answers) {
      if (answer.supported) listing_.events.push_back({event.kind, fmt::format("{}/{}/", answer.spec.pmu, event.name)});
    }
  }

  void add_aliases() {
    for (const auto& [pmu, name] : catalog_.aliases()) {
      ListedEvent event{EventKind::Pmu, fmt::format("{}/{}/", pmu.name, name)};
      if (!filter_.passes(event)) continue;
      const Result<PmuAlias> alias = read_pmu_alias(pmu, name);
      if (!alias) {
        note({alias.error().message});
        continue;
      }
      event.encoding = alias->terms;
      event.unit = alias->unit;
      listing_.events.push_back(std::move(event));
    }
  }

  Status add_tracepoints() {
    const Result<std::span<const std::string>> names = catalog_.tracepoints();
    if (names) {
      for (const std::string& name : *names) add({EventKind::Tracepoint, name});
    } else if (filter_.names(EventKind::Tracepoint)) {
      return fail(names.error());
    } else {
      note({"tracepoints are not listed: " + names.error().message, names.error().remedy});
    }
    return {};
  }

  void add_forms() {
    if (!catalog_.core_pmus().empty()) add({EventKind::Form, "rNNN"});
    for (const Pmu& pmu : catalog_.pmus()) {
      if (pmu.type == PERF_TYPE_BREAKPOINT) add({EventKind::Form, "mem:ADDRESS[/LENGTH][:rwx]"});
      // These two take pointers into the caller's memory, which no term can give.
      if (pmu.name == "kprobe" || pmu.name == "uprobe") continue;
      std::vector<std::string> terms;
      for (const std::string& name : list_pmu_fields(pmu)) {
        const u64 greatest = read_pmu_field(pmu, name).value_or(PmuField()).greatest();
        terms.push_back(greatest == 1 ? name : fmt::format("{}=0..{:#x}", name, greatest));
      }
      if (!terms.empty()) add({EventKind::Form, fmt::format("{}/{}/", pmu.name, join(terms, ","))});
    }
  }

  const Filter& filter_;
  EventCatalog& catalog_;
  Kernel& kernel_;
  EventListing listing_;
};

}  // namespace

Result<EventListing> list_events(std::span<const std::string> filters, EventCatalog& catalog, Kernel& kernel) {
  const Filter filter(filters);
  return Lister(filter, catalog, kernel).run();
}

void print_listing(const EventListing& listing, Sink& out) {
  const ListedEvent* previous = nullptr;
  for (const ListedEvent& event : listing.events) {
    if (previous != nullptr && previous->kind != event.kind) out.write("\n");
    previous = &event;
    const std::string names = event.other_name.empty() ? event.name : event.name + " OR " + event.other_name;
    out.print("  {:<50} [{}{}{}]\n", printable(names), names_of(event.kind).label, event.unit.empty() ? "" : ", in ",
              printable(event.unit));
  }
}

void print_listing_json(const EventListing& listing, Sink& out) {
  JsonWriter json(out);
  json.begin_array();
  for (const ListedEvent& event : listing.events) {
    if (event.kind == EventKind::Form) continue;
    json.begin_object().field("name", event.name).field("kind", names_of(event.kind).name);
    if (!event.other_name.empty()) json.field("alias", event.other_name);
    if (!event.encoding.empty()) json.field("encoding", event.encoding);
    if (!event.unit.empty()) json.field("unit", event.unit);
    json.end_object();
  }
  json.end_array();
}

void print_listing_names(const EventListing& listing, Sink& out) {
  for (const ListedEvent& event : listing.events) {
    if (event.kind == EventKind::Form) continue;
    out.print("{}\n", printable(event.name));
    if (!event.other_name.empty()) out.print("{}\n", event.other_name);
  }
}

}  // namespace prof
