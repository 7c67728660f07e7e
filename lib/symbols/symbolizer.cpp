#include "symbols/symbolizer.h"

#include "symbols/elf_names.h"
#include "symbols/image_file.h"
#include "symbols/kernel_names.h"

namespace prof {

struct Symbolizer::State {
  SymbolOptions options;
  RecordedMachine machine;
  Origin origin = compare_with_this_machine(machine, options.roots);
  KernelNames kernel{options, machine, origin};
};

Symbolizer::Symbolizer(SymbolOptions options, RecordedMachine machine)
    : state_(new State{std::move(options), std::move(machine)}) {}

Symbolizer::~Symbolizer() = default;

ImageNames Symbolizer::name(const Image& image, std::span<const u64> offsets) const {
  if (offsets.empty()) return without_names(0, NameProblem::None, {});
  const auto name_in = [&](const OpenedElf& binary) {
    if (!binary) return without_names(offsets.size(), binary.error(), image.path);
    return name_in_elf(*binary, offsets, state_->options.debug_directory);
  };
  switch (image.kind) {
    case Image::Kind::File:
      return name_in(open_mapped_file(image, state_->machine, state_->origin));
    case Image::Kind::Vdso:
      return name_in(open_vdso(image, state_->origin));
    case Image::Kind::Kernel:
      return state_->kernel.name_kernel(image, offsets);
    case Image::Kind::Module:
      return state_->kernel.name_module(image, offsets);
    case Image::Kind::KernelSymbol:
      return to_image_names(offsets, offsets, Symbols(offsets.size(), Symbol{image.path, 0, offsets.back() + 1}));
    case Image::Kind::Anonymous:
      return without_names(offsets.size(), NameProblem::NoJitMap, {});
    case Image::Kind::Unmapped:
      break;
  }
  return without_names(offsets.size(), NameProblem::Unmapped, {});
}

}  // namespace prof
