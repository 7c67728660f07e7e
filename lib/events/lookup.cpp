#include "events/lookup.h"

#include <fnmatch.h>
#include <linux/hw_breakpoint.h>
#include <strings.h>

#include <algorithm>

#include "base/text.h"
#include "events/modifiers.h"
#include "events/pt_terms.h"
#include "events/terms.h"
#include "records/ibs_events.h"

namespace prof {
namespace {

using Found = std::vector<FoundEvent>;

constexpr std::string_view kSeeList = "'prof list' shows the events of this machine";

bool is_glob(std::string_view text) { return text.find_first_of("*?[") != std::string_view::npos; }

// "imc", "uncore_imc" and "uncore_imc_*" all name uncore_imc_0.
bool names_instance(const std::string& typed, const std::string& pmu) {
  constexpr std::string_view kPrefix = "uncore_";
  if (pmu.starts_with(kPrefix) && names_instance(typed, pmu.substr(kPrefix.size()))) return true;
  if (::fnmatch(typed.c_str(), pmu.c_str(), 0) == 0) return true;
  return pmu.starts_with(typed + "_") && parse_u64(std::string_view(pmu).substr(typed.size() + 1), 10);
}

// Not every CPU type of a hybrid machine need be online.
bool has_cpus(const EventSpec& spec) { return !spec.cpus || !spec.cpus->empty(); }

class Lookup {
 public:
  Lookup(const TypedEvent& typed, EventCatalog& catalog)
      : typed_(typed), catalog_(catalog), terms_(typed.terms.value_or(std::vector<Term>())) {}

  Result<Found> run() {
    if (typed_.breakpoint) return breakpoint();
    for (const NamedToolEvent& tool : kToolEvents) {
      if (tool.name == typed_.name) return tool_event(tool.event);
    }
    const bool has_second = !typed_.second.empty();
    if (has_second && typed_.name == kFunctionEvent) return probe({ProbeRequest::Kind::FunctionEntry, typed_.second});
    if (has_second && typed_.name == kStaticProbeEvent) return probe({ProbeRequest::Kind::StaticProbe, typed_.second});
    if (const auto provider = has_second ? sdt_provider(typed_.name) : std::nullopt) {
      // `perf probe` makes tracepoints of these names.
      Result<Found> made = tracepoints();
      return made ? made : probe({ProbeRequest::Kind::StaticProbe, fmt::format("{}:{}", *provider, typed_.second)});
    }
    const bool has_third = has_second && (typed_.terms || !typed_.modifiers.empty());
    if (has_third || !are_modifiers(typed_.second)) {
      // A tracepoint comes first, as a system may be named like an event ("rbd" is also raw event 0xbd).
      Result<Found> found = tracepoints();
      if (found || (!find_generic_event(typed_.name) && pmus_with_alias().empty())) return found;
      if (has_third)
        return fail_usage("its modifiers must come last, after one colon", "as in cycles:up or cycles/period=1000/up");
    }
    if (typed_.terms) {
      if (const std::vector<Pmu> pmus = named_pmus(); !pmus.empty()) return on_pmus(pmus, terms_, typed_.terms_text);
    }
    if (const auto event = find_generic_event(typed_.name)) return generic(*event);
    if (const std::vector<Pmu> pmus = pmus_with_alias(); !pmus.empty()) {
      std::vector<Term> terms = terms_;
      terms.insert(terms.begin(), Term{typed_.name});
      return on_pmus(pmus, terms, name_and_terms());
    }
    if (!has_second) return unknown();
    // More likely a mistyped event with modifiers than a tracepoint with a name like "u".
    Result<Found> found = tracepoints();
    return found ? found : unknown();
  }

 private:
  const std::string& modifiers() const { return typed_.second.empty() ? typed_.modifiers : typed_.second; }
  std::string with_terms(const std::string& name) const {
    return typed_.terms ? fmt::format("{}/{}/", name, typed_.terms_text) : name;
  }
  std::string name_and_terms() const { return terms_.empty() ? typed_.name : typed_.name + "," + typed_.terms_text; }

  static FoundEvent named(EventSpec spec, std::string name, const std::string& modifiers) {
    const bool renamed = !spec.name.empty();
    if (!renamed) spec.name = std::move(name);
    return {std::move(spec), modifiers, renamed};
  }

  Result<EventSpec> kernel_event(u32 type, u64 config) const {
    EventSpec spec;
    spec.attr.type = type;
    spec.attr.config = config;
    spec.attr.exclude_guest = 1;
    PROF_TRY(apply_common_terms(terms_, spec));
    return spec;
  }

  Result<Found> tool_event(ToolEvent tool) const {
    EventSpec spec = PROF_TRY(kernel_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY));
    spec.attr.exclude_kernel = spec.attr.exclude_hv = 1;
    spec.tool = tool;
    spec.unit = "ns";
    return Found{named(std::move(spec), with_terms(typed_.name), modifiers())};
  }

  Result<Found> probe(ProbeRequest request) const {
    EventSpec spec = PROF_TRY(kernel_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY));
    if (spec.attr.freq) return fail_usage("a probe cannot be sampled by frequency", "period=N takes every Nth hit");
    spec.probe = std::move(request);
    return Found{named(std::move(spec), with_terms(typed_.name + ":" + typed_.second), typed_.modifiers)};
  }

  Result<Found> generic(const GenericEvent& event) {
    if (event.type == PERF_TYPE_SOFTWARE || !catalog_.hybrid()) {
      return Found{named(PROF_TRY(kernel_event(event.type, event.config)), with_terms(typed_.name), modifiers())};
    }
    Found found;
    for (const Pmu& pmu : catalog_.core_pmus()) {
      EventSpec spec = PROF_TRY(make_pmu_event(pmu, {}, catalog_));
      set_generic(event, spec);
      PROF_TRY(apply_common_terms(terms_, spec));
      if (has_cpus(spec)) found.push_back(named(spec, fmt::format("{}/{}/", pmu.name, name_and_terms()), modifiers()));
    }
    if (found.empty()) return fail("no core PMU has a CPU online");
    return found;
  }

  std::vector<Pmu> named_pmus() {
    std::vector<Pmu> pmus;
    for (const Pmu& pmu : catalog_.pmus()) {
      if (pmu.name == typed_.name) return {pmu};
      if (names_instance(typed_.name, pmu.name)) pmus.push_back(pmu);
    }
    return pmus;
  }

  std::vector<Pmu> pmus_with_alias() {
    std::vector<Pmu> pmus;
    for (const auto& alias : catalog_.aliases()) {
      if (::strcasecmp(alias.name.c_str(), typed_.name.c_str()) == 0) pmus.push_back(alias.pmu);
    }
    return pmus;
  }

  Result<Found> on_pmus(std::span<const Pmu> pmus, std::span<const Term> terms, std::string_view terms_text) {
    Found found;
    for (const Pmu& pmu : pmus) {
      Result<EventSpec> spec = make_pmu_event(pmu, terms, catalog_);
      if (!spec) return pmus.size() > 1 ? fail_in(pmu.name, spec.error()) : fail(spec.error());
      if (!has_cpus(*spec)) continue;
      const bool as_typed = pmus.size() == 1 && !spec->one_core_type;
      std::string name = as_typed ? with_terms(typed_.name) : fmt::format("{}/{}/", pmu.name, terms_text);
      found.push_back(named(std::move(*spec), std::move(name), modifiers()));
      found.back().takes_filter = pmu.type == PERF_TYPE_TRACEPOINT || has_address_filters(pmu);
    }
    if (found.empty()) return fail(fmt::format("no CPU of the PMU {} is online", pmus[0].name));
    return found;
  }

  Result<Found> tracepoints() {
    const std::string pattern = typed_.name + ":" + typed_.second;
    const Tracefs& tracefs = *PROF_TRY(catalog_.tracefs());
    std::vector<std::string> names;
    if (is_glob(pattern)) {
      for (const std::string& name : PROF_TRY(catalog_.tracepoints())) {
        if (::fnmatch(pattern.c_str(), name.c_str(), 0) == 0) names.push_back(name);
      }
      if (names.empty()) return fail_usage("no tracepoint matches it", "'prof list tracepoint' shows them all");
    } else {
      names.push_back(pattern);
    }
    Found found;
    for (const std::string& name : names) {
      const Result<u64> id = tracefs.id(name);
      if (!id) return id.error().errno_value == ENOENT ? unknown_tracepoint(name) : fail(id.error());
      found.push_back(named(PROF_TRY(kernel_event(PERF_TYPE_TRACEPOINT, *id)), with_terms(name), typed_.modifiers));
      found.back().takes_filter = true;
    }
    return found;
  }

  Result<Found> breakpoint() const {
    const TypedEvent::Breakpoint& point = *typed_.breakpoint;
    constexpr std::string_view kForm = "write mem:ADDRESS[/LENGTH][:ACCESS], as in mem:0x601040/8:w";
    const auto address = parse_u64(point.address, 0);
    if (!address) return fail_usage(fmt::format("'{}' is not an address", point.address), std::string(kForm));

    const std::string access = point.access.empty() ? "rw" : point.access;
    const u32 type = access == "r"                      ? HW_BREAKPOINT_R
                     : access == "w"                    ? HW_BREAKPOINT_W
                     : access == "rw" || access == "wr" ? HW_BREAKPOINT_RW
                     : access == "x"                    ? HW_BREAKPOINT_X
                                                        : HW_BREAKPOINT_EMPTY;
    if (type == HW_BREAKPOINT_EMPTY) return fail_usage("a breakpoint's access is r, w, rw or x", std::string(kForm));

#if defined(__x86_64__) || defined(__i386__)
    constexpr u64 kInstructionLength = sizeof(long);  // the only length that the kernel takes there
#else
    constexpr u64 kInstructionLength = HW_BREAKPOINT_LEN_4;
#endif
    const u64 usual_length = type == HW_BREAKPOINT_X ? kInstructionLength : u64{HW_BREAKPOINT_LEN_4};
    const u64 length = point.length.empty() ? usual_length : parse_u64(point.length, 0).value_or(0);
    if (length == 0) return fail_usage(fmt::format("'{}' is not a length", point.length), std::string(kForm));

    EventSpec spec = PROF_TRY(kernel_event(PERF_TYPE_BREAKPOINT, 0));
    spec.attr.bp_type = type;
    spec.attr.bp_addr = *address;
    spec.attr.bp_len = length;
    const std::string name = fmt::format("mem:{}{}{}{}{}", point.address, point.length.empty() ? "" : "/", point.length,
                                         point.access.empty() ? "" : ":", point.access);
    return Found{named(std::move(spec), with_terms(name), typed_.modifiers)};
  }

  Failure unknown_tracepoint(const std::string& name) {
    const auto all = catalog_.tracepoints().value_or(std::span<const std::string>());
    const auto elsewhere = tracepoint_named(typed_.second, all);
    return fail_usage("there is no such tracepoint",
                      elsewhere ? *elsewhere : suggest(name, all, "'prof list tracepoint' shows them all"));
  }

  // The remedy for a tracepoint whose system is wrong or missing.
  static std::optional<std::string> tracepoint_named(const std::string& name, std::span<const std::string> all) {
    const std::string ending = ":" + name;
    const auto found = std::find_if(all.begin(), all.end(), [&](const auto& full) { return full.ends_with(ending); });
    if (found == all.end()) return std::nullopt;
    return fmt::format("did you mean '{}'?", *found);
  }

  Failure unknown() {
    if (typed_.name == kIbsOp || typed_.name == kIbsFetch) {
      if (!named_pmus().empty()) return fail_usage("it is a PMU, and needs its slashes", "write " + typed_.name + "//");
      return fail("this machine has no IBS",
                  "it needs an AMD CPU; virtual machines seldom have it, and the firmware can turn it off");
    }
    if (typed_.name == kIntelPtPmu) {
      if (!named_pmus().empty()) return fail_usage("it is a PMU, and needs its slashes", "write intel_pt//u");
      return fail("this machine has no Intel PT",
                  "it needs an Intel processor from Broadwell on, and most virtual machines hide it");
    }
    std::vector<std::string> names;
    for (const GenericEvent& event : list_generic_events()) {
      names.push_back(event.name);
      if (!event.other_name.empty()) names.push_back(event.other_name);
    }
    for (const NamedToolEvent& tool : kToolEvents) names.emplace_back(tool.name);
    for (const auto& alias : catalog_.aliases()) names.push_back(alias.name);
    if (typed_.terms) {
      if (typed_.name == "cpu" && catalog_.hybrid()) {
        return fail_usage("this CPU has a PMU for each type of core",
                          fmt::format("name one, as in {}/{}/", catalog_.core_pmus()[0].name, typed_.terms_text));
      }
      std::vector<std::string> pmus;
      for (const Pmu& pmu : catalog_.pmus()) pmus.push_back(pmu.name);
      const std::string known = "the PMUs of this machine are " + join(pmus, ", ");
      names.insert(names.begin(), pmus.begin(), pmus.end());
      return fail_usage(fmt::format("there is no PMU or event '{}'", typed_.name), suggest(typed_.name, names, known));
    }
    std::string remedy = suggest(typed_.name, names, "");
    if (remedy.empty()) {
      const auto all = catalog_.tracepoints().value_or(std::span<const std::string>());
      remedy = tracepoint_named(typed_.name, all).value_or(std::string(kSeeList));
    }
    return fail_usage("there is no such event", remedy);
  }

  const TypedEvent& typed_;
  EventCatalog& catalog_;
  std::vector<Term> terms_;
};

}  // namespace

Result<std::vector<FoundEvent>> look_up_event(const TypedEvent& typed, EventCatalog& catalog) {
  return Lookup(typed, catalog).run();
}

}  // namespace prof
