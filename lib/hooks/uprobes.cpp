#include "hooks/uprobes.h"

#include <fmt/format.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "base/file.h"
#include "base/parallel.h"

namespace prof {
namespace {

constexpr u32 kUprobeLinkType = 48;  // BPF_TRACE_UPROBE_MULTI
constexpr size_t kMostClosers = 64;

// BPF_LINK_CREATE's part of bpf_attr, which older headers lack.
struct UprobeLinkAttr {
  u32 program = 0;
  u32 target = 0;
  u32 attach_type = kUprobeLinkType;
  u32 link_flags = 0;
  const char* path = nullptr;
  const u64* offsets = nullptr;
  const u64* semaphore_offsets = nullptr;
  const u64* cookies = nullptr;
  u32 count = 0;
  u32 at_return = 0;
  i32 pid = 0;
  u32 unused = 0;
};

// A descriptor, or a negative errno.
int create_uprobe_link(UprobeLinkAttr attr) {
  const long link = ::syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof attr);
  return link < 0 ? -errno : static_cast<int>(link);
}

std::string path_to_held(const ProbedFile& file) { return fmt::format("/proc/self/fd/{}", file.fd.get()); }

Failure refuse_uprobe(const ProbedFile& file, int error) {
  constexpr int kNotSupported = 524;  // the kernel's own ENOTSUPP
  const std::string action = fmt::format("cannot put a probe in {}", file.path);
  if (error == kNotSupported || error == ENOEXEC)
    return fail(action + ": the kernel cannot probe the instruction at that place", "probe a caller or a callee");
  if (error == EACCES || error == EPERM) return fail_errno(error, action, "probes need root; run prof with sudo");
  return fail_errno(error, action, error == EMFILE ? "probe fewer functions, or raise `ulimit -n`" : "");
}

}  // namespace

Result<Fd> load_uprobe_program(const bpf::Assembler& code, bool for_link) {
  return code.load_program(BPF_PROG_TYPE_KPROBE, "prof_uprobe", for_link ? kUprobeLinkType : 0);
}

bool has_uprobe_links() {
  bpf::Assembler code;
  code.exit_with(0);
  const Result<Fd> program = load_uprobe_program(code, true);
  if (!program) return false;
  // A kernel with links gets as far as finding that "/" is no regular file. The change that made links run for all
  // threads also made it refuse a negative pid before that.
  const u64 offset = 0;
  UprobeLinkAttr attr{.program = static_cast<u32>(program->get()), .path = "/", .offsets = &offset, .count = 1};
  if (create_uprobe_link(attr) != -EBADF) return false;
  attr.pid = -1;
  return create_uprobe_link(attr) == -EINVAL;
}

Result<Fd> link_uprobes(const UprobeRequest& request, const Fd& program) {
  const ProbedFile& file = *request.sites.front().file;
  const std::string path = path_to_held(file);
  const int pid = request.anchor ? request.anchor->pid : 0;
  std::vector<u64> offsets;
  std::vector<u64> semaphores;
  for (const Site& site : request.sites) {
    offsets.push_back(site.offset);
    semaphores.push_back(site.semaphore_offset);
  }
  const std::vector<u64> cookies(offsets.size(), static_cast<u64>(pid));
  const int link = create_uprobe_link({.program = static_cast<u32>(program.get()),
                                       .path = path.c_str(),
                                       .offsets = offsets.data(),
                                       .semaphore_offsets = semaphores.data(),
                                       .cookies = cookies.data(),
                                       .count = static_cast<u32>(offsets.size()),
                                       .at_return = request.at_return,
                                       .pid = pid});
  if (link < 0) return refuse_uprobe(file, -link);
  return Fd(link);
}

Status open_uprobe_events(const UprobeRequest& request, const Fd& program, Kernel& kernel, const Roots& roots,
                          std::vector<Fd>& into) {
  const std::optional<i64> type = read_integer(roots.sys + "/bus/event_source/devices/uprobe/type");
  if (!type) return fail("this kernel cannot probe programs", "it must be built with CONFIG_UPROBE_EVENTS");
  const ProbedFile& file = *request.sites.front().file;
  const std::string path = path_to_held(file);
  for (const Site& site : request.sites) {
    // Never inherited: the kernel would read the path from the forking task's memory, and fail the fork.
    Attr attr{};
    attr.size = sizeof attr;
    attr.type = static_cast<u32>(*type);
    attr.config = site.semaphore_offset << 32 | u64{request.at_return};
    attr.config1 = reinterpret_cast<u64>(path.c_str());
    attr.config2 = site.offset;
    // The program runs on every CPU, whichever the event is on.
    Result<Fd> event = request.anchor ? kernel.open(attr, request.anchor->tid, -1, -1, PERF_FLAG_FD_CLOEXEC)
                                      : kernel.open(attr, -1, ::sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC);
    if (!event) return refuse_uprobe(file, event.error().errno_value);
    const Status set = kernel.control(event->get(), PERF_EVENT_IOC_SET_BPF, static_cast<unsigned long>(program.get()));
    if (!set) return refuse_uprobe(file, set.error().errno_value);
    into.push_back(std::move(*event));
  }
  return {};
}

void close_together(std::vector<Fd> descriptors) {
  if (descriptors.empty()) return;
  std::atomic<size_t> next = 0;
  run_workers(std::min(descriptors.size(), kMostClosers), [&](size_t /*worker*/) {
    for (size_t index = next++; index < descriptors.size(); index = next++) descriptors[index].reset();
  });
}

}  // namespace prof
