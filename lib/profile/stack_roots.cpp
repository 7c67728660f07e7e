#include "profile/stack_roots.h"

#include <algorithm>

namespace prof {
namespace {

// A closing '*' matches anything.
constexpr std::string_view kUserRoots[] = {"main",
                                           "_start",
                                           "__libc_start*",
                                           "libc_start_main*",
                                           "_dl_start*",
                                           "_dl_sysdep_start",
                                           "start_thread",
                                           "thread_start",
                                           "clone",
                                           "clone3",
                                           "__clone*",
                                           "__GI___clone*",
                                           "__start_context",
                                           "make_fcontext",
                                           "aco_funcp_protector_asm",
                                           "stack_init_trampoline*",
                                           "zend_fiber_trampoline",
                                           "runtime.goexit*",
                                           "runtime.mstart*",
                                           "runtime.rt0_go*",
                                           "execute_native_thread_routine*"};
constexpr std::string_view kKernelRoots[] = {"ret_from_fork*",     "kthread",         "do_idle",
                                             "cpu_startup_entry",  "start_secondary", "start_kernel",
                                             "secondary_startup*", "common_startup*"};
// Where user space enters the kernel, on x86-64 and aarch64.
constexpr std::string_view kKernelEntries[] = {"entry_SYS*", "entry_INT80*", "asm_*", "el0*"};
constexpr std::string_view kRuntimes[] = {"libc.so*", "libc-2*", "libpthread*", "libstdc++*", "ld-*"};

bool matches_any(std::string_view name, std::span<const std::string_view> patterns) {
  return std::ranges::any_of(patterns, [name](std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
  });
}

StackEnd judge_walk(const Profile& profile, StackId id, std::span<const LocationTraits> traits) {
  const std::span<const LocationId> stack = profile.locations_of(id);
  const std::span<const LocationId> credible = credible_part(stack, traits);
  // Only the outermost space counts: a new user thread's kernel frames start at ret_from_fork too.
  const bool in_kernel = traits[stack.back()].in_kernel;
  size_t first = credible.size();
  for (; first > 0 && traits[credible[first - 1]].in_kernel == in_kernel; --first) {
    if (!traits[credible[first - 1]].root) continue;
    // As the innermost user frame, clone is the parent's system call.
    const bool innermost = first == 1 || traits[credible[first - 2]].in_kernel != in_kernel;
    const FunctionId function = profile.function_at(credible[first - 1]);
    if (!innermost || profile.functions[function].symbol.find("clone") == std::string::npos) return StackEnd::Root;
  }
  if (credible.size() < stack.size()) return StackEnd::NoCode;
  const bool has_caller = credible.size() - first > 1;
  if (has_caller && traits[stack.back()].unnamed) return StackEnd::Unchecked;
  return in_kernel ? StackEnd::NoStack : StackEnd::NoRule;
}

}  // namespace

std::vector<LocationTraits> traits_of_locations(const Profile& profile) {
  std::vector<LocationTraits> by_image;
  for (const Profile::Binary& binary : profile.images) {
    const Image& image = binary.image;
    by_image.push_back(
        {.in_kernel = image.in_kernel(),
         .not_code = image.kind == Image::Kind::Unmapped || (image.kind == Image::Kind::Anonymous && image.pid == 0),
         .in_runtime = matches_any(binary.name, kRuntimes)});
  }
  std::vector<LocationTraits> by_function;
  for (const Profile::Function& function : profile.functions) {
    LocationTraits& traits = by_function.emplace_back(by_image[function.image]);
    traits.unnamed = function.symbol.empty() || function.labelled;
    traits.root = function.in_kernel ? matches_any(function.symbol, kKernelRoots)
                                     : !function.source && matches_any(function.symbol, kUserRoots);
  }
  std::vector<LocationTraits> traits(profile.locations.size());
  for (LocationId id = 0; id < traits.size(); ++id) traits[id] = by_function[profile.function_at(id)];
  return traits;
}

std::span<const LocationId> credible_part(std::span<const LocationId> stack, std::span<const LocationTraits> traits) {
  return {stack.begin(),
          std::find_if(stack.begin() + 1, stack.end(), [&](LocationId id) { return traits[id].not_code; })};
}

void judge_walked_stacks(Profile& profile) {
  // The stacks are visited in their own order, which is that of their memory.
  std::vector<const Attr*> walked_by(profile.stacks.size());
  for (const Profile::Entry& entry : profile.entries) {
    const Attr& attr = profile.events[entry.event].attr;
    if (has_call_chains(attr)) walked_by[entry.stack] = &attr;
  }
  std::vector<LocationTraits> traits;
  for (StackId id = 0; id < walked_by.size(); ++id) {
    StackEnd& end = profile.stacks[id].end;
    if (end != StackEnd::Unchecked || walked_by[id] == nullptr) continue;
    if (traits.empty()) traits = traits_of_locations(profile);
    end = judge_walk(profile, id, traits);
    const bool wants_only_kernel = walked_by[id]->exclude_callchain_user && walked_by[id]->sample_stack_user == 0;
    if (end == StackEnd::NoStack && wants_only_kernel) {
      const FunctionId outermost = profile.function_at(profile.locations_of(id).back());
      if (matches_any(profile.functions[outermost].symbol, kKernelEntries)) end = StackEnd::Root;
    }
    // The hardware needs no rule: it stops when it has no room for more calls.
    if (end == StackEnd::NoRule && has_lbr_call_stacks(*walked_by[id])) end = StackEnd::TooDeep;
  }
}

}  // namespace prof
