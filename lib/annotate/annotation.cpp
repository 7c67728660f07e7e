#include "annotate/annotation.h"

#include <algorithm>
#include <map>

#include "annotate/branch_targets.h"
#include "annotate/source_listing.h"
#include "annotate/source_text.h"
#include "base/units.h"
#include "perfdata/recording.h"
#include "profile/function_names.h"
#include "symbols/demangle.h"
#include "symbols/recorded_machine.h"

namespace prof {
namespace {

constexpr u64 kLargestFunction = u64{4} << 20;

struct SampledOffset {
  LocationId location = 0;
  Weight weight;
};
using SampledOffsets = std::map<u64, SampledOffset>;

SampledOffsets find_sampled_offsets(const Profile& profile, u32 event, FunctionId function) {
  std::vector<bool> inside(profile.locations.size());
  for (LocationId id = 0; id < inside.size(); ++id) inside[id] = profile.function_at(id) == function;
  SampledOffsets sampled;
  for (const Profile::Entry& entry : profile.entries) {
    if (entry.event != event) continue;
    const LocationId id = profile.locations_of(entry.stack).front();
    if (!inside[id]) continue;
    sampled.try_emplace(profile.locations[id].offset, SampledOffset{id}).first->second.weight += entry.weight;
  }
  return sampled;
}

// Gives instructions their lines, each of which is listed once.
class LineList {
 public:
  explicit LineList(std::vector<Annotation::SourceLine>& lines) : lines_(lines) {}

  // For a Profile's frames or ImageNames'.
  template <typename Frame, typename SymbolOf>
  void place(Annotation::Instruction& instruction, std::span<const Frame> frames, std::span<const std::string> files,
             SymbolOf symbol_of) {
    if (frames.empty() || (frames.size() == 1 && frames[0].line == 0)) return;
    const Frame& innermost = frames[0];
    const std::span<const Frame> inlined = frames.first(frames.size() - 1);
    std::vector<u32> key{innermost.line == 0 ? 0 : innermost.file, innermost.line};
    for (const Frame& frame : inlined) key.push_back(frame.function);
    const auto [known, added] = index_.try_emplace(std::move(key), lines_.size());
    if (added) {
      lines_.push_back({innermost.line == 0 ? std::string() : files[innermost.file], innermost.line});
      for (const Frame& frame : inlined) {
        lines_.back().inlined.push_back(demangle(symbol_of(frame.function), Parameters::Omit));
      }
    }
    instruction.source = known->second;
    lines_[known->second].weight += instruction.weight;
  }

 private:
  std::vector<Annotation::SourceLine>& lines_;
  std::map<std::vector<u32>, u32> index_;
};

void list_sampled_offsets(Annotation& annotation, const Profile& profile, const SampledOffsets& sampled) {
  LineList lines(annotation.lines);
  for (const auto& [offset, at] : sampled) {
    annotation.instructions.push_back({.address = offset, .weight = at.weight});
    lines.place(annotation.instructions.back(), profile.frames_of(at.location), profile.source_files,
                [&](FunctionId id) -> const std::string& { return profile.functions[id].symbol; });
  }
}

void place_samples(Annotation& annotation, const SampledOffsets& sampled, u64 bias) {
  u64 inexact = 0;
  for (const auto& [offset, at] : sampled) {
    // The last byte of the kernel's padding is named after the function that follows.
    const u64 address = std::max(offset + bias, annotation.start);
    Annotation::Instruction& holder =
        *std::prev(std::ranges::upper_bound(annotation.instructions, address, {}, &Annotation::Instruction::address));
    holder.weight += at.weight;
    if (holder.address == address) continue;
    holder.inexact = true;
    inexact += at.weight.samples;
  }
  if (inexact != 0) {
    annotation.notices.push_back(
        {fmt::format("{} fell after the first byte of the instructions marked '!'", count_of(inexact, "sample")),
         "the code that ran may differ there: it was patched, has data in it, or jumps over a prefix"});
  }
  const auto undecoded = std::ranges::count(annotation.instructions, "", &Annotation::Instruction::mnemonic);
  if (undecoded != 0) {
    annotation.notices.push_back({fmt::format("{} shown as bytes, which prof's disassembler does not know",
                                              count_of(static_cast<u64>(undecoded), "row")),
                                  "their addresses and shares are right; 'objdump -d' may decode them"});
  }
}

RecordedMachine machine_with_vdso(const Recording& recording) {
  RecordedMachine machine = recorded_machine(recording.metadata(), recording.survey().modified_ns);
  for (const Attachment& attachment : recording.attachments()) {
    if (attachment.kind == AttachmentKind::Vdso) machine.vdso = attachment.content;
  }
  return machine;
}

SymbolOptions with_frames(SymbolOptions options, bool inlines, bool lines) {
  if (!options.kernel_listing) options.kernel_listing = std::make_shared<KernelListing>(options);
  options.inlines = inlines;
  options.lines = lines;
  return options;
}

}  // namespace

struct Annotator::State {
  SymbolOptions options;
  RecordedMachine machine;
  Symbolizer with_lines{options, machine};
  Symbolizer names{with_frames(options, false, false), machine};
  CodeFinder finder{options, machine, names};

  // The recording may have had symbols that the file has not, so the samples count too.
  u64 size_of(Annotation& annotation, const Profile::Function& function, const Image& image,
              const SampledOffsets& sampled) const {
    constexpr u64 kLongestInstruction = 16;
    const u64 reached = sampled.empty() ? 0 : std::max(sampled.rbegin()->first, function.start) - function.start;
    const ImageNames named = names.name(image, {&function.start, 1});
    for (const ImageNames::Function& found : named.functions) {
      if (found.start == function.start && found.size > reached) return found.size;
    }
    annotation.notices.push_back({"nothing says where the function ends, so the listing stops after its last sample"});
    return reached + kLongestInstruction;
  }

  void add_lines(Annotation& annotation, const Image& image, u64 bias) const {
    std::vector<u64> offsets;
    for (const Annotation::Instruction& instruction : annotation.instructions) {
      offsets.push_back(instruction.address - bias);
    }
    const ImageNames named = with_lines.name(image, offsets);
    LineList lines(annotation.lines);
    for (size_t index = 0; index < offsets.size(); ++index) {
      lines.place(annotation.instructions[index], named.frames_of(index), named.files,
                  [&](u32 id) -> const std::string& { return named.functions[id].name; });
    }
  }

  // A failure leaves only notices behind.
  Status add_code(Annotation& annotation, const Profile::Function& function, const Profile::Binary& binary,
                  const SampledOffsets& sampled, const AnnotateOptions& wanted) const {
    const FoundCode found = PROF_TRY(finder.find(binary, function.start));
    const u64 start = function.start + found.bias;
    const u64 size = size_of(annotation, function, binary.image, sampled);
    std::vector<u64> starts;
    for (const auto& [offset, at] : sampled) starts.push_back(offset + found.bias);
    if (size > kLargestFunction) return fail(fmt::format("it is larger than {}", format_size(kLargestFunction)));
    const Buffer bytes = found.read(start, size);
    if (bytes.empty() || found.elf.file.was_rewritten()) {
      return fail(fmt::format("{} does not hold its instructions", found.elf.path),
                  "give --symfs or --vmlinux the file that ran, and not its debug data alone");
    }
    Disassembly code = PROF_TRY(disassemble(bytes, start, found.elf.file.header().e_machine, wanted.syntax, starts));
    name_branch_targets(code, function.symbol, found, binary.image, names);

    annotation.has_code = true;
    annotation.path = found.elf.path;
    annotation.start = start;
    annotation.instructions = std::move(code.instructions);
    if (binary.image.in_kernel() && !found.running) {
      annotation.notices.push_back({"this is the kernel as built: it patches some calls, jumps and nops as it runs"});
    }
    place_samples(annotation, sampled, found.bias);
    add_lines(annotation, binary.image, found.bias);
    if (wanted.source_text) add_source_text(annotation, found.elf, machine.ended_by_ns, wanted);
    return {};
  }
};

Annotator::Annotator(const SymbolOptions& symbols, RecordedMachine machine)
    : state_(new State{with_frames(symbols, symbols.inlines, true), std::move(machine)}) {}

Annotator::Annotator(const SymbolOptions& symbols, const Recording& recording)
    : Annotator(symbols, machine_with_vdso(recording)) {}

Annotator::~Annotator() = default;

Annotation Annotator::annotate(const Profile& profile, u32 event, FunctionId function,
                               const AnnotateOptions& options) const {
  const Profile::Function& chosen = profile.functions[function];
  const Profile::Binary& binary = profile.images[chosen.image];
  if (chosen.source) return list_source_function(profile, event, function, {state_->options, state_->machine, options});
  const SampledOffsets sampled = find_sampled_offsets(profile, event, function);
  Annotation annotation{.name = full_name_of(chosen), .binary = binary.name, .start = chosen.start};
  for (const auto& [offset, at] : sampled) annotation.weight += at.weight;
  if (const Status added = state_->add_code(annotation, chosen, binary, sampled, options); !added) {
    annotation.notices = {
        {fmt::format("no code for {}: {}", annotation.name, added.error().message), added.error().remedy}};
    list_sampled_offsets(annotation, profile, sampled);
  }
  if (profile.events[event].traced && !options.trace_kept_addresses) {
    // Each function's count is at its first address, which would pass for a hot instruction.
    for (Annotation::Instruction& instruction : annotation.instructions) instruction.weight = {};
    for (Annotation::SourceLine& line : annotation.lines) line.weight = {};
    annotation.notices.push_back({"this trace was counted by function or line, so its instructions have no shares",
                                  "'prof annotate' counts each instruction"});
  }
  return annotation;
}

}  // namespace prof
