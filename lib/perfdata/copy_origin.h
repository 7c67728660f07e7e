// What a copy must remember of the recording that it was made from, as its own file would suggest otherwise.
#pragma once

#include "perfdata/attachment.h"
#include "perfdata/survey.h"

namespace prof {

// The original's time, which dates the binaries that have no build-id, and its losses: a dummy event's are of side-band
// records only where prof was the recorder.
Attachment describe_origin(const Survey& original);

// Moves such an attachment, if there is one, into the copy's survey.
void apply_origin(std::vector<Attachment>& attachments, Survey& copy);

}  // namespace prof
