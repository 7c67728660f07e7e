#include "tracer.h"

#include <algorithm>
#include <cstdlib>

namespace pmu {
namespace {

enum ConfigBit { kPassThrough = 0, kCyc = 1, kFupOnPtw = 5, kMtc = 9, kTsc = 10, kNoRetComp = 11, kPtw = 12, kBranch };
// These two agree with the sysfs files in simulated_pmu.py.
constexpr u64 kTicksPerCrystalTick = 104;
constexpr uint8_t kBusRatio = 26;
constexpr size_t kReturnsKept = 64;

pt_packet packet_of(pt_packet_type type) {
  pt_packet packet{};
  packet.type = type;
  return packet;
}

}  // namespace

Tracer::Tracer(u64 config) : config_(config) {
  if (!has(kPassThrough)) config_ |= 1 << kBranch;
  pt_config buffer{};
  buffer.size = sizeof buffer;
  buffer.begin = scratch_.data();
  buffer.end = scratch_.data() + scratch_.size();
  encoder_ = pt_alloc_encoder(&buffer);
}

bool Tracer::in_range(u64 ip) const {
  return ranges_.empty() || std::any_of(ranges_.begin(), ranges_.end(),
                                        [ip](auto range) { return ip >= range.first && ip < range.second; });
}

void Tracer::encode(const pt_packet& packet) {
  if (packet.type != ppt_tnt_8) flush_bits();
  pt_enc_sync_set(encoder_, 0);
  const int size = pt_enc_next(encoder_, &packet);
  if (size < 0) std::abort();
  output.append(reinterpret_cast<const char*>(scratch_.data()), size);
  since_psb_ += size;
}

void Tracer::flush_bits() {
  if (bits_.bit_size == 0) return;
  pt_packet packet = packet_of(ppt_tnt_8);
  packet.payload.tnt = bits_;
  bits_ = {};
  encode(packet);
}

void Tracer::add_bit(bool taken) {
  if (bits_.bit_size == 0) add_cycles();
  bits_.payload = bits_.payload << 1 | u64{taken};
  if (++bits_.bit_size == 6) flush_bits();
}

// An ip of 0 is left out.
void Tracer::add_ip(pt_packet_type type, u64 ip) {
  pt_packet packet = packet_of(type);
  const u64 changed = ip ^ last_ip_;
  if (ip != 0) {
    packet.payload.ip = {changed >> 16 == 0   ? pt_ipc_update_16
                         : changed >> 32 == 0 ? pt_ipc_update_32
                                              : pt_ipc_sext_48,
                         ip};
    last_ip_ = ip;
  }
  encode(packet);
}

void Tracer::add_cycles() {
  if (!has(kCyc) || tsc_ == cycles_from_) return;
  pt_packet packet = packet_of(ppt_cyc);
  packet.payload.cyc.value = tsc_ - cycles_from_;
  cycles_from_ = tsc_;
  encode(packet);
}

void Tracer::add_mode() {
  pt_packet packet = packet_of(ppt_mode);
  packet.payload.mode.leaf = pt_mol_exec;
  packet.payload.mode.bits.exec.csl = 1;
  encode(packet);
}

void Tracer::add_time() {
  const u64 crystal = tsc_ / kTicksPerCrystalTick;
  cycles_from_ = tsc_;
  last_mtc_ = crystal >> (config_ >> 14 & 15);
  if (has(kTsc)) {
    pt_packet packet = packet_of(ppt_tsc);
    packet.payload.tsc.tsc = tsc_ & ((u64{1} << 56) - 1);
    encode(packet);
  }
  if (has(kTsc) && has(kMtc)) {
    pt_packet packet = packet_of(ppt_tma);
    packet.payload.tma = {static_cast<uint16_t>(crystal), static_cast<uint16_t>(tsc_ % kTicksPerCrystalTick)};
    encode(packet);
  }
  pt_packet packet = packet_of(ppt_cbr);
  packet.payload.cbr.ratio = kBusRatio;
  encode(packet);
}

void Tracer::keep_time() {
  const u64 period = config_ >> 14 & 15;
  const u64 mtc = tsc_ / kTicksPerCrystalTick >> period;
  // After a long silence the time is given in full, as it is when a processor wakes.
  if (restarted_ || (has(kMtc) && mtc - last_mtc_ > 16)) add_time();
  restarted_ = false;
  while (has(kMtc) && last_mtc_ < mtc) {
    pt_packet packet = packet_of(ppt_mtc);
    packet.payload.mtc.ctc = static_cast<uint8_t>(++last_mtc_);
    cycles_from_ = std::max(cycles_from_, (last_mtc_ << period) * kTicksPerCrystalTick);
    encode(packet);
  }
}

void Tracer::synchronize() {
  encode(packet_of(ppt_psb));
  since_psb_ = last_ip_ = 0;
  returns_.clear();
  add_time();
  restarted_ = false;
  if (ip_ != 0) {
    add_mode();
    add_ip(ppt_fup, ip_);
  }
  encode(packet_of(ppt_psbend));
}

void Tracer::leave(u64 ip) {
  add_ip(ppt_tip_pgd, ip);
  ip_ = 0;
}

void Tracer::interrupt() {
  if (ip_ != 0 && !overflowed_) {
    add_ip(ppt_fup, ip_);
    leave(0);
  }
  ip_ = 0;
  returns_.clear();
  restarted_ = true;
}

void Tracer::overflow() {
  encode(packet_of(ppt_ovf));
  last_ip_ = 0;
  returns_.clear();
  overflowed_ = restarted_ = true;
}

void Tracer::take(const Step& step, u64 tsc) {
  tsc_ = tsc;
  if (overflowed_ && ip_ != 0) {
    keep_time();
    add_ip(ppt_fup, ip_ = step.start);
  }
  overflowed_ = false;
  if (ip_ != 0 && ip_ != step.start) interrupt();
  if (since_psb_ >= u64{2048} << (config_ >> 24 & 15)) synchronize();
  keep_time();
  if (!in_range(step.start)) return;
  if (!has(kBranch)) return add_ptwrite(step);
  if (ip_ == 0) {
    add_mode();
    add_ip(ppt_tip_pge, step.start);
  }
  ip_ = step.target;
  if (step.kind == Step::Syscall) return leave(0);
  if (in_range(step.target)) return add_branch(step);
  returns_.clear();
  leave(step.target);
}

void Tracer::add_branch(const Step& step) {
  if ((step.kind == Step::Call || step.kind == Step::IndirectCall) && step.target != step.next) {
    returns_.push_back(step.next);
    if (returns_.size() > kReturnsKept) returns_.pop_front();
  }
  if (step.kind == Step::Taken || step.kind == Step::NotTaken) return add_bit(step.kind == Step::Taken);
  if (step.kind == Step::Return) {
    if (!has(kNoRetComp) && !returns_.empty() && returns_.back() == step.target) {
      returns_.pop_back();
      return add_bit(true);
    }
    returns_.clear();
  }
  if (step.kind == Step::Return || step.kind == Step::IndirectCall || step.kind == Step::IndirectJump) {
    add_cycles();
    add_ip(ppt_tip, step.target);
  }
  add_ptwrite(step);
}

void Tracer::add_ptwrite(const Step& step) {
  if (step.kind == Step::Ptwrite && has(kPtw)) {
    pt_packet packet = packet_of(ppt_ptw);
    packet.payload.ptw = {step.payload, 1, has(kFupOnPtw)};
    encode(packet);
    if (has(kFupOnPtw)) add_ip(ppt_fup, step.source);
  }
}

}  // namespace pmu
