#include "samples/tracepoint_audit.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <traceevent/event-parse.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <utility>

#include "base/fd.h"
#include "records/record.h"

namespace prof {
namespace {

constexpr int kDeepestExpression = 256;
constexpr u64 kMostElements = 8192;
constexpr size_t kLongestConversion = 12;
constexpr int kMostParserCrashes = 8;
constexpr int kLongestParseMs = 4000;
constexpr rlim_t kParserCpuSeconds = 5;

bool fields_fit_a_record(const tep_format_field* field) {
  for (; field; field = field->next) {
    if (!field->name || !field->type || field->offset < 0 || field->size < 0) return false;
    if (i64{field->offset} + field->size > i64{kLargestRecord}) return false;
  }
  return true;
}

// In the child: writes one byte for each format, until one kills it.
[[noreturn]] void parse_each(std::span<const std::string> formats, int answers) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGXCPU}) std::signal(signal, [](int) { ::_exit(1); });
  const rlimit no_core{0, 0};
  const rlimit cpu{kParserCpuSeconds, kParserCpuSeconds + 1};
  ::setrlimit(RLIMIT_CORE, &no_core);
  ::setrlimit(RLIMIT_CPU, &cpu);
  ::dup2(::open("/dev/null", O_WRONLY), STDERR_FILENO);
  for (const std::string& format : formats) {
    tep_handle* parser = tep_alloc();
    tep_event* event = nullptr;
    tep_parse_format(parser, &event, format.data(), format.size(), "");
    const bool usable =
        event && fields_fit_a_record(event->format.common_fields) && fields_fit_a_record(event->format.fields);
    tep_free(parser);
    if (::write(answers, &usable, 1) != 1) break;
  }
  ::_exit(0);
}

std::optional<u64> apply_operator(std::string_view op, u64 left, u64 right) {
  if (op == "+") return left + right;
  if (op == "-") return left - right;
  if (op == "*") return left * right;
  if (op == "&") return left & right;
  if (op == "|") return left | right;
  if (op == "<") return left < right;
  if (op == ">") return left > right;
  if (op == "/" && right != 0) return left / right;
  if (op == "<<" && right < 64) return left << right;
  if (op == ">>" && right < 64) return left >> right;
  return std::nullopt;
}

bool cast_keeps(std::string_view type, u64 value) {
  for (const std::string_view narrow : {"8", "16", "char", "short"}) {
    if (type.find(narrow) != std::string_view::npos) return value < 0x80;
  }
  return value < 0x8000'0000;
}

bool names_are_whole(const tep_print_flag_sym* name) {
  while (name && name->value && name->str) name = name->next;
  return !name;
}

}  // namespace

std::vector<bool> try_formats(const std::vector<std::string>& formats) {
  std::vector<bool> usable;
  size_t silent_at = formats.size();
  for (int crashes = 0; usable.size() < formats.size() && crashes < kMostParserCrashes; ++crashes) {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) != 0) break;
    const Fd answers(ends[0]);
    const pid_t child = ::fork();
    if (child == 0) parse_each(std::span(formats).subspan(usable.size()), ends[1]);
    ::close(ends[1]);
    if (child < 0) break;
    char answer = 0;
    bool is_silent = false;
    while (usable.size() < formats.size()) {
      pollfd polled{answers.get(), POLLIN};
      is_silent = TEMP_FAILURE_RETRY(::poll(&polled, 1, kLongestParseMs)) == 0;
      if (is_silent || TEMP_FAILURE_RETRY(::read(answers.get(), &answer, 1)) != 1) break;
      usable.push_back(answer != 0);
    }
    if (is_silent) ::kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
    // The child may wait for a lock that another thread held at the fork, which is no fault of the format's.
    if (is_silent && std::exchange(silent_at, usable.size()) != usable.size()) continue;
    if (usable.size() < formats.size()) usable.push_back(false);
  }
  usable.resize(formats.size());
  return usable;
}

std::optional<u64> tracepoint_number(Bytes bytes) {
  switch (bytes.size()) {
    case 1:
      return bytes[0];
    case 2:
      return load<u16>(bytes.data());
    case 4:
      return load<u32>(bytes.data());
    case 8:
      return load<u64>(bytes.data());
    default:
      return std::nullopt;
  }
}

std::optional<Bytes> tracepoint_field_bytes(const tep_format_field& field, Bytes payload) {
  const auto part = [&](u64 offset, u64 size) {
    return offset + size <= payload.size() ? std::optional(payload.subspan(offset, size)) : std::nullopt;
  };
  const std::optional<Bytes> own = part(field.offset, field.size);
  if (!own) return std::nullopt;
  if (!(field.flags & TEP_FIELD_IS_DYNAMIC)) return field.size == 0 ? payload.subspan(field.offset) : own;
  const std::optional<u64> place = tracepoint_number(*own);
  if (!place || *place > ~u32{0}) return std::nullopt;
  const u64 base = field.flags & TEP_FIELD_IS_RELATIVE ? field.offset + field.size : 0;
  return part(base + (*place & 0xffff), *place >> 16);
}

std::optional<PrintAudit> PrintAudit::of(tep_event& event) {
  // ftrace's bprint takes a second format from the payload.
  if (event.flags & (TEP_EVENT_FL_FAILED | TEP_EVENT_FL_ISBPRINT) || !event.print_fmt.format) return std::nullopt;
  PrintAudit audit(event);
  for (const tep_print_arg* arg = event.print_fmt.args; arg; arg = arg->next) {
    if (!audit.add(arg, 0)) return std::nullopt;
  }
  return audit.add_conversions() ? std::optional(std::move(audit)) : std::nullopt;
}

// Conversions reach the C library's printf nearly as they stand.
bool PrintAudit::add_conversions() {
  const std::string_view format = event_->print_fmt.format;
  const tep_print_arg* arg = event_->print_fmt.args;
  for (size_t at = 0; at < format.size(); ++at) {
    if (format[at] == '\\') {
      ++at;
    } else if (format[at] == '%') {
      const size_t start = at + 1;
      at = format.find_first_not_of("#-.*0123456789hlLzZ", start);
      if (at == std::string_view::npos || at - start > kLongestConversion) return false;
      if (format[at] == '%' && at == start) continue;
      if (std::string_view("diuxXopsc").find(format[at]) == std::string_view::npos) return false;
      int digits = 0;
      int stars = 0;
      for (const char letter : format.substr(start, at - start)) {
        digits = letter >= '0' && letter <= '9' ? digits + 1 : 0;
        stars += letter == '*';
        if (digits > 3 || stars > 1) return false;
        if (format[at] == 's' && letter > '9') return false;  // a wide string
      }
      if (stars != 0) {
        if (!add_bounded(arg, 0, 0, kMostElements)) return false;
        arg = arg->next;
      }
      if (!arg) return false;
      arg = arg->next;
    }
  }
  return true;
}

bool PrintAudit::add_bounded(const tep_print_arg* arg, int depth, u64 least, u64 most) {
  bounds_.push_back({arg, least, most});
  return add(arg, depth);
}

bool PrintAudit::add(const tep_print_arg* arg, int depth) {
  if (!arg || ++depth > kDeepestExpression) return false;
  const auto is_field = [&](const char* name) { return name && tep_find_any_field(event_, name); };
  switch (arg->type) {
    case TEP_PRINT_NULL:
      return true;
    case TEP_PRINT_ATOM:
      return arg->atom.atom != nullptr;
    case TEP_PRINT_FIELD:
      return is_field(arg->field.name);
    case TEP_PRINT_STRING:
      return is_field(arg->string.string);
    case TEP_PRINT_FLAGS:
      return names_are_whole(arg->flags.flags) && add(arg->flags.field, depth);
    case TEP_PRINT_SYMBOL:
      return names_are_whole(arg->symbol.symbols) && add(arg->symbol.field, depth);
    case TEP_PRINT_TYPE:
      return arg->typecast.type && add(arg->typecast.item, depth);
    case TEP_PRINT_DYNAMIC_ARRAY:
    case TEP_PRINT_DYNAMIC_ARRAY_LEN:
      return arg->dynarray.field != nullptr;
    case TEP_PRINT_BITMASK:
      return is_field(arg->bitmask.bitmask);
    case TEP_PRINT_HEX:
    case TEP_PRINT_HEX_STR:
    case TEP_PRINT_INT_ARRAY: {
      const bool hex = arg->type != TEP_PRINT_INT_ARRAY;
      const tep_print_arg* array = hex ? arg->hex.field : arg->int_array.field;
      return add(array, depth) && (array->type == TEP_PRINT_FIELD || array->type == TEP_PRINT_DYNAMIC_ARRAY) &&
             add_bounded(hex ? arg->hex.size : arg->int_array.count, depth, 0, kMostElements) &&
             (hex || add_bounded(arg->int_array.el_size, depth, 1, 8));
    }
    case TEP_PRINT_OP: {
      if (!arg->op.op || !add(arg->op.left, depth)) return false;
      const tep_print_arg* right = arg->op.right;
      switch (arg->op.op[0]) {
        case '/':
        case '%':
          return add_bounded(right, depth, 1, ~u64{0});
        case '[': {
          const tep_print_arg* array = arg->op.left;
          while (array->type == TEP_PRINT_TYPE) array = array->typecast.item;
          if (array->type != TEP_PRINT_FIELD && array->type != TEP_PRINT_DYNAMIC_ARRAY) return false;
          const tep_format_field* field =
              array->type == TEP_PRINT_FIELD ? tep_find_any_field(event_, array->field.name) : array->dynarray.field;
          return field->elementsize <= 8 && add_bounded(right, depth, 0, kMostElements);
        }
        case '?':
          return add(right, depth) && right->type == TEP_PRINT_OP;
        default:
          return add(right, depth);
      }
    }
    default:
      return false;
  }
}

// The value that libtraceevent will compute, for the simple expressions that kernels use in such places.
std::optional<u64> PrintAudit::evaluate(const tep_print_arg& arg, Bytes payload) const {
  switch (arg.type) {
    case TEP_PRINT_ATOM:
      return std::strtoull(arg.atom.atom, nullptr, 0);
    case TEP_PRINT_FIELD: {
      const tep_format_field& field = *tep_find_any_field(event_, arg.field.name);
      if (field.flags & TEP_FIELD_IS_DYNAMIC || field.size == 0) return std::nullopt;
      return tracepoint_number(tracepoint_field_bytes(field, payload).value_or(Bytes()));
    }
    case TEP_PRINT_DYNAMIC_ARRAY_LEN: {
      const std::optional<Bytes> bytes = tracepoint_field_bytes(*arg.dynarray.field, payload);
      if (!bytes || !(arg.dynarray.field->flags & TEP_FIELD_IS_DYNAMIC)) return std::nullopt;
      return bytes->size();
    }
    case TEP_PRINT_TYPE: {
      const std::optional<u64> value = evaluate(*arg.typecast.item, payload);
      return value && cast_keeps(arg.typecast.type, *value) ? value : std::nullopt;
    }
    case TEP_PRINT_OP: {
      const std::optional<u64> left = evaluate(*arg.op.left, payload);
      if (!left) return std::nullopt;
      const tep_print_arg& other = *arg.op.right;
      if (arg.op.op[0] == '?') return evaluate(*left != 0 ? *other.op.left : *other.op.right, payload);
      const std::optional<u64> right = evaluate(other, payload);
      return right ? apply_operator(arg.op.op, *left, *right) : std::nullopt;
    }
    default:
      return std::nullopt;
  }
}

bool PrintAudit::allows(Bytes payload) const {
  for (const tep_format_field* first : {event_->format.common_fields, event_->format.fields}) {
    for (const tep_format_field* field = first; field; field = field->next) {
      if (!tracepoint_field_bytes(*field, payload)) return false;
    }
  }
  return std::all_of(bounds_.begin(), bounds_.end(), [&](const Bound& bound) {
    const std::optional<u64> value = evaluate(*bound.value, payload);
    return value && *value >= bound.least && *value <= bound.most;
  });
}

}  // namespace prof
