// Addresses as `script` shows them: with perf's form of the function's name, its binary and its source line.
#pragma once

#include "script/sample_index.h"

namespace prof {

// Each name is demangled and escaped once, here. Several threads may use one at once.
class PlaceText {
 public:
  PlaceText(const SampleIndex& index, const ImageTable& images, const ScriptOptions& options);

  // An address outside the kernel's mappings is only the kernel's if it has a name there.
  Place settle(Place place, const TaskState& task) const;

  // A line for the frame of a stack, and one before it for each function that is inlined there.
  std::string stack_lines(const ChainFrame& frame, Place place, const EventLayout& layout) const;
  // The address of a sample that is printed without a stack.
  std::string sampled_address(const ChainFrame& frame, Place place, FieldSet fields) const;

  // " main+0x47 (/bin/app)", or as much of it as `fields` ask for.
  void append_names(Place place, FieldSet fields, std::string& out) const;
  void append_symbol(Place place, bool with_offset, std::string& out) const;
  void append_binary(Place place, std::string& out) const;
  // After a newline.
  void append_source_line(Place place, std::string& out) const;
  // Empty where there is none.
  std::string_view function_name(Place place) const { return functions_[frames_at(place).back().function]; }

 private:
  // Never empty.
  std::span<const Profile::Frame> frames_at(Place place) const;
  u64 offset_in(FunctionId function, Place place) const;
  void append_function(FunctionId function, std::optional<u64> offset, std::string& out) const;
  void append_source_line(const Profile::Frame& frame, Place place, u64 address, std::string& out) const;

  const SampleIndex& index_;
  const Profile& profile_;
  const ImageTable& images_;
  std::vector<std::string> functions_;  // empty for one without a symbol; one more than the profile has
  std::vector<u64> starts_;
  std::vector<std::string> binaries_;  // by their id in `images_`
  std::vector<std::string> source_files_;
  Profile::Frame unnamed_;
};

}  // namespace prof
