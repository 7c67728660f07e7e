#include "events/modifiers.h"

#include <algorithm>

namespace prof {

constexpr std::string_view kLetters = "ukhpPGHIDSe";

bool are_modifiers(std::string_view letters) { return letters.find_first_not_of(kLetters) == std::string_view::npos; }

Status apply_modifiers(std::string_view letters, EventSpec& spec) {
  if (!are_modifiers(letters)) {
    return fail_usage(fmt::format("'{}' is not a modifier", letters[letters.find_first_not_of(kLetters)]),
                      "the modifiers are u (user), k (kernel), h (hypervisor), G (guest), H (host), I (not idle),\n"
                      "p to ppp and P (precise), D (pinned), e (exclusive) and S (samples read the group)");
  }
  const auto has = [&](char letter) { return letters.find(letter) != std::string_view::npos; };
  const auto precision = std::count(letters.begin(), letters.end(), 'p');
  if (precision > 3) return fail_usage("the greatest precision is ppp", "P asks for the greatest that the CPU has");

  Attr& attr = spec.attr;
  spec.levels_given = has('u') || has('k') || has('h');
  if (spec.levels_given) {
    attr.exclude_user = !has('u');
    attr.exclude_kernel = !has('k');
    attr.exclude_hv = !has('h');
  }
  if (has('G') || has('H')) {
    attr.exclude_guest = !has('G');
    attr.exclude_host = !has('H');
  }
  attr.exclude_idle = has('I');
  spec.highest_precision = has('P');
  attr.precise_ip = (spec.highest_precision ? 3 : precision) & 3;
  spec.leader_samples = has('S');
  // The kernel takes these from a group's leader, and refuses them on its members.
  attr.pinned = has('D') && !spec.in_group;
  attr.exclusive = has('e') && !spec.in_group;
  return {};
}

}  // namespace prof
