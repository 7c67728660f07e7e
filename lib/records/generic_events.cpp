#include "records/generic_events.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace prof {
namespace {

// In each table, the index is the kernel's number and the first spelling is the usual one.
using Spellings = std::array<std::string_view, 5>;

constexpr Spellings kHardware[] = {
    {"cpu-cycles", "cycles"},
    {"instructions"},
    {"cache-references"},
    {"cache-misses"},
    {"branch-instructions", "branches"},
    {"branch-misses"},
    {"bus-cycles"},
    {"stalled-cycles-frontend", "idle-cycles-frontend"},
    {"stalled-cycles-backend", "idle-cycles-backend"},
    {"ref-cycles"},
};

constexpr Spellings kSoftware[] = {
    {"cpu-clock"},
    {"task-clock"},
    {"page-faults", "faults"},
    {"context-switches", "cs"},
    {"cpu-migrations", "migrations"},
    {"minor-faults"},
    {"major-faults"},
    {"alignment-faults"},
    {"emulation-faults"},
    {"dummy"},
    {"bpf-output"},
    {"cgroup-switches"},
};

constexpr Spellings kCaches[] = {
    {"L1-dcache", "l1-data", "l1-d", "l1d"},
    {"L1-icache", "l1-instruction", "l1-i", "l1i"},
    {"LLC", "L2"},
    {"dTLB", "d-tlb", "data-tlb"},
    {"iTLB", "i-tlb", "instruction-tlb"},
    {"branch", "branches", "bpu", "btb", "bpc"},
    {"node"},
};

// The second spelling names the accesses.
constexpr Spellings kOperations[] = {
    {"load", "loads", "read"},
    {"store", "stores", "write"},
    {"prefetch", "prefetches", "speculative-read", "speculative-load"},
};

constexpr Spellings kOutcomes[] = {{"refs", "reference", "ops", "access"}, {"misses", "miss"}};

bool cache_has(u64 cache, u64 operation) {
  if (cache == PERF_COUNT_HW_CACHE_L1I) return operation != PERF_COUNT_HW_CACHE_OP_WRITE;
  if (cache == PERF_COUNT_HW_CACHE_ITLB || cache == PERF_COUNT_HW_CACHE_BPU) {
    return operation == PERF_COUNT_HW_CACHE_OP_READ;
  }
  return true;
}

u64 cache_config(u64 cache, u64 operation, u64 outcome) { return cache | operation << 8 | outcome << 16; }

// Removes a leading "-spelling" from `rest`, and gives its index in `table`.
std::optional<u64> take_part(std::string_view& rest, std::span<const Spellings> table) {
  for (size_t index = 0; index < table.size(); ++index) {
    for (const std::string_view word : table[index]) {
      const size_t end = word.size() + 1;
      if (word.empty() || rest.size() < end || (rest.size() > end && rest[end] != '-')) continue;
      if (::strncasecmp(rest.data() + 1, word.data(), word.size()) != 0) continue;
      rest.remove_prefix(end);
      return index;
    }
  }
  return std::nullopt;
}

// CACHE[-OPERATION][-OUTCOME], the last two in either order.
std::optional<u64> parse_cache_event(std::string_view name) {
  const std::string dashed = fmt::format("-{}", name);
  std::string_view rest = dashed;
  const auto cache = take_part(rest, kCaches);
  auto operation = take_part(rest, kOperations);
  const auto outcome = take_part(rest, kOutcomes);
  if (!operation) operation = take_part(rest, kOperations);
  if (!cache || !rest.empty() || !cache_has(*cache, operation.value_or(0))) return std::nullopt;
  return cache_config(*cache, operation.value_or(0), outcome.value_or(0));
}

std::vector<GenericEvent> hardware_and_software() {
  std::vector<GenericEvent> events;
  const auto add = [&](u32 type, std::span<const Spellings> table) {
    for (size_t config = 0; config < table.size(); ++config) {
      events.push_back({std::string(table[config][0]), std::string(table[config][1]), type, config});
    }
  };
  add(PERF_TYPE_HARDWARE, kHardware);
  add(PERF_TYPE_SOFTWARE, kSoftware);
  return events;
}

}  // namespace

std::vector<GenericEvent> list_generic_events() {
  std::vector<GenericEvent> events = hardware_and_software();
  for (size_t cache = 0; cache < std::size(kCaches); ++cache) {
    for (size_t operation = 0; operation < std::size(kOperations); ++operation) {
      if (!cache_has(cache, operation)) continue;
      events.push_back({fmt::format("{}-{}", kCaches[cache][0], kOperations[operation][1]), "", PERF_TYPE_HW_CACHE,
                        cache_config(cache, operation, PERF_COUNT_HW_CACHE_RESULT_ACCESS)});
      events.push_back({fmt::format("{}-{}-misses", kCaches[cache][0], kOperations[operation][0]), "",
                        PERF_TYPE_HW_CACHE, cache_config(cache, operation, PERF_COUNT_HW_CACHE_RESULT_MISS)});
    }
  }
  return events;
}

std::optional<GenericEvent> find_generic_event(std::string_view name) {
  if (name.empty()) return std::nullopt;
  for (GenericEvent& event : hardware_and_software()) {
    if (event.name == name || event.other_name == name) return std::move(event);
  }
  if (const auto config = parse_cache_event(name))
    return GenericEvent{std::string(name), "", PERF_TYPE_HW_CACHE, *config};
  if (const auto config = name[0] == 'r' ? parse_u64(name.substr(1), 16) : std::nullopt) {
    return GenericEvent{std::string(name), "", PERF_TYPE_RAW, *config};
  }
  return std::nullopt;
}

std::string describe_event(const Attr& attr) {
  std::string name = attr.type == PERF_TYPE_RAW ? fmt::format("raw {:#x}", attr.config)
                                                : fmt::format("type {} config {:#x}", attr.type, attr.config);
  for (const GenericEvent& event : list_generic_events()) {
    if (event.type != attr.type || event.config != attr.config) continue;
    // perf calls two hardware events by their short names here.
    const bool short_name = event.other_name == "cycles" || event.other_name == "branches";
    name = short_name ? event.other_name : event.name;
  }
  std::string modifiers;
  if (attr.exclude_kernel != attr.exclude_user) modifiers += attr.exclude_kernel ? 'u' : 'k';
  modifiers.append(attr.precise_ip, 'p');
  return modifiers.empty() ? name : fmt::format("{}:{}", name, modifiers);
}

}  // namespace prof
