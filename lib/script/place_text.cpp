#include "script/place_text.h"

#include "base/parallel.h"
#include "base/text.h"
#include "script/columns.h"
#include "symbols/demangle.h"

namespace prof {
namespace {

constexpr size_t kAddressWidth = 16;

// Tools tell generated code by the name of perf's map file.
std::string binary_label(const Image& image) {
  if (image.is_jit()) return fmt::format("/tmp/perf-{}.map", image.pid);
  if (image.kind == Image::Kind::Vdso) return "[vdso]";
  return image.kind == Image::Kind::Unmapped ? short_name(image) : image.path;
}

}  // namespace

PlaceText::PlaceText(const SampleIndex& index, const ImageTable& images, const ScriptOptions& options)
    : index_(index),
      profile_(index.profile()),
      images_(images),
      functions_(profile_.functions.size() + 1),
      starts_(functions_.size()),
      unnamed_{static_cast<FunctionId>(profile_.functions.size())} {
  parallel_for(profile_.functions.size(), [&](size_t id) {
    const Profile::Function& function = profile_.functions[id];
    if (function.labelled) return;
    functions_[id] =
        printable(options.demangle && !function.source ? demangle(function.symbol, Parameters::Omit) : function.symbol);
    starts_[id] = function.start;
  });
  for (ImageId id = 0; id < images.size(); ++id) binaries_.push_back(printable(binary_label(images[id])));
  for (const std::string& path : profile_.source_files) {
    source_files_.push_back(printable(options.full_source_paths ? path : base_name(path)));
  }
}

std::span<const Profile::Frame> PlaceText::frames_at(Place place) const {
  const std::optional<LocationId> location = index_.find(place);
  return location ? profile_.frames_of(*location) : std::span(&unnamed_, 1);
}

Place PlaceText::settle(Place place, const TaskState& task) const {
  const AddressSpace& kernel = task.kernel->space;
  const bool guessed = place.image == ImageTable::kKernel && !kernel.empty() && kernel.find(place.offset) == nullptr;
  return guessed && functions_[frames_at(place).back().function].empty() ? Place{ImageTable::kUnmapped, place.offset}
                                                                         : place;
}

// A function of a language has lines in place of instructions.
u64 PlaceText::offset_in(FunctionId function, Place place) const {
  const bool by_line = images_[place.image].kind == Image::Kind::Source;
  return by_line ? SourceAddress::from_offset(place.offset).line : place.offset - starts_[function];
}

void PlaceText::append_function(FunctionId function, std::optional<u64> offset, std::string& out) const {
  if (functions_[function].empty()) {
    out += "[unknown]";
    return;
  }
  out += functions_[function];
  if (offset) append_digits<16>(out += "+0x", *offset);
}

void PlaceText::append_symbol(Place place, bool with_offset, std::string& out) const {
  const FunctionId function = frames_at(place).back().function;
  append_function(function, with_offset ? std::optional(offset_in(function, place)) : std::nullopt, out);
}

void PlaceText::append_binary(Place place, std::string& out) const { ((out += '(') += binaries_[place.image]) += ')'; }

void PlaceText::append_names(Place place, FieldSet fields, std::string& out) const {
  if (fields.has(ScriptField::Sym)) append_symbol(place, fields.has(ScriptField::Symoff), out += ' ');
  if (fields.has(ScriptField::Dso)) append_binary(place, out += ' ');
}

void PlaceText::append_source_line(const Profile::Frame& frame, Place place, u64 address, std::string& out) const {
  if (frame.line != 0) {
    out += fmt::format("\n  {}:{}", source_files_[frame.file], frame.line);
  } else if (place.image != ImageTable::kUnmapped) {
    out += fmt::format("\n  {}[{:x}]", printable(short_name(images_[place.image])), address);
  }
}

std::string PlaceText::stack_lines(const ChainFrame& frame, Place place, const EventLayout& layout) const {
  // A return address is looked up a byte earlier, in its call, and `place` is that byte's.
  const bool past_call = frame.is_return && !(layout.at_calls && frame.space == ChainFrame::Space::User);
  const Image::Kind kind = images_[place.image].kind;
  const bool in_file = kind == Image::Kind::File || kind == Image::Kind::Vdso;
  const u64 address = (in_file ? place.offset : frame.address - frame.is_return) + past_call;
  const std::span<const Profile::Frame> frames = frames_at(place);
  std::optional<u64> offset;
  if (layout.fields.has(ScriptField::Symoff)) offset = offset_in(frames.back().function, place) + past_call;
  const bool with_lines = layout.fields.has(ScriptField::Srcline);

  std::string out;
  for (const Profile::Frame& shown : layout.inlines ? frames : frames.last(1)) {
    const bool inlined = &shown != &frames.back();
    append_digits<16>(out += '\t', address, kAddressWidth);
    if (layout.fields.has(ScriptField::Sym)) append_function(shown.function, offset, out += ' ');
    if (layout.fields.has(ScriptField::Dso) && !inlined) append_binary(place, out += ' ');
    if (with_lines) append_source_line(layout.inlines ? shown : frames.front(), place, address, out);
    out += inlined ? " (inlined)\n" : "\n";
  }
  return out;
}

std::string PlaceText::sampled_address(const ChainFrame& frame, Place place, FieldSet fields) const {
  std::string out = " ";
  append_digits<16>(out, frame.address, kAddressWidth);
  append_names(place, fields, out);
  if (fields.has(ScriptField::Srcline)) append_source_line(place, out);
  return out;
}

void PlaceText::append_source_line(Place place, std::string& out) const {
  append_source_line(frames_at(place).front(), place, place.offset, out);
}

}  // namespace prof
