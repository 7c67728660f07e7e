#include "prof/sampling_flags.h"

#include <absl/strings/ascii.h>

#include <bit>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

namespace prof {
namespace {

constexpr u64 kLargestRate = ~u64{0} >> 1;
constexpr u64 kLargestRingBytes = u64{2} << 30;

std::string in_lower_case(std::string_view text) { return absl::AsciiStrToLower({text.data(), text.size()}); }

// "4000", "4k", "1.5M", and any of them before `unit`. The point is moved in the text, so that nothing is rounded.
Result<u64> parse_rate(std::string_view text, std::string_view unit = {}) {
  std::string digits = in_lower_case(trim(text));
  if (digits.ends_with(unit)) digits.resize(digits.size() - unit.size());
  const size_t prefix = digits.empty() ? std::string::npos : std::string_view("kmg").find(digits.back());
  const size_t zeros = prefix == std::string::npos ? 0 : 3 * (prefix + 1);
  if (zeros != 0) digits.pop_back();
  const size_t point = std::min(digits.find('.'), digits.size());
  digits.erase(point, 1);
  const bool whole = digits.find_first_not_of('0', point + zeros) == std::string::npos;
  digits.resize(point + zeros, '0');
  if (const auto rate = parse_u64(digits); whole && rate && *rate >= 1 && *rate <= kLargestRate) return *rate;
  return fail(fmt::format("'{}' is not a whole number from 1 to {}", text, kLargestRate),
              "write it like 4000, 4k or 1.5M");
}

Result<u64> parse_frequency(std::string_view text) {
  if (in_lower_case(text) != "max") return parse_rate(text, "hz");
  const auto most = read_integer(Roots().proc + "/sys/kernel/perf_event_max_sample_rate");
  if (!most) return fail("the kernel does not say what its highest rate is", "give a number");
  return static_cast<u64>(*most);
}

// Pages too, as in perf; but it is not rounded, since it decides how much a snapshot holds.
Result<u64> parse_aux_size(std::string_view text) {
  const bool in_pages = !text.empty() && std::isdigit(static_cast<u8>(text.back()));
  const u64 unit = in_pages ? page_size() : 1;
  const u64 least = page_size() / unit;
  const u64 most = kLargestRingBytes / unit;
  const u64 value = in_pages ? PROF_TRY(parse_count(text, 0, kLargestRate)) : PROF_TRY(parse_size(text));
  if (std::has_single_bit(value) && value >= least && value <= most) return value * unit;
  const u64 below = std::bit_floor(std::clamp(value, least, most));
  const u64 above = std::bit_ceil(std::clamp(value, least, most));
  const auto show = [&](u64 valid) {
    const u64 kib = valid * unit >> 10;
    const std::string size = kib < 1024 ? fmt::format("{}K", kib) : fmt::format("{}M", kib >> 10);
    return in_pages ? fmt::format("{} ({})", valid, size) : fmt::format("{} ({} bytes)", size, valid);
  };
  return fail(fmt::format("the AUX buffer cannot be {}: it takes a power of two from {} bytes to {}",
                          in_pages ? count_of(value, "page") : fmt::format("{} ({} bytes)", text, value), page_size(),
                          format_size(kLargestRingBytes)),
              below == above ? "the nearest is " + show(below)
                             : fmt::format("the nearest are {} and {}", show(below), show(above)));
}

Status parse_buffer_sizes(std::string_view text, SamplingOptions& options) {
  const size_t comma = text.find(',');
  if (comma != 0) options.ring_pages = PROF_TRY(parse_ring_pages(text.substr(0, comma)));
  if (comma != std::string_view::npos) options.aux_bytes = PROF_TRY(parse_aux_size(text.substr(comma + 1)));
  return {};
}

// perf's "e" asks for a snapshot at exit, which prof always takes.
Status parse_snapshot(std::string_view text, SamplingOptions& options) {
  options.snapshot = true;
  if (text.starts_with('e')) text.remove_prefix(1);
  if (text.empty()) return {};
  options.snapshot_bytes = PROF_TRY(parse_size(text));
  if (options.snapshot_bytes > 0U && options.snapshot_bytes <= kLargestRingBytes) return {};
  return fail(fmt::format("'{}' is not between one byte and {}", text, format_size(kLargestRingBytes)));
}

Result<clockid_t> parse_clock(std::string_view text) {
  static constexpr std::pair<std::string_view, clockid_t> kClocks[] = {
      {"monotonic", CLOCK_MONOTONIC}, {"mono", CLOCK_MONOTONIC},    {"monotonic_raw", CLOCK_MONOTONIC_RAW},
      {"raw", CLOCK_MONOTONIC_RAW},   {"realtime", CLOCK_REALTIME}, {"real", CLOCK_REALTIME},
      {"boottime", CLOCK_BOOTTIME},   {"boot", CLOCK_BOOTTIME},     {"tai", CLOCK_TAI}};
  std::string name = in_lower_case(text);
  if (name.starts_with("clock_")) name.erase(0, 6);
  for (const auto& [known, clock] : kClocks) {
    if (name == known || name == std::to_string(clock)) return clock;
  }
  return fail(fmt::format("there is no clock '{}'", text),
              "the clocks are monotonic, monotonic_raw, realtime, boottime and tai");
}

// -F and -c each say how often, so one excludes the other.
template <typename Parse>
CommandLine::Handler rate_handler(std::optional<u64>& rate, const std::optional<u64>& other, Parse parse) {
  return [&rate, &other, parse](std::string_view text) -> Status {
    if (other) return fail("-F and -c cannot both be given", "an event can have its own rate: -e cpu-clock/freq=99/");
    rate = PROF_TRY(parse(text));
    return {};
  };
}

}  // namespace

Result<size_t> parse_ring_pages(std::string_view text) {
  const u64 most = kLargestRingBytes / page_size();
  const bool in_pages = !text.empty() && std::isdigit(static_cast<u8>(text.back()));
  const u64 pages =
      in_pages ? PROF_TRY(parse_count(text, 1, most)) : (PROF_TRY(parse_size(text)) - 1) / page_size() + 1;
  if (pages > most)
    return fail(fmt::format("'{}' is not between one page and {}", text, format_size(kLargestRingBytes)));
  return std::bit_ceil(pages);
}

Status parse_stack_mode(std::string_view text, SamplingOptions& options) {
  const size_t comma = text.find(',');
  const std::string_view mode = text.substr(0, comma);
  const std::optional<std::string_view> detail =
      comma == std::string_view::npos ? std::nullopt : std::optional(text.substr(comma + 1));
  options.stack_copy_bytes.reset();
  options.max_stack = 0;
  options.call_graph_asked = true;
  if (mode == "fp") {
    options.call_graph = CallGraph::FramePointer;
    if (detail) options.max_stack = static_cast<u16>(PROF_TRY(parse_count(*detail, 1, 0xffff)));
  } else if (mode == "auto" && !detail) {
    options.call_graph = CallGraph::Auto;
  } else if (mode == "dwarf") {
    options.call_graph = CallGraph::Dwarf;
    if (detail)
      options.stack_copy_bytes = static_cast<u32>(round_up(PROF_TRY(parse_count(*detail, 1, kLargestRecord)), 8));
  } else if ((mode == "none" || mode == "no") && !detail) {
    options.call_graph = CallGraph::None;
  } else {
    return fail(fmt::format("there is no mode '{}'", text), "the modes are auto, dwarf[,SIZE], fp[,DEPTH] and none");
  }
  return {};
}

void declare_rate_flags(CommandLine& line, SamplingOptions& options) {
  line.section("Sampling");
  line.option("-F,--freq", "HZ", fmt::format("samples per second, or 'max' (default {})", options.default_frequency),
              rate_handler(options.frequency, options.period, parse_frequency));
  line.option("-c,--count", "N", "sample every N events",
              rate_handler(options.period, options.frequency, [](std::string_view text) { return parse_rate(text); }));
  line.flag("--per-task", "interrupt no task but the target's, at a cost to each of its switches", options.per_task);
}

void declare_sampling_flags(CommandLine& line, SamplingOptions& options) {
  declare_rate_flags(line, options);
  line.flag("-g", "record call chains (the default, except with IBS)", options.call_graph_asked);
  line.option("--call-graph", "MODE", "auto (the default), dwarf[,SIZE], fp[,DEPTH] or none",
              [&](std::string_view text) { return parse_stack_mode(text, options); });
  line.suggest({"auto", "dwarf", "fp", "none"});
  line.flag("--keep-stacks", "store the raw copies of the stack, as perf does", options.keep_stacks);
  line.option("-m,--mmap-pages", "PAGES[,AUX]",
              "each CPU's ring, in pages or as a size such as 4M; after a comma,\nthe AUX buffer of Intel PT",
              [&](std::string_view text) { return parse_buffer_sizes(text, options); });
  line.optional("-S,--snapshot", "SIZE",
                "keep only the end of an Intel PT trace: at exit, on SIGUSR2 and on a --trigger", false,
                [&](std::optional<std::string_view> text) { return parse_snapshot(text.value_or(""), options); });
  line.option("-k,--clockid", "CLOCK", "the clock of the sample times (default monotonic)", [&](std::string_view text) {
    options.clock_given = true;
    return store_parsed(options.clock, parse_clock)(text);
  });
  line.flag("-d,--data", "record data addresses", options.data_addresses);
  const auto field = [&](std::string_view names, std::string_view help, u64 bit) {
    line.flag(names, help, [&options, bit] { options.extra_fields |= bit; });
  };
  field("--phys-data", "record physical data addresses", PERF_SAMPLE_PHYS_ADDR);
  field("-W,--weight", "record each sample's weight, such as a load's latency", PERF_SAMPLE_WEIGHT);
  field("-R,--raw-samples", "record raw payloads (always on for tracepoints)", PERF_SAMPLE_RAW);
  using Levels = SamplingOptions::Levels;
  line.flag("--all-user", "sample only user code", [&] { options.sampled = Levels::User; });
  line.flag("--all-kernel", "sample only the kernel", [&] { options.sampled = Levels::Kernel; });
  line.flag("--user-callchains", "leave the kernel's frames out of call chains",
            [&] { options.in_chains = Levels::User; });
  line.flag("--kernel-callchains", "leave user frames out of call chains", [&] { options.in_chains = Levels::Kernel; });
  line.flag("--all-cgroups", "record each sample's cgroup", options.all_cgroups);
  line.flag("--switch-events", "record context switches", options.switch_events);

  line.section("Accepted for perf's sake");
  line.flag("-T,-P,--timestamp,--period,--sample-cpu,--sample-identifier,--timestamp-boundary",
            "these are always recorded", [] {});
  line.flag("-N,-B,--no-buildid-cache,--no-buildid,--buildid-mmap,--buildid-all",
            "prof keeps no cache, and identifies every binary", [] {});
  line.flag("--no-bpf-event", "prof stores no BPF programs", [] {});
}

}  // namespace prof
