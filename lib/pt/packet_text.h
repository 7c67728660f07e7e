// The packets of an Intel PT trace as text, in the words of `perf script -D`.
#pragma once

#include <functional>

#include "base/result.h"
#include "base/types.h"

namespace prof {

// `bytes` are the packet's and some of the padding after it. Returning false stops the visit.
using PacketTextVisitor = std::function<bool(u64 offset, Bytes bytes, std::string_view text)>;

// Visits every byte once: one that starts no packet is a "Bad packet!". Fails in a build without libipt.
Status describe_packets(std::span<u8> trace, const PacketTextVisitor& visit);

}  // namespace prof
