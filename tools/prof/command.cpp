#include "prof/command.h"

#include <unistd.h>

#include "base/sink.h"
#include "base/text.h"
#include "prof/progress_line.h"

namespace prof {

void tell(const Notice& notice) {
  interrupt_progress([&] {
    Sink err(STDERR_FILENO);
    err.print("prof: {}\n", printable(notice.message));
    if (notice.remedy.empty()) return;
    for (const std::string_view line : split(notice.remedy, '\n')) err.print("  {}\n", printable(line));
  });
}

void tell(std::span<const Notice> notices) {
  for (const Notice& notice : notices) tell(notice);
}

}  // namespace prof
