// The line on the terminal that says how far a long read has got. There is one terminal, so there is one line.
#pragma once

#include <functional>
#include <memory>

#include "perfdata/read_progress.h"

namespace prof {

// Does nothing unless stderr is a terminal, and shows nothing for the first half second.
void show_progress(std::shared_ptr<const ReadProgress> progress, bool from_standard_input);
// Erases the line for good.
void end_progress();
// Keeps the line off the terminal while `write` runs.
void interrupt_progress(const std::function<void()>& write);

}  // namespace prof
