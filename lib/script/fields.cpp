#include "script/fields.h"

#include <algorithm>

#include "base/text.h"

namespace prof {
namespace {

struct FieldSpec {
  std::string_view name;
  ScriptField field;
  u64 needs = 0;  // any of these sample fields
  std::string_view record_flag = {};
};

constexpr FieldSpec kFieldSpecs[] = {
    {"comm", ScriptField::Comm},
    {"pid", ScriptField::Pid, PERF_SAMPLE_TID},
    {"tid", ScriptField::Tid, PERF_SAMPLE_TID},
    {"cpu", ScriptField::Cpu, PERF_SAMPLE_CPU, "--sample-cpu"},
    {"misc", ScriptField::Misc},
    {"tod", ScriptField::Tod, PERF_SAMPLE_TIME, "-T"},
    {"time", ScriptField::Time, PERF_SAMPLE_TIME, "-T"},
    {"period", ScriptField::Period},
    {"event", ScriptField::Event},
    {"flags", ScriptField::Flags},
    {"callindent", ScriptField::Callindent},
    {"trace", ScriptField::Trace},
    {"synth", ScriptField::Synth},
    {"addr", ScriptField::Addr, PERF_SAMPLE_ADDR, "-d"},
    {"data_src", ScriptField::DataSrc, PERF_SAMPLE_DATA_SRC, "-d"},
    {"weight", ScriptField::Weight, PERF_SAMPLE_WEIGHT_TYPE, "-W"},
    {"ins_lat", ScriptField::InsLat, PERF_SAMPLE_WEIGHT_STRUCT, "-W"},
    {"ip", ScriptField::Ip, PERF_SAMPLE_IP},
    {"sym", ScriptField::Sym},
    {"symoff", ScriptField::Symoff},
    {"dso", ScriptField::Dso},
    {"srcline", ScriptField::Srcline},
    {"iregs", ScriptField::Iregs, PERF_SAMPLE_REGS_INTR, "-I"},
    {"uregs", ScriptField::Uregs, PERF_SAMPLE_REGS_USER, "--user-regs"},
    {"brstack", ScriptField::Brstack, PERF_SAMPLE_BRANCH_STACK, "-b"},
    {"brstacksym", ScriptField::Brstacksym, PERF_SAMPLE_BRANCH_STACK, "-b"},
    {"phys_addr", ScriptField::PhysAddr, PERF_SAMPLE_PHYS_ADDR, "--phys-data"},
    {"data_page_size", ScriptField::DataPageSize, PERF_SAMPLE_DATA_PAGE_SIZE, "--data-page-size"},
    {"code_page_size", ScriptField::CodePageSize, PERF_SAMPLE_CODE_PAGE_SIZE, "--code-page-size"},
};

constexpr u32 kSynthSlot = PERF_TYPE_BREAKPOINT + 1;
constexpr std::pair<std::string_view, u32> kTypePrefixes[] = {
    {"hw", PERF_TYPE_HARDWARE}, {"sw", PERF_TYPE_SOFTWARE},      {"trace", PERF_TYPE_TRACEPOINT},
    {"raw", PERF_TYPE_RAW},     {"break", PERF_TYPE_BREAKPOINT}, {"synth", kSynthSlot}};

Result<ScriptField> find_field(std::string_view name) {
  std::vector<std::string> names;
  for (const FieldSpec& spec : kFieldSpecs) {
    if (spec.name == name) return spec.field;
    names.emplace_back(spec.name);
  }
  return fail_usage(fmt::format("prof has no field '{}'", name), "the fields are " + join(names, ", "));
}

Result<u32> find_type_prefix(std::string_view name) {
  for (const auto& [prefix, type] : kTypePrefixes) {
    if (prefix == name) return type;
  }
  return fail_usage(fmt::format("prof has no event type '{}'", name),
                    "the types are hw, sw, trace, raw, break and synth");
}

FieldSet default_fields(const Attr& attr, bool with_stacks) {
  using enum ScriptField;
  FieldSet fields = {Comm, Tid, Cpu, Time, Event};
  const bool tracepoint = attr.type == PERF_TYPE_TRACEPOINT;
  fields.add({tracepoint ? Trace : attr.type == kSynthesizedType ? Synth : Period});
  if (!tracepoint || with_stacks) fields.add({Ip, Sym, Symoff, Dso});
  if (attr.type == PERF_TYPE_RAW) {
    fields.add({Addr, DataSrc, Weight, InsLat, PhysAddr, DataPageSize, CodePageSize});
  }
  return fields;
}

}  // namespace

Status FieldChoice::apply(std::string_view text) {
  std::span<Changes> types = by_type_;
  if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
    types = types.subspan(PROF_TRY(find_type_prefix(text.substr(0, colon))), 1);
    text.remove_prefix(colon + 1);
  } else if (text.empty()) {
    return fail_usage("the list has no fields");
  }
  const bool adjusts = text.starts_with('+') || text.starts_with('-');
  if (!adjusts) std::fill(types.begin(), types.end(), Changes{.replaces_defaults = true});
  for (const std::string_view item : split(text, ',')) {
    if (item.empty()) continue;
    if ((item[0] == '+' || item[0] == '-') != adjusts) {
      return fail_usage("a list cannot both replace the fields and change them", "give every field a + or -, or none");
    }
    const ScriptField field = PROF_TRY(find_field(item.substr(adjusts ? 1 : 0)));
    for (Changes& changes : types) {
      (item[0] == '-' ? changes.removed : changes.added).add({field});
      (item[0] == '-' ? changes.added : changes.removed).remove({field});
    }
  }
  return {};
}

bool FieldChoice::keeps_hardware_defaults() const {
  Changes changes = by_type_[PERF_TYPE_HARDWARE];
  changes.added.remove({ScriptField::Flags});
  return !changes.replaces_defaults && changes.added.empty() && changes.removed.empty();
}

Result<FieldSet> FieldChoice::fields_of(const RecordedEvent& event, const Metadata& metadata, bool with_stacks,
                                        bool beside_trace) const {
  using enum ScriptField;
  const u32 type = event.attr.type;
  const Changes& changes = by_type_[type < kSynthSlot ? type : type == kSynthesizedType ? kSynthSlot : kSynthSlot + 1];
  FieldSet fields = changes.replaces_defaults ? FieldSet() : default_fields(event.attr, with_stacks);
  fields.add(changes.added);
  fields.remove(changes.removed);
  if (event.attr.type != PERF_TYPE_TRACEPOINT) fields.remove({Trace});
  for (const FieldSpec& spec : kFieldSpecs) {
    if (spec.needs == 0 || (event.attr.sample_type & spec.needs) != 0) continue;
    if (beside_trace && changes.added.has(spec.field) && FieldSet{Addr, Cpu, Time}.has(spec.field)) continue;
    if (changes.added.has(spec.field) && !is_dummy(event.attr)) {
      return fail(fmt::format("cannot print the field '{}': the samples of {} do not have it", spec.name, event.name),
                  spec.record_flag.empty() ? "" : fmt::format("record with {}", spec.record_flag));
    }
    fields.remove({spec.field});
  }
  if (fields.has(Tod) && !metadata.clock_reference) {
    return fail("cannot print the field 'tod': the recording does not tie its clock to the time of day",
                "record with -k mono");
  }
  if (changes.added.has(Symoff) && !fields.has(Sym)) return fail_usage("the field 'symoff' needs 'sym'");
  if (changes.added.has(Srcline) && !fields.has(Ip)) return fail_usage("the field 'srcline' needs 'ip'");
  return fields;
}

}  // namespace prof
