// Why a stack is cut or an address has no name, in words, and what to do about it.
#pragma once

#include "profile/profile.h"

namespace prof {

struct Diagnosis {
  std::string_view cause;  // for scripts
  std::string reason;      // follows the binary's name
  std::string remedy;
};

// `binary` is where the stack stops, and `attr` says how stacks were taken. A `plain_walk` is the kernel's, by frame
// pointers alone.
Diagnosis diagnose_cut(StackEnd end, bool plain_walk, const Attr& attr, const Profile::Binary& binary);
Diagnosis diagnose_names(const Profile::Binary& binary);
// The reason stands alone.
Diagnosis diagnose_gap(Language language, GapCause cause);

// This cause comes without its remedy, as finding the process's runtime takes a pass over the Profile.
inline constexpr std::string_view kNoJitMapCause = "no_jit_map";
std::string jit_remedy_for(const Profile& profile, u32 pid);

inline constexpr std::string_view kInlinesMissing = "inlined functions are missing";
// What a binary that has its symbols lacks of its debug data, if anything.
std::optional<Notice> diagnose_debug_data(const Profile::Binary& binary);

}  // namespace prof
