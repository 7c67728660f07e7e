#include "pipeline/copy_size.h"

namespace prof {

CopySize::CopySize(EventSet& events)
    : events_(events), has_twins_(std::ranges::any_of(events.events(), [&](const OpenEvent& event) {
        const std::optional<size_t> own = event.spec.twin_of;
        return own && event.spec.attr.sample_stack_user != events.events()[*own].spec.attr.sample_stack_user;
      })) {}

void CopySize::learn(const CopyEvidence& evidence) {
  if (!has_twins_) return;
  const std::lock_guard lock(mutex_);
  streak_ = evidence.large_needed ? 0 : streak_ + evidence.small_sufficed;
  const bool small = small_ ? !evidence.large_needed : streak_ >= streak_needed_;
  if (small == small_) return;
  // Each wrong guess cuts a few stacks, so the next takes far more evidence.
  if (!small) streak_needed_ *= 16;
  small_ = small;
  confirmations_due_ = 2;
  events_.use_twins(small_);
}

void CopySize::confirm() {
  const std::lock_guard lock(mutex_);
  if (confirmations_due_ == 0) return;
  --confirmations_due_;
  events_.use_twins(small_);
}

}  // namespace prof
