#include "timing/call_cost.h"

#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.h"
#include "base/units.h"
#include "host/processes.h"

// A function of 16 bytes for each ProbeStyle but the last, in that order. Each starts with a landing pad.
asm(R"(
  .pushsection .text
  .balign 16
  .globl prof_empty_functions
  .hidden prof_empty_functions
prof_empty_functions:
)"
#if defined(__x86_64__)
    R"(
  .rept 2
  endbr64; push %rbp; pop %rbp; ret; .balign 16
  endbr64; mov %edi, %eax; ret; .balign 16
  .endr
  endbr64; nop; nop; ret
)"
#else
    R"(
  .rept 2
  hint #34; adr x0, .; ret; .balign 16
  hint #34; add x0, x0, #1; ret; .balign 16
  .endr
  hint #34; nop; nop; ret
)"
#endif
    ".popsection");
extern "C" const char prof_empty_functions[];

namespace prof {
namespace {

constexpr u64 kEmptyFunctionBytes = 16;
constexpr u64 kEmptyEntry = 4;
#if defined(__x86_64__)
constexpr u64 kSecondNop = 5;
constexpr u64 kEmptyReturn = 6;
#else
constexpr u64 kSecondNop = 8;
constexpr u64 kEmptyReturn = 8;
#endif

u64 empty_function_address(ProbeStyle style) {
  return reinterpret_cast<u64>(prof_empty_functions) + static_cast<u64>(style) * kEmptyFunctionBytes;
}

// The fastest of several rounds, which leaves out those that were interrupted.
__attribute__((no_sanitize("undefined"))) u64 time_empty_call_ns(ProbeStyle style) {
  constexpr int kRounds = 8;
  constexpr u64 kCalls = 32;
  const auto call = style == ProbeStyle::SystemCall
                        ? ::getppid
                        : reinterpret_cast<pid_t (*)()>(empty_function_address(style));  // NOLINT(*-no-int-to-ptr)
  u64 least_ns = ~u64{0};
  for (int round = 0; round < kRounds; ++round) {
    const u64 start_ns = monotonic_ns();
    for (u64 calls = 0; calls < kCalls; ++calls) call();
    least_ns = std::min(least_ns, monotonic_ns() - start_ns);
  }
  return least_ns / kCalls;
}

Result<Spans> empty_spans(const std::set<ProbeStyle>& styles, const Roots& roots) {
  const u64 first = empty_function_address({});
  const std::vector<ProcessMapping> mappings = PROF_TRY(read_mappings(roots, ::getpid()));
  const auto text = std::ranges::find_if(mappings, [&](const ProcessMapping& mapping) { return first < mapping.end; });
  if (text == mappings.end()) return fail("prof's own code is not among its mappings");
  const auto file =
      std::make_shared<ProbedFile>(ProbedFile{PROF_TRY(open_file(roots.proc + "/self/exe")), text->path,
                                              makedev(text->device_major, text->device_minor), text->inode});
  Spans spans;
  for (const ProbeStyle style : styles) {
    const auto site = [&](u64 offset) {
      return Site{file, empty_function_address(style) + offset - text->start + text->file_offset};
    };
    if (style == ProbeStyle::SystemCall) {
      spans.system_calls = std::vector<std::string>{"getppid"};
    } else if (style == ProbeStyle::ProbePair) {
      ProbePair& pair = spans.probe_pairs.emplace_back();
      pair.start.sites.push_back(site(kEmptyEntry));
      pair.end.sites.push_back(site(kSecondNop));
    } else {
      FunctionBody body{.entry = site(kEmptyEntry), .returns = {site(kEmptyReturn)}};
      body.bears_return_probe = style <= ProbeStyle::SteppedWithReturnProbe;
      spans.functions.push_back({.bodies = {body}});
    }
  }
  return spans;
}

}  // namespace

Result<CallCosts> measure_call_costs(const std::set<ProbeStyle>& styles, Kernel& kernel, const Roots& roots) {
  std::map<ProbeStyle, u64> plain_ns;
  for (const ProbeStyle style : styles) plain_ns[style] = time_empty_call_ns(style);

  const Target self = PROF_TRY(resolve_target({.pids = {::getpid()}, .inherit = false}, std::nullopt, roots));
  constexpr size_t kCapacity = 64;
  const auto timer = PROF_TRY(CallTimer::create(PROF_TRY(empty_spans(styles, roots)), {.capacity = kCapacity}));
  const std::unique_ptr<Hooks> hooks = PROF_TRY(Hooks::open(self, {}, kernel, roots));
  PROF_TRY(timer->attach(*hooks));
  hooks->turn(true);
  CallCosts costs;
  for (const auto& [style, plain] : plain_ns)
    costs[style].whole_ns = std::max(time_empty_call_ns(style), plain) - plain;
  hooks->turn(false);

  const Timings timings = PROF_TRY(timer->read());
  auto times = timings.spans.begin();
  for (auto& [style, cost] : costs) {
    if (times->calls == 0) return fail("the kernel took prof's probes, but they do not fire");
    cost.inside_ns = std::min(times++->durations.percentile_ns(50), cost.whole_ns);
  }
  return costs;
}

}  // namespace prof
