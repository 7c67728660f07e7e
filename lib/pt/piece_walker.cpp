#include "pt/piece_walker.h"

#ifdef PROF_LIBIPT

#include <intel-pt.h>

#include <array>
#include <bit>

namespace prof {
namespace {

// Without a packet, more than this is a loop that the CPU cannot have left.
constexpr u32 kMostUntracedSteps = 1 << 16;
constexpr int kStepsAtOnce = 1024;  // between checks of the limits
constexpr size_t kMostSteps = size_t{1} << 24;
constexpr u64 kLastMoment = ~u64{0} - 1;

pt_config query_config(const TraceSetting& setting) {
  pt_config config;
  pt_config_init(&config);
  if (setting.family != 0) {
    config.cpu = {pcv_intel, static_cast<u16>(setting.family), static_cast<u8>(setting.model),
                  static_cast<u8>(setting.stepping)};
    pt_cpu_errata(&config.errata, &config.cpu);
  }
  const PtTraceInfo& info = setting.info;
  config.cpuid_0x15_eax = static_cast<u32>(info.tsc_ctc_denominator);
  config.cpuid_0x15_ebx = static_cast<u32>(info.tsc_ctc_numerator);
  if (const u64 mask = info.mtc_period_mask; mask != 0) {
    config.mtc_freq = static_cast<u8>(((setting.attr.config & mask) >> std::countr_zero(mask)) & 15);
  }
  config.nom_freq = static_cast<u8>(info.max_nonturbo_ratio);
  return config;
}

// Each stretch from one PSB to the next is decoded afresh, as a return is never compressed across one.
class PieceWalker {
 public:
  PieceWalker(const WalkContext& context, BlockCache& blocks, const TracePiece& piece, WalkedPiece& walked)
      : context_(context), setting_(context.setting), blocks_(blocks), piece_(piece), walked_(walked) {
    if (const auto found = setting_.turns.find(piece.owner); found != setting_.turns.end()) turns_ = found->second;
  }

  void walk(Bytes bytes) {
    for (size_t at = 0, next = 0; at < bytes.size(); at = next) {
      next = find_psb(bytes, at + 16);
      const PsbHeader header = read_psb_header(bytes.subspan(next));
      end_address_ = next < bytes.size() ? header.address : piece_.end_address;
      end_ns_ = header.tsc ? within_piece(*header.tsc) : piece_.end_ns;
      walk_between_psbs(bytes.subspan(at, next - at));
    }
    if (!piece_.error) return;
    if (!enabled_) find_task();
    if (piece_.error != TraceError::Wrapped) mark_error(*piece_.error);
    lose_until(piece_.end_ns);
    if (piece_.error != TraceError::Wrapped) return;
    if (piece_.end_ns != ~u64{0}) time_ns_ = piece_.end_ns;
    find_task();
    address_ = 0;
    mark_error(TraceError::Wrapped);
  }

 private:
  using Type = TraceMark::Type;
  using Outcome = std::optional<TraceError>;

  void walk_between_psbs(Bytes bytes) {
    config_.begin = const_cast<u8*>(bytes.data());
    config_.end = config_.begin + bytes.size();
    decoder_.reset(pt_qry_alloc_decoder(&config_));
    if (!decoder_) throw std::bad_alloc();
    const PsbHeader header = read_psb_header(bytes);
    if (header.tsc) time_ns_ = within_piece(*header.tsc);
    u64 address = 0;
    status_ = pt_qry_sync_set(decoder_.get(), &address, 0);
    // libipt refuses a header with nothing after it, though the code may have run on to the next.
    if (status_ == -pte_eos) {
      address = header.address.value_or(0);
      status_ = pts_eos | (header.address ? 0 : pts_ip_suppressed);
    }
    enabled_ = has_event_ = false;
    next_width_.reset();
    return_count_ = untraced_steps_ = 0;
    const bool starts_enabled = status_ >= 0 && !(status_ & pts_ip_suppressed);
    fetch_event();
    if (starts_enabled) enable(address);
    if (const Outcome error = follow()) {
      if (!enabled_) find_task();
      mark_error(*error);
      lose_until(end_ns_);
    }
  }

  Outcome follow() {
    while (true) {
      if (status_ < 0 && status_ != -pte_eos)
        return status_ == -pte_bad_query ? TraceError::Mismatch : TraceError::BadPacket;
      if (has_event_ && take_event_here()) continue;
      const bool ended = !has_event_ && (status_ < 0 || (status_ & pts_eos));
      if (ended && (!enabled_ || !end_address_ || *end_address_ == address_)) return std::nullopt;
      if (!enabled_) return TraceError::Mismatch;
      if (task_.tid == kNoTask) return TraceError::UnknownThread;
      if (block_ == nullptr) return TraceError::MissingCode;
      if (++untraced_steps_ > kMostUntracedSteps || walked_.steps.size() > kMostSteps) return TraceError::Mismatch;
      if (const Outcome error = has_event_ || ended ? step_toward_event() : run()) return error;
    }
  }

  // Runs blocks, and asks the trace where their branches went, until it has something else to say.
  Outcome run() {
    pt_query_decoder* const decoder = decoder_.get();
    const bool every_time = context_.every_time;
    for (int count = 0; count < kStepsAtOnce && block_ != nullptr; ++count) {
      const X86Instruction& last = block_->last;
      const u64 near = address_ + block_->size + last.displacement;
      if (last.kind == BranchKind::None || (last.direct && last.kind != BranchKind::Conditional)) {
        ++untraced_steps_;
        advance(last.direct ? near : 0, last.direct);
        continue;
      }
      int taken = 0;
      u64 to = 0;
      if (last.direct) {
        status_ = pt_qry_cond_branch(decoder, &taken);
        to = taken != 0 ? near : 0;
      } else if (is_near(BranchKind::Return) && (status_ = pt_qry_cond_branch(decoder, &taken)) >= 0) {
        if (taken == 0 || return_count_ == 0) return TraceError::Mismatch;
        to = returns_[(return_top_ - 1) % returns_.size()].address;
      } else {
        u64 address = 0;
        status_ = pt_qry_indirect_branch(decoder, &address);
        if (status_ >= 0 && (status_ & pts_ip_suppressed)) return TraceError::Mismatch;
        if (next_width_) set_width(*std::exchange(next_width_, std::nullopt));
        to = address;
        taken = 1;
      }
      if (status_ < 0) break;
      untraced_steps_ = 0;
      if (every_time && update_time()) mark(Type::Running);
      advance(to, taken != 0);
      if (status_ & (pts_event_pending | pts_eos)) {
        fetch_event();
        break;
      }
    }
    return std::nullopt;
  }

  // The trace has no more branches before its next event, or its end.
  Outcome step_toward_event() {
    const bool disables = has_event_ && event_.type == ptev_disabled;
    const std::optional<u64> goal = has_event_ ? event_address() : end_address_;
    if (goal && *goal > address_ && *goal - address_ < block_->size && !cut_block(*goal - address_)) {
      return TraceError::Mismatch;
    }
    const X86Instruction last = block_->last;
    const u64 end = address_ + block_->size;
    if (last.kind != BranchKind::None && (!last.direct || last.kind == BranchKind::Conditional)) {
      if (!disables) return TraceError::Mismatch;
      leave(last.direct && goal == end ? 0 : goal.value_or(0));
      return std::nullopt;
    }
    const u64 to = last.direct ? end + last.displacement : 0;
    if (disables && (goal ? *goal == (last.direct ? to : end) : last.direct && leaves_filter(to))) {
      leave(to);
      return std::nullopt;
    }
    const bool writes = last.ptwrite && has_event_ && event_.type == ptev_ptwrite &&
                        (event_.ip_suppressed || event_.variant.ptwrite.ip == end - last.size);
    advance(to, last.direct);
    if (writes) take_ptwrite();
    return std::nullopt;
  }

  void take_ptwrite() {
    update_time();  // libipt leaves it out of this event
    if (!enabled_) find_task();
    mark(Type::Ptwrite, event_.variant.ptwrite.payload).value_size = event_.variant.ptwrite.size;
    fetch_event();
  }

  std::optional<u64> event_address() const {
    if (event_.type == ptev_async_disabled) return event_.variant.async_disabled.at;
    if (event_.type == ptev_async_branch) return event_.variant.async_branch.from;
    if (event_.type == ptev_disabled && !event_.ip_suppressed) return event_.variant.disabled.ip;
    return std::nullopt;
  }

  // False unless `size` bytes are whole instructions.
  bool cut_block(u64 size) {
    u16 count = 0;
    u64 sum = 0;
    while (sum < size) sum += block_->sizes[count++];
    if (sum == size) block_ = blocks_.find(block_->place, width_, count);
    return sum == size;
  }

  // Skylake does not say where a direct branch out of an address filter went.
  bool leaves_filter(u64 to) const {
    const auto is_inside = [&](u64 address) {
      const Place place = state_.user_place(address);
      return std::ranges::any_of(setting_.filters, [&](const TraceSetting::FilterRange& range) {
        return place.offset - range.offset < range.size && context_.model.images()[place.image].path == range.path;
      });
    };
    return !setting_.filters.empty() && is_inside(address_) && !is_inside(to);
  }

  bool is_near(BranchKind kind) const { return block_->last.kind == kind && !block_->last.far; }

  // As the CPU does for compressed returns. A call of the next instruction only reads its own address. Gives the block
  // that made the call, for a return that has one.
  [[gnu::always_inline]] const CodeBlock* track_returns() {
    if (is_near(BranchKind::Call) && !(block_->last.direct && block_->last.displacement == 0)) {
      returns_[return_top_++ % returns_.size()] = {address_ + block_->size, block_};
      return_count_ = std::min<u32>(return_count_ + 1, static_cast<u32>(returns_.size()));
    } else if (is_near(BranchKind::Return) && return_count_ > 0) {
      --return_count_;
      return returns_[--return_top_ % returns_.size()].caller;
    }
    return nullptr;
  }

  [[gnu::always_inline]] void advance(u64 to, bool taken) {
    const CodeBlock* const block = block_;
    const CodeBlock* const caller = track_returns();
    const u64 address = address_ = taken ? to : address_ + block->size;
    // A function returns to many places, but each call has one.
    CodeBlock::Link& link = caller != nullptr ? caller->links[0] : block->links[taken ? 1 : 0];
    if (link.address != address || link.context != link_context_ || link.block == nullptr) [[unlikely]] {
      const CodeBlock* found = find_block();
      link = {found, address, link_context_};
    }
    const CodeBlock* const target = block_ = link.block;
    const TraceStep step{block, target, to};
    walked_.steps.push_back(step);
  }

  void leave(u64 to) {
    track_returns();
    take_event_time();
    mark(Type::Left).step = {block_, nullptr, to};
    enabled_ = false;
    fetch_event();
  }

  // False if the code has yet to reach the event.
  bool take_event_here() {
    const auto& variant = event_.variant;
    const bool is_async = event_.type == ptev_async_disabled || event_.type == ptev_async_branch;
    if (enabled_ && (is_async ? event_address() != address_ : event_.type != ptev_overflow)) {
      // A PSB may give an address just before tracing begins there.
      if (event_.type != ptev_enabled || variant.enabled.ip != address_) return false;
    }
    const pt_event event = event_;
    if (event.type == ptev_overflow) {
      if (!enabled_) find_task();
      mark_error(TraceError::Overflow);
      lose_until(event.has_tsc ? within_piece(event.tsc) : time_ns_);
      return_count_ = 0;
    }
    take_event_time();
    // With branch=0 there is no code to follow, but there are still values.
    if (event.type == ptev_ptwrite) {
      address_ = event.ip_suppressed ? 0 : variant.ptwrite.ip;
      take_ptwrite();
      return true;
    }
    const bool diverts = enabled_ && event.type == ptev_async_branch && !event.ip_suppressed;
    if (enabled_ && is_async && !diverts) mark(Type::Stopped);
    enabled_ = false;
    fetch_event();
    if (event.type == ptev_enabled) enable(event.variant.enabled.ip);
    if (event.type == ptev_overflow && !event.ip_suppressed) enable(event.variant.overflow.ip);
    if (diverts) {
      enabled_ = true;
      address_ = event.variant.async_branch.to;
      block_ = find_block();
      mark(Type::Diverted, event.variant.async_branch.from);
    }
    return true;
  }

  // Passes over those that have no bearing on where the code goes.
  void fetch_event() {
    untraced_steps_ = 0;
    for (has_event_ = false; !has_event_ && status_ >= 0 && (status_ & pts_event_pending);) {
      status_ = pt_qry_event(decoder_.get(), &event_, sizeof event_);
      if (status_ < 0) return;
      const pt_event_type type = event_.type;
      has_event_ = type == ptev_enabled || type == ptev_disabled || type == ptev_async_disabled ||
                   type == ptev_async_branch || type == ptev_overflow || type == ptev_ptwrite;
      if (type != ptev_exec_mode) continue;
      const pt_exec_mode mode = event_.variant.exec_mode.mode;
      next_width_ =
          mode == ptem_16bit ? CodeWidth::Bits16 : (mode == ptem_32bit ? CodeWidth::Bits32 : CodeWidth::Bits64);
      if (!enabled_) set_width(*std::exchange(next_width_, std::nullopt));
    }
  }

  void enable(u64 address) {
    enabled_ = true;
    address_ = address;
    find_task();
    block_ = find_block();
    if (task_.tid != kNoTask) mark(Type::Running);
  }

  std::span<const CpuTurn>::iterator turn_after(u64 time_ns) const {
    return std::ranges::upper_bound(turns_, time_ns, {}, &CpuTurn::from_ns);
  }

  void find_task() {
    const bool timed = setting_.timed && time_ns_ != 0;
    set_task(turns_.empty() || (!timed && turns_.size() > 1) ? TracedTask() : turn_after(time_ns_)[-1].task);
  }

  void set_task(TracedTask task) {
    const u64 now = setting_.timed && time_ns_ != 0 ? time_ns_ : kLastMoment;
    moment_ = task == task_ ? std::max(moment_, now) : now;
    if (std::exchange(task_, task) != task || state_.user == nullptr || !state_.validity.contains(moment_)) {
      look_up_task();
    }
  }

  void look_up_task() {
    state_ = context_.model.at(task_.pid, task_.tid, moment_);
    set_width(width_);
    const auto births = setting_.rebirths.find(task_.tid);
    life_ = births == setting_.rebirths.end()
                ? 0
                : static_cast<u32>(std::ranges::upper_bound(births->second, moment_) - births->second.begin());
  }

  void set_width(CodeWidth width) {
    width_ = width;
    link_context_ = u64{state_.user == nullptr ? 0 : state_.user->version} << 2 | static_cast<u64>(width);
    mapping_ = nullptr;
  }

  [[gnu::noinline]] const CodeBlock* find_block() {
    if (mapping_ == nullptr || !mapping_->contains(address_)) mapping_ = state_.user->space.find(address_);
    // The trace's clock lags until its next timing packet, so the code may have been mapped since.
    while (mapping_ == nullptr && address_ >> 63 == 0 && state_.validity.until <= std::min(end_ns_, kLastMoment)) {
      moment_ = state_.validity.until;
      look_up_task();
      mapping_ = state_.user->space.find(address_);
    }
    if (mapping_ == nullptr || mapping_->jit) return nullptr;
    return blocks_.find({mapping_->image, mapping_->offset_of(address_)}, width_);
  }

  u64 within_piece(u64 tsc) const {
    return std::clamp(trace_time_ns(setting_.info.clock, tsc, piece_.reference), time_ns_, piece_.end_ns);
  }

  void take_event_time() {
    if (event_.has_tsc) time_ns_ = within_piece(event_.tsc);
  }

  bool update_time() {
    u64 tsc = 0;
    if (pt_qry_time(decoder_.get(), &tsc, nullptr, nullptr) < 0 || std::exchange(tsc_, tsc) == tsc) return false;
    const u64 time_ns = within_piece(tsc);
    return std::exchange(time_ns_, time_ns) != time_ns;
  }

  TraceMark& mark(Type type, u64 value = 0) {
    return walked_.marks.emplace_back(TraceMark{.type = type,
                                                .first_step = static_cast<u32>(walked_.steps.size()),
                                                .task = task_,
                                                .life = life_,
                                                .time_ns = time_ns_,
                                                .moment = moment_,
                                                .address = address_,
                                                .value = value,
                                                .step = {.target = block_}});
  }

  void mark_error(TraceError error) {
    if (!enabled_) address_ = 0;
    const ImageId image = address_ >> 63 != 0 ? ImageTable::kKernel : state_.user_place(address_).image;
    mark(Type::Error, image).error = error;
    enabled_ = false;
  }

  // Whoever had the CPU meanwhile has made calls and returns that no one saw.
  void lose_until(u64 until_ns) {
    mark(Type::Unfollowed);
    enabled_ = false;
    for (auto turn = turn_after(time_ns_); turn != turns_.end() && turn->from_ns < until_ns; ++turn) {
      time_ns_ = turn->from_ns;
      set_task(turn->task);
      mark(Type::Unfollowed);
    }
  }

  const WalkContext& context_;
  const TraceSetting& setting_;
  BlockCache& blocks_;
  const TracePiece& piece_;
  WalkedPiece& walked_;
  std::span<const CpuTurn> turns_;

  pt_config config_ = query_config(setting_);
  std::unique_ptr<pt_query_decoder, void (*)(pt_query_decoder*)> decoder_{nullptr, pt_qry_free_decoder};
  int status_ = 0;
  pt_event event_{};
  bool has_event_ = false;
  std::optional<u64> end_address_;  // and time, of the next PSB
  u64 end_ns_ = 0;

  bool enabled_ = false;
  u64 address_ = 0;
  const CodeBlock* block_ = nullptr;
  CodeWidth width_ = CodeWidth::Bits64;
  std::optional<CodeWidth> next_width_;  // from the next indirect branch on
  struct Return {
    u64 address = 0;
    const CodeBlock* caller = nullptr;
  };
  std::array<Return, 64> returns_{};
  u32 return_top_ = 0;
  u32 return_count_ = 0;
  u32 untraced_steps_ = 0;

  u64 tsc_ = 0;
  u64 time_ns_ = piece_.start_ns;
  u64 moment_ = 0;
  TracedTask task_;
  u32 life_ = 0;
  TaskState state_;
  const Mapping* mapping_ = nullptr;
  u64 link_context_ = 0;
};

}  // namespace

void walk_piece(const WalkContext& context, BlockCache& blocks, const TracePiece& piece, Bytes bytes,
                WalkedPiece& walked) {
  walked.marks.clear();
  walked.steps.clear();
  PieceWalker(context, blocks, piece, walked).walk(bytes);
}

}  // namespace prof

#else

void prof::walk_piece(const WalkContext& /*context*/, BlockCache& /*blocks*/, const TracePiece& /*piece*/,
                      Bytes /*bytes*/, WalkedPiece& /*walked*/) {}

#endif
