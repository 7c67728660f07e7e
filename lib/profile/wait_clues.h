// What one function's name says about a wait that it is in the stack of.
//
// Rules go by the words of a name, whatever its style: "LockAcquire", "lock_acquire" and "Lock.acquire" are alike.
// Short tables hold the runtimes' and servers' functions whose words do not say enough.
#pragma once

#include "profile/profile.h"

namespace prof {

struct WaitClues {
  std::string name;  // without parameters, template arguments or a compiler's suffix

  bool unnamed = false;
  bool system = false;    // the C or C++ library, or the start of a thread
  bool plumbing = false;  // it says how the thread waits, and not what for

  // How it waits.
  bool condition = false;   // on a condition variable
  bool takes_item = false;  // from a queue or a channel
  bool joins = false;
  bool sleeps = false;

  // Against idleness.
  bool locks = false;           // it has to do with a lock
  bool waits_for_lock = false;  // and it says that it waits for one
  bool awaits = false;          // a result, a reply, or room to send
  bool of_client = false;

  // For idleness, from the strongest to the weakest.
  bool seeks_work = false;
  bool reads_request = false;
  bool event_loop = false;
  bool worker = false;  // the loop of a pool's or a background thread
};

// Of a function in user space.
WaitClues read_wait_clues(const Profile& profile, const Profile::Function& function);

// What a thread's name says.
enum class ThreadRole : u8 { Unknown, Background, Client };
ThreadRole role_of_thread(std::string_view comm);

}  // namespace prof
