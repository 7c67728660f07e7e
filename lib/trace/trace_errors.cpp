#include "trace/trace_errors.h"

#include "base/units.h"
#include "quality/remedies.h"
#include "samples/reading_context.h"
#include "symbols/debug_file.h"

namespace prof {
namespace {

constexpr std::string_view kTraceRemedies[kTraceErrorKinds] = {
    "trace less with an address filter, or leave out the cyc term",
    "record with a larger AUX buffer (-m ,SIZE), an address filter, or --snapshot",
    "a larger AUX buffer (-m ,SIZE) reaches further back",
    "",
    "the program may have changed its own code, or a uprobe or breakpoint was set in it",
    "",
    "a per-CPU trace needs the tsc term and records of context switches; or record with --per-thread",
};

Notice explain_missing_code(const ReadingContext& context, const Image& image) {
  if (image.in_kernel()) {
    return {"prof does not decode the kernel, which rewrites its own code", "record with -e intel_pt//u"};
  }
  if (image.is_jit()) return {"generated code is in no file", "trace only compiled code, with an address filter"};
  if (image.kind != Image::Kind::File && image.kind != Image::Kind::Vdso) {
    return {"the addresses are in no code that the recording knows of"};
  }
  if (context.symbolizer().open_binary(image)) return {fmt::format("{} has no valid code there", image.path)};
  const u64 offset = 0;
  Diagnosis found = diagnose_names({image, short_name(image), context.symbolizer().name(image, {&offset, 1}).problem});
  return {fmt::format("{}: {}", short_name(image), found.reason), std::move(found.remedy)};
}

}  // namespace

void TraceErrors::add(const TraceMark& mark) {
  if (mark.type != TraceMark::Type::Error) return;
  ++counts_[static_cast<size_t>(mark.error)];
  if (mark.error == TraceError::MissingCode) ++missing_[static_cast<ImageId>(mark.value)];
}

std::vector<Notice> TraceErrors::summarize(const ReadingContext& context, const TraceRuns& runs) const {
  std::vector<Notice> notices;
  const auto times = [](u64 count) { return count == 1 ? "once" : count_of(count, "time"); };
  for (size_t kind = 0; kind < kTraceErrorKinds; ++kind) {
    const auto error = static_cast<TraceError>(kind);
    if (counts_[kind] == 0 || error == TraceError::MissingCode) continue;
    notices.push_back({fmt::format("the trace breaks off {} ({})", times(counts_[kind]), describe(error)),
                       std::string(kTraceRemedies[kind])});
  }
  for (const auto& [image, count] : missing_) {
    Notice notice = explain_missing_code(context, context.model().images()[image]);
    notice.message = fmt::format("the trace breaks off {} (missing code: {})", times(count), notice.message);
    notices.push_back(std::move(notice));
  }
  const TraceSetting& setting = runs.setting();
  if (setting.info.switches == PtTraceInfo::Switches::CpuWide &&
      !(setting.attr.config & (setting.info.mtc_mask | setting.info.cyc_mask))) {
    notices.push_back({"the trace has times only at PSBs, so code near a switch may be put in the wrong thread",
                       "record with the mtc or cyc term"});
  }
  return notices;
}

}  // namespace prof
