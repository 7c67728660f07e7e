#include "pt/packet_counter.h"

#include "pt/trace_info.h"

#ifdef PROF_LIBIPT
#include "pt/packet_decoder.h"
#endif

#include <memory>

namespace prof {
namespace {

struct PacketRun {
  size_t size = 0;      // of its whole packets
  bool failed = false;  // what follows them is no packet, rather than the start of one
};

#ifdef PROF_LIBIPT

constexpr bool kHasLibipt = true;

constexpr std::pair<pt_packet_type, std::string_view> kPacketNames[] = {
    {ppt_tnt_8, "TNT"},       {ppt_tip, "TIP"},         {ppt_cyc, "CYC"},       {ppt_mtc, "MTC"},
    {ppt_tnt_64, "TNT"},      {ppt_fup, "FUP"},         {ppt_psb, "PSB"},       {ppt_psbend, "PSBEND"},
    {ppt_tip_pge, "TIP.PGE"}, {ppt_tip_pgd, "TIP.PGD"}, {ppt_pip, "PIP"},       {ppt_vmcs, "VMCS"},
    {ppt_cbr, "CBR"},         {ppt_tsc, "TSC"},         {ppt_tma, "TMA"},       {ppt_stop, "TraceSTOP"},
    {ppt_ovf, "OVF"},         {ppt_mnt, "MNT"},         {ppt_exstop, "EXSTOP"}, {ppt_mwait, "MWAIT"},
    {ppt_pwre, "PWRE"},       {ppt_pwrx, "PWRX"},       {ppt_ptw, "PTWRITE"}};

std::string_view packet_name(const pt_packet& packet) {
  if (packet.type == ppt_mode) return packet.payload.mode.leaf == pt_mol_exec ? "MODE.Exec" : "MODE.TSX";
  for (const auto& [type, name] : kPacketNames) {
    if (type == packet.type) return name;
  }
  return "other";
}

PacketRun count_run(std::span<u8> trace, PacketCounts& counts) {
  PacketDecoder decoder(trace);
  int status = 0;
  size_t size = 0;
  for (pt_packet packet; (status = decoder.next(packet)) >= 0;) {
    size += packet.size;
    if (packet.type != ppt_pad) ++counts.by_kind[packet_name(packet)];
  }
  return {size, status != -pte_eos};
}

#else

constexpr bool kHasLibipt = false;

PacketRun count_run(std::span<u8> /*trace*/, PacketCounts& /*counts*/) { return {0, true}; }

#endif

}  // namespace

Result<PacketCounter> PacketCounter::create() {
  if (kHasLibipt) return PacketCounter();
  return fail("this build of prof cannot decode Intel PT", "install libipt-dev, which is for x86, and build it again");
}

void PacketCounter::add(Bytes trace) {
  unread_.insert(unread_.end(), trace.begin(), trace.end());
  size_t at = 0;
  while (at < unread_.size()) {
    if (!synchronised_) {
      const size_t psb = as_text(unread_).find(kPsbBytes, at);
      if (psb == std::string_view::npos) {
        at = unread_.size() - std::min(unread_.size() - at, kPsbBytes.size() - 1);
        break;
      }
      at = psb;
    }
    const PacketRun run = count_run(std::span(unread_).subspan(at), counts_);
    at += run.size;
    synchronised_ = !run.failed;
    if (synchronised_) break;
    ++counts_.errors;
    ++at;
  }
  unread_.erase(unread_.begin(), unread_.begin() + static_cast<std::ptrdiff_t>(std::min(at, unread_.size())));
}

void PacketCounter::restart() {
  unread_.clear();
  synchronised_ = false;
}

}  // namespace prof
