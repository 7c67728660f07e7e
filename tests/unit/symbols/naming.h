// What the tests of symbols share.
#pragma once

#include <cstdio>

#include "base/file.h"
#include "base/text.h"
#include "symbols/symbolizer.h"
#include "unit/support/temp_dir.h"
#include "unit/support/testing.h"

namespace prof {

// Empty for an offset that has no name.
inline std::string name_at(const ImageNames& names, size_t index) {
  if (names.first_frame.at(index) == names.first_frame.at(index + 1)) return {};
  return names.functions.at(names.frames.at(names.first_frame[index]).function).name;
}

// The names of all the offsets, with "?" for none.
inline std::string listed(const ImageNames& names) {
  std::vector<std::string> all;
  for (size_t i = 0; i + 1 < names.first_frame.size(); ++i)
    all.push_back(name_at(names, i).empty() ? "?" : name_at(names, i));
  return join(all, " ");
}

// The output of a shell command that must succeed.
inline std::string output_of(const std::string& command, const TempDir& directory) {
  FILE* pipe = ::popen(fmt::format("cd '{}' && ({}) 2>&1", directory.path(), command).c_str(), "r");
  if (!pipe) throw std::runtime_error("cannot run " + command);
  std::string output = read_to_end(::fileno(pipe)).value_or("");
  if (::pclose(pipe) != 0) throw std::runtime_error(command + ": " + output);
  return output;
}

}  // namespace prof
