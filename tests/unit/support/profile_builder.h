// Makes Profiles by hand.
#pragma once

#include <map>

#include "profile/profile.h"

namespace prof {

struct SampleOrigin {
  std::string comm = "app";
  u32 pid = 1;
  u32 tid = 1;
  u32 event = 0;
  u32 cpu = kNoCpu;
  std::string cgroup;
};

class ProfileBuilder {
 public:
  static constexpr u64 kPeriod = 10;  // of each sample

  ProfileBuilder() { profile.cgroups.emplace_back(); }

  // `stack` is "leaf caller root". A frame is "symbol", "symbol@dso", or "inner+outer" where one is inlined in the
  // other. The dso "k" is the kernel, and a symbol such as "0x10" is an unnamed address.
  ProfileBuilder& add(std::string_view stack, u64 samples, const SampleOrigin& origin = {});

  Profile profile;

 private:
  ImageId image(std::string_view name);
  LocationId location(std::string_view text);

  std::map<std::string, LocationId, std::less<>> locations_;
};

}  // namespace prof
