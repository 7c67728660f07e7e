#include "samples/tracepoint_counter.h"

namespace prof {
namespace {

// Payloads that differ in bytes that are never printed must not fill memory.
constexpr size_t kMostRecentDetails = size_t{1} << 16;
// The event's type, and flags that say in what context it was hit.
constexpr size_t kUnprintedHeaderBytes = 4;

bool has_payloads(const Attr& attr) { return attr.type == PERF_TYPE_TRACEPOINT && attr.sample_type & PERF_SAMPLE_RAW; }

std::string_view without_raw_suffix(std::string_view field) { return field.substr(0, field.find(kRawSuffix)); }

}  // namespace

std::vector<TracepointFields> tracepoints_of(const Recording& recording) {
  std::vector<TracepointFields> found;
  const Result<TracepointText> text = TracepointText::parse(recording.metadata().tracing_data);
  if (!text) return found;
  for (const RecordedEvent& event : recording.events().all()) {
    if (!has_payloads(event.attr)) continue;
    if (auto fields = text->field_names(event.attr.config)) found.push_back({event.name, std::move(*fields)});
  }
  return found;
}

bool has_only_tracepoints(const Recording& recording) {
  const auto events = recording.events().all();
  const auto sampled = std::ranges::count_if(events, [](const RecordedEvent& event) { return !is_dummy(event.attr); });
  return sampled != 0 &&
         sampled ==
             std::ranges::count_if(events, [](const RecordedEvent& event) { return has_payloads(event.attr); }) &&
         sampled == std::ssize(tracepoints_of(recording));
}

// Only decoding a payload shows which of its words are such addresses, so they cannot be named with the rest.
TracepointText::FunctionResolver kernel_function_resolver(const ReadingContext& context, SampleReader& reader) {
  using Known = absl::flat_hash_map<std::pair<ImageId, u64>, std::optional<TracepointText::Function>>;
  return [&context, &reader, known = Known()](u64 address) mutable {
    const Place place = reader.task().state.kernel_place(address);
    const auto [slot, added] = known.try_emplace({place.image, place.offset});
    if (added) {
      const ImageNames names = context.name(context.model().images()[place.image], {&place.offset, 1});
      if (!names.frames.empty()) {
        const ImageNames::Function& function = names.functions[names.frames.back().function];
        slot->second = {function.name, address - (place.offset - function.start)};
      }
    }
    return slot->second;
  };
}

TracepointCounter::TracepointCounter(const Pass& pass, const ReadingContext& context) : SampleCounter(pass) {
  if (Result<TracepointText> parsed = TracepointText::parse(pass.source.metadata.tracing_data)) {
    text_.emplace(std::move(*parsed)).set_function_resolver(kernel_function_resolver(context, reader_));
  }
  for (const RecordedEvent& event : pass.source.events.all()) {
    Wanted& wanted = wanted_.emplace_back();
    const auto names = text_ && has_payloads(event.attr) ? text_->field_names(event.attr.config) : std::nullopt;
    if (!names) continue;
    const auto is_chosen = [&](std::string_view field) {
      return std::ranges::any_of(pass.options.trace_fields, [&](const TraceField& choice) {
        return choice.field == field && choice.is_for(event.name);
      });
    };
    wanted.whole = is_chosen(kWholeTrace);
    for (const std::string& name : *names) {
      if (is_chosen(name) || is_chosen(kEveryField)) wanted.fields.push_back(name);
      if (std::string raw = name + std::string(kRawSuffix); is_chosen(raw)) wanted.fields.push_back(std::move(raw));
    }
  }
}

void TracepointCounter::weigh(Record record) {
  const Wanted& wanted = wanted_[reader_.event()];
  const bool has_detail = (wanted.whole || !wanted.fields.empty()) && sample_.raw.size() >= kUnprintedHeaderBytes;
  detail_ = has_detail ? find_detail(wanted) : 0;
  SampleCounter::weigh(record);
}

u32 TracepointCounter::find_detail(const Wanted& wanted) {
  const u64 config = reader_.attr().config;
  bytes_.assign(as_text(bytes_of(reader_.event())));
  if (wanted.whole) bytes_ += as_text(sample_.raw.subspan(kUnprintedHeaderBytes));
  for (const std::string& field : wanted.fields) {
    const Bytes bytes = text_->field_bytes(config, without_raw_suffix(field), sample_.raw);
    bytes_.append(as_text(bytes_of(bytes.size()))).append(as_text(bytes));
  }
  if (recent_details_.size() == kMostRecentDetails) recent_details_.clear();
  const auto [slot, added] = recent_details_.try_emplace(hash128(as_bytes(bytes_)));
  if (!added) return slot->second;

  std::string detail;
  if (wanted.whole) {
    std::string whole;
    text_->append(config, sample_, whole);
    append_field(detail, {kWholeTrace, whole});
  }
  for (const std::string& field : wanted.fields) {
    const std::string_view name = without_raw_suffix(field);
    append_field(detail, {field, text_->field_text(config, name, sample_.raw, name != field)});
  }
  return slot->second = pass_.tables.detail(detail);
}

}  // namespace prof
