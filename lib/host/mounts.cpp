#include "host/mounts.h"

#include <algorithm>
#include <unordered_set>

#include "base/file.h"
#include "base/text.h"

namespace prof {
namespace {

// The kernel writes a space, tab, newline or backslash as a backslash and three octal digits.
std::string unescape(std::string_view field) {
  std::string text;
  for (size_t i = 0; i < field.size(); ++i) {
    const auto code = field[i] == '\\' && i + 3 < field.size() ? parse_u64(field.substr(i + 1, 3), 8) : std::nullopt;
    text += code ? static_cast<char>(*code) : field[i];
    if (code) i += 3;
  }
  return text;
}

}  // namespace

bool Mount::has_option(std::string_view option) const {
  const auto all = split(options, ',');
  return std::find(all.begin(), all.end(), option) != all.end();
}

std::vector<Mount> parse_mounts(std::string_view mountinfo) {
  std::vector<Mount> mounts;
  std::unordered_set<std::string_view> covered;
  const auto lines = split(mountinfo, '\n');
  for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
    // id parent device root directory options [tag...] - type source options. The source may be empty.
    const auto fields = split(*line, ' ');
    if (fields.size() < 10) continue;
    const auto dash = std::find(fields.begin() + 6, fields.end(), "-");
    if (fields.end() - dash < 4 || !covered.insert(fields[4]).second) continue;
    mounts.push_back({unescape(fields[3]), unescape(fields[4]), unescape(dash[1]), unescape(dash[3])});
  }
  std::reverse(mounts.begin(), mounts.end());
  return mounts;
}

Result<std::vector<Mount>> read_mounts(const Roots& roots) {
  return parse_mounts(PROF_TRY(read_file(roots.proc + "/self/mountinfo")));
}

}  // namespace prof
