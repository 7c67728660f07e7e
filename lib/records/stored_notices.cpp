#include "records/stored_notices.h"

#include "base/notice.h"

namespace prof {
namespace {

constexpr u64 kMostStoredNotices = 65536;
constexpr u64 kMostStoredFigures = 16;

}  // namespace

void encode_notice_words(std::span<const Notice> notices, Encoder& out) {
  out.varint(notices.size());
  for (const Notice& notice : notices) {
    out.text(notice.message);
    out.text(notice.remedy);
  }
}

std::vector<Notice> decode_notice_words(Cursor& in) {
  std::vector<Notice> notices;
  for (size_t left = in.count(kMostStoredNotices); left > 0 && !in.overran(); --left) {
    notices.push_back({std::string(in.text()), std::string(in.text())});
  }
  return notices;
}

void encode_notice_values(std::span<const Notice> notices, Encoder& out) {
  for (const Notice& notice : notices) {
    out.varint(static_cast<u64>(notice.kind));
    out.varint(notice.figures.size());
    for (const Figure& figure : notice.figures) {
      out.varint(figure.number);
      out.text(figure.name);
    }
  }
}

void decode_notice_values(Cursor& in, std::span<Notice> notices) {
  for (Notice& notice : notices) {
    const auto kind = static_cast<NoticeKind>(in.varint());
    std::vector<Figure> figures;
    for (size_t left = in.count(kMostStoredFigures); left > 0; --left) {
      Figure& figure = figures.emplace_back(in.varint());
      figure.name = in.text();
    }
    if (in.overran()) return;
    notice = try_make_notice(kind, figures).value_or(Notice{notice.message, notice.remedy, kind, figures});
  }
}

}  // namespace prof
