// How a call chain holds the frames of Python, Java and JavaScript, which have no address of their own.
//
// Each gets a word that no processor takes for an address. It stands for a function and a line in its language's image,
// which the recording names like any other. The runtime's own frames stay in the chain, so that other tools see the
// samples as the kernel took them, and the word says how many of the frames just before it a reader should hide.
#pragma once

#include <string_view>

#include "base/types.h"

namespace prof {

// Recordings store the numbers, here and below.
enum class Language : u8 {
  Python = 0,
  Java = 1,
  JavaScript = 2,
  // Not a language: the frame that stands where a language's frames could not be had. See gap_address().
  Gap = 7,
};
inline constexpr size_t kLanguageSlots = 8;

enum class GapCause : u8 {
  UnknownVersion = 1,
  UnsupportedBuild = 2,  // such as a Python without the GIL
  NoPermission = 3,      // to read the process's memory
  FailedCheck = 4,       // what was read did not fit together
  ReadTooLate = 5,       // the thread had run on, or the process had gone
};

struct SourceAddress {
  static constexpr int kLineBits = 18;
  static constexpr int kFunctionBits = 22;
  static constexpr u32 kMostHidden = 31;
  static constexpr u64 kTag = 0x7f1d;

  Language language = Language::Python;
  u32 function = 0;  // 0 is no frame at all, and only hides
  u32 line = 0;      // 0 is unknown
  u32 hidden = 0;

  static bool is_one(u64 word) { return word >> 48 == kTag; }
  static SourceAddress from_offset(u64 offset) {
    return {{},
            static_cast<u32>(offset >> kLineBits) & ((1U << kFunctionBits) - 1),
            static_cast<u32>(offset) & ((1U << kLineBits) - 1)};
  }
  static SourceAddress from_word(u64 word) {
    const SourceAddress place = from_offset(word);
    return {static_cast<Language>(word >> 45 & 7), place.function, place.line,
            static_cast<u32>(word >> 40) & kMostHidden};
  }

  // In its language's image. A function's lines are next to each other there, as its instructions would be.
  u64 offset() const { return u64{function} << kLineBits | (line >> kLineBits == 0 ? line : 0); }
  u64 word() const { return kTag << 48 | u64{static_cast<u8>(language)} << 45 | u64{hidden} << 40 | offset(); }
};

inline SourceAddress gap_address(Language language, GapCause cause) {
  return {Language::Gap, static_cast<u32>(language) + 1, static_cast<u32>(cause)};
}

// "Python"; empty for one that this prof does not know.
inline std::string_view name_of(Language language) {
  constexpr std::string_view kNames[kLanguageSlots] = {"Python", "Java", "JavaScript"};
  return kNames[static_cast<size_t>(language) % kLanguageSlots];
}

}  // namespace prof
