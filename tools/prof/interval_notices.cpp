#include "prof/interval_notices.h"

#include <algorithm>

#include "base/notice.h"
#include "base/text.h"
#include "base/units.h"
#include "load/selection.h"
#include "symbols/debuginfod.h"

namespace prof {

void IntervalNotices::add(const Recording& recording, const LoadOptions& options, std::vector<Notice> notices,
                          std::span<const Notice> damage) {
  ++files_;
  for (const Notice& notice : damage) {
    if (std::ranges::count(recording.survey().damage, notice) == 0) damage_.push_back(notice);
  }
  if (options.symbols.debuginfod) {
    const std::vector<Notice> downloads = options.symbols.debuginfod->notices();
    notices.insert(notices.begin(), downloads.begin(), downloads.end());
  }
  std::vector<Notice> unmatched;
  for (Notice& notice : notices) {
    if (notice.kind == NoticeKind::FilterItemUnmatched || notice.kind == NoticeKind::FiltersLeaveNothing) {
      unmatched.push_back(std::move(notice));
      continue;
    }
    std::string shape = notice.message;
    std::erase_if(shape, [](char c) { return std::string_view("0123456789.,").find(c) != std::string_view::npos; });
    const auto known = std::ranges::find(warnings_, shape, &Warning::shape);
    if (known != warnings_.end() && files_ > 1) {
      ++known->files;
    } else {
      warnings_.push_back({std::move(shape), recording.path(), std::move(notice), 1});
    }
  }
  keep_common_notices(unmatched_, unmatched);
}

std::vector<Notice> IntervalNotices::all() const {
  std::vector<Notice> notices;
  for (const Warning& warning : warnings_) {
    // That one file has few says nothing of them all.
    if (files_ > 1 && warning.notice.kind == NoticeKind::TooFewSamples) continue;
    Notice& notice = notices.emplace_back(warning.notice);
    if (files_ == 1) continue;
    const std::string more = warning.files == 1 ? "" : ", and likewise " + count_of(warning.files - 1, "other file");
    notice.message = fmt::format("in {}{}: {}", base_name(warning.path), more, notice.message);
  }
  if (unmatched_) notices.insert(notices.end(), unmatched_->begin(), unmatched_->end());
  return notices;
}

std::vector<Notice> IntervalNotices::damage(std::vector<Notice> on_opening) const {
  on_opening.insert(on_opening.end(), damage_.begin(), damage_.end());
  return on_opening;
}

}  // namespace prof
