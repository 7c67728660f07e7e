// Which fields are printed for each event: perf's defaults for its type, as changed by -F.
#pragma once

#include <array>
#include <initializer_list>

#include "perfdata/metadata.h"

namespace prof {

enum class ScriptField : u8 {
  Comm,
  Pid,
  Tid,
  Cpu,
  Misc,
  Tod,
  Time,
  Period,
  Event,
  Flags,
  Callindent,
  Trace,
  Synth,
  Addr,
  DataSrc,
  Weight,
  InsLat,
  Ip,
  Sym,
  Symoff,
  Dso,
  Srcline,
  Iregs,
  Uregs,
  Brstack,
  Brstacksym,
  PhysAddr,
  DataPageSize,
  CodePageSize,
};

class FieldSet {
 public:
  constexpr FieldSet(std::initializer_list<ScriptField> fields = {}) {
    for (const ScriptField field : fields) bits_ |= u64{1} << static_cast<int>(field);
  }
  bool has(ScriptField field) const { return (bits_ >> static_cast<int>(field) & 1) != 0; }
  bool empty() const { return bits_ == 0; }
  void add(FieldSet other) { bits_ |= other.bits_; }
  void remove(FieldSet other) { bits_ &= ~other.bits_; }
  bool operator==(const FieldSet&) const = default;

 private:
  u64 bits_ = 0;
};

// The type of the events that perf makes up for what has no counter, such as a PTWRITE.
inline constexpr u32 kSynthesizedType = 0x8000'0000;

class FieldChoice {
 public:
  // One -F: "comm,tid", "+pid,-period", or either after "hw:", "sw:", "trace:", "raw:", "break:" or "synth:".
  Status apply(std::string_view text);

  // A field that the event did not record is left out, or is an error if it was asked for by name. `beside_trace`
  // allows for a list that is meant for a trace's branches.
  Result<FieldSet> fields_of(const RecordedEvent& event, const Metadata& metadata, bool with_stacks,
                             bool beside_trace = false) const;
  // Whether -F has left the fields of hardware events alone, but for `flags`.
  bool keeps_hardware_defaults() const;

 private:
  struct Changes {
    bool replaces_defaults = false;
    FieldSet added;
    FieldSet removed;
  };
  std::array<Changes, PERF_TYPE_BREAKPOINT + 3> by_type_;  // then for `synth:`, and for every other PMU
};

}  // namespace prof
