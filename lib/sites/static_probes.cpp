#include "sites/static_probes.h"

#include <algorithm>

#include "base/cursor.h"
#include "base/text.h"
#include "sites/function_name.h"
#include "sites/instruction.h"

namespace prof::sites {
namespace {

constexpr u32 kProbeNote = 3;

bool holds_no_op(const SiteFile& file, u64 address) {
  constexpr u64 kLongestNoOp = 10;
  const bool is_x86 = file.elf().header().e_machine != EM_AARCH64;
  Buffer code = file.read(address, kLongestNoOp);
  if (code.empty()) code = file.read(address, is_x86 ? 1 : 4);
  const std::optional<Instruction> instruction = Instruction::decode(is_x86, code, address);
  return instruction && instruction->step.flow == Flow::Padding;
}

// DTrace's scripts write a dash for the two underscores of a C name.
std::string with_dashes(std::string_view name) {
  std::string text(name);
  for (size_t at = text.find("__"); at != std::string::npos; at = text.find("__", at)) text.replace(at, 2, "-");
  return text;
}

Failure no_such_probe(std::string_view request, std::string_view name, std::span<const StaticProbe> all,
                      std::string_view place) {
  constexpr size_t kMostShown = 8;
  const std::string message = fmt::format("there is no static probe {} in {}", for_pasting(request), place);
  if (all.empty()) return fail(message, "there are no static probes there at all; a program must be built with them");
  std::set<std::string> near;
  for (const StaticProbe& probe : all) {
    const std::string dashed = with_dashes(probe.name);
    const std::string wanted = with_dashes(name);
    if (near.size() < kMostShown && (dashed.find(wanted) != std::string::npos || nearest_name(wanted, {&dashed, 1})))
      near.insert(for_pasting(probe.provider + ":" + probe.name));
  }
  if (near.empty()) return fail(message, "'prof list FILE usdt' and 'prof list -p PID usdt' show those that there are");
  return fail(message, "the nearest are:\n  " + join(std::vector(near.begin(), near.end()), "\n  "));
}

}  // namespace

std::vector<StaticProbe> read_static_probes(const SiteFile& file) {
  const ElfFile& elf = file.elf();
  if (!elf.is_native_order()) return {};
  const ElfFile::Section* base = elf.section_named(".stapsdt.base");
  std::map<std::pair<std::string_view, std::string_view>, std::map<u64, Site>> found;
  for (Cursor notes(elf.bytes(elf.section_named(".note.stapsdt"))); notes.remaining() > 0 && !notes.overran();) {
    const auto header = notes.read<Elf64_Nhdr>();
    const std::string_view owner = notes.padded_text(round_up(header.n_namesz, 4));
    Cursor in(notes.bytes(round_up(header.n_descsz, 4)));
    const auto word = [&]() -> u64 { return elf.is_wide() ? in.u64() : in.u32(); };
    const u64 noted_address = word();
    const u64 noted_base = word();
    const u64 semaphore = word();
    const std::string_view provider = in.c_string();
    const std::string_view name = in.c_string();
    // The note is as the linker wrote it, though the file may have been moved since, as prelink does.
    const u64 shift = base != nullptr && noted_base != 0 ? base->header.sh_addr - noted_base : 0;
    const u64 address = noted_address + shift;
    if (header.n_type != kProbeNote || owner != "stapsdt" || in.overran() || !holds_no_op(file, address)) continue;
    // The kernel adds to the semaphore, so it must be where the program's data is.
    const std::optional<u64> counter = semaphore == 0 ? 0 : file.offset_of(semaphore + shift, PF_W);
    if (!counter) continue;
    Site site = file.site_at(address);
    site.semaphore_offset = *counter;
    found[{provider, name}].emplace(address, std::move(site));
  }
  std::vector<StaticProbe> probes;
  for (const auto& [names, sites] : found) {
    probes.push_back({std::string(names.first), std::string(names.second)});
    for (const auto& [address, site] : sites) probes.back().sites.push_back(site);
  }
  return probes;
}

Result<StaticProbe> search_static_probe(std::string_view request, std::span<SiteFile* const> files,
                                        std::string_view place) {
  const size_t colon = request.find(':');
  const std::string_view provider = colon == std::string_view::npos ? "" : request.substr(0, colon);
  const std::string_view name = request.substr(colon + 1);
  std::vector<StaticProbe> all;
  for (const SiteFile* file : files) std::ranges::move(read_static_probes(*file), std::back_inserter(all));

  std::map<std::string, StaticProbe> matches;
  for (const StaticProbe& probe : all) {
    if (with_dashes(probe.name) != with_dashes(name)) continue;
    if (!provider.empty() && with_dashes(probe.provider) != with_dashes(provider)) continue;
    const auto [known, added] = matches.try_emplace(probe.provider, probe);
    if (!added) known->second.sites.insert(known->second.sites.end(), probe.sites.begin(), probe.sites.end());
  }
  if (matches.empty()) return no_such_probe(request, name, all, place);
  if (matches.size() == 1) return std::move(matches.begin()->second);
  std::string choices = "choose one:";
  for (const auto& [its_provider, probe] : matches) choices += "\n  " + for_pasting(its_provider + ":" + probe.name);
  return fail(fmt::format("several providers have a static probe {}", for_pasting(request)), choices);
}

}  // namespace prof::sites
