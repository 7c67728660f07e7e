#include "host/pmu.h"

#include <algorithm>
#include <bit>

#include "base/file.h"
#include "base/text.h"

namespace prof {
namespace {

std::string devices_directory(const Roots& roots) { return roots.sys + "/bus/event_source/devices"; }

std::vector<std::string> names_in(const std::string& directory) {
  return list_directory(directory).value_or(std::vector<std::string>());
}

std::optional<Pmu> read_pmu(const Roots& roots, const std::string& name) {
  std::string directory = devices_directory(roots) + "/" + name;
  const auto type = read_integer(directory + "/type");
  if (!type) return std::nullopt;
  return Pmu{name, static_cast<u32>(*type), std::move(directory)};
}

std::optional<CpuList> read_cpus(const std::string& path) {
  const auto text = read_line(path);
  if (!text) return std::nullopt;
  return parse_cpu_list(*text).value_or(CpuList());
}

}  // namespace

std::vector<Pmu> list_pmus(const Roots& roots) {
  std::vector<Pmu> pmus;
  for (const std::string& name : names_in(devices_directory(roots))) {
    if (auto pmu = read_pmu(roots, name)) pmus.push_back(std::move(*pmu));
  }
  return pmus;
}

std::vector<Pmu> list_core_pmus(const Roots& roots) {
  // A server has hundreds of uncore PMUs, and this spares reading them.
  if (auto uniform = read_pmu(roots, "cpu")) return {std::move(*uniform)};
  std::vector<Pmu> pmus;
  for (const std::string& name : names_in(devices_directory(roots))) {
    if (!core_cpus({.directory = devices_directory(roots) + "/" + name})) continue;
    if (auto pmu = read_pmu(roots, name)) pmus.push_back(std::move(*pmu));
  }
  // The kernel registers cpu_core ahead of cpu_atom, and perf shows them in that order.
  std::sort(pmus.begin(), pmus.end(), [](const Pmu& a, const Pmu& b) { return a.type < b.type; });
  return pmus;
}

std::optional<CpuList> core_cpus(const Pmu& pmu) { return read_cpus(pmu.directory + "/cpus"); }
std::optional<CpuList> uncore_cpus(const Pmu& pmu) { return read_cpus(pmu.directory + "/cpumask"); }
bool has_address_filters(const Pmu& pmu) { return read_integer(pmu.directory + "/nr_addr_filters").value_or(0) > 0; }

u64 PmuField::greatest() const { return mask == 0 ? 0 : ~u64{0} >> (64 - std::popcount(mask)); }

u64 PmuField::spread(u64 value) const {
  u64 bits = 0;
  for (u64 left = mask; left != 0; left &= left - 1, value >>= 1) bits |= (value & 1) << std::countr_zero(left);
  return bits;
}

std::optional<PmuField> parse_pmu_field(std::string_view text) {
  constexpr std::string_view kWord = "config";
  const std::vector<std::string_view> parts = split(text, ':');
  if (parts.size() != 2 || !parts[0].starts_with(kWord)) return std::nullopt;
  const auto word = parts[0] == kWord ? 0 : parse_u64(parts[0].substr(kWord.size()));
  const Result<CpuList> bits = parse_cpu_list(parts[1]);  // the same notation
  if (!word || *word > 9 || !bits || bits->empty() || bits->back() > 63) return std::nullopt;
  PmuField field{.word = static_cast<unsigned>(*word)};
  for (const int bit : *bits) field.mask |= u64{1} << bit;
  return field;
}

std::vector<std::string> list_pmu_fields(const Pmu& pmu) { return names_in(pmu.directory + "/format"); }

Result<PmuField> read_pmu_field(const Pmu& pmu, const std::string& name) {
  const std::string path = pmu.directory + "/format/" + name;
  const std::string text = PROF_TRY(read_file(path));
  if (const auto field = parse_pmu_field(trim(text))) return *field;
  return fail(fmt::format("{} holds '{}', which is not a bit field", path, trim(text)), "give the bits with config=");
}

std::vector<std::string> list_pmu_aliases(const Pmu& pmu) {
  std::vector<std::string> names = names_in(pmu.directory + "/events");
  std::erase_if(names, [](const std::string& name) {
    return name.ends_with(".scale") || name.ends_with(".unit") || name.ends_with(".per-pkg") ||
           name.ends_with(".snapshot");
  });
  return names;
}

Result<PmuAlias> read_pmu_alias(const Pmu& pmu, const std::string& name) {
  const std::string path = pmu.directory + "/events/" + name;
  const std::string terms = PROF_TRY(read_file(path));
  const auto scale = parse_double(read_line(path + ".scale").value_or("1"));
  if (!scale) return fail(fmt::format("{}.scale does not hold a number", path));
  return PmuAlias{std::string(trim(terms)), *scale, read_line(path + ".unit").value_or("")};
}

}  // namespace prof
