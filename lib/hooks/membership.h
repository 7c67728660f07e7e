// Which tasks are the target's, kept in the kernel so that a task is known before its first instruction.
//
// A table has a byte for every task id. Each fork on the machine writes its child's, so a reused id inherits nothing.
#pragma once

#include <memory>
#include <optional>

#include "events/target.h"
#include "host/cgroups.h"
#include "runtimes/bpf_assembler.h"
#include "runtimes/kernel_tasks.h"

struct ring_buffer;

namespace prof {

inline constexpr i32 kTaskIds = 1 << 22;  // PID_MAX_LIMIT

// An array of one value, which programs and prof both address as plain memory.
struct SharedValue {
  static Result<SharedValue> make(const char* name, size_t size);
  Fd map;
  MemoryMap memory;
};

// The link that keeps `code` running at a tracepoint.
Result<Fd> attach_to_raw_tracepoint(const char* tracepoint, const bpf::Assembler& code);

class Membership {
 public:
  static Result<std::unique_ptr<Membership>> open(const Target& target, std::span<const Cgroup> cgroups,
                                                  const Roots& roots);

  // What these write loses R0 to R5 and the lowest 32 bytes of the stack.
  void write_ids(bpf::Assembler& code) const;         // R0 = pid << 32 | tid
  void write_id_of_task(bpf::Assembler& code) const;  // from a task_struct in R0 to its tid
  void jump_unless_member(bpf::Assembler& code, bpf::Label stranger) const;
  void jump_unless_in_cgroup(bpf::Assembler& code, size_t cgroup, bpf::Label outside) const;
  // After jump_unless_member() has jumped: goes on only if the whole process is none of the target's, nor prof.
  void jump_unless_outsider(bpf::Assembler& code, bpf::Label insider) const;

  struct News {
    enum Kind : u32 {
      Forked,      // `id` is a new process of the target
      AnchorLeft,  // the anchor of process `id` has exited or been replaced, and the process may run on
      Exited,      // process `id`, which had an anchor
      Outsider     // `id` is the writer's own
    };
    Kind kind;
    u32 id;
  };
  void write_news(bpf::Assembler& code, News::Kind kind, bpf::Operand id) const;
  int news_fd() const { return news_.get(); }
  std::vector<News> take_news();
  // How many there was no room for, since the last call.
  u64 take_lost_news();
  // Forks are news only from now on.
  void report_forks();
  // The thread to which a process's probes are tied.
  void set_anchor(int tid);

  bool is_whole_machine() const { return is_cpu_wide_ && !has_cgroups_; }
  bool has_cgroups() const { return has_cgroups_; }
  // Those that have a task of the target now, ascending.
  std::vector<int> processes() const;
  // A cgroup that has been removed and made again, as a service's is at a restart, is another to the kernel.
  void renew_cgroups();

 private:
  Membership(const Target& target, std::span<const Cgroup> cgroups, Roots roots);
  Status find_namespace();
  Status hold_cgroup(u32 index);
  Status follow_tasks();
  void mark(int id, u8 marks);

  void jump_unless_in_cgroups(bpf::Assembler& code, bpf::Label outside) const;
  void write_entry(bpf::Assembler& code, bpf::Reg to, bpf::Reg id) const;
  bpf::Assembler on_fork() const;
  bpf::Assembler on_exec() const;
  bpf::Assembler on_exit() const;

  const Roots roots_;
  const bool is_cpu_wide_;
  const bool inherits_;
  const bool has_single_threads_;
  const bool has_cgroups_;       // and is confined to them
  std::optional<CpuList> cpus_;  // unless it is all of them
  std::vector<Cgroup> cgroups_;

  TaskLayout layout_;
  struct Namespace {
    i32 level;
    u32 inode;
  };
  std::optional<Namespace> namespace_;  // unless it is the machine's first

  SharedValue table_;
  SharedValue control_;
  Fd cgroup_array_;
  Fd news_;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> reader_;
  std::vector<News> received_;
  std::vector<Fd> links_;
};

}  // namespace prof
