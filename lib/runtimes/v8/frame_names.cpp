#include "runtimes/v8/frame_names.h"

namespace prof::v8 {
namespace {

// For how long code is taken to stay where it is, as long as its frames agree with it.
constexpr u64 kTrustNs = 500'000'000;
constexpr u64 kRetryNs = 5'000'000;
constexpr size_t kMostSites = 60'000, kMostOwners = 60'000, kMostCachedBytes = 48 << 20;
// A steady program has shown most of its functions after this long, so its cache is never dropped.
constexpr u64 kSettlingNs = 30'000'000'000;
constexpr size_t kSpareBytes = 1 << 20;

}  // namespace

FrameNames::FrameNames(const Layout& layout, const TargetMemory& memory, SourceFunctions& names)
    : heap_(layout, memory),
      functions_(heap_, names),
      code_space_(heap_, functions_),
      regular_expression_(names.add(Language::JavaScript, "[regular expression]", "", 0)) {}

bool FrameNames::is_function(FunctionKey key) {
  heap_.forget();
  return functions_.find(key) != nullptr;
}

bool FrameNames::is_overgrown(u64 now_ns) {
  const size_t bytes = functions_.bytes() + code_space_.bytes();
  if (settled_at_ns_ == 0) settled_at_ns_ = now_ns + kSettlingNs;
  if (now_ns < settled_at_ns_) settled_bytes_ = bytes;
  return bytes > std::min(kMostCachedBytes, 2 * settled_bytes_ + kSpareBytes);
}

const NamedFrame& FrameNames::name(const RawFrame& frame, u64 now_ns) {
  using Kind = NamedFrame::Kind;
  if (sites_.size() == kMostSites) sites_.clear();
  // Optimised code keeps anything in the interpreter's slots, so they count only where the function is in doubt.
  const bool needs_bytecode = frame.address == 0 || frame.closure != 0;
  Site& site =
      sites_[{frame.address != 0 ? frame.address : u64{1} << 63 | frame.offset, frame.function.shared | frame.closure,
              frame.function.fingerprint, needs_bytecode ? frame.bytecode : 0}];
  if (now_ns < site.expires_ns) return site.named;

  heap_.forget();
  if (site.code_found_ns != 0) {
    const Code* const code = code_space_.find(frame.address, now_ns, now_ns - std::min(now_ns, kTrustNs));
    if (code != nullptr && code->found_ns == site.code_found_ns) {
      site.expires_ns = now_ns + kTrustNs;
      return site.named;
    }
    site.code_found_ns = 0;
  }
  NamedFrame named;
  if (frame.address == 0) {
    named = name_in_builtin(frame);
  } else {
    // Only a function can show that the code has been replaced.
    const u64 trust_ns = frame.has_function() ? kTrustNs : kRetryNs;
    for (const u64 since_ns : {now_ns - std::min(now_ns, trust_ns), now_ns}) {
      Code* const code = code_space_.find(frame.address, now_ns, since_ns);
      named = code != nullptr ? name_in_code(frame, *code)
                              : NamedFrame{frame.has_function() ? Kind::Failed : Kind::Foreign};
      if (named.kind == Kind::Named && frame.function.shared != 0) site.code_found_ns = code->found_ns;
      if (code == nullptr || named.kind == Kind::Named || code->checked_ns == now_ns) break;
    }
    if (named.kind == Kind::Failed && named.frames.empty() && frame.function.shared != 0) {
      const FunctionRef function = functions_.find(frame.function);
      if (function && function->source) named.frames.push_back(function->at(-1));
    }
  }
  const bool is_settled = frame.has_function() && (named.kind == Kind::Named || named.kind == Kind::Runtimes);
  site.expires_ns = now_ns + (is_settled ? kTrustNs : kRetryNs);
  // The code may have gone since it was first named.
  if (named.kind != Kind::Failed || site.named.kind != Kind::Named || frame.closure != 0) site.named = std::move(named);
  return site.named;
}

FunctionKey FrameNames::key_of(const RawFrame& frame) {
  // The collector leaves a closure's old copy as it was, but for the map, until it needs the room.
  if (frame.closure == 0) return frame.function;
  return functions_.key_of(heap_.field(frame.closure, heap_.layout.function_shared));
}

// Bytecode does not point at its function, and seldom moves.
FunctionKey FrameNames::owner_of_bytecode(const RawFrame& frame) {
  if (frame.closure == 0) return frame.function;
  if (!is_object(frame.bytecode)) return {};
  if (const FunctionKey key = key_of(frame); functions_.bytecode_of(key.shared) == frame.bytecode) {
    if (owners_.size() == kMostOwners) owners_.clear();
    return owners_[frame.bytecode] = key;
  }
  const auto known = owners_.find(frame.bytecode);
  if (known == owners_.end()) return {};
  const bool has_exited = heap_.field(frame.bytecode, 0) == 0 && heap_.field(known->second.shared, 0) == 0;
  return has_exited || functions_.bytecode_of(known->second.shared) == frame.bytecode ? known->second : FunctionKey();
}

SourceAddress FrameNames::place_in_bytecode(const Function& function, FunctionKey key, u64 bytecode, u32 offset) {
  return function.at(functions_.position_in_bytecode(key, bytecode, offset));
}

NamedFrame FrameNames::name_in_builtin(const RawFrame& frame) {
  using Kind = NamedFrame::Kind;
  if (!frame.has_function()) return {Kind::Runtimes};
  const FunctionKey key = owner_of_bytecode(frame);
  if (key.shared == 0) {
    // A builtin's own frame has no bytecode.
    const FunctionRef function = functions_.find(key_of(frame));
    const bool is_builtin =
        function && !function->source && heap_.type_of(frame.bytecode) != heap_.layout.bytecode_type;
    return {is_builtin ? Kind::Runtimes : Kind::Failed};
  }
  const FunctionRef function = functions_.find(key);
  if (!function) return {Kind::Failed};
  if (!function->source) return {Kind::Runtimes};
  // The interpreter counts from the pointer to the bytecode's object.
  const u32 header = heap_.layout.bytecode_data - 1;
  if (frame.offset + 1 < header) return {Kind::Named, {function->at(-1)}};
  return {Kind::Named, {place_in_bytecode(*function, key, frame.bytecode, std::max(frame.offset, header) - header)}};
}

NamedFrame FrameNames::name_in_code(const RawFrame& frame, Code& code) {
  using Kind = NamedFrame::Kind;
  if (code.kind == Code::Kind::Builtin) return name_in_builtin(frame);
  if (code.kind == Code::Kind::Wrapper) return {Kind::Runtimes};
  if (code.kind == Code::Kind::RegularExpression) {
    // Its frame has no closure, though it may look as if it had.
    if (!regular_expression_ || functions_.find(key_of(frame))) return {Kind::OtherCode};
    return {Kind::Named, {regular_expression_->at(0)}};
  }
  if (code.kind == Code::Kind::Baseline) {
    if (!frame.has_function()) return {Kind::OtherCode};
    const FunctionKey key = owner_of_bytecode(frame);
    const FunctionRef function = functions_.find(key);
    if (!function || !function->source) return {function ? Kind::OtherCode : Kind::Failed};
    if (frame.bytecode != code.bytecode) return {Kind::OtherCode};
    const auto end =
        std::ranges::upper_bound(code.bytecode_ends, frame.address - code.start, {}, &BytecodeEnds::value_type::first);
    if (end == code.bytecode_ends.end()) return {Kind::Named, {function->at(-1)}};
    return {Kind::Named, {place_in_bytecode(*function, key, code.bytecode, end->second)}};
  }
  const FunctionRef function = frame.has_function() ? functions_.find(key_of(frame)) : nullptr;
  const bool agrees = function && function->source == code.function->source;
  // A closure that has moved says nothing. Code that other frames have confirmed stands without it.
  const bool stands_alone = frame.closure != 0 && code.was_confirmed;
  code.was_confirmed |= agrees;
  NamedFrame named{agrees ? Kind::Named : stands_alone ? Kind::Unconfirmed : Kind::OtherCode};
  if (code.add_frames(frame.address, named.frames)) return named;
  if (!agrees) return {Kind::OtherCode};
  return {Kind::Failed, {function->at(-1)}, code.is_placed ? GapCause::ReadTooLate : GapCause::FailedCheck};
}

}  // namespace prof::v8
