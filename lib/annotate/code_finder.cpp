#include "annotate/code_finder.h"

#include <algorithm>

#include "base/file.h"
#include "elf/build_id.h"
#include "quality/remedies.h"
#include "symbols/image_file.h"
#include "symbols/symbol_table.h"

namespace prof {
namespace {

constexpr const char* kVmlinuxRemedy =
    "give --vmlinux the recorded kernel's uncompressed image, or install its debug package";

Result<FoundCode> place_vmlinux(NamedElf vmlinux, const Image& image) {
  if (image.anchor_address == 0) {
    return fail("the recording does not say where the kernel was loaded",
                "record as root, with kernel.kptr_restrict below 2");
  }
  const auto anchor =
      SymbolTable(vmlinux.file, vmlinux.file.section_of_type(SHT_SYMTAB)).address_of(image.anchor_symbol);
  if (!anchor) return fail(fmt::format("{} has no symbol {}", vmlinux.path, image.anchor_symbol), kVmlinuxRemedy);
  return FoundCode{std::move(vmlinux), *anchor - image.anchor_address};
}

}  // namespace

Buffer FoundCode::read(u64 address, u64 size) const {
  for (const GElf_Phdr& segment : elf.file.segments()) {
    const u64 skipped = address - segment.p_vaddr;
    if (segment.p_type != PT_LOAD || skipped >= segment.p_filesz || size > segment.p_filesz - skipped) continue;
    // A file of debug data alone may keep the headers of the code that was taken out.
    const auto lacks_it = [&](const ElfFile::Section& section) {
      return section.header.sh_type == SHT_NOBITS && (section.header.sh_flags & SHF_EXECINSTR) != 0 &&
             address - section.header.sh_addr < section.header.sh_size;
    };
    Buffer code(size);
    if (std::ranges::none_of(elf.file.sections(), lacks_it) && elf.file.read(segment.p_offset + skipped, code)) {
      return code;
    }
  }
  return {};
}

Result<FoundCode> CodeFinder::find(const Profile::Binary& binary, u64 offset) const {
  switch (binary.image.kind) {
    case Image::Kind::File:
    case Image::Kind::Vdso:
      return in_file(binary, offset);
    case Image::Kind::Kernel:
      return in_kernel(binary.image);
    case Image::Kind::Module:
      return in_kcore(binary.image);
    case Image::Kind::KernelSymbol:
      return fail("the kernel generated it, and a recording does not keep such code",
                  "while a BPF program is loaded, 'bpftool prog dump jited' shows it");
    case Image::Kind::Source:
    case Image::Kind::Anonymous:
      return fail("it was generated at run time, and a recording does not keep such code",
                  "have the runtime print the code that it compiles");
    case Image::Kind::Unmapped:
      break;
  }
  const Diagnosis why = diagnose_names({binary.image, binary.name, NameProblem::Unmapped});
  return fail(why.reason, why.remedy);
}

Result<FoundCode> CodeFinder::in_file(const Profile::Binary& binary, u64 offset) const {
  std::optional<NamedElf> elf = files_.open_binary(binary.image);
  if (!elf) {
    const Diagnosis why = diagnose_names({binary.image, binary.name, files_.name(binary.image, {&offset, 1}).problem});
    return fail(why.reason, why.remedy);
  }
  const std::optional<u64> address = elf->file.address_of(offset);
  if (!address) return fail(fmt::format("{} has no code there", elf->path), "point --symfs at the file that ran");
  return FoundCode{std::move(*elf), *address - offset};
}

// Memory comes before an installed vmlinux, because the kernel patches its own code.
Result<FoundCode> CodeFinder::in_kernel(const Image& image) const {
  const Buffer& build_id = image.build_id.empty() ? machine_.kernel_build_id : image.build_id;
  if (!options_.vmlinux.empty()) {
    OpenedElf given = open_elf(options_.vmlinux, build_id);
    if (given) return place_vmlinux(std::move(*given), image);
    const bool differs = given.error() == NameProblem::FileDiffers;
    return fail(options_.vmlinux + (differs ? " is not the kernel that ran" : " cannot be read as an ELF file"),
                kVmlinuxRemedy);
  }
  Result<FoundCode> running = in_kcore(image);
  if (running) return running;
  std::optional<NamedElf> installed = find_debug_file(build_id, options_.debug_directory,
                                                      {options_.symfs, options_.debuginfod, options_.build_id_caches});
  if (installed) return place_vmlinux(std::move(*installed), image);
  return fail("no vmlinux was found, and " + running.error().message, kVmlinuxRemedy);
}

Result<FoundCode> CodeFinder::in_kcore(const Image& image) const {
  const char* const remedy = "annotate as root on the recorded machine, before it restarts";
  const std::string path = options_.roots.proc + "/kcore";
  const auto other_boot = [&] {
    return fail(fmt::format("{} is not known to be of the boot that was recorded", path), remedy);
  };
  const Origin origin = compare_with_this_machine(machine_, options_.roots);
  // A caller that holds files is recording now.
  if (!origin.same_kernel || !(origin.this_boot || options_.held)) return other_boot();
  Result<ElfFile> core = open_file(path).and_then(ElfFile::from_descriptor);
  if (!core) return fail(core.error().message, remedy);

  const KernelListing::Contents& listing = options_.kernel_listing->read();
  if (listing.problem != NameProblem::None) return fail("the kernel hides its addresses from this user", remedy);
  u64 bias = 0;
  if (image.kind == Image::Kind::Module) {
    const std::string name = module_name(image);
    const auto module = std::ranges::find(listing.modules, name, &KernelModule::name);
    const Buffer loaded = module_build_id(options_.roots, name);
    if (module == listing.modules.end() ||
        (!image.build_id.empty() && !loaded.empty() && !same_build_id(image.build_id, loaded))) {
      return fail("the module that ran is no longer loaded", "load it again");
    }
    bias = module->start;
  } else if (image.anchor_address != 0 && listing.symbols.address_of(image.anchor_symbol) != image.anchor_address) {
    return other_boot();
  }
  return FoundCode{{std::move(*core), path}, bias, true};
}

}  // namespace prof
