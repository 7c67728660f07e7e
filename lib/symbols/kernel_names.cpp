#include "symbols/kernel_names.h"

#include <algorithm>

#include "base/file.h"
#include "elf/build_id.h"
#include "symbols/build_id_cache.h"
#include "symbols/image_file.h"
#include "symbols/source_frames.h"
#include "symbols/symbol_table.h"

namespace prof {
namespace {

std::vector<u64> shifted(std::span<const u64> offsets, u64 shift) {
  std::vector<u64> addresses(offsets.begin(), offsets.end());
  for (u64& address : addresses) address += shift;
  return addresses;
}

// The padding before a function never runs. A stack names its last byte when the function's first instruction was
// interrupted, since that address is taken for a return address and has 1 subtracted.
bool ends_padding(const Symbol& symbol, u64 address) {
  return (symbol.name.starts_with("__pfx_") || symbol.name.starts_with("__cfi_")) &&
         address + 1 == symbol.start + symbol.size;
}

// Only the symbols that `belongs` accepts are used.
ImageNames names_in_listing(const Kallsyms& kallsyms, const std::string& path, std::span<const u64> offsets, u64 shift,
                            const auto& belongs) {
  const std::vector<u64> addresses = shifted(offsets, shift);
  Symbols symbols(addresses.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    auto match = kallsyms.find(addresses[i]);
    if (match && ends_padding(match->symbol, addresses[i])) match = kallsyms.find(addresses[i] + 1);
    if (match && belongs(*match)) symbols[i] = match->symbol;
  }
  ImageNames names = to_image_names(offsets, addresses, symbols);
  names.source = path;
  return names;
}

ImageNames from_vmlinux(const NamedElf& vmlinux, const Image& image, std::span<const u64> offsets,
                        const SymbolOptions& options) {
  const auto unnamed = [&](NameProblem problem) { return without_names(offsets.size(), problem, vmlinux.path); };
  const SymbolTable table(vmlinux.file, vmlinux.file.section_of_type(SHT_SYMTAB));
  if (table.empty()) return unnamed(NameProblem::Stripped);
  if (image.anchor_address == 0) return unnamed(NameProblem::KernelRestricted);
  const auto anchor = table.address_of(image.anchor_symbol);
  if (!anchor) return unnamed(NameProblem::FileDiffers);

  const std::vector<u64> addresses = shifted(offsets, *anchor - image.anchor_address);
  Symbols symbols(addresses.size());
  table.look_up(addresses, symbols);
  std::vector<u64> in_code = addresses;
  for (size_t i = 0; i < in_code.size(); ++i) {
    if (!symbols[i] || !ends_padding(*symbols[i], in_code[i])) continue;
    symbols[i].reset();
    ++in_code[i];
  }
  if (in_code != addresses) table.look_up(in_code, symbols);
  ImageNames names = to_image_names(offsets, addresses, symbols);
  names.source = vmlinux.path;
  add_source_frames(vmlinux, vmlinux, in_code, {.inlines = options.inlines, .lines = options.lines}, names);
  return names;
}

}  // namespace

bool KernelNames::is_running_kernel(const Image& image) const {
  const Buffer running = kernel_build_id(options_.roots);
  return image.build_id.empty() || running.empty() ? origin_.same_kernel : same_build_id(image.build_id, running);
}

ImageNames KernelNames::name_kernel(const Image& image, std::span<const u64> offsets, SearchLog* log) const {
  const Buffer& build_id = image.build_id.empty() ? machine_.kernel_build_id : image.build_id;
  if (!options_.vmlinux.empty()) {
    const auto vmlinux = open_elf(options_.vmlinux, build_id);
    if (!vmlinux) return without_names(offsets.size(), vmlinux.error(), options_.vmlinux);
    return from_vmlinux(*vmlinux, image, offsets, options_);
  }
  if (given_kallsyms() || is_running_kernel(image)) {
    ImageNames names = from_kallsyms(image, offsets);
    if (!given_kallsyms() && names.problem != NameProblem::None) {
      if (auto cached = from_cached_kallsyms(image, build_id, offsets)) names = std::move(*cached);
    }
    if (options_.inlines || options_.lines) add_installed_debug_data(image, build_id, offsets, names);
    return names;
  }
  if (const auto vmlinux = find_debug_file(build_id, options_.debug_directory,
                                           {options_.symfs, options_.debuginfod, options_.build_id_caches, log})) {
    return from_vmlinux(*vmlinux, image, offsets, options_);
  }
  if (auto cached = from_cached_kallsyms(image, build_id, offsets)) return std::move(*cached);
  return without_names(offsets.size(), NameProblem::OtherKernel, kallsyms_path());
}

// perf keeps one copy for each kernel, from whichever boot it first saw, so only the kernel's own text can be trusted.
std::optional<ImageNames> KernelNames::from_cached_kallsyms(const Image& image, Bytes build_id,
                                                            std::span<const u64> offsets) const {
  if (image.anchor_address == 0) return std::nullopt;
  for (const std::string& path : cached_paths(options_.build_id_caches, build_id, {"kallsyms"})) {
    Result<std::string> text = open_regular_file(path).and_then([](const Fd& fd) { return read_to_end(fd.get()); });
    if (!text) continue;
    const Kallsyms kallsyms(std::move(*text));
    const auto anchor = kallsyms.address_of(image.anchor_symbol);
    if (!anchor) continue;
    return names_in_listing(kallsyms, path, offsets, *anchor - image.anchor_address,
                            [](const Kallsyms::Match& match) { return match.module.empty(); });
  }
  return std::nullopt;
}

void KernelNames::add_installed_debug_data(const Image& image, Bytes build_id, std::span<const u64> offsets,
                                           ImageNames& names) const {
  // It is not downloaded for this alone: it is hundreds of megabytes.
  const auto vmlinux = find_debug_file(build_id, options_.debug_directory, {options_.symfs});
  if (!vmlinux || image.anchor_address == 0) return;
  const auto anchor =
      SymbolTable(vmlinux->file, vmlinux->file.section_of_type(SHT_SYMTAB)).address_of(image.anchor_symbol);
  if (!anchor) return;
  add_source_frames(*vmlinux, *vmlinux, shifted(offsets, *anchor - image.anchor_address),
                    {.inlines = options_.inlines, .lines = options_.lines}, names);
}

ImageNames KernelNames::from_kallsyms(const Image& image, std::span<const u64> offsets) const {
  const auto unnamed = [&](NameProblem problem) { return without_names(offsets.size(), problem, kallsyms_path()); };
  if (listing().problem != NameProblem::None) return unnamed(listing().problem);
  const Kallsyms& kallsyms = listing().symbols;

  u64 shift = 0;
  if (image.anchor_address != 0) {
    const auto anchor = kallsyms.address_of(image.anchor_symbol);
    if (!anchor) return unnamed(NameProblem::OtherKernel);
    shift = *anchor - image.anchor_address;
  } else if (!given_kallsyms() && !origin_.this_boot) {
    return unnamed(NameProblem::KernelRestricted);  // it was when recorded, so that boot's layout is unknown
  }
  // Modules and BPF programs land somewhere else in every boot.
  const bool same_boot = shift == 0 && (given_kallsyms() || (origin_.same_host && !origin_.earlier_boot));

  return names_in_listing(kallsyms, kallsyms_path(), offsets, shift,
                          [&](const Kallsyms::Match& match) { return same_boot || match.module.empty(); });
}

ImageNames KernelNames::name_module(const Image& image, std::span<const u64> offsets) const {
  const auto unnamed = [&](NameProblem problem) { return without_names(offsets.size(), problem, kallsyms_path()); };
  const std::string name = module_name(image);
  if (!given_kallsyms()) {
    if (!origin_.same_kernel) return unnamed(NameProblem::OtherKernel);
    const Buffer loaded = module_build_id(options_.roots, name);
    if (!image.build_id.empty() && !loaded.empty() && !same_build_id(image.build_id, loaded)) {
      return unnamed(NameProblem::FileDiffers);
    }
  }
  const auto& [kallsyms, modules, problem] = listing();
  if (problem != NameProblem::None) return unnamed(problem);
  const auto module = std::find_if(modules.begin(), modules.end(), [&](const auto& m) { return m.name == name; });
  const auto start = module != modules.end() ? module->start : kallsyms.start_of_module(name);
  if (!start) return unnamed(NameProblem::FileMissing);

  return names_in_listing(kallsyms, kallsyms_path(), offsets, *start, [&](const Kallsyms::Match& match) {
    return match.module == name && match.symbol.start >= *start;
  });
}

}  // namespace prof
