#include "runtimes/hotspot/methods.h"

#include "base/units.h"

namespace prof::hotspot {
namespace {

constexpr size_t kMostMethodBytes = 16 << 20;
constexpr size_t kMostClasses = 2048;
constexpr u16 kHasLineTable = 1;

size_t bytes_of(const Method& method) {
  return method.function ? method.lines.size() * sizeof(u64) + method.function->name.size() : 0;
}

u32 read_signed(Cursor& in, const Layout& layout) {
  const u32 folded = read_compressed(in, layout);
  return (folded >> 1) ^ (0 - (folded & 1));
}

// Class files hold a character beyond U+FFFF as two surrogates of three bytes each.
void join_surrogates(std::string& text) {
  for (size_t at = 0; (at = text.find('\xed', at)) != std::string::npos && at + 6 <= text.size(); ++at) {
    const auto byte = [&](size_t index) -> u32 { return static_cast<u8>(text[at + index]); };
    if (byte(1) >> 4 != 0xa || byte(3) != 0xed || byte(4) >> 4 != 0xb) continue;
    const u32 code = 0x10000 + ((byte(1) & 15) << 16 | (byte(2) & 63) << 10 | (byte(4) & 15) << 6 | (byte(5) & 63));
    const auto tail = [&](int shift) { return static_cast<char>(0x80 | (code >> shift & 63)); };
    text.replace(at, 6, {static_cast<char>(0xf0 | code >> 18), tail(12), tail(6), tail(0)});
  }
}

}  // namespace

u32 read_compressed(Cursor& in, const Layout& layout) {
  u32 sum = 0;
  for (int shift = 0; shift <= 24; shift += 6) {
    const u32 byte = in.u8();
    sum += (byte - layout.avoids_zero_bytes()) << shift;
    if (byte < 192) break;
  }
  return sum;
}

std::string class_name_of(std::string_view internal) {
  constexpr std::string_view kLambda = "$$Lambda";
  std::string name(internal.substr(0, std::min(internal.find("+0x"), internal.find("/0x"))));
  if (const size_t lambda = name.rfind(kLambda); lambda != std::string::npos) {
    const size_t end = lambda + kLambda.size();
    if (name.find_first_not_of("$/0123456789", end) == std::string::npos) name.resize(end);
  }
  std::ranges::replace(name, '/', '.');
  return name;
}

SourceAddress Method::at(u64 index) const {
  const auto after = std::ranges::upper_bound(lines, index, {}, [](const auto& line) -> u64 { return line.first; });
  return function->at(after == lines.begin() ? 0 : std::prev(after)->second);
}

const Method* Methods::find(u64 address, u64 time_ns) {
  if (bytes_ > kMostMethodBytes || time_ns > trimmed_ns_ + kUnusedNs / 4) trim(time_ns);
  if (counted_ns_ != memory_.since_ns()) count_collections();
  Entry& entry = entries_[address];
  if (time_ns > entry.tenancy.until_ns) refresh(entry, address, time_ns);
  // It takes two collections for a method that has gone to have had a successor that has gone too.
  const bool is_in_doubt = collections_ - entry.collections >= 2 || is_lost(entry.method);
  const bool fits = is_in_doubt ? entry.tenancy.covers(time_ns) : entry.tenancy.may_cover(time_ns);
  if (entry.method.function && fits) {
    entry.ran_ns = std::max(entry.ran_ns, time_ns);
    if (time_ns > collected_ns_) entry.collections = collections_;
    return &entry.method;
  }
  return entry.previous.function && entry.previous_tenancy.covers(time_ns) ? &entry.previous : nullptr;
}

void Methods::trim(u64 time_ns) {
  absl::erase_if(entries_, [&](const auto& entry) { return entry.second.read_ns + kUnusedNs < time_ns; });
  trimmed_ns_ = time_ns;
  bytes_ = entries_.size() * sizeof(Entry);
  for (const auto& [address, entry] : entries_) bytes_ += bytes_of(entry.method) + bytes_of(entry.previous);
  if (bytes_ <= kMostMethodBytes / 4 * 3) return;
  entries_.clear();
  bytes_ = 0;
}

void Methods::count_collections() {
  if (heap_ == 0) {
    heap_ = memory_.read<u64>(layout_.collected_heap).value_or(0);
    is_uncounted_ = memory_.read<u8>(layout_.uses_shenandoah) == 1;
  }
  const std::optional<u32> counter = memory_.direct().read<u32>(heap_ + layout_.collections);
  has_gone_ = !counter;
  const u32 count = is_uncounted_ ? collections_ + 1 : counter.value_or(collections_);
  if (count != collections_) collected_ns_ = monotonic_ns();
  counted_ns_ = memory_.since_ns();
  if (count != collections_ || counted_ns_ > classes_since_ns_ + kNsPerSecond) {
    classes_.clear();
    loaders_.forget();
    classes_since_ns_ = counted_ns_;
  }
  collections_ = count;
}

// A method that has run since the latest collection began cannot have been unloaded. An agent that redefines its class
// frees it without one, so it is still looked at now and then.
void Methods::refresh(Entry& entry, u64 address, u64 time_ns) {
  if (is_lost(entry.method)) return;
  const bool is_due = time_ns >= entry.read_ns + kNsPerSecond;
  const bool is_too_large_to_replace = is_uncounted_ && entry.method.lifetime == Lifetime::Long && !is_due;
  if (entry.method.lifetime == Lifetime::Permanent || entry.ran_ns > collected_ns_ || is_too_large_to_replace) {
    if (!is_due || is_in_place(entry.method, address)) {
      if (is_due) entry.read_ns = counted_ns_;
      entry.tenancy.until_ns = counted_ns_;
      return;
    }
  }
  if (entry.read_ns == 0) bytes_ += sizeof entry;
  entry.read_ns = memory_.since_ns();
  Method method = read(address, time_ns);
  const bool is_brief = method.lifetime == Lifetime::Brief;
  if (is_brief) count_collections();  // one may have begun since they were counted
  if (entry.method.function && method.function != entry.method.function) unloaded_ns_ = counted_ns_;
  if (!method.function) return;
  const bool is_other = method.function != entry.method.function || method.bytecode != entry.method.bytecode;
  // Where classes come and go, two collections are enough for one to come back after another.
  const bool may_be_back = is_brief && collections_ - entry.collections >= 2 && counted_ns_ < unloaded_ns_ + kUnusedNs;
  if (is_other || may_be_back) {
    const u64 now_ns = monotonic_ns();
    const bool has_replaced = is_other && entry.method.function && time_ns <= entry.tenancy.until_ns + kNsPerSecond;
    if (has_replaced) turnover_.note_replaced(entry.tenancy, time_ns, now_ns);
    const bool may_be_new = is_brief || (method.lifetime == Lifetime::Long && turnover_.is_rapid(now_ns));
    method.known_from_ns = has_replaced ? now_ns : may_be_new ? collected_ns_ : 0;
    bytes_ += bytes_of(method);
    entry.previous_tenancy = std::exchange(entry.tenancy, {method.known_from_ns});
    entry.previous = std::exchange(entry.method, std::move(method));
    entry.ran_ns = 0;
    entry.collections = collections_ - 1;  // what the latest one unloaded can still be read
  }
  entry.tenancy.until_ns = memory_.since_ns();
}

bool Methods::is_in_place(const Method& method, u64 address) const {
  const u64 body = method.bytecode - layout_.body_bytes;
  return memory_.read<u64>(address + layout_.method_body) == body &&
         memory_.read<u64>(body + layout_.body_pool) == method.pool &&
         memory_.read<u16>(body + layout_.body_name) == method.name_index;
}

Method Methods::read(u64 address, u64 time_ns) {
  Fields body;
  const u64 body_address = memory_.read<u64>(address + layout_.method_body).value_or(0);
  if (address % 8 != 0 || !body.read(memory_, body_address, layout_.body_bytes)) return {};
  const u64 pool = body.at<u64>(layout_.body_pool);
  const auto known = classes_.find(pool);
  const Class holder = known != classes_.end() ? known->second : read_class(pool);
  const std::string name = read_constant(pool, holder.constants, body.at<u16>(layout_.body_name));
  if (holder.name.empty() || name.empty()) return {};
  const bool will_stay = time_ns > collected_ns_ || holder.lifetime == Lifetime::Permanent;
  if (will_stay && classes_.size() < kMostClasses) classes_.try_emplace(pool, holder);

  Method method{.bytecode = body_address + layout_.body_bytes,
                .bytecode_size = body.at<u16>(layout_.body_code_size),
                .pool = pool,
                .name_index = body.at<u16>(layout_.body_name),
                .lifetime = holder.lifetime};
  if (body.at<u16>(layout_.body_flags) & kHasLineTable) read_lines(body, body_address, method);
  const u32 first_line = method.lines.empty() ? 0 : method.lines[0].second;
  method.function = functions_.add(Language::Java, holder.name + "." + name, holder.file, first_line);
  return method;
}

Methods::Class Methods::read_class(u64 pool_address) {
  Fields pool;
  if (!pool.read(memory_, pool_address, layout_.pool_bytes)) return {};
  const u64 address = pool.at<u64>(layout_.pool_class);
  const std::string internal = read_name(address + layout_.class_name);
  const u32 constants = pool.at<u32>(layout_.pool_length);
  const u16 file = layout_.pool_has_source_file ? pool.at<u16>(layout_.source_file)
                                                : memory_.read<u16>(address + layout_.source_file).value_or(0);
  Class result{class_name_of(internal), read_constant(pool_address, constants, file), constants,
               loaders_.lifetime_of_class(address)};
  if (!result.file.empty()) result.file.insert(0, internal, 0, result.name.rfind('.') + 1);
  return result;
}

std::string Methods::read_constant(u64 pool_address, u32 constants, u16 index) const {
  return index != 0 && index < constants ? read_name(pool_address + layout_.pool_bytes + u64{index} * 8) : "";
}

std::string Methods::read_name(u64 pointer) const {
  std::string text = read_symbol(layout_, memory_, memory_.read<u64>(pointer).value_or(0));
  join_surrogates(text);
  return text;
}

// The table follows the bytecode. It has differences, in one byte where they fit.
void Methods::read_lines(const Fields& body, u64 address, Method& method) const {
  const u64 start = method.bytecode + method.bytecode_size;
  const u64 size = address + u64{body.at<u32>(layout_.body_size)} * 8 - start;
  Buffer table(std::min<u64>(size, 64 << 10));
  if (!memory_.read(start, table)) return;
  Cursor in(table);
  u32 index = 0, line = 0;
  while (const u8 byte = in.u8()) {
    index += byte == 0xff ? read_signed(in, layout_) : byte >> 3;
    line += byte == 0xff ? read_signed(in, layout_) : byte & 7;
    method.lines.emplace_back(index, line);
  }
  std::ranges::sort(method.lines);
}

}  // namespace prof::hotspot
