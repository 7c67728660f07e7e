// The flags that make the agent push its intervals to a store.
#pragma once

#include "prof/command_line.h"
#include "push/push_options.h"

namespace prof {

void declare_push_flags(CommandLine& line, PushOptions& options);
// Checks the flags against each other, and takes the token out of the environment, with or without --push. It must
// come before any thread or child is started.
Status complete_push_options(PushOptions& options);

}  // namespace prof
