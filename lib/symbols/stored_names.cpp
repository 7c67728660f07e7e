#include "symbols/stored_names.h"

#include <algorithm>
#include <map>

#include "base/packing.h"
#include "symbols/symbol.h"

namespace prof {

void packed_fields(MaybeConst<ImageNames::Function> auto& function, auto&& visit) {
  visit(function.name, function.start, function.size, function.labelled);
}

namespace {

struct StoredImage {
  std::vector<u64> offsets;
  ImageNames names;
};

std::optional<StoredImage> decode_names(Bytes content) {
  Unpacker take{Cursor(content)};
  Cursor& in = take.in;
  StoredImage stored;
  ImageNames& names = stored.names;
  take(names.problem, names.from_debug_data, names.source, names.functions, names.files);
  u64 offset = 0;
  names.first_frame.push_back(0);
  for (size_t left = in.count(); left > 0; --left) {
    stored.offsets.push_back(offset += in.varint());
    for (size_t frames = in.count(); frames > 0; --frames) {
      const u64 function = in.varint();
      const u64 line = in.varint();
      const u64 file = line == 0 ? 0 : in.varint();
      if (function >= names.functions.size() || (line != 0 && file >= names.files.size())) return std::nullopt;
      names.frames.push_back({static_cast<u32>(function), static_cast<u32>(file), static_cast<u32>(line)});
    }
    names.first_frame.push_back(static_cast<u32>(names.frames.size()));
  }
  names.build.unsure = true;
  if (in.remaining() != 0) take(names.build.compiler, names.build.frame_pointers);
  if (in.remaining() != 0) take(names.build.unsure);
  return in.overran() ? std::nullopt : std::optional(std::move(stored));
}

// Picks some offsets' names out of those stored, in the detail asked for.
class Selection {
 public:
  Selection(StoredImage stored, const SymbolOptions& options)
      : stored_(std::move(stored)), options_(options), renumbered_(stored_.names.functions.size()) {}

  // False when the recorder did not store it, which happens if it saw the process's mappings otherwise.
  bool add(u64 offset) {
    const auto found = std::lower_bound(stored_.offsets.begin(), stored_.offsets.end(), offset);
    const bool known = found != stored_.offsets.end() && *found == offset;
    if (known) {
      const auto frames = stored_.names.frames_of(found - stored_.offsets.begin());
      if (options_.inlines) {
        for (const ImageNames::Frame& frame : frames) add_frame(frame.function, frame);
      } else if (!frames.empty()) {
        add_frame(frames.back().function, frames.front());
      }
    }
    chosen_.first_frame.push_back(static_cast<u32>(chosen_.frames.size()));
    return known;
  }

  ImageNames take() && {
    if (options_.lines) chosen_.files = std::move(stored_.names.files);
    chosen_.from_debug_data = stored_.names.from_debug_data;
    if (options_.inlines || !costs_only_detail(stored_.names.problem)) chosen_.problem = stored_.names.problem;
    chosen_.build = stored_.names.build;
    chosen_.source = std::move(stored_.names.source);
    return std::move(chosen_);
  }

 private:
  void add_frame(u32 function, const ImageNames::Frame& place) {
    std::optional<u32>& number = renumbered_[function];
    if (!number) {
      number = static_cast<u32>(chosen_.functions.size());
      chosen_.functions.push_back(std::move(stored_.names.functions[function]));
    }
    chosen_.frames.push_back(options_.lines ? ImageNames::Frame{*number, place.file, place.line}
                                            : ImageNames::Frame{*number});
  }

  StoredImage stored_;
  const SymbolOptions& options_;
  std::vector<std::optional<u32>> renumbered_;
  ImageNames chosen_{.first_frame = {0}};
};

// Offsets with a real name, then offsets with any, then whether there was debug data, and all of it.
std::tuple<size_t, size_t, bool, bool> richness(const ImageNames& names) {
  size_t named = 0;
  size_t grouped = 0;
  for (size_t index = 1; index < names.first_frame.size(); ++index) {
    if (names.first_frame[index] == names.first_frame[index - 1]) continue;
    ++grouped;
    named += !names.functions[names.frames[names.first_frame[index] - 1].function].labelled;
  }
  return {named, grouped, names.from_debug_data, names.from_debug_data && !costs_only_detail(names.problem)};
}

// Offsets that have no name, or only a label, get that of the stored function that they are in. False if some are left
// with neither.
bool add_functions(std::span<const Bytes> parts, std::span<const u64> offsets, ImageNames& names) {
  std::map<u64, ImageNames::Function> by_start;
  for (const Bytes part : parts) {
    std::optional<StoredImage> stored = decode_names(part);
    if (!stored) continue;
    if (names.source.empty()) names.source = stored->names.source;
    names.build = stored->names.build;
    for (ImageNames::Function& function : stored->names.functions) by_start[function.start] = std::move(function);
  }
  const std::vector<u32> first_frame = std::exchange(names.first_frame, {0});
  const std::vector<ImageNames::Frame> frames = std::exchange(names.frames, {});
  std::map<u64, u32> numbers;
  for (u32 number = 0; number < names.functions.size(); ++number) {
    const ImageNames::Function& function = names.functions[number];
    if (function.size != 0 && !function.labelled) numbers[function.start] = number;
  }
  bool all_named = true;
  bool any_label = false;
  for (size_t index = 0; index < offsets.size(); ++index) {
    const auto own = std::span(frames).subspan(first_frame[index], first_frame[index + 1] - first_frame[index]);
    const auto after = by_start.upper_bound(offsets[index]);
    const ImageNames::Function* function = after == by_start.begin() ? nullptr : &std::prev(after)->second;
    if (function != nullptr && offsets[index] - function->start < function->size &&
        (own.empty() || (names.functions[own.back().function].labelled && !function->labelled))) {
      const auto [number, added] = numbers.try_emplace(function->start, names.functions.size());
      if (added) names.functions.push_back(*function);
      names.frames.push_back({number->second});
    } else {
      names.frames.insert(names.frames.end(), own.begin(), own.end());
    }
    const bool named = names.frames.size() > names.first_frame.back();
    all_named &= named;
    any_label |= named && names.functions[names.frames.back().function].labelled;
    names.first_frame.push_back(static_cast<u32>(names.frames.size()));
  }
  if (any_label || (all_named && !costs_only_detail(names.problem)))
    names.problem = any_label ? NameProblem::Stripped : NameProblem::None;
  return all_named;
}

}  // namespace

Buffer encode_functions(const Image& image, ImageNames names) {
  std::erase_if(names.functions, [](const ImageNames::Function& function) { return function.size == 0; });
  return encode_names(
      image, {}, {.functions = std::move(names.functions), .source = std::move(names.source), .build = names.build});
}

ImageNames with_detail(std::span<const u64> offsets, ImageNames names, const SymbolOptions& options) {
  Selection selection({{offsets.begin(), offsets.end()}, std::move(names)}, options);
  for (const u64 offset : offsets) selection.add(offset);
  return std::move(selection).take();
}

Buffer encode_names(const Image& image, std::span<const u64> offsets, const ImageNames& names) {
  Buffer content;
  Encoder out(content);
  Packer{out}(identity_of(image), names.problem, names.from_debug_data, names.source, names.functions, names.files,
              offsets.size());
  for (size_t index = 0; index < offsets.size(); ++index) {
    out.varint(offsets[index] - (index == 0 ? 0 : offsets[index - 1]));
    out.varint(names.frames_of(index).size());
    for (const ImageNames::Frame& frame : names.frames_of(index)) {
      out.varint(frame.function);
      out.varint(frame.line);
      if (frame.line != 0) out.varint(frame.file);
    }
  }
  Packer{out}(names.build.compiler, names.build.frame_pointers, names.build.unsure);
  return content;
}

RecordedNames::RecordedNames(std::span<const Attachment> attachments, const SymbolOptions& options,
                             const Symbolizer& files)
    : options_(options), files_(files) {
  for (const Attachment& attachment : attachments) {
    if (attachment.kind != AttachmentKind::Names && attachment.kind != AttachmentKind::Functions) continue;
    Cursor in(attachment.content);
    const std::string_view identity = in.text();
    (attachment.kind == AttachmentKind::Names ? stored_[identity] : functions_[identity].emplace_back()) = in.rest();
  }
}

ImageNames RecordedNames::name(const Image& image, std::span<const u64> offsets) const {
  const std::string identity = identity_of(image);
  const auto found = stored_.find(identity);
  const auto parts = functions_.find(identity);
  std::optional<StoredImage> stored = found == stored_.end() ? std::nullopt : decode_names(found->second);
  if (!stored && parts == functions_.end()) return files_.name(image, offsets);

  Selection selection(std::move(stored).value_or(StoredImage()), options_);
  bool all_stored = true;
  for (const u64 offset : offsets) all_stored &= selection.add(offset);
  ImageNames names = std::move(selection).take();
  const bool has_gaps = parts != functions_.end() && (!all_stored || names.problem != NameProblem::None) &&
                        !add_functions(parts->second, offsets, names);

  if (options_.held) return names;
  const bool may_gain_detail = image.in_kernel() ? !options_.vmlinux.empty() || !options_.kallsyms.empty()
                                                 : !names.from_debug_data && (options_.inlines || options_.lines);
  const bool may_gain_traits = image.kind == Image::Kind::File && names.build.unsure;
  if (all_stored && names.problem == NameProblem::None && !may_gain_detail && !may_gain_traits) return names;
  ImageNames from_files = files_.name(image, offsets);
  if (has_gaps && names.problem == NameProblem::None) names.problem = from_files.problem;
  // The recorder may know only that it could not have the file. One that is there now tells more.
  const bool was_not_had = names.problem == NameProblem::FileMissing || names.problem == NameProblem::Unreadable;
  if (was_not_had && from_files.problem != NameProblem::None && from_files.problem != NameProblem::FileMissing)
    names.problem = from_files.problem;
  if (from_files.build.unsure && !names.build.unsure) from_files.build = names.build;
  if (!from_files.functions.empty() || from_files.build.compiler != BuildTraits::Compiler::Other)
    names.build = from_files.build;
  return std::move(richness(from_files) > richness(names) ? from_files : names);
}

}  // namespace prof
