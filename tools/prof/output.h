// Standard output for long results: through a pager and in colour on a terminal, and quiet when its reader leaves.
#pragma once

#include <functional>

#include "base/sink.h"
#include "prof/command_line.h"

namespace prof {

struct OutputOptions {
  bool page = true;
  std::optional<bool> colour;  // empty: where it suits
};

void declare_pager_flag(CommandLine& line, OutputOptions& options);
// --no-pager --stdio-color
void declare_output_flags(CommandLine& line, OutputOptions& options);

bool wants_colour(const OutputOptions& options);

// Runs `write`, and returns once all is written and any pager has ended. A closed pipe is no error.
Status write_output(const OutputOptions& options, const std::function<void(Sink& out)>& write);
// The same into a file, which only its owner may read if it is new. After a failure the file is as it was.
// "-" is standard output, without a pager.
Status write_to_path(const std::string& path, const std::function<Status(Sink& out)>& write);

}  // namespace prof
