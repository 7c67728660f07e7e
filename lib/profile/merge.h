// Adds up Profiles, one at a time, keeping once whatever they have in common: those of several recordings, or the
// slices of top's window, whose locations have no frames yet.
#pragma once

#include <memory>

#include "profile/profile.h"

namespace prof {

class ProfileMerger {
 public:
  ProfileMerger();
  ~ProfileMerger();

  // `part` is of one host, and `file` is what to call it. Gives the merged index of each of its events.
  // Its notices and damage are left to the caller, and its time slices become one.
  std::vector<u32> add(const Profile& part, const std::string& file);

  // Where an address without a name could be taken for one of other code, it is labelled with its build.
  Profile finish() &&;

 private:
  class Tables;
  std::unique_ptr<Tables> tables_;
};

}  // namespace prof
