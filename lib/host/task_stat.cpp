#include "host/task_stat.h"

#include "base/text.h"

namespace prof {

TaskStat::TaskStat(std::string_view line) {
  const size_t open = line.find('(');
  const size_t close = line.rfind(')');
  if (close == std::string_view::npos || open > close) return;
  name_ = line.substr(open + 1, close - open - 1);
  fields_ = trim(line.substr(close + 1));
}

bool TaskStat::forked_without_exec() const {
  constexpr u64 kForkNoExec = 0x40;  // the kernel's PF_FORKNOEXEC
  return ((*this)[kFlags] & kForkNoExec) != 0;
}

u64 TaskStat::operator[](Field field) const {
  constexpr int kStateField = 3;
  std::string_view rest = fields_;
  for (int at = kStateField; at < field; ++at) {
    const size_t space = rest.find(' ');
    if (space == std::string_view::npos) return 0;
    rest.remove_prefix(space + 1);
  }
  return parse_u64(rest.substr(0, rest.find(' '))).value_or(0);
}

}  // namespace prof
