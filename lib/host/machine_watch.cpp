#include "host/machine_watch.h"

#include <linux/netlink.h>
#include <sys/socket.h>

#include <array>

#include "base/units.h"

namespace prof {
namespace {

constexpr u64 kLookIntervalNs = kNsPerSecond;

Fd listen_to_uevents() {
  Fd socket(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT));
  const sockaddr_nl from_kernel{.nl_family = AF_NETLINK, .nl_groups = 1};
  if (!socket || ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&from_kernel), sizeof from_kernel) != 0)
    return {};
  return socket;
}

// Each message starts with ACTION@PATH.
bool heard_of_cpus_or_modules(int socket) {
  for (bool heard = false;;) {
    std::array<char, 64> start{};
    const ssize_t size = ::recv(socket, start.data(), start.size(), 0);
    if (size < 0 && errno != ENOBUFS) return heard;
    const std::string_view text(start.data(), start.size());
    heard |= size < 0 || text.starts_with("add@/module/") ||
             text.find("line@/devices/system/cpu/") != std::string_view::npos;
  }
}

}  // namespace

MachineWatch::MachineWatch() : uevents_(listen_to_uevents()), next_look_ns_(monotonic_ns() + kLookIntervalNs) {}

bool MachineWatch::look_is_due(bool readable) {
  const bool heard = readable && heard_of_cpus_or_modules(uevents_.get());
  if (!heard && monotonic_ns() < next_look_ns_) return false;
  next_look_ns_ = monotonic_ns() + kLookIntervalNs;
  return true;
}

}  // namespace prof
