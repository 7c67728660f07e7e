// Adds up Profiles, one at a time, keeping once whatever they have in common: those of several recordings, or the
// slices of top's window, whose locations have no frames yet.
#pragma once

#include <memory>

#include "profile/profile.h"

namespace prof {

struct MergeOptions {
  bool keep_slices = false;  // the parts have the same ones; the caller sets the sum's `times` and `slices`
  // For many parts from one machine. Code with a name is the same wherever it lay and whichever process generated it,
  // so the sum does not grow with the processes that came and went.
  bool by_name = false;
  bool keep_addresses = false;  // even so, those in binaries
};

class ProfileMerger {
 public:
  explicit ProfileMerger(MergeOptions options = {});
  ~ProfileMerger();

  // `file` is what to call `part`. Gives the merged index of each of its events.
  // Its notices and damage are left to the caller.
  std::vector<u32> add(const Profile& part, const std::string& file);

  // Where an address without a name could be taken for one of other code, it is labelled with its build.
  Profile finish() &&;

 private:
  class Tables;
  std::unique_ptr<Tables> tables_;
};

}  // namespace prof
