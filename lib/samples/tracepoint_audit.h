// libtraceevent trusts formats and payloads, which here come from a file. This decides what it may be given.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types.h"

struct tep_event;
struct tep_format_field;
struct tep_print_arg;

namespace prof {

// libtraceevent must be given a payload at the start of this many bytes, the rest being zeros: no offset, length or
// count that passes the audit leads further.
inline constexpr size_t kPayloadRoom = size_t{256} << 10;

// Which of the formats libtraceevent's parser survives, with fields that a record could hold. They are tried in a
// child process, since the parser crashes on some malformed ones. No other thread may be in the parser.
std::vector<bool> try_formats(const std::vector<std::string>& formats);

// The field's bytes, following a __data_loc or __rel_loc. Empty when they are not all inside the payload.
std::optional<Bytes> tracepoint_field_bytes(const tep_format_field& field, Bytes payload);
// The bytes of an integer of 1, 2, 4 or 8 bytes, not sign-extended.
std::optional<u64> tracepoint_number(Bytes bytes);

// Whether libtraceevent can safely apply an event's print format to a payload. Valid while the event is.
class PrintAudit {
 public:
  // Empty when no payload would be safe.
  static std::optional<PrintAudit> of(tep_event& event);
  bool allows(Bytes payload) const;

 private:
  // A divisor, index, length or width, and the values that it may take.
  struct Bound {
    const tep_print_arg* value;
    u64 least;
    u64 most;
  };

  explicit PrintAudit(tep_event& event) : event_(&event) {}
  bool add_conversions();
  bool add(const tep_print_arg* arg, int depth);
  bool add_bounded(const tep_print_arg* arg, int depth, u64 least, u64 most);
  std::optional<u64> evaluate(const tep_print_arg& arg, Bytes payload) const;

  tep_event* event_;
  std::vector<Bound> bounds_;
};

}  // namespace prof
