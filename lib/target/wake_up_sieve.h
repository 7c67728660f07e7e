// Keeps, of the machine's wake-ups, those of the target's threads, and no user frames of a waker outside it.
#pragma once

#include "session/session.h"
#include "target/members.h"

namespace prof {

// One for each lane.
class WakeUpSieve {
 public:
  explicit WakeUpSieve(const Session& session);

  bool covers(size_t event) const;
  // For a sample of such an event.
  void append_if_kept(Record record, size_t event, const Members& members, Buffer& out);

 private:
  bool is_second_copy(u32 woken);

  const EventTable& events_;
  const std::optional<size_t> first_event_;
  std::optional<size_t> woken_field_;
  Sample sample_;
  std::optional<std::pair<u32, u32>> last_whole_;  // who woke whom, while a second copy of that may follow
};

}  // namespace prof
