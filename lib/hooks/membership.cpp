#include "hooks/membership.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>

#include "base/file.h"
#include "host/cgroup_id.h"
#include "host/processes.h"

namespace prof {
namespace {

constexpr size_t kNewsBytes = size_t{256} << 10;
constexpr i32 kGroupIsExiting = 4;  // SIGNAL_GROUP_EXIT

// The bits of a task's byte.
constexpr u8 kWholeProcess = 1;
constexpr u8 kSingleThread = 2;
constexpr u8 kHasMember = 4;  // of a process, whole or not
constexpr u8 kAwaitsExec = 8;
constexpr u8 kAnchor = 16;

struct MembershipControl {
  u64 reports_forks;
  u64 lost_news;
};

MembershipControl& control_in(const SharedValue& value) {
  return *reinterpret_cast<MembershipControl*>(value.memory.bytes().data());
}

constexpr bpf::At kReadSlot{bpf::Fp, -512};
constexpr bpf::At kIdsSlot{bpf::Fp, -504};
constexpr bpf::At kTidSlot{bpf::Fp, -496};

// R0 = the kernel's value at R0 + offset, or 0.
void follow_kernel_pointer(bpf::Assembler& code, bpf::Size size, i32 offset) {
  using namespace bpf;
  code.move_address(R3, {R0, offset});
  code.move_address(R1, kReadSlot);
  code.move(R2, size == U64 ? 8 : 4);
  code.call(BPF_FUNC_probe_read_kernel);
  code.load(size, R0, kReadSlot);
}

void add_cgroup_processes(const std::filesystem::path& directory, std::vector<int>& processes) {
  std::ifstream listed(directory / "cgroup.procs");
  for (int pid = 0; listed >> pid;) processes.push_back(pid);
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; entry != end; entry.increment(error)) {
    if (entry->is_directory(error)) add_cgroup_processes(entry->path(), processes);
  }
}

}  // namespace

Result<SharedValue> SharedValue::make(const char* name, size_t size) {
  Fd map = PROF_TRY(bpf::make_map(BPF_MAP_TYPE_ARRAY, name, sizeof(u32), size, 1, BPF_F_MMAPABLE));
  MemoryMap memory = PROF_TRY(MemoryMap::map(size, PROT_READ | PROT_WRITE, MAP_SHARED, map.get()));
  return SharedValue{std::move(map), std::move(memory)};
}

Result<Fd> attach_to_raw_tracepoint(const char* tracepoint, const bpf::Assembler& code) {
  const Fd program = PROF_TRY(code.load_program(BPF_PROG_TYPE_RAW_TRACEPOINT, "prof_tracepoint"));
  const int link = ::bpf_raw_tracepoint_open(tracepoint, program.get());
  if (link < 0) return fail_errno(-link, fmt::format("cannot attach to the kernel's tracepoint {}", tracepoint));
  return Fd(link);
}

Membership::Membership(const Target& target, std::span<const Cgroup> cgroups, Roots roots)
    : roots_(std::move(roots)),
      is_cpu_wide_(target.kind == Target::Kind::CpuWide),
      inherits_(target.inherit),
      has_single_threads_(!inherits_ || (target.kind == Target::Kind::Attached &&
                                         std::ranges::any_of(target.threads,
                                                             [&](const TargetThread& thread) {
                                                               return std::ranges::count(target.processes,
                                                                                         thread.pid) == 0;
                                                             }))),
      has_cgroups_(!cgroups.empty() && std::ranges::count(cgroups, Cgroup()) == 0),
      cgroups_(cgroups.begin(), cgroups.end()),
      reader_(nullptr, ::ring_buffer__free) {
  if (target.cpus != target.online) cpus_ = target.cpus;
}

Result<std::unique_ptr<Membership>> Membership::open(const Target& target, std::span<const Cgroup> cgroups,
                                                     const Roots& roots) {
  std::unique_ptr<Membership> made(new Membership(target, cgroups, roots));
  Membership& self = *made;
  self.control_ = PROF_TRY(SharedValue::make("prof_following", sizeof(MembershipControl)));
  self.table_ = PROF_TRY(SharedValue::make("prof_tasks", kTaskIds));
  self.news_ = PROF_TRY(bpf::make_map(BPF_MAP_TYPE_RINGBUF, "prof_news", 0, 0, kNewsBytes));
  const auto receive = [](void* news, void* data, size_t /*size*/) {
    static_cast<std::vector<News>*>(news)->push_back(*static_cast<const News*>(data));
    return 0;
  };
  self.reader_.reset(::ring_buffer__new(self.news_.get(), receive, &self.received_, nullptr));
  if (!self.reader_) return fail_errno(errno, "cannot map a BPF ring");
  self.layout_ = PROF_TRY(read_task_layout());
  if (in_nested_pid_namespace(roots)) PROF_TRY(self.find_namespace());
  if (!cgroups.empty()) {
    self.cgroup_array_ =
        PROF_TRY(bpf::make_map(BPF_MAP_TYPE_CGROUP_ARRAY, "prof_cgroups", sizeof(u32), sizeof(u32), cgroups.size()));
  }
  for (u32 index = 0; index < cgroups.size(); ++index) PROF_TRY(self.hold_cgroup(index));
  if (!self.is_whole_machine()) PROF_TRY(self.follow_tasks());

  for (const TargetThread& thread : target.threads) {
    if (target.kind == Target::Kind::Launched) {
      self.mark(thread.pid, kAwaitsExec | kHasMember);
    } else if (target.inherit && std::ranges::binary_search(target.processes, thread.pid)) {
      self.mark(thread.pid, kWholeProcess | kHasMember);
    } else {
      self.mark(thread.pid, kHasMember);
      self.mark(thread.tid, kSingleThread);
    }
  }
  return made;
}

// Only the kernel knows how deep prof's namespace is, so a program is run once to ask it.
Status Membership::find_namespace() {
  struct stat status {};
  if (::stat((roots_.proc + "/self/ns/pid").c_str(), &status) != 0)
    return fail_errno(errno, "cannot find prof's PID namespace");
  bpf::Assembler code;
  code.call(BPF_FUNC_get_current_task);
  follow_kernel_pointer(code, bpf::U64, layout_.ids);
  follow_kernel_pointer(code, bpf::U32, layout_.deepest_level);
  code.exit_with(bpf::R0);
  const Fd program = PROF_TRY(code.load_program(BPF_PROG_TYPE_RAW_TRACEPOINT, "prof_level"));
  bpf_test_run_opts run{};
  run.sz = sizeof run;
  if (const int error = ::bpf_prog_test_run_opts(program.get(), &run))
    return fail_errno(-error, "cannot find prof's PID namespace");
  namespace_ = Namespace{static_cast<i32>(run.retval), static_cast<u32>(status.st_ino)};
  return {};
}

Status Membership::hold_cgroup(u32 index) {
  const Cgroup& cgroup = cgroups_[index];
  if (cgroup == Cgroup()) return {};
  const Fd directory = PROF_TRY(open_file(cgroup.directory, O_RDONLY | O_DIRECTORY));
  struct statfs system {};
  if (::fstatfs(directory.get(), &system) == 0 && system.f_type != CGROUP2_SUPER_MAGIC) {
    return fail(fmt::format("cannot probe the cgroup {}: it is in a version 1 hierarchy", cgroup.name),
                "give its processes with -p");
  }
  const int descriptor = directory.get();
  if (const int error = ::bpf_map_update_elem(cgroup_array_.get(), &index, &descriptor, BPF_ANY))
    return fail_errno(-error, fmt::format("cannot probe the cgroup {}", cgroup.name));
  return {};
}

void Membership::renew_cgroups() {
  for (u32 index = 0; index < cgroups_.size(); ++index) {
    const std::optional<u64> id = cgroup_id_at(cgroups_[index].directory);
    if (id && *id != cgroups_[index].id && hold_cgroup(index)) cgroups_[index].id = *id;
  }
}

Status Membership::follow_tasks() {
  links_.push_back(PROF_TRY(attach_to_raw_tracepoint("sched_process_fork", on_fork())));
  links_.push_back(PROF_TRY(attach_to_raw_tracepoint("sched_process_exec", on_exec())));
  links_.push_back(PROF_TRY(attach_to_raw_tracepoint("sched_process_exit", on_exit())));
  return {};
}

void Membership::mark(int id, u8 marks) { std::atomic_ref(table_.memory.bytes()[static_cast<size_t>(id)]) |= marks; }

void Membership::set_anchor(int tid) { mark(tid, kAnchor); }

void Membership::report_forks() { std::atomic_ref(control_in(control_).reports_forks) = 1; }

u64 Membership::take_lost_news() { return std::atomic_ref(control_in(control_).lost_news).exchange(0); }

std::vector<Membership::News> Membership::take_news() {
  ::ring_buffer__consume(reader_.get());
  return std::exchange(received_, {});
}

std::vector<int> Membership::processes() const {
  std::vector<int> found;
  if (has_cgroups()) {
    for (const Cgroup& cgroup : cgroups_) add_cgroup_processes(cgroup.directory, found);
    std::ranges::sort(found);
    found.erase(std::unique(found.begin(), found.end()), found.end());
  } else {
    found = list_processes(roots_);
  }
  std::erase_if(found, [&](int pid) {
    if (is_cpu_wide_) return pid == 0 || pid == ::getpid();
    return (table_.memory.bytes()[static_cast<size_t>(pid)] & kHasMember) == 0;
  });
  return found;
}

void Membership::write_id_of_task(bpf::Assembler& code) const {
  using namespace bpf;
  if (!namespace_) return follow_kernel_pointer(code, U32, layout_.tid);
  const Label outside = code.label();
  const Label end = code.label();
  const i32 level = layout_.levels + namespace_->level * layout_.level_size;
  follow_kernel_pointer(code, U64, layout_.ids);
  code.store(U64, kIdsSlot, R0);
  follow_kernel_pointer(code, U32, layout_.deepest_level);
  code.jump_if(R0, If::Below, namespace_->level, outside);
  code.load(U64, R0, kIdsSlot);
  follow_kernel_pointer(code, U64, level + layout_.level_namespace);
  follow_kernel_pointer(code, U32, layout_.namespace_inode);
  code.move_wide(R1, namespace_->inode);
  code.jump_if(R0, If::NotEqual, R1, outside);
  code.load(U64, R0, kIdsSlot);
  follow_kernel_pointer(code, U32, level + layout_.level_id);
  code.jump(end);
  code.bind(outside);
  code.move(R0, 0);
  code.bind(end);
}

void Membership::write_ids(bpf::Assembler& code) const {
  using namespace bpf;
  if (!namespace_) return code.call(BPF_FUNC_get_current_pid_tgid);
  code.call(BPF_FUNC_get_current_task);
  write_id_of_task(code);
  code.store(U64, kTidSlot, R0);
  code.call(BPF_FUNC_get_current_task);
  follow_kernel_pointer(code, U64, layout_.leader);
  write_id_of_task(code);
  code.shift_left(R0, 32);
  code.load(U64, R1, kTidSlot);
  code.bit_or(R0, R1);
}

// The address of the byte of the task whose id is in the low half of `id`, which is left with just that.
void Membership::write_entry(bpf::Assembler& code, bpf::Reg to, bpf::Reg id) const {
  code.bit_and(id, kTaskIds - 1);
  code.move_only_value(to, table_.map);
  code.add(to, id);
}

void Membership::jump_unless_in_cgroup(bpf::Assembler& code, size_t cgroup, bpf::Label outside) const {
  using namespace bpf;
  code.move_map(R1, cgroup_array_);
  code.move(R2, static_cast<i32>(cgroup));
  code.call(BPF_FUNC_current_task_under_cgroup);
  code.jump_if(R0, If::NotEqual, 1, outside);
}

void Membership::jump_unless_in_cgroups(bpf::Assembler& code, bpf::Label outside) const {
  if (!has_cgroups()) return;
  const bpf::Label inside = code.label();
  for (size_t index = 0; index < cgroups_.size(); ++index) {
    const bpf::Label next = code.label();
    jump_unless_in_cgroup(code, index, next);
    code.jump(inside);
    code.bind(next);
  }
  code.jump(outside);
  code.bind(inside);
}

void Membership::jump_unless_member(bpf::Assembler& code, bpf::Label stranger) const {
  using namespace bpf;
  const Label member = code.label();
  jump_unless_in_cgroups(code, stranger);
  write_ids(code);
  code.move(R2, R0);
  code.shift_right(R2, 32);
  if (is_cpu_wide_) {
    code.jump_if(R2, If::Equal, ::getpid(), stranger);
    if (!cpus_) return;
    code.call(BPF_FUNC_get_smp_processor_id);
    for (const auto cpu : *cpus_) code.jump_if(R0, If::Equal, static_cast<i32>(cpu), member);
  } else {
    write_entry(code, R1, R2);
    code.load(U8, R1, {R1});
    code.jump_if(R1, If::AnyBit, kWholeProcess, member);
    if (has_single_threads_) {
      write_entry(code, R1, R0);
      code.load(U8, R1, {R1});
      code.jump_if(R1, If::AnyBit, kSingleThread, member);
    }
  }
  code.jump(stranger);
  code.bind(member);
}

void Membership::jump_unless_outsider(bpf::Assembler& code, bpf::Label insider) const {
  using namespace bpf;
  const Label outside = code.label();
  write_ids(code);
  code.shift_right(R0, 32);
  code.jump_if(R0, If::Equal, ::getpid(), insider);
  if (is_cpu_wide_) {
    jump_unless_in_cgroups(code, outside);
    code.jump(insider);
  } else {
    write_entry(code, R1, R0);
    code.load(U8, R1, {R1});
    code.jump_if(R1, If::AnyBit, kHasMember, insider);
  }
  code.bind(outside);
}

void Membership::write_news(bpf::Assembler& code, News::Kind kind, bpf::Operand id) const {
  using namespace bpf;
  const Label sent = code.label();
  code.store(U32, kReadSlot, static_cast<i32>(kind));
  code.store(U32, {Fp, kReadSlot.offset + 4}, id);
  code.move_map(R1, news_);
  code.move_address(R2, kReadSlot);
  code.move(R3, static_cast<i32>(sizeof(News)));
  code.move(R4, 0);
  code.call(BPF_FUNC_ringbuf_output);
  code.jump_if(R0, If::Equal, 0, sent);
  code.move_only_value(R1, control_.map);
  code.move(R2, 1);
  code.atomic_add(U64, {R1, offsetof(MembershipControl, lost_news)}, R2);
  code.bind(sent);
}

// It runs in the parent. R7 is the child, R8 its id and R9 its byte.
bpf::Assembler Membership::on_fork() const {
  using namespace bpf;
  Assembler code;
  const Label end = code.label();
  const Label process = code.label();
  code.load(U64, R7, {R1, 8});
  code.move(R0, R7);
  write_id_of_task(code);
  code.move(R8, R0);
  write_entry(code, R9, R8);
  code.store(U8, {R9}, 0);
  if (is_cpu_wide_) {
    jump_unless_in_cgroups(code, end);
  } else if (inherits_) {
    jump_unless_member(code, end);
  } else {
    code.exit_with(0);
    return code;
  }
  code.move(R0, R7);
  follow_kernel_pointer(code, U64, layout_.leader);
  code.jump_if(R0, If::Equal, R7, process);
  code.store(U8, {R9}, kSingleThread);
  code.jump(end);
  code.bind(process);
  code.store(U8, {R9}, kWholeProcess | kHasMember);
  code.move_only_value(R1, control_.map);
  code.load(U64, R1, {R1, offsetof(MembershipControl, reports_forks)});
  code.jump_if(R1, If::Equal, 0, end);
  write_news(code, News::Forked, R8);
  code.bind(end);
  code.exit_with(0);
  return code;
}

// R6 is the id that the thread had in the machine's first namespace, R7 the byte of its process and R8 its id now.
bpf::Assembler Membership::on_exec() const {
  using namespace bpf;
  Assembler code;
  const Label end = code.label();
  const Label running = code.label();
  code.load(U64, R6, {R1, 8});
  write_ids(code);
  code.move(R8, R0);
  write_entry(code, R9, R8);
  code.load(U8, R7, {R9});
  code.jump_if(R7, If::Equal, 0, end);
  code.move(R1, R7);
  code.bit_and(R1, kAwaitsExec);
  code.jump_if(R1, If::Equal, 0, running);
  code.bit_xor(R7, kAwaitsExec | (inherits_ ? kWholeProcess : kSingleThread));
  code.store(U8, {R9}, R7);
  code.bind(running);

  // Any other thread than the first takes over the first one's id.
  code.call(BPF_FUNC_get_current_pid_tgid);
  code.bit_and(R0, kTaskIds - 1);
  code.jump_if(R0, If::Equal, R6, end);
  if (!namespace_) {
    write_entry(code, R1, R6);
    code.load(U8, R1, {R1});
    code.bit_and(R1, kSingleThread);
    code.bit_and(R7, ~kSingleThread);
    code.bit_or(R7, R1);
    code.store(U8, {R9}, R7);
  }
  write_news(code, News::AnchorLeft, R8);
  code.bind(end);
  code.exit_with(0);
  return code;
}

bpf::Assembler Membership::on_exit() const {
  using namespace bpf;
  Assembler code;
  const Label end = code.label();
  const Label anchor = code.label();
  const Label whole = code.label();
  write_ids(code);
  code.move(R8, R0);
  code.shift_right(R8, 32);
  write_entry(code, R1, R0);
  code.load(U8, R1, {R1});
  code.jump_if(R1, If::AnyBit, kAnchor, anchor);
  code.jump(end);
  code.bind(anchor);
  code.call(BPF_FUNC_get_current_task);
  follow_kernel_pointer(code, U64, layout_.group);
  follow_kernel_pointer(code, U32, layout_.group_flags);
  code.jump_if(R0, If::AnyBit, kGroupIsExiting, whole);
  write_news(code, News::AnchorLeft, R8);
  code.jump(end);
  code.bind(whole);
  write_news(code, News::Exited, R8);
  code.bind(end);
  code.exit_with(0);
  return code;
}

}  // namespace prof
