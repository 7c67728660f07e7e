#include "quality/remedies.h"

#include "jit/jit_advice.h"

namespace prof {
namespace {

constexpr const char* kKernelCopy = "give --kallsyms a copy of /proc/kallsyms from the recorded boot, or use --vmlinux";

}  // namespace

Diagnosis diagnose_cut(StackEnd end, bool plain_walk, const Profile::Binary& binary) {
  const bool generated = binary.image.kind == Image::Kind::Anonymous;
  if (plain_walk && !generated && (end == StackEnd::NoRule || end == StackEnd::NoCode)) {
    return {"no_frame_pointer", "the chain of frame pointers breaks there",
            "record with prof's default, --call-graph auto, or build with -fno-omit-frame-pointer"};
  }
  switch (end) {
    case StackEnd::CopyTooShort:
      return {"copy_too_short", "the stack is deeper than the copy that was taken",
              "record with --call-graph dwarf,65528; beyond that size, build with -fno-omit-frame-pointer"};
    case StackEnd::NoRule:
      if (generated && !plain_walk) {
        return {"no_unwind_rule", "it is generated code, and prof cannot be sure that its frame pointer is set",
                "--call-graph fp takes that on trust, which suits node; java needs -XX:+PreserveFramePointer"};
      }
      return {"no_unwind_rule", "the code has no unwind table and keeps no frame pointer",
              generated ? "have the runtime keep frame pointers, as java does with -XX:+PreserveFramePointer"
                        : "build it with -fasynchronous-unwind-tables or -fno-omit-frame-pointer"};
    case StackEnd::NoFile:
      return {"no_unwind_file", "its file, which has the unwind tables, could not be read",
              "record with prof as root, and keep the file in place until the program has started; for perf's "
              "recordings, point --symfs at the files that ran"};
    case StackEnd::NoStack:
      return {"no_user_stack",
              "the kernel could not read the user stack, as in execve, exit, a handler on another stack or a page "
              "that was never touched",
              "nothing recovers these callers; the kernel's own frames are right"};
    case StackEnd::TooDeep:
      return {"too_deep", "the stack has more frames than the limit",
              "record with --call-graph dwarf,65528, or raise kernel.perf_event_max_stack"};
    case StackEnd::Untraced:
      return {"untraced_callers", "the trace began or resumed after the outer calls were made",
              "trace the program from its start, without --snapshot or an address filter"};
    case StackEnd::Asleep:
      return {"waiting_at_start",
              "the thread was already waiting when the recording began, so its registers are unknown",
              "launch the program from prof, or record until the thread has woken and waited again"};
    default:
      return {"bad_return_address", "the next return address is not in any code",
              "code that switches stacks or has wrong unwind tables does this; try --call-graph fp"};
  }
}

Diagnosis diagnose_names(const Profile::Binary& binary) {
  const Image& image = binary.image;
  const char* const find_copy =
      image.in_kernel() ? kKernelCopy : "point --symfs at a tree with the file that ran, or set DEBUGINFOD_URLS";
  const char* const find_symbols =
      image.in_kernel() ? kKernelCopy
                        : "install its debug package, set DEBUGINFOD_URLS, or point --symfs at a copy with symbols";
  switch (binary.problem) {
    case NameProblem::FileMissing:
      return {"file_missing", fmt::format("{} is missing", image.path), find_copy};
    case NameProblem::FileDiffers:
      return {"file_differs", fmt::format("{} is no longer the file that ran", image.path), find_copy};
    case NameProblem::Unverified:
      return {"unverified",
              fmt::format("nothing shows that this machine's {} is the one that ran: it has no recorded build-id",
                          image.path),
              "point --symfs at a copy of the recorded machine's files, or give --symfs / if they are the same here"};
    case NameProblem::Damaged:
    case NameProblem::NotElf:
    case NameProblem::Unreadable:
      return {"unreadable", fmt::format("{} is closed to this user, or damaged", image.path),
              fmt::format("run as root, or {}", find_copy)};
    case NameProblem::Stripped:
      return {"stripped", "it is stripped", find_symbols};
    case NameProblem::KernelRestricted:
      return {"kernel_restricted", "the kernel hides its addresses from this user",
              "record and report as root, with kernel.kptr_restrict below 2"};
    case NameProblem::OtherKernel:
      return {"other_kernel", "it was recorded under another kernel or boot",
              image.in_kernel() ? kKernelCopy : "report on the machine that made the recording"};
    case NameProblem::NoJitMap:
      if (image.pid != 0) return {kNoJitMapCause, "it is generated code, and its runtime wrote no map of it"};
      [[fallthrough]];
    case NameProblem::Unmapped:
      return {"unmapped", "the addresses are in no code that the recording knows of",
              "if records were lost, use a larger ring (-m); other users' processes need root, and a guest's code "
              "needs a recording in the guest"};
    case NameProblem::None:
      break;
  }
  return {"no_symbol", "no symbol covers the addresses",
          image.kind == Image::Kind::Anonymous ? "have the runtime write its map from the start" : find_symbols};
}

std::string jit_remedy_for(const Profile& profile, u32 pid) {
  std::vector<bool> used(profile.images.size());
  const Profile::Thread* first = nullptr;
  for (const Profile::Entry& entry : profile.entries) {
    const Profile::Thread& thread = profile.threads[entry.thread];
    if (thread.pid != pid) continue;
    if (!first || std::tie(thread.tid, thread.comm) < std::tie(first->tid, first->comm)) first = &thread;
    for (const LocationId id : profile.locations_of(entry.stack)) used[profile.locations[id].image] = true;
  }
  std::vector<std::string> names;
  for (ImageId id = 0; id < used.size(); ++id) {
    if (used[id]) names.push_back(profile.images[id].name);
  }
  return jit_map_remedy(names, first ? first->comm : "");
}

}  // namespace prof
