#include "ibs/ibs_sample.h"

#include <algorithm>

#include "base/text.h"
#include "ibs/ibs_fields.h"
#include "records/ibs_events.h"

namespace prof {
namespace {

// Bits of CPUID leaf 0x8000001b, which opens every sample.
constexpr u32 kHasBranchTarget = 1U << 5;
constexpr u32 kHasFetchExtended = 1U << 9;
constexpr u32 kHasOpData4 = 1U << 10;
constexpr u32 kHasZen4 = 1U << 11;

struct IbsSlot {
  std::string_view label;  // as in perf's dump
  IbsKind kind;
  IbsCondition condition = IbsCondition::Always;
  u32 capability = 0;  // without which it is not stored
};

// By IbsRegister.
constexpr IbsSlot kIbsSlots[] = {
    {"ibs_op_ctl", IbsKind::Op},
    {"IbsOpRip", IbsKind::Op, IbsCondition::RipValid},
    {"ibs_op_data", IbsKind::Op},
    {"ibs_op_data2", IbsKind::Op, IbsCondition::NotErratum1293},
    {"ibs_op_data3", IbsKind::Op},
    {"IbsDCLinAd", IbsKind::Op, IbsCondition::DataAddressValid},
    {"IbsDCPhysAd", IbsKind::Op, IbsCondition::DataPhysicalValid},
    {"IbsBrTarget", IbsKind::Op, IbsCondition::Branch, kHasBranchTarget},
    {"ibs_op_data4", IbsKind::Op, IbsCondition::Always, kHasOpData4},
    {"ibs_fetch_ctl", IbsKind::Fetch},
    {"IbsFetchLinAd", IbsKind::Fetch},
    {"IbsFetchPhysAd", IbsKind::Fetch, IbsCondition::FetchPhysicalValid},
    {"ic_ibs_ext_ctl", IbsKind::Fetch, IbsCondition::Always, kHasFetchExtended},
};
static_assert(std::size(kIbsSlots) == static_cast<size_t>(IbsRegister::Count));

// "AuthenticAMD,25,1,1": family, model and stepping.
bool is_early_zen3(std::string_view cpu_id) {
  const std::vector<std::string_view> parts = split(cpu_id, ',');
  return parts.size() >= 3 && parse_u64(parts[1]) == 0x19U && parse_u64(parts[2]).value_or(0x10) < 0x10;
}

void append_ibs_field(const IbsField& field, u64 value, std::string& out) {
  out += fmt::format(" {} ", field.name);
  if (field.form != IbsField::Form::PageKiB) {
    out += fmt::format("{}{}", value, field.form == IbsField::Form::Width ? " bytes" : "");
  } else if (value == 0) {
    out += "RESERVED";
  } else {
    const size_t unit = (value >= 1U << 10) + (value >= 1U << 20);
    out += fmt::format("{}{}B", value >> 10 * unit, "KMG"[unit]);
  }
}

}  // namespace

IbsSource ibs_source(const Metadata& metadata, const Attr& attr) {
  for (const auto& [name, type] : metadata.pmu_types) {
    const bool op = name == kIbsOp && (attr.type == type || (attr.precise_ip != 0 && forwarded_ibs_config(attr)));
    if (op || (name == kIbsFetch && attr.type == type))
      return {op ? IbsKind::Op : IbsKind::Fetch, is_early_zen3(metadata.cpu_id)};
  }
  return {};
}

std::optional<IbsSample> IbsSample::parse(IbsSource source, Bytes raw) {
  Cursor in(raw);
  IbsSample sample;
  sample.source_ = source;
  sample.capabilities_ = in.u32();
  for (size_t index = 0; index < std::size(kIbsSlots); ++index) {
    const IbsSlot& slot = kIbsSlots[index];
    if (slot.kind != source.kind) continue;
    // Older kernels do not store every register that the CPU has.
    if (slot.capability != 0 && (!(sample.capabilities_ & slot.capability) || in.remaining() < sizeof(u64))) continue;
    sample.registers_[index] = in.u64();
    sample.present_ |= 1U << index;
  }
  if (in.overran() || !(sample.is_set(ibs::kOpValid) || sample.is_set(ibs::kFetchValid))) return std::nullopt;
  return sample;
}

bool IbsSample::has_zen4_encodings() const { return (capabilities_ & kHasZen4) != 0; }

std::optional<u64> IbsSample::get(IbsRegister which) const {
  const auto index = static_cast<size_t>(which);
  if (!(present_ >> index & 1) || !holds(kIbsSlots[index].condition)) return std::nullopt;
  if (which == IbsRegister::BranchTarget && registers_[index] == 0) return std::nullopt;
  return registers_[index];
}

std::optional<u64> IbsSample::get(const IbsField& field) const {
  if (!get(field.in) || !holds(field.condition)) return std::nullopt;
  return value_of(field);
}

u64 IbsSample::value_of(const IbsField& field) const {
  constexpr u64 kPageKiB[2][4] = {{4, 2 << 10, 1 << 20, 0}, {4, 16, 2 << 10, 1 << 20}};  // the second by erratum 1347
  const u64 whole = registers_[static_cast<size_t>(field.in)];
  const u64 bits = whole >> field.shift & ((u64{1} << field.bits) - 1);
  switch (field.form) {
    case IbsField::Form::Sixteens:
      return bits << 4;
    case IbsField::Form::OpPeriod:
      return bits << 4 | (whole & u64{0x7f} << 20);
    case IbsField::Form::Source:
      return has_zen4_encodings() ? bits | (whole >> 6 & 3) << 3 : bits;
    case IbsField::Form::Width:
      return (u64{1} << bits) / 2;
    case IbsField::Form::PageKiB:
      return kPageKiB[source_.early_zen3][bits];
    case IbsField::Form::Plain:
      break;
  }
  return bits;
}

bool IbsSample::holds(IbsCondition condition) const {
  using namespace ibs;
  switch (condition) {
    case Zen4:
      return has_zen4_encodings();
    case RipValid:
      return value_of(kRipInvalid) == 0;
    case Branch:
      return value_of(kBranchRetired) != 0;
    case DataAddressValid:
      return value_of(kDataAddressValid) != 0;
    case DataPhysicalValid:
      return value_of(kDataPhysicalValid) != 0;
    case NotErratum1293:
      return !source_.early_zen3 || (value_of(kJoinedEarlierMiss) == 0 && value_of(kPrefetch) == 0);
    case HasWidth:
      return value_of(kWidthBytes) != 0;
    case HasSource:
      return value_of(kDataSource) != 0;
    case FromCache: {
      const u64 source = value_of(kDataSource);
      return source == 2 || (has_zen4_encodings() && (source == 1 || source == 5));
    }
    case FetchPhysicalValid:
      return value_of(kFetchPhysicalValid) != 0;
    case FetchCompleted:
      return value_of(kFetchCompleted) != 0;
    case NotErratum1238:
      return !source_.early_zen3;
    case Always:
      break;
  }
  return true;
}

bool lacks_ibs_address(IbsSource source, const Sample& sample) {
  if (source.kind != IbsKind::Op) return false;
  if (sample.raw.empty()) return !(sample.misc & PERF_RECORD_MISC_EXACT_IP);
  const std::optional<IbsSample> registers = IbsSample::parse(source, sample.raw);
  return !registers || !registers->get(IbsRegister::OpRip);
}

void append_ibs_dump(IbsSource source, Bytes raw, std::string& out) {
  if (source.kind == IbsKind::None || raw.empty()) return;
  const std::optional<IbsSample> sample = IbsSample::parse(source, raw);
  if (!sample) {
    out += "[the IBS registers are cut short, or not marked as valid]\n";
    return;
  }
  for (size_t index = 0; index < std::size(kIbsSlots); ++index) {
    const auto which = static_cast<IbsRegister>(index);
    const std::optional<u64> whole = sample->get(which);
    if (!whole) continue;
    out += fmt::format("{}:\t{:016x}", kIbsSlots[index].label, *whole);
    for (const IbsField& field : ibs::kAllFields) {
      if (const auto value = field.in == which ? sample->get(field) : std::nullopt)
        append_ibs_field(field, *value, out);
    }
    out += '\n';
  }
}

}  // namespace prof
