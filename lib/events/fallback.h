// Finding the form of an event that this kernel, its PMU and the user's permissions accept.
#pragma once

#include <functional>

#include "events/event_set.h"

namespace prof {

// What opening has learnt of the kernel, so that no later event has to find it out again.
class Fallbacks {
 public:
  // Opens one counter with the attr.
  using Attempt = std::function<Result<Fd>(Attr)>;

  explicit Fallbacks(Roots roots) : roots_(std::move(roots)) {}

  // Takes out what the kernel is known to lack, and lowers what is above its limits.
  void prepare(EventSpec& spec);
  // Opens the event's first counter, changing the event until the kernel takes it. An event that is only marked as
  // unsupported gives no descriptor. An error with an errno is the kernel's refusal, still to be explained.
  Result<Fd> negotiate(OpenEvent& event, const Scope& scope, const Attempt& attempt);
  // From now on, the P modifier starts from this precision.
  void limit_precision(unsigned highest) { highest_precision_ = highest; }
  // Whether `attr` asks for something that the kernel has turned out to lack.
  bool is_outdated(const Attr& attr) const;

  const std::vector<Notice>& notices() const { return notices_; }

 private:
  // True when it took something out.
  Result<bool> drop_refused_features(EventSpec& spec, const Attempt& attempt);
  void note(Notice notice);

  Roots roots_;
  u32 missing_ = 0;  // a bit for each entry of the table of features
  unsigned highest_precision_ = 3;
  std::vector<Notice> notices_;
};

// Makes `spec` sample by the timer instead.
void substitute_cpu_clock(EventSpec& spec);

}  // namespace prof
