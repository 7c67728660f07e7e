// Judges the stacks that the kernel walked by frame pointers, which do not say how they ended.
#pragma once

#include "process/chain.h"
#include "profile/profile.h"

namespace prof {

// What each of a Profile's addresses says about a stack that holds it.
struct LocationTraits {
  bool in_kernel : 1 = false;
  bool unnamed : 1 = false;     // or only labelled
  bool not_code : 1 = false;    // in no mapping, or in data
  bool root : 1 = false;        // in a function with which threads begin
  bool in_runtime : 1 = false;  // in a library that starts programs and threads
};

std::vector<LocationTraits> traits_of_locations(const Profile& profile);

// The part of a stack before its first return address that is not in code.
std::span<const LocationId> credible_part(std::span<const LocationId> stack, std::span<const LocationTraits> traits);

inline bool has_call_chains(const Attr& attr) {
  return (attr.sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER)) != 0 || has_lbr_call_stacks(attr);
}

// Gives each StackEnd::Unchecked stack its end, where that is evident. Those that stop in code without a name, which
// may be a root, stay as they are; so do those of events without call chains.
void judge_walked_stacks(Profile& profile);

}  // namespace prof
