// prof script: a recording's samples as text, for people and for the tools that read perf script's output.
#include "script/script.h"

#include "prof/command.h"
#include "prof/input_flags.h"
#include "prof/interval_notices.h"
#include "prof/output.h"
#include "prof/profile_input.h"
#include "pt/recorded_packets.h"
#include "script/header_text.h"

namespace prof {
namespace {

class ScriptCommand : public Command {
 public:
  void declare(CommandLine& line) override {
    declare_recording_flags(line, input_);
    declare_choice_flags(line, input_, "--dsos");  // perf script's -d is something else
    declare_text_flags(line);
    declare_trace_flags(line);
    declare_record_flags(line);
    line.section("Output");
    line.flag("--header", "start with how and where the recording was made", header_);
    line.flag("--header-only", "print that, and nothing else", header_only_);
    declare_pager_flag(line, output_);
    line.examples(R"(  prof script                                 every sample, with its stack
  prof script | stackcollapse-perf.pl         for a flame graph
  prof script -F +pid > profile.txt           for the Firefox Profiler
  prof script -G -F comm,time,ip,sym --ns     a line for each sample
  prof script --tid 4242 --show-switch-events one thread's samples, among the context switches
  prof script -i DIR --since 03:15 -F +tod    from the folder of prof agent, with clock times
  prof script --call-trace                    every call in an Intel PT trace)");
  }

  Result<int> run(const Invocation& /*invocation*/) override {
    if (relative_ && delta_) return fail_usage("--reltime and --deltatime exclude each other");
    const Recording recording = PROF_TRY(open_input(input_));
    if (header_only_) {
      PROF_TRY(require_one_recording(input_, "--header-only"));
      PROF_TRY(write_output(output_, [&](Sink& out) { write_perf_header(out, recording); }));
      return finish_reading(recording.survey().damage);
    }
    options_.filter = input_.filter;
    options_.max_stack = input_.max_stack.value_or(options_.max_stack);
    options_.origin = relative_ ? TimeOrigin::FirstLine : delta_ ? TimeOrigin::PreviousLine : TimeOrigin::Clock;
    PROF_TRY(settle_trace(recording));
    // A pager starts only once there is something to show, if that takes long.
    std::optional<Script> only;
    if (!reads_folder(input_)) only.emplace(PROF_TRY(prepare(recording)));
    Result<VisitedRecordings> visited;
    bool reader_left = false;
    PROF_TRY(write_output(output_, [&](Sink& out) {
      visited = for_each_recording(recording, input_, [&](const Recording& each) -> Status {
        PROF_TRY(only ? print(*only, each, out) : print(PROF_TRY(prepare(each)), each, out));
        reader_left = !only && out.failed();
        return reader_left ? fail("the output is closed") : Status();
      });
    }));
    if (!visited && !reader_left) return fail(visited.error());
    if (visited) tell_coverage(visited->coverage);
    tell(notices_.all());
    if (!has_samples_ && !options_.itrace && options_.shown_records.empty() && !options_.dump) {
      tell(only ? PROF_TRY(explain_no_samples(recording, options_.load)) : Notice{"no sample was taken in that range"});
    }
    return finish_reading(notices_.damage(visited ? visited->damage : std::vector<Notice>()));
  }

 private:
  Result<Script> prepare(const Recording& recording) {
    options_.load = PROF_TRY(resolve_load_options(recording, input_));
    options_.to_wall_ns = reads_folder(input_) ? wall_clock_lead(recording) : 0;
    return Script::prepare(recording, options_);
  }

  Status print(const Script& script, const Recording& recording, Sink& out) {
    if (std::exchange(header_, false)) write_perf_header(out, recording);
    PROF_TRY(script.write(out, origin_ns_));
    has_samples_ |= script.has_samples();
    if (script.has_samples() || !reads_folder(input_))
      notices_.add(recording, options_.load, script.notices(), script.damage());
    return {};
  }

  void declare_text_flags(CommandLine& line) {
    line.section("The text of a sample");
    line.option("-F,--fields", "FIELDS",
                "a list such as comm,tid,time, or changes such as +pid,-period; after hw:, sw:,\n"
                "trace:, raw:, break: or synth:, for those events alone. The fields are comm, pid, tid,\n"
                "cpu, misc, tod, time, period, event, trace, addr, data_src, weight, ins_lat, ip,\n"
                "sym, symoff, dso, srcline, iregs, uregs, brstack, brstacksym, phys_addr,\n"
                "data_page_size, code_page_size and, for a trace, flags, callindent and synth",
                [this](std::string_view text) { return options_.fields.apply(text); });
    line.flag("-G,--hide-call-graph", "print the sampled address, without its callers", options_.stacks, false);
    line.flag("--inline", "show inlined functions in every stack (default: in kept DWARF stacks)",
              [this] { options_.inlines = true; });
    line.flag("--no-inline", "show only real functions", [this] { options_.inlines = false; });
    line.flag("--demangle", "show C++ and Rust names as they were written (the default)", options_.demangle);
    line.flag("--no-demangle", "show them as the symbol table has them", options_.demangle, false);
    line.flag("--full-source-path", "show the directory in srcline", options_.full_source_paths);
    line.flag("--ns", "show times to the nanosecond", options_.nanoseconds);
    line.flag("--reltime", "count time from the first line", relative_);
    line.flag("--deltatime", "count time from the line before", delta_);
  }

  void declare_trace_flags(CommandLine& line) {
    line.section("Intel PT");
    line.optional("--itrace", "WHAT",
                  "what to decode: b branches, c calls, r returns, iPERIOD samples, as in i100us or\n"
                  "i1000i, gN their stacks, w PTWRITE values, e errors (default cew)",
                  false, [this](std::optional<std::string_view> text) { return choose_items(text.value_or("")); });
    line.flag("--no-itrace", "do not decode the trace", decodes_, false);
    const auto preset = [&](std::string_view name, std::string_view help, const char* items, const char* fields,
                            size_t binary_width) {
      line.flag(name, help, [=, this] {
        (void)choose_items(items);
        (void)options_.fields.apply(fields);
        options_.nanoseconds = true;
        options_.binary_width = binary_width;
      });
    };
    preset("--call-trace", "every call, indented by its depth", "cew", "-ip,-addr,-event,-period,+callindent", 50);
    preset("--call-ret-trace", "every call and return", "crew", "-ip,-addr,-event,-period,+callindent,+flags", 0);
  }

  Status choose_items(std::string_view text) {
    // perf's default has room for the name of an event that prof does not make.
    options_.event_width = text.empty() ? std::string_view("transactions").size() : 0;
    options_.itrace = PROF_TRY(parse_itrace(text.empty() ? "cew" : text));
    return {};
  }

  Status settle_trace(const Recording& recording) {
    const bool asked = options_.itrace.has_value();
    const bool traced = has_intel_pt(recording);
    if (asked && !traced) {
      tell(Notice{recording.path() + " has no Intel PT trace to decode", "record with -e intel_pt//u"});
    }
    if (!traced || !decodes_ || options_.dump) {
      options_.itrace.reset();
      options_.event_width = 0;
      return {};
    }
    if (asked) return {};
    const Result<PacketCounter> decoder = PacketCounter::create();
    if (decoder) return choose_items("");
    tell(Notice{"the trace is left out: " + decoder.error().message, decoder.error().remedy});
    return {};
  }

  void declare_record_flags(CommandLine& line) {
    line.section("Other records");
    const auto shows = [&](std::string_view name, std::string_view help, const std::set<u32>& types) {
      line.flag(name, help, [this, types] { options_.shown_records.insert(types.begin(), types.end()); });
    };
    shows("--show-task-events", "forks, exits and new names", {PERF_RECORD_COMM, PERF_RECORD_FORK, PERF_RECORD_EXIT});
    shows("--show-mmap-events", "mappings", {PERF_RECORD_MMAP, PERF_RECORD_MMAP2});
    shows("--show-switch-events", "context switches", {PERF_RECORD_SWITCH, PERF_RECORD_SWITCH_CPU_WIDE});
    shows("--show-lost-events", "where records were lost", {PERF_RECORD_LOST});
    shows("--show-cgroup-events", "cgroups", {PERF_RECORD_CGROUP});
    shows("--show-namespace-events", "namespaces", {PERF_RECORD_NAMESPACES});
    shows("--show-round-events", "the recorder's rounds; all is then in the file's order", {kRecordFinishedRound});
    line.flag("-D,--dump-raw-trace", "every record, in hex and decoded", options_.dump);
  }

  ProfileInput input_;
  ScriptOptions options_;
  OutputOptions output_;
  u64 origin_ns_ = 0;
  bool has_samples_ = false;
  IntervalNotices notices_;
  bool decodes_ = true;
  bool header_ = false;
  bool header_only_ = false;
  bool relative_ = false;
  bool delta_ = false;
};

}  // namespace

std::unique_ptr<Command> make_script_command() { return std::make_unique<ScriptCommand>(); }

}  // namespace prof
