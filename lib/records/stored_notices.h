// The recorder's warnings, as recordings hold them: as kinds and figures, and as the recorder's words for a reader that
// does not know the kind.
#pragma once

#include "base/cursor.h"
#include "base/result.h"

namespace prof {

void encode_notice_words(std::span<const Notice> notices, Encoder& out);
std::vector<Notice> decode_notice_words(Cursor& in);

void encode_notice_values(std::span<const Notice> notices, Encoder& out);
// Gives the notices their kinds and figures, and this prof's words where it has them.
void decode_notice_values(Cursor& in, std::span<Notice> notices);

}  // namespace prof
