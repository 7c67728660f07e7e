#include "events/terms.h"

#include <strings.h>

#include <algorithm>

#include "base/text.h"
#include "events/pt_terms.h"

namespace prof {
namespace {

constexpr std::string_view kCommonTerms[] = {"name", "period", "freq", "config", "config1", "config2"};

// perf has these; naming them keeps the user from hunting for a typo.
constexpr std::string_view kRefusedTerms[] = {
    "aux-output", "aux-sample-size", "branch_type", "call-graph", "config3", "inherit",    "max-stack", "metric-id",
    "no-inherit", "no-overwrite",    "nr",          "overwrite",  "percore", "stack-size", "time"};

template <typename Names>
bool among(const Names& names, std::string_view name) {
  return std::find(std::begin(names), std::end(names), name) != std::end(names);
}

Failure unknown_term(const Term& term, std::vector<std::string> fields, std::span<const std::string> aliases) {
  if (among(kRefusedTerms, term.name)) {
    return fail_usage(fmt::format("prof does not support the term '{}'", term.name),
                      "leave it out, or use the flag that sets it for every event");
  }
  fields.insert(fields.end(), std::begin(kCommonTerms), std::end(kCommonTerms));
  const std::string known = "the terms are " + join(fields, ", ");
  fields.insert(fields.end(), aliases.begin(), aliases.end());
  return fail_usage(fmt::format("there is no term '{}'", term.name), suggest(term.name, fields, known));
}

// A term without a value means 1.
Result<u64> number_of(const Term& term) {
  if (const auto number = parse_u64(term.value.value_or("1"), 0)) return *number;
  if (term.value == "?")
    return fail_usage(fmt::format("it needs a value for '{0}'", term.name), "add " + term.name + "=N");
  return fail_usage(fmt::format("the value of {}={} is not a 64-bit number", term.name, *term.value),
                    "write it in decimal, or in hexadecimal after 0x");
}

Status apply_common_term(const Term& term, EventSpec& spec) {
  if (!term.value) return fail_usage(fmt::format("the term '{}' needs a value", term.name));
  if (term.name == "name") {
    spec.name = *term.value;
    return {};
  }
  const u64 number = PROF_TRY(number_of(term));
  if (term.name == "config") {
    spec.attr.config = number;
  } else if (term.name == "config1") {
    spec.attr.config1 = number;
  } else if (term.name == "config2") {
    spec.attr.config2 = number;
  } else {
    if (number == 0 || number >> 63 != 0) return fail_usage(fmt::format("{} must be from 1 to 2^63-1", term.name));
    spec.attr.sample_period = number;  // shares its place with sample_freq
    spec.attr.freq = term.name == "freq";
  }
  return {};
}

Status apply_field(const Pmu& pmu, const Term& term, Attr& attr) {
  const PmuField field = PROF_TRY(read_pmu_field(pmu, term.name));
  const u64 value = PROF_TRY(number_of(term));
  if (value > field.greatest()) {
    return fail_usage(fmt::format("{}={} does not fit", term.name, term.value.value_or("1")),
                      fmt::format("the greatest {0} of {1} is {2} ({2:#x})", term.name, pmu.name, field.greatest()));
  }
  if (field.word > 2) {
    if (value == 0) return {};
    return fail_usage(fmt::format("prof cannot set '{}', which is in config{}", term.name, field.word));
  }
  auto& word = field.word == 0 ? attr.config : field.word == 1 ? attr.config1 : attr.config2;
  word = (word & ~field.mask) | field.spread(value);
  return {};
}

// One event of one PMU, built up from terms.
class PmuEvent {
 public:
  PmuEvent(const Pmu& pmu, EventCatalog& catalog) : pmu_(pmu), fields_(list_pmu_fields(pmu)) {
    const std::vector<Pmu>& cores = catalog.core_pmus();
    core_ = std::any_of(cores.begin(), cores.end(), [&](const Pmu& core) { return core.name == pmu.name; });
    spec_.pmu = pmu.name;
    spec_.attr.type = pmu.type;
    if (pmu.name == kIntelPtPmu) spec_.attr.config = default_pt_config(pmu);
    // Most other PMUs refuse every exclude bit.
    spec_.attr.exclude_guest = core_ || pmu.type < PERF_TYPE_MAX;
    if (core_) {
      spec_.one_core_type = catalog.hybrid();
      if (spec_.one_core_type) spec_.cpus = core_cpus(pmu);
    } else {
      spec_.cpus = uncore_cpus(pmu);
      spec_.cpu_wide_only = spec_.cpus.has_value();
    }
  }

  // The user's terms override an alias's, and a field overrides its bits of a whole config word.
  Result<EventSpec> build(std::span<const Term> typed) {
    std::vector<Term> terms;
    std::vector<Term> own;
    std::optional<std::string> named;
    for (const Term& term : typed) {
      if (among(fields_, term.name) || among(kCommonTerms, term.name)) {
        own.push_back(term);
        continue;
      }
      terms = PROF_TRY(expand_name(term));
      if (named)
        return fail_usage(fmt::format("'{}' and '{}' are two events", *named, term.name), "give each its own slashes");
      named = term.name;
    }
    std::erase_if(terms, [&](const Term& preset) {
      return std::any_of(own.begin(), own.end(), [&](const Term& term) { return term.name == preset.name; });
    });
    PROF_TRY(apply(terms));
    PROF_TRY(apply(own));
    if (pmu_.name == kIntelPtPmu) PROF_TRY(check_pt_config(pmu_, spec_.attr.config));
    return spec_;
  }

 private:
  Result<std::vector<Term>> expand_name(const Term& term) {
    std::vector<std::string> aliases = list_pmu_aliases(pmu_);
    if (term.value) return unknown_term(term, fields_, {});
    for (const std::string& name : aliases) {
      if (::strcasecmp(name.c_str(), term.name.c_str()) != 0) continue;
      const PmuAlias alias = PROF_TRY(read_pmu_alias(pmu_, name));
      spec_.scale = alias.scale;
      spec_.unit = alias.unit;
      return split_terms(alias.terms);
    }
    const auto generic = find_generic_event(term.name);
    if (generic && generic->type == PERF_TYPE_RAW) {
      spec_.attr.config = generic->config;
    } else if (generic && generic->type != PERF_TYPE_SOFTWARE && core_) {
      set_generic(*generic, spec_);
      generic_ = true;
    } else {
      return unknown_term(term, fields_, aliases);
    }
    return std::vector<Term>();
  }

  Status apply(std::span<const Term> terms) {
    for (const Term& term : terms) {
      if (among(fields_, term.name)) continue;
      if (!among(kCommonTerms, term.name)) return unknown_term(term, fields_, {});
      PROF_TRY(apply_common_term(term, spec_));
    }
    for (const Term& term : terms) {
      if (!among(fields_, term.name)) continue;
      if (generic_)
        return fail_usage(fmt::format("a generic event has no field '{}'", term.name),
                          "give event= too, in place of the name");
      PROF_TRY(apply_field(pmu_, term, spec_.attr));
    }
    return {};
  }

  const Pmu& pmu_;
  std::vector<std::string> fields_;
  bool core_ = false;
  bool generic_ = false;
  EventSpec spec_;
};

}  // namespace

Status apply_common_terms(std::span<const Term> terms, EventSpec& spec) {
  for (const Term& term : terms) {
    if (!among(kCommonTerms, term.name)) return unknown_term(term, {}, {});
    PROF_TRY(apply_common_term(term, spec));
  }
  return {};
}

Result<EventSpec> make_pmu_event(const Pmu& pmu, std::span<const Term> terms, EventCatalog& catalog) {
  return PmuEvent(pmu, catalog).build(terms);
}

void set_generic(const GenericEvent& event, EventSpec& spec) {
  const u64 core_type = spec.one_core_type ? spec.attr.type : 0;
  spec.attr.config = event.config;
  if (event.type == PERF_TYPE_RAW && spec.one_core_type) return;
  spec.attr.type = event.type;
  spec.attr.config |= core_type << 32;
}

std::string suggest(std::string_view name, std::span<const std::string> candidates, std::string_view otherwise) {
  const auto nearest = nearest_name(name, candidates);
  return nearest ? fmt::format("did you mean '{}'?", *nearest) : std::string(otherwise);
}

}  // namespace prof
