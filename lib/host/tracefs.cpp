#include "host/tracefs.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <thread>

#include "base/cursor.h"
#include "base/file.h"
#include "base/text.h"
#include "host/mounts.h"

namespace prof {
namespace {

// From <linux/mount.h>, which some C libraries' <sys/mount.h> conflicts with.
constexpr unsigned kMountCloseOnExec = 1;
constexpr unsigned kCreateSuperblock = 6;

std::string usual_place(const Roots& roots) { return roots.sys + "/kernel/tracing"; }

// debugfs's tracing/ is tried only if it is listed: looking into it would mount tracefs there for everyone.
std::vector<std::string> mount_points(const Roots& roots) {
  std::vector<std::string> places = {usual_place(roots)};
  for (const Mount& mount : read_mounts(roots).value_or(std::vector<Mount>())) {
    if (mount.type == "tracefs" && mount.root == "/") places.push_back(mount.directory);
  }
  return places;
}

Result<Fd> open_mounted(const std::string& place) {
  Fd directory = PROF_TRY(open_file(place, O_PATH | O_DIRECTORY));
  PROF_TRY(open_file("events/header_page", O_RDONLY, 0, directory.get()));
  return directory;
}

// A mount that is attached nowhere.
Fd mount_detached() {
  const Fd context(static_cast<int>(::syscall(SYS_fsopen, "tracefs", kMountCloseOnExec)));
  if (!context || ::syscall(SYS_fsconfig, context.get(), kCreateSuperblock, nullptr, nullptr, 0) != 0) return {};
  return Fd(static_cast<int>(::syscall(SYS_fsmount, context.get(), kMountCloseOnExec, 0)));
}

// "sched:sched_switch" is described in events/sched/sched_switch/.
std::string path_of(std::string_view name, std::string_view file) {
  const size_t colon = name.find(':');
  return fmt::format("events/{}/{}/{}", name.substr(0, colon), name.substr(colon + 1), file);
}

void put_sized(Encoder& out, std::string_view text) {
  out.u64(text.size());
  out.bytes(as_bytes(text));
}

void put_formats(Encoder& out, std::span<const std::string> formats) {
  out.u32(static_cast<u32>(formats.size()));
  for (const std::string& format : formats) put_sized(out, format);
}

// Calls `visit` with each "system:name" until it returns false. Files such as `enable` are among the names.
template <typename Visit>
void visit_entries(int directory, Visit visit) {
  const std::vector<std::string> none;
  for (const std::string& system : list_directory("events", directory).value_or(none)) {
    for (const std::string& name : list_directory("events/" + system, directory).value_or(none)) {
      if (!visit(fmt::format("{}:{}", system, name))) return;
    }
  }
}

}  // namespace

Result<Tracefs> Tracefs::open(const Roots& roots) {
  std::optional<std::string> closed;
  for (const std::string& place : mount_points(roots)) {
    Result<Fd> directory = open_mounted(place);
    if (directory) return Tracefs(std::move(*directory));
    if (directory.error().errno_value == EACCES) closed = place;
  }
  if (Fd directory = mount_detached()) return Tracefs(std::move(directory));
  Result<Tracefs> mounted = mount_in_own_namespace(roots);
  if (mounted) return mounted;

  const int cause = mounted.error().errno_value;
  if (closed) {
    return fail_errno(
        EACCES, "cannot read tracefs at " + *closed,
        "run as root, or have root open it to your group: mount -o remount,gid=GROUP,mode=750 " + *closed);
  }
  if (cause == ENODEV) return fail_errno(cause, "cannot mount tracefs", "this kernel was built without tracing");
  return fail_errno(cause, "tracefs is not mounted, and prof cannot mount it",
                    "run as root (in a container, with CAP_SYS_ADMIN), or have root mount it for your group:\n"
                    "mount -t tracefs -o gid=GROUP,mode=750 tracefs " +
                        usual_place(roots));
}

Result<Tracefs> Tracefs::mount_in_own_namespace(const Roots& roots) {
  const std::string place = usual_place(roots);
  Fd directory;
  int cause = 0;
  // A mount namespace belongs to a thread and ends with it, while the descriptor keeps the mount alive. Making the
  // copied mounts private first stops the new one from propagating back to the system's. EBUSY means that it is
  // mounted there already.
  std::thread([&] {
    if (::unshare(CLONE_NEWNS) == 0 && ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
        (::mount("tracefs", place.c_str(), "tracefs", 0, nullptr) == 0 || errno == EBUSY)) {
      directory = Fd(::open(place.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    }
    cause = errno;
  }).join();
  if (!directory) return fail_errno(cause, "cannot mount tracefs");
  return Tracefs(std::move(directory));
}

std::vector<std::string> Tracefs::names() const {
  std::vector<std::string> names;
  visit_entries(directory_.get(), [&](const std::string& name) {
    if (::faccessat(directory_.get(), path_of(name, "id").c_str(), F_OK, 0) == 0) names.push_back(name);
    return true;
  });
  return names;
}

Result<u64> Tracefs::id(std::string_view name) const {
  const Result<std::string> text = read_file(path_of(name, "id"), directory_.get());
  if (const auto number = text ? parse_u64(trim(*text)) : std::nullopt) return *number;
  const int cause = text ? EINVAL : text.error().errno_value;
  return fail_errno(cause == ENOTDIR ? ENOENT : cause, fmt::format("cannot read the id of tracepoint {}", name),
                    cause == EACCES ? "run as root" : "");
}

Result<Buffer> Tracefs::tracing_data(std::span<const u64> ids) const {
  std::set<u64> missing(ids.begin(), ids.end());
  std::vector<std::string> wanted;
  visit_entries(directory_.get(), [&](const std::string& name) {
    if (const Result<u64> number = id(name); number && missing.erase(*number) != 0) wanted.push_back(name);
    return !missing.empty();
  });
  if (!missing.empty()) return fail(fmt::format("no tracepoint has the id {}", *missing.begin()));

  std::vector<std::string> ftrace_formats;
  std::map<std::string, std::vector<std::string>> systems;
  for (const std::string& name : wanted) {
    const std::string system = name.substr(0, name.find(':'));
    std::string format = PROF_TRY(read_file(path_of(name, "format"), directory_.get()));
    (system == "ftrace" ? ftrace_formats : systems[system]).push_back(std::move(format));
  }

  Buffer data;
  Encoder out(data);
  out.padded_text("\x17\x08\x44tracing0.6", 1);
  out.u8(std::endian::native == std::endian::big ? 1 : 0);
  out.u8(sizeof(long));
  out.u32(static_cast<u32>(page_size()));
  for (const std::string header : {"header_page", "header_event"}) {
    out.padded_text(header, 1);
    put_sized(out, PROF_TRY(read_file("events/" + header, directory_.get())));
  }
  put_formats(out, ftrace_formats);
  out.u32(static_cast<u32>(systems.size()));
  for (const auto& [system, formats] : systems) {
    out.padded_text(system, 1);
    put_formats(out, formats);
  }
  out.u32(0);  // kallsyms
  const std::string strings = read_file("printk_formats", directory_.get()).value_or("");
  out.u32(static_cast<u32>(strings.size()));
  out.bytes(as_bytes(strings));
  out.u64(0);  // saved command lines: a recording has COMM records
  return data;
}

}  // namespace prof
