#include "timing/system_calls.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace prof {
namespace {

#include "timing/system_call_names.inc"

// New calls get one number on every architecture. These are newer than the headers that the lists were made from.
constexpr size_t kFirstLaterCall = 451;
constexpr std::string_view kLaterCallNames =
    "cachestat fchmodat2 map_shadow_stack futex_wake futex_wait futex_requeue statmount listmount lsm_get_self_attr "
    "lsm_set_self_attr lsm_list_modules mseal setxattrat getxattrat listxattrat removexattrat open_tree_attr "
    "file_getattr file_setattr listns rseq_slice_yield";
constexpr size_t kFutureCalls = 40;  // which are known by their numbers
constexpr std::string_view kUnknownCall = "unknown";

// By number. What is never timed has no name.
std::vector<std::string> name_system_calls() {
  std::vector<std::string> all;
  for (const std::string_view list : {kNativeCallNames, kCompatCallNames}) {
    const std::vector<std::string_view> listed = split_words(list);
    std::vector<std::string> names(listed.begin(), listed.end());
    names.resize(kFirstLaterCall, "-");
    for (const std::string_view name : split_words(kLaterCallNames)) names.emplace_back(name);
    for (size_t more = 0; more < kFutureCalls; ++more) names.push_back(fmt::format("syscall_{}", names.size()));
    names.resize(SystemCallRoutes::kNumbers, "-");
    for (const std::string& name : names) all.emplace_back(name == "-" ? kUnknownCall : name);
  }
#if defined(__x86_64__)
  // The kernel's probes make these two on the program's behalf.
  constexpr size_t kUretprobe = 335;
  constexpr size_t kUprobe = 336;
  all[kUretprobe] = all[kUprobe] = "";
#endif
  return all;
}

u16 traits_of_call(std::string_view name) {
  if (name.starts_with("clone") || name.ends_with("fork") || name.starts_with("execve"))
    return SystemCallRoute::kTimed | SystemCallRoute::kStartsProgram;
  if (name.ends_with("sigreturn")) return SystemCallRoute::kTimed | SystemCallRoute::kHasNoResult;
  return SystemCallRoute::kTimed;
}

}  // namespace

Result<SystemCallRoutes> route_system_calls(std::span<const std::string> wanted, size_t first_span) {
  const std::vector<std::string> all = name_system_calls();
  for (const std::string& name : wanted) {
    if (std::ranges::find(all, name) != all.end()) continue;
    const std::optional<std::string> nearest = nearest_name(name, all);
    return fail_usage(fmt::format("there is no system call '{}'", name),
                      nearest ? fmt::format("did you mean '{}'?", *nearest) : "--syscalls alone times them all");
  }
  SystemCallRoutes routed;
  std::map<std::string_view, u16> spans;
  for (size_t number = 0; number < all.size(); ++number) {
    const std::string& name = all[number];
    if (name.empty() || (!wanted.empty() && std::ranges::find(wanted, name) == wanted.end())) continue;
    const auto [place, is_new] = spans.emplace(name, static_cast<u16>(first_span + routed.names.size()));
    if (is_new) routed.names.push_back(name);
    routed.routes[number] = {place->second, traits_of_call(name)};
  }
  return routed;
}

}  // namespace prof
