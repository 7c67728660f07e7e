// The registers that AMD's instruction-based sampling (IBS) leaves in a sample's raw bytes.
#pragma once

#include <array>

#include "perfdata/metadata.h"

namespace prof {

enum class IbsKind : u8 { None, Op, Fetch };

// What decoding needs to know of an event, and of the CPU that it was recorded on.
struct IbsSource {
  IbsKind kind = IbsKind::None;
  bool early_zen3 = false;  // family 0x19 below model 0x10, which has errata 1238, 1293 and 1347
};

// A precise cycles event counts too, as the kernel hands it to ibs_op.
IbsSource ibs_source(const Metadata& metadata, const Attr& attr);

// In the order of a sample of each kind.
enum class IbsRegister : u8 {
  OpControl,
  OpRip,
  OpData,
  OpData2,
  OpData3,
  DataAddress,
  DataPhysicalAddress,
  BranchTarget,
  OpData4,
  FetchControl,
  FetchAddress,
  FetchPhysicalAddress,
  FetchExtended,
  Count
};

// When a register or a field means anything.
enum class IbsCondition : u8 {
  Always,
  Zen4,
  RipValid,
  Branch,
  DataAddressValid,
  DataPhysicalValid,
  NotErratum1293,
  HasWidth,
  HasSource,
  FromCache,
  FetchPhysicalValid,
  FetchCompleted,
  NotErratum1238
};

struct IbsField {
  // How the bits become a value.
  enum class Form : u8 { Plain, Sixteens, OpPeriod, Source, Width, PageKiB };
  std::string_view name;  // AMD's
  IbsRegister in;
  u8 shift;
  u8 bits = 1;
  IbsCondition condition = IbsCondition::Always;
  Form form = Form::Plain;
};

class IbsSample {
 public:
  // Empty when `raw` is too short for the kind, or the hardware did not mark the sample as valid.
  static std::optional<IbsSample> parse(IbsSource source, Bytes raw);

  IbsKind kind() const { return source_.kind; }
  bool has_zen4_encodings() const;

  // Each is empty when the sample lacks it, or a valid bit or an erratum says that it means nothing.
  std::optional<u64> get(IbsRegister which) const;
  std::optional<u64> get(const IbsField& field) const;
  bool is_set(const IbsField& field) const { return get(field).value_or(0) != 0; }

 private:
  bool holds(IbsCondition condition) const;
  u64 value_of(const IbsField& field) const;

  IbsSource source_;
  u32 capabilities_ = 0;
  u32 present_ = 0;  // a bit for each register
  std::array<u64, static_cast<size_t>(IbsRegister::Count)> registers_{};
};

// The kernel gives such a sample the address of its interrupt, which is some other instruction's.
bool lacks_ibs_address(IbsSource source, const Sample& sample);

// A line for each register that means anything, with its fields.
void append_ibs_dump(IbsSource source, Bytes raw, std::string& out);

}  // namespace prof
