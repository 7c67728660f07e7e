// prof annotate: which instructions and source lines of a function its samples fell on.
#include "annotate/sampled_functions.h"
#include "base/units.h"
#include "host/root_directory.h"
#include "prof/command.h"
#include "prof/input_flags.h"
#include "prof/output.h"
#include "prof/profile_input.h"
#include "profile/table.h"
#include "views/annotation_view.h"
#include "views/share.h"

namespace prof {
namespace {

Result<AsmSyntax> parse_asm_syntax(std::string_view text) {
  if (text == "att") return AsmSyntax::Att;
  if (text == "intel") return AsmSyntax::Intel;
  return fail_usage(fmt::format("'{}' is not att or intel", text));
}

class AnnotateCommand : public Command {
 public:
  void declare(CommandLine& line) override {
    const auto count_from = [](u64 least) {
      return [least](std::string_view text) { return parse_count(text, least, ~u32{0}); };
    };
    line.operands_among_flags("[SYMBOL]");
    declare_input_flags(line, input_);
    line.section("Functions");
    line.option("-s,--symbol", "SYMBOL", "the function, as an operand gives it", symbol_);
    line.option("--top", "N", "at most N functions of each event (default 10, or all that SYMBOL names)",
                store_parsed(most_, count_from(1)));
    line.option("--percent-limit", "PERCENT", "leave out functions under this share of the event",
                store_parsed(percent_limit_, parse_percentage));

    line.section("Instructions and source");
    line.option("-M,--disassembler-style", "STYLE", "att (the default) or intel, for x86",
                store_parsed(options_.syntax, parse_asm_syntax));
    line.flag("--asm-raw", "show each instruction's bytes", style_.show_bytes);
    line.flag("--no-fold", "show long stretches without samples too", style_.fold, false);
    line.flag("--source", "show source lines (the default)", style_.show_source);
    line.flag("--no-source", "show only instructions, and read no source file", style_.show_source, false);
    line.flag("-l,--print-line", "start each function with its hottest source lines", style_.line_summary);
    line.flag("-P,--full-paths", "show the whole paths of binaries and source files", style_.full_paths);
    line.option("--prefix", "DIR", "look for source files under this directory",
                [this](std::string_view path) -> Status {
                  options_.source_prefix = path;
                  PROF_TRY(RootDirectory::open(options_.source_prefix));
                  return {};
                });
    line.option("--prefix-strip", "N", "with --prefix, first take N directories off their paths",
                store_parsed(options_.source_strip, count_from(0)));

    line.section("Output");
    line.option("--percent-type", "TYPE", "local-period (the default), local-hits, global-period or global-hits",
                [this](std::string_view text) { return choose_shares(text); });
    line.flag("-n,--show-nr-samples", "add a column of sample counts", style_.show_samples);
    line.flag("--show-total-period", "add a column of event counts", style_.show_period);
    line.flag("--stdio,--stdio2", "print text (the default)", [] {});
    line.flag("--json", "print every instruction as JSON", json_);
    line.flag("-q,--quiet", "leave out the quality summary and headings", style_.quiet);
    declare_output_flags(line, output_);
    line.examples(R"(  prof annotate                         the hottest functions
  prof annotate -l parse_header         one function, after its hottest lines
  prof annotate -M intel -d libc.so.6   the hottest of one library, in Intel's syntax
  prof annotate -k vmlinux schedule     a function of the kernel)");
  }

  Result<int> run(const Invocation& invocation) override {
    if (invocation.operands.size() + (symbol_.empty() ? 0 : 1) > 1) {
      return fail_usage("annotate takes one symbol", "quote a name that has spaces; -S takes a list of names");
    }
    if (options_.source_strip != 0 && options_.source_prefix.empty())
      return fail_usage("--prefix-strip needs --prefix");
    if (!invocation.operands.empty()) symbol_ = invocation.operands[0];
    input_.load.symbols.lines = true;
    input_.load.keep_addresses = options_.trace_kept_addresses = true;
    options_.source_text = style_.show_source;
    style_.colour = wants_colour(output_);

    const Recording recording = PROF_TRY(open_input(input_));
    const SelectedProfile selected = PROF_TRY(load_selection(recording, input_));
    const Result<std::vector<AnnotatedEvent>> events = annotate(recording, selected);
    Status written;
    if (events) {
      written = write_output(output_, [&](Sink& out) {
        if (json_)
          return write_annotation_json(out, *events, selected.quality, selected.profile.damage, selected.coverage);
        if (selected.coverage && !style_.quiet) {
          for (const std::string& line : describe_coverage(*selected.coverage)) out.print("# {}\n", line);
        }
        write_annotation_text(out, *events, selected.quality, style_);
      });
    }
    if (!style_.quiet) tell(selected.notices);
    const int status = finish_reading(selected.profile.damage);
    if (!events) return fail(events.error());
    PROF_TRY(written);
    return status;
  }

 private:
  static constexpr size_t kHottest = 10;

  Status choose_shares(std::string_view text) {
    style_.global = text == "global-period" || text == "global-hits";
    style_.by_samples = text == "local-hits" || text == "global-hits";
    if (style_.global || style_.by_samples || text == "local-period") return {};
    return fail_usage(fmt::format("'{}' is not local-period, local-hits, global-period or global-hits", text));
  }

  Result<std::vector<AnnotatedEvent>> annotate(const Recording& recording, const SelectedProfile& selected) const {
    const Profile& profile = selected.profile;
    const auto sampled = PROF_TRY(find_sampled_functions(profile, symbol_));
    const Annotator annotator(PROF_TRY(resolve_load_options(recording, input_)).symbols, recording);
    const bool named = !symbol_.empty() || !input_.filter.symbols.empty();
    const size_t most = most_ != 0 ? most_ : named ? profile.functions.size() : kHottest;
    std::vector<AnnotatedEvent> events;
    for (u32 event = 0; event < profile.events.size(); ++event) {
      std::vector<Annotation> functions;
      const u64 least = period_at(percent_limit_, selected.unfiltered[event].period);
      for (const SampledFunction& each : sampled[event]) {
        if (functions.size() == most || each.weight.period < least) break;
        functions.push_back(annotator.annotate(profile, event, each.function, options_));
      }
      const size_t left_out = sampled[event].size() - functions.size();
      events.push_back({profile.events[event], selected.unfiltered[event], std::move(functions), left_out});
    }
    return events;
  }

  ProfileInput input_;
  AnnotateOptions options_;
  AnnotationStyle style_;
  OutputOptions output_;
  std::string symbol_;
  size_t most_ = 0;
  double percent_limit_ = 0;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_annotate_command() { return std::make_unique<AnnotateCommand>(); }

}  // namespace prof
