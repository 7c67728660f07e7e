#include "samples/tracepoint_text.h"

#include <traceevent/event-parse.h>

#include <mutex>
#include <unordered_map>

#include "base/text.h"
#include "perfdata/tracing_data.h"
#include "samples/tracepoint_audit.h"

namespace prof {
namespace {

constexpr size_t kLongestFormat = size_t{64} << 10;

// libtraceevent's parser keeps its input in globals. Printing touches only the handle.
std::unique_lock<std::mutex> lock_format_parser() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

std::string without_print_format(std::string_view format) {
  return std::string(format.substr(0, std::min(format.find("\nprint fmt:"), kLongestFormat))) + "\nprint fmt: \"\"\n";
}

// The strings that payloads point to in the kernel.
void register_kernel_strings(tep_handle* handle, std::string_view lines) {
  constexpr std::string_view kSeparator = " : ";
  constexpr size_t kShortestQuoted = 4;  // libtraceevent looks this far back from the end
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(lines.size(), line.size() + 1));
    const size_t gap = line.find(kSeparator);
    const std::optional<u64> address = parse_u64(line.substr(0, gap), 16);
    if (!address || gap == std::string_view::npos) continue;
    const std::string quoted(line.substr(gap + kSeparator.size()));
    if (std::strlen(quoted.c_str()) >= kShortestQuoted) tep_register_print_string(handle, quoted.c_str(), *address);
  }
}

// libtraceevent takes every array of bytes for a string, even an IP address.
bool is_text_field(const tep_format_field& field) {
  return field.flags & TEP_FIELD_IS_STRING && field.type && std::strstr(field.type, "char");
}

// The word after "name=".
std::optional<std::string_view> printed_value(std::string_view text, std::string_view name) {
  for (std::string_view word : split_words(text)) {
    if (!word.starts_with(name) || !word.substr(name.size()).starts_with('=')) continue;
    word.remove_prefix(name.size() + 1);
    if (word.ends_with(',')) word.remove_suffix(1);
    return word.empty() ? std::nullopt : std::optional(word);
  }
  return std::nullopt;
}

void append_field_value(const tep_format_field& field, Bytes bytes, std::string& out) {
  const std::optional<u64> number = tracepoint_number(bytes);
  if (is_text_field(field)) {
    out += Cursor(bytes).padded_text(bytes.size());
  } else if (!number || field.flags & (TEP_FIELD_IS_ARRAY | TEP_FIELD_IS_DYNAMIC)) {
    out += "ARRAY[";
    for (size_t index = 0; index < bytes.size(); ++index)
      out += fmt::format("{}{:02x}", index ? ", " : "", bytes[index]);
    out += ']';
  } else if (field.flags & (TEP_FIELD_IS_POINTER | TEP_FIELD_IS_LONG) &&
             (field.flags & TEP_FIELD_IS_POINTER || !(field.flags & TEP_FIELD_IS_SIGNED))) {
    out += fmt::format("{:#x}", *number);
  } else if (field.flags & TEP_FIELD_IS_SIGNED) {
    const size_t unused_bits = 64 - 8 * bytes.size();
    out += fmt::format("{}", static_cast<i64>(*number << unused_bits) >> unused_bits);
  } else {
    out += fmt::format("{}", *number);
  }
}

std::string list_fields(const tep_event& event, Bytes payload) {
  std::string text = "[FAILED TO PARSE]";
  for (const tep_format_field* field = event.format.fields; field; field = field->next) {
    if (text.size() > kPayloadRoom) return text + " ...";
    text += fmt::format(" {}=", field->name);
    if (const std::optional<Bytes> bytes = tracepoint_field_bytes(*field, payload)) {
      append_field_value(*field, *bytes, text);
    } else {
      text += "[missing]";
    }
  }
  return text;
}

}  // namespace

struct TracepointText::State {
  struct Event {
    tep_event* parsed;
    std::optional<PrintAudit> audit;
  };

  State() { trace_seq_init(&text); }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    trace_seq_destroy(&text);
    tep_free(handle);
  }

  // Returns the formats that could not be added.
  std::vector<TracepointFormat> add(const std::vector<TracepointFormat>& formats, bool with_print_format) {
    std::vector<std::string> texts;
    texts.reserve(formats.size());
    for (const TracepointFormat& format : formats) {
      const std::string_view whole = format.text.size() <= kLongestFormat ? format.text : "";
      texts.push_back(with_print_format ? std::string(whole) : without_print_format(format.text));
    }
    const std::vector<bool> usable = try_formats(texts);
    std::vector<TracepointFormat> refused;
    for (size_t index = 0; index < formats.size(); ++index) {
      if (events.contains(formats[index].id)) continue;
      tep_event* event = nullptr;
      if (usable[index]) tep_parse_format(handle, &event, texts[index].data(), texts[index].size(), "");
      if (event) {
        events.emplace(formats[index].id, Event{event, with_print_format ? PrintAudit::of(*event) : std::nullopt});
      } else {
        refused.push_back(formats[index]);
      }
    }
    return refused;
  }

  // Valid until the next call.
  std::optional<std::string_view> print(const Event& event, Bytes payload) {
    if (!event.audit || payload.size() > kLargestRecord || !event.audit->allows(payload)) return std::nullopt;
    std::copy(payload.begin(), payload.end(), room.begin());
    tep_record record{.size = static_cast<int>(payload.size()), .data = room.data()};
    // The library chooses the format by the payload's own type field.
    const bool matches = tep_find_event_by_record(handle, &record) == event.parsed;
    trace_seq_reset(&text);
    if (matches) tep_print_event(handle, &text, &record, "%s", TEP_PRINT_INFO);
    std::fill_n(room.begin(), payload.size(), 0);
    if (!matches || text.state != TRACE_SEQ__GOOD) return std::nullopt;
    return std::string_view(text.buffer, text.len);
  }

  const tep_format_field* find_field(u64 config, std::string_view name) const {
    const auto found = events.find(config);
    const tep_format_field* field = found == events.end() ? nullptr : found->second.parsed->format.fields;
    while (field && field->name != name) field = field->next;
    return field;
  }

  tep_handle* handle = tep_alloc();
  trace_seq text{};
  std::unordered_map<u64, Event> events;
  Buffer room = Buffer(kPayloadRoom);
  FunctionResolver resolver;
  std::string function_name;
};

TracepointText::TracepointText(std::unique_ptr<State> state) : state_(std::move(state)) {}
TracepointText::TracepointText(TracepointText&& other) noexcept = default;
TracepointText& TracepointText::operator=(TracepointText&& other) noexcept = default;
TracepointText::~TracepointText() = default;

Result<TracepointText> TracepointText::parse(Bytes tracing_data) {
  const TracingData data = tracing_data.empty() ? TracingData() : PROF_TRY(parse_tracing_data(tracing_data));
  const auto lock = lock_format_parser();
  tep_set_loglevel(TEP_LOG_NONE);
  auto state = std::make_unique<State>();
  if (!state->handle) return fail_errno(ENOMEM, "cannot read tracepoint formats");
  tep_set_long_size(state->handle, data.long_size == 4 ? 4 : 8);
  tep_set_file_bigendian(state->handle, tep_is_bigendian() ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
  register_kernel_strings(state->handle, data.kernel_strings);
  state->add(state->add(data.formats, true), false);
  return TracepointText(std::move(state));
}

void TracepointText::set_function_resolver(FunctionResolver resolver) {
  state_->resolver = std::move(resolver);
  const auto resolve = [](void* context, unsigned long long* address, char** module) -> char* {
    State& state = *static_cast<State*>(context);
    std::optional<Function> function = state.resolver ? state.resolver(*address) : std::nullopt;
    if (!function) return nullptr;
    *address = function->start;
    *module = nullptr;
    state.function_name = std::move(function->name);
    return state.function_name.data();
  };
  tep_set_function_resolver(state_->handle, resolve, state_.get());
}

void TracepointText::append(u64 event_config, const Sample& sample, std::string& out) {
  if (sample.raw.empty()) return;
  const auto found = state_->events.find(event_config);
  if (found == state_->events.end()) {
    out += fmt::format("[no format for tracepoint {}]", event_config);
    return;
  }
  if (std::optional<std::string_view> text = state_->print(found->second, sample.raw)) {
    if (text->ends_with('\n')) text->remove_suffix(1);
    out += printable(*text);
  } else {
    out += printable(list_fields(*found->second.parsed, sample.raw));
  }
}

std::optional<std::vector<std::string>> TracepointText::field_names(u64 event_config) const {
  const auto found = state_->events.find(event_config);
  if (found == state_->events.end()) return std::nullopt;
  std::vector<std::string> names;
  for (const tep_format_field* field = found->second.parsed->format.fields; field; field = field->next)
    names.emplace_back(field->name);
  return names;
}

Bytes TracepointText::field_bytes(u64 event_config, std::string_view name, Bytes payload) const {
  const tep_format_field* field = state_->find_field(event_config, name);
  return field ? tracepoint_field_bytes(*field, payload).value_or(Bytes()) : Bytes();
}

std::string TracepointText::field_text(u64 event_config, std::string_view name, Bytes payload, bool raw) {
  const tep_format_field* field = state_->find_field(event_config, name);
  const std::optional<Bytes> bytes = field ? tracepoint_field_bytes(*field, payload) : std::nullopt;
  if (!bytes) return "[missing]";
  if (!raw && !is_text_field(*field)) {
    // A program chooses its own name, and could make it look like another field.
    const State::Event& event = state_->events.at(event_config);
    Buffer plain(payload.begin(), payload.end());
    for (const tep_format_field* other = event.parsed->format.fields; other; other = other->next) {
      const std::optional<Bytes> text = is_text_field(*other) ? tracepoint_field_bytes(*other, payload) : std::nullopt;
      if (!text || text->empty()) continue;
      const auto first = plain.begin() + (text->data() - payload.data());
      std::replace(first, first + std::ssize(*text), u8{'='}, u8{'_'});
    }
    if (const auto value = printed_value(state_->print(event, plain).value_or(""), name)) return printable(*value);
  }
  std::string text;
  append_field_value(*field, *bytes, text);
  return text;
}

}  // namespace prof
