#include "sites/body_finder.h"

#include <sys/utsname.h>

#include <algorithm>

#include "base/text.h"

namespace prof::sites {
namespace {

constexpr size_t kMostTailCallees = 64;
constexpr int kDeepestClosedTree = 12;

bool is_listed(std::string_view name, std::string_view words) {
  return std::ranges::count(split_words(words), name) != 0;
}

bool has_listed_name(SiteFile& file, u64 address, std::string_view words) {
  return std::ranges::any_of(file.symbols_at(address), [&](const CodeSymbol& s) { return is_listed(s.name, words); });
}

constexpr std::string_view kAbnormalFunctions =
    "_start longjmp _longjmp siglongjmp __longjmp __longjmp_chk ____longjmp_chk vfork __vfork clone __clone clone3 "
    "__clone3 swapcontext setcontext __start_context __restore_rt jump_fcontext ontop_fcontext _Unwind_Resume "
    "_Unwind_RaiseException _Unwind_ForcedUnwind";

// They run while the thread has no goroutine, or change which one it has.
constexpr std::string_view kGoroutineChangers =
    "runtime.sigtrampgo runtime.sigfwdgo runtime.badsignal runtime.sigprofNonGo runtime.sigprofNonGoPC runtime.needm "
    "runtime.needAndBindM runtime.dropm runtime.libpreinit runtime.newstack runtime.schedule runtime.execute "
    "runtime.park_m runtime.goexit0 runtime.goexit1 runtime.Goexit runtime.gopanic runtime.mstart0 runtime.mstart1";

// Functions of the C library that call nothing of the program's, and at which no thread can be cancelled.
constexpr std::string_view kHarmlessImports =
    "memcpy memmove memset memcmp bcmp memchr memrchr mempcpy strlen strnlen strcmp strncmp strcasecmp strncasecmp "
    "strchr strrchr strstr strspn strcspn strcpy strncpy stpcpy strcat __memcpy_chk __memmove_chk __memset_chk "
    "strtol strtoul atoi malloc calloc realloc free clock_gettime gettimeofday time getpid getppid gettid "
    "__errno_location __ctype_b_loc __stack_chk_fail __assert_fail abort sqrt exp log pow sin cos floor ceil";

bool is_c_library(const SiteFile& file) {
  const std::string_view name = file.soname();
  return name.starts_with("libc.") || name.starts_with("libm.") || base_name(file.path()).starts_with("ld-musl-");
}

bool share_a_process(const SiteFile& a, const SiteFile& b) {
  return &a == &b || std::ranges::any_of(a.users, [&](int pid) { return b.users.contains(pid); });
}

// From Linux 6.11 a return probe makes a system call in the target's name, and until 6.12.14 and 6.13.3 a seccomp
// filter, such as a container's, killed the target for it. Nothing but the version tells that without a victim.
bool return_probes_trip_seccomp() {
  utsname system{};
  if (::uname(&system) != 0) return true;
  const std::string_view release = system.release;
  const std::vector<std::string_view> parts = split(release.substr(0, release.find_first_not_of(".0123456789")), '.');
  const u64 patch = parts.size() > 2 ? parse_u64(parts[2]).value_or(0) : 0;
  return release.starts_with("6.11.") || (release.starts_with("6.12.") && patch < 14) ||
         (release.starts_with("6.13.") && patch < 3);
}

// Whether the straight code from `address` makes a call and then jumps to `start`.
bool calls_and_restarts(const CodeTrace& trace, u64 address, u64 start) {
  bool has_call = false;
  for (auto at = trace.instructions.find(address); at != trace.instructions.end();
       at = trace.instructions.find(at->second.end())) {
    const InstructionStep& step = at->second.step;
    has_call |= at->second.is_call();
    if (step.flow == Flow::Jump) return has_call && step.target == start;
    if (step.flow != Flow::Next && step.flow != Flow::Padding && !at->second.is_call()) break;
  }
  return false;
}

// Go starts a function again after growing its stack or preempting it. What follows the check for that runs once.
u64 after_stack_check(SiteFile& file, const CodeTrace& trace, u64 start) {
  constexpr int kLongestCheck = 10;
  u64 entry = start;
  auto at = trace.instructions.find(start);
  for (int count = 0; count < kLongestCheck && at != trace.instructions.end(); ++count) {
    const InstructionStep& step = at->second.step;
    // The check comes before the frame. A later branch to a panic can look the same, as the restart follows its call.
    if (file.has_frame_at(at->first) == true) break;
    if (step.flow == Flow::Branch && calls_and_restarts(trace, step.target, start)) {
      entry = at->second.end();
    } else if (step.flow != Flow::Next && step.flow != Flow::Padding) {
      break;
    }
    at = trace.instructions.find(at->second.end());
  }
  return entry;
}

// The instructions that run once, in turn, from `entry` until the stack pointer moves or the path divides.
std::vector<const Instruction*> opening_of(const CodeTrace& trace, u64 entry) {
  constexpr size_t kLongestOpening = 8;
  std::vector<const Instruction*> opening;
  for (auto at = trace.instructions.find(entry); at != trace.instructions.end() && opening.size() < kLongestOpening;
       at = trace.instructions.find(at->second.end())) {
    const Instruction& instruction = at->second;
    opening.push_back(&instruction);
    const bool goes_on = instruction.step.flow == Flow::Next || instruction.step.flow == Flow::Padding;
    if (!goes_on || instruction.writes_stack_pointer() || instruction.is_system_call() || trace.has_jump_table ||
        trace.jump_targets.contains(instruction.end())) {
      break;
    }
  }
  std::erase_if(opening, [&](const Instruction* instruction) { return !trace.is_probe_place(instruction->address); });
  return opening;
}

Status check_go_function(SiteFile& file, u64 address) {
  go::FunctionTable& table = *file.go_table();
  const std::optional<go::Function> function = table.function_at(address);
  const std::vector<RuntimeFrame> frames = table.frames_at(address);
  if (!function || frames.empty()) return fail("Go's table of functions is damaged");
  if (function->writes_sp || function->is_outermost || is_listed(function->name, kGoroutineChangers))
    return fail("Go's runtime changes stacks in it");
  if (frames.back().file.ends_with(".s")) {
    return fail("it is Go assembly, which need not keep the goroutine in its register",
                "time the Go function that calls it");
  }
  return {};
}

// Whether it can change stacks, or start a thread or a process on this one.
bool may_leave_its_stack(const CodeTrace& trace) {
  constexpr u32 kSigreturn = 15;
  constexpr u32 kClone = 56;
  constexpr u32 kVfork = 58;
  constexpr u32 kClone3 = 435;
  std::optional<u32> number;
  for (const auto& [address, instruction] : trace.instructions) {
    if (instruction.replaces_stack_pointer()) return true;
    if (instruction.is_system_call() && (!number || trace.jump_targets.contains(address) || number == kSigreturn ||
                                         (number >= kClone && number <= kVfork) || number == kClone3)) {
      return true;
    }
    number = instruction.number_put_in_eax();
  }
  return false;
}

// As setjmp and __builtin_return_address do. They would get the address of the kernel's trampoline.
bool may_read_return_address(SiteFile& file, const CodeTrace& trace) {
  for (const auto& [address, instruction] : trace.instructions) {
    const InstructionStep& step = instruction.step;
    for (const InstructionStep::Move& move : std::span(step.moves).first(step.move_count)) {
      const bool touches_memory = move.kind == MoveKind::Load || move.kind == MoveKind::Store;
      if (touches_memory && move.offset >= 0 && file.is_return_address(address, move.base, move.offset)) return true;
    }
  }
  return false;
}

}  // namespace

const CodeTrace& BodyFinder::trace(Place place) {
  const auto [known, added] = traces_.try_emplace(place);
  if (added) known->second = trace_code(*place.first, place.second);
  return known->second;
}

Result<std::vector<u64>> BodyFinder::entries_of(SiteFile& file, const CodeSymbol& symbol) {
  if (!symbol.is_indirect) return std::vector{symbol.address};
  if (has_listed_name(file, symbol.address, "time gettimeofday"))
    return fail("its calls go straight to the kernel's vDSO, which cannot be probed");
  std::vector<u64> found = implementations_of(file, symbol.address);
  if (found.empty()) {
    return fail("the loader chooses among several implementations of it, which prof cannot find",
                "give the name of the one that runs, which 'prof record' shows");
  }
  return found;
}

// Empty unless all are known. Every file that defines an import counts, as the loader may have chosen any of them.
std::vector<BodyFinder::Place> BodyFinder::places_of(SiteFile& file, const std::optional<Destination>& to) {
  if (!to) return {};
  if (to->address != 0) return {{&file, to->address}};
  std::vector<Place> places;
  const auto add = [&](SiteFile& home, const CodeSymbol& symbol) {
    const Result<std::vector<u64>> entries = entries_of(home, symbol);
    for (const u64 address : entries.value_or(std::vector<u64>())) places.emplace_back(&home, address);
    return entries.has_value();
  };
  if (to->resolver != 0) add(file, {.address = to->resolver, .is_indirect = true});
  for (const std::unique_ptr<SiteFile>& other : files_) {
    if (to->import.empty() || !share_a_process(file, *other)) continue;
    for (const CodeSymbol* symbol : other->exported(to->import)) {
      if (!add(*other, *symbol)) return {};
    }
  }
  return places;
}

Status BodyFinder::add_exits(Place start, FunctionBody& body) {
  const auto has_usable_exits = [&](const Place& place) {
    const CodeTrace& code = trace(place);
    return code.problem.empty() && std::ranges::all_of(code.returns, [&](u64 at) { return code.is_probe_place(at); });
  };
  if (!has_usable_exits(start)) {
    const std::string& problem = trace(start).problem;
    return fail(problem.empty() ? "the kernel cannot probe the instruction that it returns with" : problem);
  }
  std::vector<Place> reached{start};
  std::set<Place> exits;
  for (size_t index = 0; index < reached.size(); ++index) {
    SiteFile& file = *reached[index].first;
    const CodeTrace& code = trace(reached[index]);
    const auto add = [&](std::vector<Site>& sites, u64 address) {
      if (!code.is_probe_place(address) || !exits.emplace(&file, address).second) return;
      sites.push_back(file.site_at(address));
      sites.back().is_shared = index > 0;
    };
    for (const u64 address : code.returns) add(body.returns, address);
    for (const CodeTrace::Transfer& jump : code.tail_calls) {
      std::vector<Place> callees = places_of(file, jump.to);
      const bool is_known = !callees.empty();
      std::erase_if(callees, [&](const Place& callee) { return std::ranges::count(reached, callee) != 0; });
      if (is_known && reached.size() + callees.size() <= kMostTailCallees &&
          std::ranges::all_of(callees, has_usable_exits)) {
        reached.insert(reached.end(), callees.begin(), callees.end());
      } else {
        add(body.blind_exits, jump.from);
      }
    }
  }
  return {};
}

bool BodyFinder::is_harmless_import(const SiteFile& file, const std::optional<Destination>& to) {
  return to && is_listed(to->import, kHarmlessImports) && std::ranges::all_of(files_, [&](const auto& other) {
           return !share_a_process(file, *other) || is_c_library(*other) || other->exported(to->import).empty();
         });
}

// Whether all the code that can run during a call is known, and leaves the stack and its return addresses alone. A
// function is not closed while it is being looked at, which rules out recursion.
bool BodyFinder::is_closed(Place place, int depth) {
  if (depth == kDeepestClosedTree) return false;
  if (const auto [known, added] = closed_.try_emplace(place, false); !added) return known->second;
  SiteFile& file = *place.first;
  const CodeTrace& code = trace(place);
  const auto is_harmless = [&](const CodeTrace::Transfer& call) {
    if (is_harmless_import(file, call.to)) return true;
    const std::vector<Place> callees = places_of(file, call.to);
    return !callees.empty() && std::ranges::all_of(callees, [&](Place callee) { return is_closed(callee, depth + 1); });
  };
  const auto is_known = [](const CodeTrace::Transfer& call) { return call.to.has_value(); };
  return closed_[place] = code.problem.empty() && std::ranges::all_of(code.calls, is_known) &&
                          std::ranges::all_of(code.returns, [&](u64 at) { return file.has_frame_at(at) == false; }) &&
                          !may_leave_its_stack(code) && !may_read_return_address(file, code) &&
                          std::ranges::all_of(code.calls, is_harmless) &&
                          std::ranges::all_of(code.tail_calls, is_harmless);
}

// On aarch64 the kernel carries out `ret` itself, so a probe there is as cheap.
bool BodyFinder::bears_return_probe(Place place) {
  const SiteFile& file = *place.first;
  const auto is_managed = [&](const auto& other) { return share_a_process(file, *other) && other->manages_stacks(); };
  // Nothing is known of the processes that will load a file that none has yet.
  const bool has_known_users = !file.users.empty() || file.is_program;
  return file.is_x86() && has_known_users && !return_probes_trip_seccomp() && is_closed(place, 0) &&
         std::ranges::none_of(files_, is_managed);
}

Result<FunctionBody> BodyFinder::body_at(SiteFile& file, u64 address, TargetFiles::Need need) {
  const bool needs_exits = need == TargetFiles::Need::EntriesAndExits;
  const std::span<const CodeSymbol> names = file.symbols_at(address);
  FunctionBody body{.is_go = !names.empty() && names.front().is_go};
  if (needs_exits) {
    if (file.is_built_by_go() && file.go_table() == nullptr)
      return fail("its program was built by a version of Go that prof does not know", "prof times Go 1.18 and later");
    if (body.is_go) PROF_TRY(check_go_function(file, address));
    if (has_listed_name(file, address, kAbnormalFunctions))
      return fail("it does not return once to its caller, as other functions do", "time the function that calls it");
  }

  const CodeTrace& code = trace({&file, address});
  const u64 first = file.is_built_by_go() || body.is_go ? after_stack_check(file, code, address) : address;
  body.entry_repeats = code.jump_targets.contains(first);
  if (body.entry_repeats && !needs_exits) {
    return fail("it starts with a loop, so a probe there would count each turn as a call",
                "'prof latency' counts its calls");
  }
  const std::vector<const Instruction*> opening = opening_of(code, first);
  if (opening.empty() || (!code.problem.empty() && opening.front()->address != first))
    return fail(code.problem.empty() ? "the kernel cannot probe the instructions that it starts with" : code.problem);
  // Assembly that calls nothing is often entered past its start too, by code that shares it.
  const bool seeks_cheaper = needs_exits && !code.calls.empty() && opening.back()->is_emulated();
  body.entry = file.site_at((seeks_cheaper ? opening.back() : opening.front())->address);
  if (!needs_exits) return body;

  PROF_TRY(add_exits({&file, address}, body));
  if (body.returns.empty() && body.blind_exits.empty()) return fail("it never returns");
  // The next call from the same place would be taken for a turn of the loop, in a call that seems to be still open.
  if (body.entry_repeats && !body.blind_exits.empty()) {
    return fail("it starts with a loop, and can end by jumping to code that is not known beforehand",
                "time the function that calls it");
  }
  body.bears_return_probe = !body.is_go && !body.entry_repeats && bears_return_probe({&file, address});
  if (body.returns.empty() && !body.bears_return_probe) {
    return fail("in place of returning, it jumps to code that is not known beforehand",
                "time the function that it jumps to, or the one that calls it");
  }
  return body;
}

bool BodyFinder::leads_to(SiteFile& file, u64 address, std::span<const u64> others) {
  const auto is_to_other = [&](const CodeTrace::Transfer& call) {
    return std::ranges::any_of(places_of(file, call.to), [&](const Place& place) {
      return place.first == &file && place.second != address && std::ranges::count(others, place.second) != 0;
    });
  };
  const CodeTrace& code = trace({&file, address});
  return std::ranges::any_of(code.calls, is_to_other) || std::ranges::any_of(code.tail_calls, is_to_other);
}

bool BodyFinder::only_jumps_to(SiteFile& file, u64 address, std::span<const u64> others) {
  const CodeTrace& code = trace({&file, address});
  return code.returns.empty() && code.calls.empty() && code.tail_calls.size() == 1 && leads_to(file, address, others);
}

}  // namespace prof::sites
