// The packets that an Intel processor tracing user space makes of what runs, written with libipt's encoder.
#pragma once

#include <intel-pt.h>

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

namespace pmu {

using u32 = uint32_t;
using u64 = uint64_t;

// As in simulated_pmu.py.
struct Step {
  enum Kind { Taken, NotTaken, Jump, Call, IndirectJump, IndirectCall, Return, Syscall, Ptwrite } kind;
  u64 start, source, next, target, count, payload;
};

class Tracer {
 public:
  explicit Tracer(u64 config);
  Tracer(const Tracer&) = delete;
  ~Tracer() { pt_free_encoder(encoder_); }

  // With no ranges, every address is traced.
  void set_ranges(std::vector<std::pair<u64, u64>> ranges) { ranges_ = std::move(ranges); }
  // `tsc` is the time at the step's start. An instruction takes one tick.
  void take(const Step& step, u64 tsc);
  // The kernel takes over before the next step, and may not come back to the same thread.
  void interrupt();
  void overflow();

  // The packets so far, for the caller to take away.
  std::string output;

 private:
  bool has(int bit) const { return (config_ >> bit & 1) != 0; }
  bool in_range(u64 ip) const;
  void encode(const pt_packet& packet);
  void flush_bits();
  void add_bit(bool taken);
  void add_ip(pt_packet_type type, u64 ip);
  void add_cycles();
  void add_mode();
  void add_time();
  void keep_time();
  void synchronize();
  void add_branch(const Step& step);
  void add_ptwrite(const Step& step);
  void leave(u64 ip);

  u64 config_;
  std::array<uint8_t, 32> scratch_{};
  pt_encoder* encoder_;
  std::vector<std::pair<u64, u64>> ranges_;
  std::deque<u64> returns_;
  pt_packet_tnt bits_{};
  u64 ip_ = 0;  // 0 while packets are disabled
  u64 last_ip_ = 0;
  u64 since_psb_ = ~u64{0} / 2;
  u64 tsc_ = 0;
  u64 cycles_from_ = 0;
  u64 last_mtc_ = 0;
  bool restarted_ = true;
  bool overflowed_ = false;
};

}  // namespace pmu
