#include "quality/remedies.h"

#include <unistd.h>

#include "base/text.h"
#include "elf/file_identity.h"
#include "jit/jit_advice.h"
#include "process/timed_span.h"

namespace prof {
namespace {

constexpr const char* kKernelCopy = "give --kallsyms a copy of /proc/kallsyms from the recorded boot, or use --vmlinux";

constexpr const char* kUnpack = "if it is an archive, unpack the library and have the program load that file";
constexpr const char* kKeepFile = "record again, and leave the file in place and unchanged while the program runs";
constexpr u32 kLargestStackCopy = 65528;

using Compiler = BuildTraits::Compiler;

// The ways to longer stacks that are still open, given how they were taken and how the binary was built.
class StackAdvice {
 public:
  StackAdvice(bool plain_walk, const Attr& attr, const Profile::Binary& binary)
      : plain_walk_(plain_walk), attr_(attr), binary_(binary) {}

  std::string for_broken_walk() const {
    return any_of({"record with prof's default, --call-graph auto", add_frame_pointers()});
  }

  std::string for_short_copy() const {
    if (binary_.image.kind == Image::Kind::Source)
      return larger_copy().empty() ? "nothing recovers the outer callers; the inner ones are right" : larger_copy();
    std::string beyond = add_frame_pointers();
    if (beyond.empty()) beyond = "raise kernel.perf_event_max_stack, which limits the walk of its frame pointers,";
    beyond += attr_.exclude_callchain_user ? " and record with prof's default, --call-graph auto" : " and record again";
    return larger_copy().empty() ? beyond : fmt::format("{}; beyond that size, {}", larger_copy(), beyond);
  }

  std::string for_missing_rule() const {
    const bool rust = binary_.build.compiler == Compiler::Rust;
    const char* const add_tables = binary_.build.compiler == Compiler::Go ? ""
                                   : rust                                 ? "build it with -C force-unwind-tables=yes"
                                          : "build it with -fasynchronous-unwind-tables";
    if (binary_.problem == NameProblem::Damaged) return "point --symfs at a tree with the file that ran";
    if (binary_.build.unsure)
      return "if it keeps frame pointers, record with --call-graph fp; if not, build it with unwind tables";
    return any_of(
        {binary_.build.frame_pointers ? "record with --call-graph fp" : "", add_tables, add_frame_pointers()});
  }

  std::string for_missing_file() const {
    if (binary_.problem == NameProblem::NotElf) return kUnpack;
    // Only then does the reader unwind.
    if (attr_.sample_type & PERF_SAMPLE_STACK_USER) return "point --symfs at a tree with the file that ran";
    if (binary_.problem == NameProblem::Unreadable) return "record as a user who may read the file";
    return kKeepFile;
  }

  std::string for_depth() const {
    if (attr_.exclude_callchain_user || (binary_.image.kind == Image::Kind::Source && !plain_walk_))
      return "nothing recovers the outer callers; the inner ones are right";
    if (attr_.sample_max_stack != 0 && attr_.sample_max_stack < PERF_MAX_STACK_DEPTH)
      return fmt::format("record again without the limit of {} frames", attr_.sample_max_stack);
    return any_of({larger_copy(), "raise kernel.perf_event_max_stack"});
  }

 private:
  static std::string any_of(std::vector<std::string> ways) {
    std::erase(ways, "");
    return join(ways, ", or ");
  }

  std::string larger_copy() const {
    const bool is_largest = !plain_walk_ && attr_.sample_stack_user >= kLargestStackCopy;
    return is_largest ? "" : fmt::format("record with --call-graph dwarf,{}", kLargestStackCopy);
  }

  // Empty if it has them.
  std::string add_frame_pointers() const {
    if (binary_.image.kind == Image::Kind::Anonymous) return "have the runtime keep frame pointers";
    if (binary_.build.frame_pointers) return "";
    if (binary_.build.unsure) return "make sure that it is built with frame pointers";
    return binary_.build.compiler == Compiler::Rust ? "build it with -C force-frame-pointers=yes"
                                                    : "build it with -fno-omit-frame-pointer";
  }

  const bool plain_walk_;
  const Attr& attr_;
  const Profile::Binary& binary_;
};

Diagnosis diagnose_cut_in_any_language(StackEnd end, bool plain_walk, const Attr& attr, const Profile::Binary& binary) {
  const bool generated = binary.image.kind == Image::Kind::Anonymous;
  const StackAdvice advice(plain_walk, attr, binary);
  if (binary.image.kind == Image::Kind::Source && (end == StackEnd::NoRule || end == StackEnd::NoCode)) {
    if (plain_walk) {
      return {"no_frame_pointer", "the chain of frame pointers breaks in the runtime's own code",
              "record with prof's default, --call-graph auto"};
    }
    return {"runtime_callers", "the runtime's own code could not be unwound beyond this function",
            "the frames that are shown are right; --runtime-frames shows the code in which the stack ends"};
  }
  const char* const keep_frames = "have the runtime keep frame pointers, as java does with -XX:+PreserveFramePointer";
  if (plain_walk && !generated && (end == StackEnd::NoRule || end == StackEnd::NoCode))
    return {"no_frame_pointer", "the chain of frame pointers breaks there", advice.for_broken_walk()};
  switch (end) {
    case StackEnd::CopyTooShort:
      return {"copy_too_short", "the stack is deeper than the copy that was taken", advice.for_short_copy()};
    case StackEnd::NoRule:
      if (generated && !plain_walk) {
        return {"no_unwind_rule", "it is generated code, and prof cannot be sure that its frame pointer is set",
                "--call-graph fp takes that on trust, which suits node; java needs -XX:+PreserveFramePointer"};
      }
      return {"no_unwind_rule",
              binary.build.frame_pointers || binary.build.unsure
                  ? "the code has no unwind table, and prof cannot be sure that its frame pointer is set"
                  : "the code has no unwind table and keeps no frame pointer",
              generated ? keep_frames : advice.for_missing_rule()};
    case StackEnd::NoFile:
      return {"no_unwind_file", "its file, which has the unwind tables, could not be read", advice.for_missing_file()};
    case StackEnd::NoStack:
      return {"no_user_stack",
              "the kernel could not read the user stack, as in execve, exit, a handler on another stack or a page "
              "that was never touched",
              "nothing recovers these callers; the kernel's own frames are right"};
    case StackEnd::TooDeep:
      return {"too_deep", "the stack has more frames than the limit", advice.for_depth()};
    case StackEnd::Untraced:
      return {"untraced_callers", "the trace began or resumed after the outer calls were made",
              "trace the program from its start, without --snapshot or an address filter"};
    case StackEnd::Asleep:
      return {"waiting_at_start",
              "the thread was already waiting when the recording began, so its registers are unknown",
              "record as root on Linux 5.15 or later, or until the thread has woken and waited again"};
    default:
      return {"bad_return_address", "the next return address is not in any code",
              plain_walk ? keep_frames
                         : "code that switches stacks or has wrong unwind tables does this; try --call-graph fp"};
  }
}

// Without one, no debug file or server can be matched to it.
bool has_no_build_id(const Image& image) { return image.build_id.empty() && image.content_hash != 0; }

const char* way_to_copy(const Image& image) {
  if (image.in_kernel()) return kKernelCopy;
  return has_no_build_id(image) ? "point --symfs at a tree with the file that ran"
                                : "point --symfs at a tree with the file that ran, or set DEBUGINFOD_URLS";
}

const char* way_to_symbols(const Profile::Binary& binary) {
  if (binary.image.in_kernel()) return kKernelCopy;
  if (binary.build.compiler == Compiler::Go)
    return "its C code needs symbols: build it without -s in -ldflags, do not strip it, and record again";
  if (binary.build.compiler == Compiler::Ghc)
    return "build it with ghc's -fexpose-internal-symbols, do not strip it, and record again";
  if (has_no_build_id(binary.image))
    return "it has no build-id to find symbols by, so record a build that is not stripped";
  return "install its debug package, set DEBUGINFOD_URLS, or point --symfs at a copy with symbols";
}

}  // namespace

Diagnosis diagnose_cut(StackEnd end, bool plain_walk, const Attr& attr, const Profile::Binary& binary) {
  Diagnosis diagnosis = diagnose_cut_in_any_language(end, plain_walk, attr, binary);
  if (binary.build.compiler == Compiler::Ghc &&
      (end == StackEnd::NoRule || end == StackEnd::NoCode || end == StackEnd::CopyTooShort)) {
    diagnosis.remedy =
        "Haskell's callers are on a stack that prof cannot walk; trust the self costs, or use ghc's -prof";
  }
  if (binary.build.compiler == Compiler::Go && !binary.build.frame_pointers) {
    diagnosis.reason = "Go keeps no frame pointers in a 32-bit program";
    diagnosis.remedy = "trust the self costs, or build it for a 64-bit GOARCH";
  } else if (binary.build.compiler == Compiler::Go && end == StackEnd::NoStack && !plain_walk) {
    diagnosis.reason = "the callers are on another stack, and no chain of frame pointers led there";
    diagnosis.remedy =
        attr.exclude_callchain_user
            ? "record with prof's default, --call-graph auto"
            : "if the stacks are in C code, record as root, or build it with frame pointers, as in CGO_CFLAGS";
  }
  return diagnosis;
}

Diagnosis diagnose_names(const Profile::Binary& binary) {
  const Image& image = binary.image;
  if (image.kind == Image::Kind::Source) {
    return {"names_not_stored", "the recording ended before prof had stored the names of these functions",
            "stop prof with Ctrl-C or SIGTERM, which lets it finish the file"};
  }
  const char* const find_copy = way_to_copy(image);
  const char* const find_symbols = way_to_symbols(binary);
  const bool is_root = ::geteuid() == 0;
  // No copy would help, as nothing could show it to be the right one.
  const bool unidentified = image.build_id.empty() && image.content_hash == kUnidentifiedFile;
  const std::string not_identified = fmt::format("prof could not identify {} while it ran", image.path);
  switch (binary.problem) {
    case NameProblem::FileMissing:
      if (unidentified) return {"file_missing", not_identified, kKeepFile};
      return {"file_missing", fmt::format("{} is missing", image.path), find_copy};
    case NameProblem::FileDiffers:
      return {"file_differs", fmt::format("{} is no longer the file that ran", image.path), find_copy};
    case NameProblem::Unverified:
      if (unidentified) return {"unverified", not_identified, kKeepFile};
      return {"unverified",
              fmt::format("nothing shows that this machine's {} is the one that ran: it has no recorded build-id",
                          image.path),
              "point --symfs at a copy of the recorded machine's files, or give --symfs / if they are the same here"};
    case NameProblem::Unreadable:
      return {"unreadable", fmt::format("prof was not allowed to read {}", image.path),
              unidentified ? "record as a user who may read the file"
                           : fmt::format("{}{}", is_root ? "" : "run as root, or ", find_copy)};
    case NameProblem::Damaged:
      return {"unreadable", fmt::format("{} is damaged, or cannot be read", image.path),
              unidentified ? kKeepFile : find_copy};
    case NameProblem::NotElf:
      return {"unreadable",
              fmt::format("{} is not an ELF file, nor an archive with a sound one at that offset", image.path),
              kUnpack};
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
              "other users' processes need root, and a guest's code needs a recording in the guest"};
    default:
      break;
  }
  return {"no_symbol", "no symbol covers the addresses",
          image.kind == Image::Kind::Anonymous ? "have the runtime write its map from the start" : find_symbols};
}

Diagnosis diagnose_gap(Language language, GapCause cause) {
  const std::string_view name = name_of(language);
  if (cause == kSampledByProgram) {
    return {"timed_call", "prof cannot read them as a timed call ends",
            "with 'prof latency --slower-than', the stacks of the event wall-time have them"};
  }
  switch (cause) {
    case GapCause::UnknownVersion:
      return {"unknown_version", fmt::format("prof does not know this version of {}", name),
              "use a newer prof, or a version that its manual lists; 'prof doctor -p PID' names the one that runs"};
    case GapCause::UnsupportedBuild:
      if (language != Language::Python) {
        return {"unsupported_build", fmt::format("prof reads {} frames only from standard builds for x86-64", name),
                "to name them from a perf map, " + jit_map_remedy({}, language == Language::Java ? "java" : "node")};
      }
      return {"unsupported_build", fmt::format("prof cannot read this kind of {} build", name),
              "run the program on a standard build; 'prof doctor -p PID' says which one it has"};
    case GapCause::NoPermission:
      return {"no_permission", "prof was not allowed to read the process's memory",
              "record as root or with CAP_SYS_PTRACE, or launch the program from prof"};
    case GapCause::FailedCheck:
      return {"failed_check", "what prof read from the process did not fit together",
              "a few are normal while a runtime starts or ends; if it is most, run the program on a standard build"};
    case GapCause::ReadTooLate:
      return {"read_too_late", "the thread had run on or ended before its frames were read",
              "record as root if you did not, so that BPF reads them with the sample; or lower the rate (-F)"};
  }
  return {"unknown", "this prof does not know the recorder's reason", "read the file with the prof that recorded it"};
}

std::optional<Notice> diagnose_debug_data(const Profile::Binary& binary) {
  const auto notice = [&](std::string_view reason, std::string remedy) {
    return Notice{fmt::format("{} in {}: {}", kInlinesMissing, binary.image.path, reason), std::move(remedy)};
  };
  if (binary.problem == NameProblem::DwzFileMissing) {
    return notice("the dwz file that its debug data refers to was not found",
                  "install the whole debug package, with its files under /usr/lib/debug/.dwz, or set DEBUGINFOD_URLS");
  }
  if (binary.problem == NameProblem::SplitDwarfMissing) {
    return notice(
        "a .dwo file of its split debug data is missing, damaged or of another build",
        fmt::format("put its .dwo files, or {}.dwp, beside it; -v lists the places that were tried", binary.name));
  }
  if (binary.problem != NameProblem::DebugDataDamaged) return std::nullopt;
  return notice("its debug data is damaged or too large, so source lines may be missing too",
                "point --symfs at a tree with a sound copy of its debug data");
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
