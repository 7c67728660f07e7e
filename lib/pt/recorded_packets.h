// The packets of the Intel PT traces in a recording.
#pragma once

#include "perfdata/recording.h"
#include "pt/packet_counter.h"

namespace prof {

// False too for AUX data of another kind, such as Arm's SPE or CoreSight.
bool has_intel_pt(const Recording& recording);

// The chunks of one ring that continue each other are one stream.
Result<PacketCounts> count_recorded_packets(const Recording& recording, PacketCounter counter);

}  // namespace prof
