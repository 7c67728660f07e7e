#include "records/stored_notices.h"

namespace prof {
namespace {

constexpr u64 kMostStoredNotices = 65536;

}  // namespace

void encode_notices(std::span<const Notice> notices, Encoder& out) {
  out.varint(notices.size());
  for (const Notice& notice : notices) {
    out.text(notice.message);
    out.text(notice.remedy);
  }
}

std::vector<Notice> decode_notices(Cursor& in) {
  std::vector<Notice> notices;
  for (size_t left = in.count(kMostStoredNotices); left > 0 && !in.overran(); --left) {
    notices.push_back({std::string(in.text()), std::string(in.text())});
  }
  return notices;
}

}  // namespace prof
