// Other tools take the binaries that were sampled from the build-id feature, and not from the mapping records.
#pragma once

#include "perfdata/attachment.h"

namespace prof {

// Adds each file that `attachments` have names for, unless it is listed already or has no build-id.
void list_sampled_binaries(std::span<const Attachment> attachments, Metadata& metadata);

}  // namespace prof
