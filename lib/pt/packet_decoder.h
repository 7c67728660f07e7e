// libipt's packet decoder over some bytes. Only for a build with libipt.
#pragma once

#include <intel-pt.h>

#include <memory>
#include <new>

#include "base/cursor.h"

namespace prof {

class PacketDecoder {
 public:
  explicit PacketDecoder(Bytes trace) {
    if (trace.empty()) return;
    pt_config config;
    pt_config_init(&config);
    config.begin = const_cast<u8*>(trace.data());
    config.end = config.begin + trace.size();
    decoder_.reset(pt_pkt_alloc_decoder(&config));
    if (!decoder_) throw std::bad_alloc();
    seek(0);
  }

  // These give libipt's status, which is negative for an error and -pte_eos at the end.
  int seek(size_t offset) { return decoder_ ? pt_pkt_sync_set(decoder_.get(), offset) : -pte_eos; }
  int next(pt_packet& packet) { return decoder_ ? pt_pkt_next(decoder_.get(), &packet, sizeof packet) : -pte_eos; }

 private:
  std::unique_ptr<pt_packet_decoder, void (*)(pt_packet_decoder*)> decoder_{nullptr, pt_pkt_free_decoder};
};

}  // namespace prof
