// The flags that choose a recording and the samples in it. Every command that reads a Profile shares them.
#pragma once

#include "prof/command_line.h"
#include "prof/profile_input.h"

namespace prof {

// -i --since --until -f -k --kallsyms --inline --no-inline, then a section with -c -d -S --pid --tid -C --time
// --max-stack.
void declare_input_flags(CommandLine& line, ProfileInput& input);
// The two halves of those, without --inline and --no-inline.
void declare_recording_flags(CommandLine& line, ProfileInput& input);
void declare_choice_flags(CommandLine& line, ProfileInput& input, std::string_view dsos_flag);
// The part of the first half that says where names come from.
void declare_naming_flags(CommandLine& line, ProfileInput& input);
void declare_runtime_frames_flag(CommandLine& line, RuntimesOwnFrames& own_frames);
// Parts of the second half, for a command that has other uses for some letters.
struct NameFilterFlags {
  std::string_view comms = "-c,--comms";
  std::string_view dsos;
  std::string_view symbols = "-S,--symbols";
};
void declare_name_filters(CommandLine& line, Filter& filter, const NameFilterFlags& flags);
void declare_cgroup_filter(CommandLine& line, Filter& filter);
void declare_max_stack_flag(CommandLine& line, std::optional<u32>& max_stack);

// A section with --state and --hide-idle.
void declare_wall_flags(CommandLine& line, Filter& filter);

}  // namespace prof
