// What only a script's text tells: V8 finds its lines on demand, and does not note which class a method is in.
#pragma once

#include <string>
#include <vector>

#include "base/types.h"

namespace prof::v8 {

// Positions count UTF-16 units, as V8's do.
class Outline {
 public:
  static constexpr char kLineSeparator = '\x01';  // U+2028 and U+2029
  static constexpr char kWideLetter = '\x7f';     // whatever else is not ASCII

  Outline() = default;
  // One byte for each unit.
  explicit Outline(std::string_view text);

  // From 1; 0 if the text was not to be had.
  u32 line_of(u32 position) const;
  // Where the name of the class is in the text, for the function whose parameters begin at `position`.
  struct Span {
    u32 start = 0;
    u32 size = 0;
  };
  Span class_of(u32 position) const;

  size_t bytes() const { return line_starts_.size() * sizeof(u32) + members_.size() * sizeof(Member); }

 private:
  struct Member {
    u32 position;
    Span class_name;
  };
  class Scanner;

  std::vector<u32> line_starts_;
  std::vector<Member> members_;
};

}  // namespace prof::v8
