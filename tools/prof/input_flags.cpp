#include "prof/input_flags.h"

#include <utility>

#include "base/file.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "base/units.h"
#include "host/root_directory.h"
#include "prof/command.h"
#include "profile/thread_states.h"
#include "symbols/build_id_cache.h"
#include "symbols/image_file.h"
#include "symbols/kernel_listing.h"

namespace prof {
namespace {

CommandLine::Handler add_names(std::vector<std::string>& names) {
  return [&names](std::string_view text) -> Status {
    const std::vector<std::string> more = PROF_TRY(parse_name_list(text));
    names.insert(names.end(), more.begin(), more.end());
    return {};
  };
}

CommandLine::Handler add_ids(std::vector<u32>& ids) {
  return [&ids](std::string_view text) -> Status {
    const std::vector<std::string_view> items = split_list(text);
    if (items.empty()) return fail_usage("the list of ids is empty", "if it came from pgrep or pidof, nothing matched");
    for (const std::string_view id : items) ids.push_back(static_cast<u32>(PROF_TRY(parse_count(id, 0, kNoTask))));
    return {};
  };
}

CommandLine::Handler add_paths(ProfileInput& input) {
  return [&input](std::string_view path) -> Status {
    if (!std::exchange(input.path_given, true)) {
      input.path = path;
    } else if (input.merges) {
      input.more_paths.emplace_back(path);
    } else {
      return fail_usage("this command reads one recording", "run it for each; report and export merge several");
    }
    return {};
  };
}

// What it means depends on the other end and on the data, so for now it is only checked.
CommandLine::Handler take_clock_time(std::string& text, bool is_start) {
  return [&text, is_start](std::string_view typed) -> Status {
    if (trim(typed).empty()) return fail_usage("the time is empty");
    PROF_TRY(parse_clock_range(is_start ? typed : "", is_start ? "" : typed, clock_ns(CLOCK_REALTIME)));
    text = typed;
    return {};
  };
}

Result<CpuList> parse_some_cpus(std::string_view text) {
  if (split_list(text).empty()) return fail_usage("the list has no CPUs");
  return parse_cpu_list(text);
}

// It is read only here, as it may be a pipe.
Status take_kallsyms(std::string_view path, SymbolOptions& symbols) {
  symbols.kallsyms = path;
  if (path.empty()) return fail("the path is empty");
  symbols.kernel_listing = std::make_shared<KernelListing>(symbols);
  return symbols.kernel_listing->check();
}

Status take_vmlinux(std::string_view path, SymbolOptions& symbols) {
  symbols.vmlinux = path;
  PROF_TRY(open_file(symbols.vmlinux, O_RDONLY | O_NONBLOCK));
  if (open_elf(symbols.vmlinux, {})) return {};
  return fail(fmt::format("{} is not an ELF file", path),
              "give the uncompressed vmlinux of the kernel's build or debug package, not a vmlinuz or bzImage");
}

}  // namespace

void declare_recording_flags(CommandLine& line, ProfileInput& input) {
  if (input.merges) line.operands_among_flags("[-i FILE...]");
  line.section("Input");
  line.option("-i,--input", "FILE",
              fmt::format("the recording, or the folder of prof agent (default perf.data; - is standard input){}",
                          input.merges ? ";\nseveral are merged" : ""),
              add_paths(input));
  line.option("--since", "TIME", "only from this time on, as in 03:15, '2026-12-31 03:15' or '10m ago'",
              take_clock_time(input.since_text, true));
  line.option("--until", "TIME", "only before this time", take_clock_time(input.until_text, false));
  line.flag("-f,--force", "accepted as in perf; prof reads a file whoever owns it", [] {});
  declare_naming_flags(line, input);
}

void declare_naming_flags(CommandLine& line, ProfileInput& input) {
  line.option("--kallsyms", "FILE", "a copy of the recorded machine's /proc/kallsyms",
              [&input](std::string_view path) { return take_kallsyms(path, input.load.symbols); });
  line.option("-k,--vmlinux", "FILE", "the recorded kernel's image",
              [&input](std::string_view path) { return take_vmlinux(path, input.load.symbols); });
  line.option("--symfs", "DIR", "look for binaries and debug files under this directory",
              [&input](std::string_view text) -> Status {
                input.load.symbols.symfs =
                    std::make_shared<RootDirectory>(PROF_TRY(RootDirectory::open(std::string(text))));
                return {};
              });
  line.flag("-v,--verbose", "list where symbols were sought, for each binary that lacks names", [&input] {
    input.load.symbols.tell_search = [](const Image& image, std::span<const std::string> places) {
      tell({fmt::format("the symbols of {} were sought in:", image.path), join(places, "\n")});
    };
  });
  input.load.symbols.build_id_caches = default_build_id_caches();
  line.option("--buildid-dir", "DIR", "perf's build-id cache (default ~/.debug)",
              [&input](std::string_view text) -> Status {
                PROF_TRY(RootDirectory::open(std::string(text)));
                input.load.symbols.build_id_caches = {std::string(text)};
                return {};
              });
  declare_runtime_frames_flag(line, input.load.own_frames);
}

void declare_runtime_frames_flag(CommandLine& line, RuntimesOwnFrames& own_frames) {
  line.flag("--runtime-frames", "show an interpreter's own frames among those of its language",
            [&own_frames] { own_frames = RuntimesOwnFrames::Shown; });
}

void declare_input_flags(CommandLine& line, ProfileInput& input) {
  declare_recording_flags(line, input);
  line.flag("--inline", "show inlined functions, where there is debug data (the default)", input.load.symbols.inlines);
  line.flag("--no-inline", "show only real functions", input.load.symbols.inlines, false);
  declare_choice_flags(line, input, "-d,--dsos");
  declare_cgroup_filter(line, input.filter);
  line.flag("--hybrid-merge", "show a hybrid CPU's events for each type of core as one", input.merge_hybrid);
}

void declare_name_filters(CommandLine& line, Filter& filter, const NameFilterFlags& flags) {
  line.option(flags.comms, "NAMES", "only these commands", add_names(filter.comms));
  line.option(flags.dsos, "NAMES", "only samples that fell in these binaries", add_names(filter.dsos));
  line.option(flags.symbols, "NAMES", "only samples that fell in these functions", add_names(filter.symbols));
}

void declare_cgroup_filter(CommandLine& line, Filter& filter) {
  line.option("--cgroup", "NAMES", "only these cgroups, units, containers, pods or namespaces",
              add_names(filter.cgroups));
}

void declare_max_stack_flag(CommandLine& line, std::optional<u32>& max_stack) {
  line.option("--max-stack", "N", "only the innermost N addresses of each stack",
              store_parsed(max_stack, [](std::string_view text) { return parse_count(text, 1, ~u32{0}); }));
}

void declare_choice_flags(CommandLine& line, ProfileInput& input, std::string_view dsos_flag) {
  line.section("Choosing samples");
  declare_name_filters(line, input.filter, {.dsos = dsos_flag});
  line.option("--pid", "PIDS", "only these processes", add_ids(input.filter.pids));
  line.option("--tid", "TIDS", "only these threads", add_ids(input.filter.tids));
  line.option("-C,--cpu", "CPUS", "only these CPUs, as in 0,2-3", store_parsed(input.load.cpus, parse_some_cpus));
  line.option("--time", "SPAN",
              "only START,STOP in seconds, slices such as 10%/2 and 0%-25%,\nor before or after a capture's trigger",
              store_parsed(input.time, parse_time_selection));
  declare_max_stack_flag(line, input.max_stack);
}

void declare_wall_flags(CommandLine& line, Filter& filter) {
  line.section("Wall time");
  line.option("--state", "STATES",
              "only time that was running, runnable, lock, gil, disk, network,\nsleep, other, blocked or unknown",
              [&filter](std::string_view text) -> Status {
                for (const std::string_view name : split(text, ','))
                  filter.states.push_back(PROF_TRY(parse_thread_state(trim(name))));
                return {};
              });
  line.flag("--hide-idle", "leave out idle time, and threads that did nothing else", filter.hide_idle);
}

}  // namespace prof
