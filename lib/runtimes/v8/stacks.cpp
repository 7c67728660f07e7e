#include "runtimes/v8/stacks.h"

namespace prof::v8 {
namespace {

constexpr size_t kMostCopies = 256, kMostPages = 65'536, kMostRoots = 1024, kLongestRoot = 64;
constexpr int kMostTries = 3;

// Slots below sp are left from other frames.
RawFrame raw_frame_of(const ProbedFrame& frame) {
  RawFrame raw;
  if (frame.above_sp >= kFrameFunction) raw.function = frame.function;
  if (frame.above_sp >= kFrameBytecode) raw.bytecode = frame.bytecode;
  if (frame.above_sp >= kFrameOffset) raw.offset = frame.offset;
  return raw;
}

// For each native frame, the record that its frame pointer leads to, if the probe has seen it.
std::vector<const ProbedFrame*> match_records(const ProbedStack& probed, u64 sp, const WalkedStack& stack) {
  std::vector<const ProbedFrame*> records;
  auto next = probed.frames.begin();
  for (const WalkedFrame& frame : stack.frames) {
    const ProbedFrame* record = nullptr;
    if (frame.fp != 0 && sp != 0) {
      const auto found = std::ranges::lower_bound(probed.frames, frame.fp - sp, {}, &ProbedFrame::above_sp);
      if (found != probed.frames.end() && found->above_sp == frame.fp - sp) record = &*(next = found);
      if (record != nullptr) ++next;
    } else if (next != probed.frames.end() && next->pc == frame.address) {
      record = &*next++;
    }
    records.push_back(record);
  }
  return records;
}

}  // namespace

// Of one sample.
class Stacks::Merge {
 public:
  Merge(Stacks& stacks, const ProbedStack& probed, u64 sp, Bytes copy, u64 now_ns)
      : stacks_(stacks), names_(stacks.names(now_ns)), probed_(probed), copy_(sp, copy), now_ns_(now_ns) {}

  void add(WalkedFrame frame, const ProbedFrame* record) {
    const u64 address = frame.address - frame.is_return;
    const bool is_builtin = stacks_.is_builtin(address);
    if (!is_builtin && !stacks_.is_generated(address)) return frames.push_back(frame);
    const size_t index = frames.size();
    frame.hidden = true;
    frames.push_back(frame);
    // The unwinder has found the caller of code without a frame, and so has add_interrupted().
    if (frame.fp != 0 && std::exchange(latest_fp_, frame.fp) == frame.fp) return;
    std::optional<RawFrame> raw = record != nullptr ? raw_frame_of(*record) : read_frame(frame);
    if (!raw) {
      frames[index].hidden = is_builtin;
      return add_gap();
    }
    // Of the builtins that call, only the interpreter runs a function, and its frame has bytecode and an offset.
    if (is_builtin && frame.is_return && (!is_object(raw->bytecode) || raw->offset == 0)) return;
    raw->address = is_builtin ? 0 : address;
    const bool is_named = frame.is_return ? add_named(names_.name(*raw, now_ns_)) : add_interrupted(*raw, frame);
    frames[index].hidden = is_named || is_builtin;
  }

  u32 bytes_needed() const { return copy_.missed() || lacks_copy_ ? ~u32{0} : static_cast<u32>(copy_.used()); }

  std::vector<WalkedFrame> frames;

 private:
  using Kind = NamedFrame::Kind;

  std::optional<RawFrame> read_frame(const WalkedFrame& frame) {
    lacks_copy_ |= frame.fp == 0;
    if (frame.fp == 0) return std::nullopt;
    bool is_whole = true;
    const auto slot = [&](u32 distance) {
      u64 word = 0;
      if (frame.fp - distance >= frame.sp) is_whole &= copy_.read(frame.fp - distance, word);
      return word;
    };
    RawFrame raw;
    if (is_object(slot(kFrameContext)) && is_object(slot(kFrameFunction))) {
      raw.closure = slot(kFrameFunction);
      raw.bytecode = slot(kFrameBytecode);
      if (is_small_integer(slot(kFrameOffset))) raw.offset = small_integer(slot(kFrameOffset));
    }
    return is_whole ? std::optional(raw) : std::nullopt;
  }

  void add_gap(GapCause cause = GapCause::ReadTooLate) {
    const u64 gap = gap_address(Language::JavaScript, cause).word();
    const auto last_shown = std::find_if(frames.rbegin(), frames.rend(), [](const auto& it) { return !it.hidden; });
    if (last_shown == frames.rend() || last_shown->address != gap) frames.push_back({gap});
  }
  void add_sources(const SourceFrames& sources) {
    for (const SourceAddress source : sources) frames.push_back(WalkedFrame::of(source));
  }

  // False if the native frame should stay in view, for a perf map to name.
  bool add_named(const NamedFrame& named) {
    if (named.kind == Kind::Failed || named.kind == Kind::OtherCode) add_gap(named.cause);
    if (named.kind == Kind::OtherCode) return false;
    add_sources(named.frames);
    return named.kind == Kind::Runtimes || !named.frames.empty();
  }

  // Interrupted code may have no frame: many builtins never do, and a function has none at its two ends. The frame
  // pointer is then the caller's, and the address to return to is near the top of the stack.
  bool add_interrupted(RawFrame raw, const WalkedFrame& frame) {
    const bool is_builtin = raw.address == 0;
    NamedFrame own = is_builtin ? NamedFrame{Kind::Runtimes} : names_.name(raw, now_ns_);
    if (!is_builtin && own.kind != Kind::OtherCode && own.kind != Kind::Unconfirmed) return add_named(own);

    std::optional<NamedFrame> caller = find_caller(raw, frame);
    if (!caller) {
      raw.address = 0;
      caller = names_.name(raw, now_ns_);
      if (own.kind == Kind::Unconfirmed && caller->kind == Kind::Failed) return add_named(own);
    }
    // Baseline code does not say whose it is, so until its frame is made, the time is the caller's.
    add_sources(own.frames);
    add_named(*caller);
    return true;
  }

  std::optional<NamedFrame> find_caller(RawFrame raw, const WalkedFrame& frame) {
    if (!raw.has_function()) return std::nullopt;
    const bool is_probed = raw.closure == 0 && frames.size() == 1;
    const u64 room = is_probed ? probed_.frames[0].above_sp : frame.fp - frame.sp;
    for (size_t index = 0; index < probed_.top.size() && index * 8 < room; ++index) {
      u64 word = probed_.top[index];
      if (!is_probed && !copy_.read(frame.sp + index * 8, word)) break;
      if (!stacks_.is_generated(word)) continue;
      raw.address = word - 1;
      const NamedFrame& named = names_.name(raw, now_ns_);
      if (named.kind == Kind::Named || (named.kind == Kind::Unconfirmed && index == 0)) return named;
    }
    return std::nullopt;
  }

  Stacks& stacks_;
  FrameNames& names_;
  const ProbedStack& probed_;
  StackCopy copy_;
  const u64 now_ns_;
  u64 latest_fp_ = 0;  // of V8's frames
  bool lacks_copy_ = false;
};

void Stacks::add_builtins(u64 bias) {
  const u64 start = build_.builtins_start + bias;
  std::erase(builtins_, start);
  if (builtins_.size() == kMostCopies) builtins_.erase(builtins_.begin() + 2);  // the file itself is among the first
  builtins_.push_back(start);
}

bool Stacks::is_builtin(u64 address) const {
  return std::ranges::any_of(builtins_, [&](u64 start) { return address - start < build_.builtins.size(); });
}

void Stacks::note_generated(u64 address) {
  if (is_builtin(address)) return;
  if (generated_pages_.size() == kMostPages) generated_pages_.clear();
  if (generated_pages_.insert(address >> kPageBits).second) look_for_builtins(address);
}

// Where V8 cannot map its builtins again, and always in Node 18, it copies them.
void Stacks::look_for_builtins(u64 address) {
  const auto code = memory_.read<std::array<u8, 256>>(address);
  if (!code) return;
  const std::string_view all = as_text(build_.builtins);
  for (size_t at = all.find(as_text(*code)), tries = 0; at != std::string_view::npos && tries < 64;
       at = all.find(as_text(*code), at + 1), ++tries) {
    // Many builtins are alike, so a distant part has to agree too.
    const size_t middle = all.size() / 2;
    const auto other = memory_.read<std::array<u8, 256>>(address - at + middle);
    if (other && all.substr(middle).starts_with(as_text(*other)))
      return add_builtins(address - at - build_.builtins_start);
  }
}

FrameNames& Stacks::names(u64 now_ns) {
  if (!names_ || names_->is_overgrown(now_ns))
    names_ = std::make_unique<FrameNames>(build_.layout, memory_, functions_);
  return *names_;
}

bool Stacks::prepare(const ProbedStack& probed, u64 now_ns) {
  FrameNames& known = names(now_ns);
  const size_t scripts = known.script_count();
  for (const ProbedFrame& frame : probed.frames) {
    RawFrame raw = raw_frame_of(frame);
    if (!raw.has_function()) continue;
    const bool is_innermost = &frame == probed.frames.data();
    if (!is_builtin(frame.pc)) {
      raw.address = frame.pc - !is_innermost;
      if (!is_generated(raw.address) && !try_page(raw, now_ns)) continue;
    } else if (is_innermost && is_generated(probed.top[0])) {
      raw.address = probed.top[0] - 1;
    }
    known.name(raw, now_ns);
  }
  return known.script_count() == scripts;
}

// For a page that the unwinder has not come to. It may be native code that keeps a closure in the same slot.
bool Stacks::try_page(const RawFrame& frame, u64 now_ns) {
  if (!names_->is_function(frame.function)) return false;
  if (tried_pages_.size() == kMostPages) tried_pages_.clear();
  int& tries = tried_pages_[frame.address >> kPageBits];
  if (tries == kMostTries) return false;
  ++tries;
  if (names_->name(frame, now_ns).kind != NamedFrame::Kind::Named) return false;
  note_generated(frame.address);
  return true;
}

// The probe sees further than the stack's copy, but not through code without frame pointers. What lies beyond its last
// record is learnt from shallower stacks.
void Stacks::complete(const ProbedStack& probed, u64 sp, std::vector<const ProbedFrame*>& records, WalkedStack& stack) {
  std::vector<WalkedFrame>& frames = stack.frames;
  size_t count = frames.size();
  while (count > 0 && (records[count - 1] == nullptr || records[count - 1]->pc != frames[count - 1].address)) --count;
  if (count == 0 || sp == 0) return;
  const auto key_of = [&](const ProbedFrame* record) { return std::pair(sp + record->above_sp, record->pc); };
  const auto is_v8s = [&](const WalkedFrame& it) { return is_builtin(it.address) || is_generated(it.address); };
  const ProbedFrame* record = records[count - 1];
  if (stack.end == StackEnd::Root) {
    const std::span<const WalkedFrame> callers = std::span(frames).subspan(count);
    if (callers.size() > kLongestRoot || std::ranges::any_of(callers, is_v8s)) return;
    if (roots_.size() == kMostRoots) roots_.clear();
    roots_[key_of(record)].assign(callers.begin(), callers.end());
    return;
  }
  if (!is_cut(stack.end) || count != frames.size()) return;
  if (stack.end != StackEnd::CopyTooShort && stack.end != StackEnd::NoStack && !is_v8s(frames.back())) return;
  for (const ProbedFrame* const last = &probed.frames.back();; records.push_back(++record)) {
    if (const auto root = roots_.find(key_of(record)); root != roots_.end()) {
      frames.insert(frames.end(), root->second.begin(), root->second.end());
      records.resize(frames.size());
      stack.end = StackEnd::Root;
      stack.bytes_needed = 0;
      return;
    }
    if (record == last) break;
    frames.push_back({.address = record[1].pc, .is_return = true});
  }
  // Without a known root, only V8's frames show that the records were real.
  while (frames.size() > count && !is_v8s(frames.back())) frames.pop_back();
}

void Stacks::add_frames(const ProbedStack& probed, Bytes copy, u64 now_ns, WalkedStack& stack) {
  const u64 sp = stack.frames[0].sp;
  std::vector<const ProbedFrame*> records = match_records(probed, sp, stack);
  complete(probed, sp, records, stack);
  Merge merge(*this, probed, sp, copy, now_ns);
  merge.frames.reserve(stack.frames.size() * 3);
  for (size_t index = 0; index < stack.frames.size(); ++index) merge.add(stack.frames[index], records[index]);
  stack.frames.swap(merge.frames);
  stack.bytes_needed = std::max(stack.bytes_needed, merge.bytes_needed());
}

}  // namespace prof::v8
