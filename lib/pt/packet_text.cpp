#include "pt/packet_text.h"

#ifdef PROF_LIBIPT
#include "pt/packet_decoder.h"
#endif

#include <memory>

#include "base/cursor.h"
#include "pt/packet_counter.h"

namespace prof {

#ifdef PROF_LIBIPT

namespace {

// A packet's line takes in the padding after it, up to this many bytes in all.
constexpr size_t kPaddedLineBytes = 8;

std::string taken_text(const pt_packet_tnt& tnt) {
  std::string text = "TNT ";
  for (int bit = tnt.bit_size; bit-- > 0;) text += (tnt.payload >> bit & 1) != 0 ? 'T' : 'N';
  return text + fmt::format(" ({})", tnt.bit_size);
}

std::string target_text(std::string_view name, const pt_packet_ip& target) {
  return target.ipc == pt_ipc_suppressed ? fmt::format("{} no ip", name) : fmt::format("{} {:#x}", name, target.ip);
}

std::string mode_text(const pt_packet_mode& mode, u8 bits) {
  if (mode.leaf == pt_mol_tsx) return fmt::format("MODE.TSX TXAbort:{} InTX:{}", bits >> 1 & 1, bits & 1);
  return fmt::format("MODE.Exec IF:{} {}", bits >> 2 & 1, mode.bits.exec.csl ? 64 : mode.bits.exec.csd ? 32 : 16);
}

// libipt drops the reserved bits of the power packets, which the dump shows, so those are read from `bytes`.
std::string packet_text(const pt_packet& packet, Bytes bytes) {
  const auto& payload = packet.payload;
  u64 power = 0;
  if (bytes.size() > 2) std::memcpy(&power, &bytes[2], std::min(bytes.size() - 2, sizeof power));
  switch (packet.type) {
    case ppt_pad:
      return "PAD";
    case ppt_psb:
      return "PSB";
    case ppt_psbend:
      return "PSBEND";
    case ppt_ovf:
      return "OVF";
    case ppt_stop:
      return "TraceSTOP";
    case ppt_tnt_8:
    case ppt_tnt_64:
      return taken_text(payload.tnt);
    case ppt_tip:
      return target_text("TIP", payload.ip);
    case ppt_tip_pge:
      return target_text("TIP.PGE", payload.ip);
    case ppt_tip_pgd:
      return target_text("TIP.PGD", payload.ip);
    case ppt_fup:
      return target_text("FUP", payload.ip);
    case ppt_mode:
      return mode_text(payload.mode, bytes[1]);
    case ppt_pip:
      return fmt::format("PIP {:#x} (NR={})", payload.pip.cr3 >> 5, u32{payload.pip.nr});
    case ppt_vmcs:
      return fmt::format("VMCS {:#x}", payload.vmcs.base >> 12);
    case ppt_tsc:
      return fmt::format("TSC {:#x}", payload.tsc.tsc);
    case ppt_tma:
      return fmt::format("TMA CTC {:#x} FC {:#x}", payload.tma.ctc, payload.tma.fc);
    case ppt_mtc:
      return fmt::format("MTC {:#x}", payload.mtc.ctc);
    case ppt_cyc:
      return fmt::format("CYC {:#x}", payload.cyc.value);
    case ppt_cbr:
      return fmt::format("CBR {:#x}", power);
    case ppt_mnt:
      return fmt::format("MNT {:#x}", payload.mnt.payload);
    case ppt_ptw:
      return fmt::format("PTWRITE {:#x} IP:{}", payload.ptw.payload, u32{payload.ptw.ip});
    case ppt_exstop:
      return fmt::format("EXSTOP IP:{}", u32{payload.exstop.ip});
    case ppt_mwait:
      return fmt::format("MWAIT {:#x} Hints {:#x} Extensions {:#x}", power, power & 0xff, power >> 32 & 3);
    case ppt_pwre:
      return fmt::format("PWRE {:#x} HW:{} CState:{} Sub-CState:{}", power, power >> 7 & 1, power >> 12 & 0xf,
                         power >> 8 & 0xf);
    case ppt_pwrx:
      return fmt::format("PWRX {:#x} Last CState:{} Deepest CState:{} Wake Reason {:#x}", power, power >> 4 & 0xf,
                         power & 0xf, power >> 8 & 0xf);
    default:
      return "Unknown packet";
  }
}

}  // namespace

Status describe_packets(std::span<u8> trace, const PacketTextVisitor& visit) {
  PacketDecoder decoder(trace);
  for (size_t at = 0, size = 0; at < trace.size(); at += size) {
    pt_packet packet;
    std::string text = "Bad packet!";
    size = 1;
    if (decoder.seek(at) >= 0 && decoder.next(packet) >= 0) {
      size = packet.size;
      text = packet_text(packet, trace.subspan(at, size));
      while (size < kPaddedLineBytes && at + size < trace.size() && trace[at + size] == 0) ++size;
    }
    if (!visit(at, trace.subspan(at, size), text)) break;
  }
  return {};
}

#else

Status describe_packets(std::span<u8> /*trace*/, const PacketTextVisitor& /*visit*/) {
  PROF_TRY(PacketCounter::create());
  return {};
}

#endif

}  // namespace prof
