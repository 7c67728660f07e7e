// Copies what cannot be read in place, a pipe or a compressed file, to a temporary file that has no name.
#pragma once

#include <optional>

#include "base/fd.h"

namespace prof {

struct Spooled {
  Fd fd;
  u64 size = 0;
  u64 source_size = 0;
  u64 original_unix_s = 0;  // 0 when the source does not say
  std::optional<Notice> damage;
};

// An empty one.
Result<Fd> make_spool();

// Decompresses as it copies. A source that is plainly no recording is copied only far enough to say what it is.
Result<Spooled> spool(int source);

}  // namespace prof
