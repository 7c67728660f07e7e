// Tells from its first bytes what a file is, when it may not be a recording.
#pragma once

#include "base/result.h"
#include "base/types.h"

namespace prof {

// As much of a file's start as is looked at.
inline constexpr size_t kFileHeadSize = size_t{64} << 10;

// How many of the leading bytes could be a program's messages.
size_t leading_text_size(Bytes bytes);
// The size of the messages that were caught ahead of a recording in the pipe layout; 0 if there are none.
size_t messages_before_recording(Bytes head);

// An archive may hold a recording's blocks, and must not be taken for a damaged one.
bool is_tar_archive(Bytes head);
// For a file that is no recording: what it looks like, and what to do.
Error explain_other_file(Bytes head);

}  // namespace prof
