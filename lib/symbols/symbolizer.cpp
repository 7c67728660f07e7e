#include "symbols/symbolizer.h"

#include "symbols/elf_names.h"
#include "symbols/image_file.h"
#include "symbols/kernel_names.h"
#include "symbols/source_names.h"

namespace prof {

struct Symbolizer::State {
  SymbolOptions options;
  RecordedMachine machine;
  Origin origin = compare_with_this_machine(machine, options.roots);
  KernelNames kernel{options, machine, origin};

  ImageFiles files{options, machine, origin};

  OpenedElf locate(const Image& image, SearchLog* log) const {
    if (image.kind == Image::Kind::Vdso) return files.open_vdso(image);
    if (!options.held) return files.open(image, log);
    std::optional<NamedElf> held = options.held(image);
    return held ? OpenedElf(std::move(*held)) : tl::unexpected(files.why_not_held(image));
  }

  OpenedElf open(const Image& image, SearchLog* log = nullptr) const {
    OpenedElf binary = locate(image, log);
    if (!binary) return binary;
    // It may have come with this machine's root, guarded.
    DebugSources& sources = binary->sources;
    if (!sources.symfs) sources.symfs = options.symfs;
    sources.debuginfod = options.held ? nullptr : options.debuginfod;
    sources.build_id_caches = options.build_id_caches;
    sources.log = log;
    return binary;
  }

  // For names alone, the debug file in a symfs will do.
  OpenedElf open_for_names(const Image& image, SearchLog* log) const {
    OpenedElf binary = open(image, log);
    if (binary || options.held || !options.symfs || image.kind != Image::Kind::File) return binary;
    std::optional<NamedElf> debug =
        find_lone_debug_file(image.build_id, std::string(without_deleted_mark(image.path)), options.debug_directory,
                             {options.symfs, options.debuginfod, options.build_id_caches, log});
    if (debug) return std::move(*debug);
    return binary;
  }

  // Tells of the search that gave `names`, if some are lacking.
  ImageNames told(ImageNames names, const Image& image, SearchLog& log) const {
    if (!options.tell_search || names.problem == NameProblem::None) return names;
    if (image.in_kernel() || log.empty()) log_place(&log, names.source, names.problem);
    if (!options.debuginfod) log.emplace_back("debuginfod: not asked, as DEBUGINFOD_URLS is not set");
    if (options.symfs) log.emplace_back("paths other than those of build-id caches are under the --symfs directory");
    options.tell_search(image, log);
    return names;
  }
};

Symbolizer::Symbolizer(SymbolOptions options, RecordedMachine machine)
    : state_(new State{std::move(options), std::move(machine)}) {}

Symbolizer::~Symbolizer() = default;

std::optional<NamedElf> Symbolizer::open_binary(const Image& image) const {
  OpenedElf binary = state_->open(image);
  return binary ? std::optional(std::move(*binary)) : std::nullopt;
}

std::optional<NamedElf> Symbolizer::open_debug_file(const NamedElf& binary) const {
  return find_debug_file(binary, state_->options.debug_directory);
}

ImageNames Symbolizer::name(const Image& image, std::span<const u64> offsets) const {
  if (offsets.empty()) return without_names(0, NameProblem::None, {});
  const auto name_in = [&](const OpenedElf& binary) {
    if (!binary) return without_names(offsets.size(), binary.error(), image.path);
    ImageNames names = name_in_elf(
        *binary, offsets,
        {.label = short_name(image),
         .inlines = state_->options.inlines,
         .lines = state_->options.lines,
         .debug_file = [this](const NamedElf& of) { return open_debug_file(of); },
         .alt_file = [this](const NamedElf& of) { return find_alt_debug_file(of, state_->options.debug_directory); }});
    if (binary->file.was_rewritten()) return without_names(offsets.size(), NameProblem::FileDiffers, image.path);
    return names;
  };
  SearchLog places;
  SearchLog* const log = state_->options.tell_search ? &places : nullptr;
  switch (image.kind) {
    case Image::Kind::File:
    case Image::Kind::Vdso:
      return state_->told(name_in(state_->open_for_names(image, log)), image, places);
    case Image::Kind::Kernel:
      return state_->told(state_->kernel.name_kernel(image, offsets, log), image, places);
    case Image::Kind::Module:
      return state_->told(state_->kernel.name_module(image, offsets), image, places);
    case Image::Kind::KernelSymbol:
      return to_image_names(offsets, offsets, Symbols(offsets.size(), Symbol{image.path, 0, offsets.back() + 1}));
    case Image::Kind::Anonymous:
      return without_names(offsets.size(), NameProblem::NoJitMap, {});
    case Image::Kind::Source:
      return name_source_frames(image, offsets, state_->options.source_functions);
    case Image::Kind::Unmapped:
      break;
  }
  return without_names(offsets.size(), NameProblem::Unmapped, {});
}

}  // namespace prof
