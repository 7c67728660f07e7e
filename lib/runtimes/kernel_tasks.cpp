#include "runtimes/kernel_tasks.h"

#include <bpf/btf.h>

#include <memory>

#include "base/text.h"

namespace prof {
namespace {

#if defined(__aarch64__)
constexpr std::string_view kThreadPointerMember = "thread.uw.tp_value";
#else
constexpr std::string_view kThreadPointerMember = "thread.fsbase";
#endif

class KernelTypes {
 public:
  explicit KernelTypes(const btf& types) : types_(types) {}

  bool lacks_any() const { return lacks_any_; }
  i32 structure(const char* name) const { return ::btf__find_by_name_kind(&types_, name, BTF_KIND_STRUCT); }
  i32 size_of(i32 type) const { return static_cast<i32>(::btf__resolve_size(&types_, static_cast<u32>(type))); }

  // `path` is a member, or a member's member after a dot.
  i32 offset(i32 type, std::string_view path) {
    Member found{type, 0};
    for (const std::string_view name : split(path, '.')) {
      const std::optional<Member> inner = member(found, name);
      lacks_any_ |= !inner;
      found = inner.value_or(found);
    }
    return found.offset;
  }

 private:
  struct Member {
    i32 type;
    i32 offset;
  };

  std::optional<Member> member(Member outer, std::string_view name) const {
    const btf_type* type = ::btf__type_by_id(&types_, ::btf__resolve_type(&types_, outer.type));
    if (type == nullptr || !btf_is_composite(type)) return std::nullopt;
    for (u32 index = 0; index < btf_vlen(type); ++index) {
      const btf_member& entry = btf_members(type)[index];
      const Member inner{static_cast<i32>(entry.type),
                         outer.offset + static_cast<i32>(btf_member_bit_offset(type, index) / 8)};
      if (::btf__name_by_offset(&types_, entry.name_off) == name) return inner;
      if (const auto nested = entry.name_off == 0 ? member(inner, name) : std::nullopt) return nested;
    }
    return std::nullopt;
  }

  const btf& types_;
  bool lacks_any_ = false;
};

}  // namespace

Result<TaskLayout> read_task_layout() {
  const std::unique_ptr<btf, void (*)(btf*)> all(::btf__parse_raw("/sys/kernel/btf/vmlinux"), ::btf__free);
  if (!all) return fail_errno(errno, "cannot read the kernel's BTF");
  KernelTypes types(*all);
  const i32 task = types.structure("task_struct");
  const i32 ids = types.structure("pid");
  const i32 level = types.structure("upid");
  TaskLayout layout{.flags = types.offset(task, "flags"),
                    .tid = types.offset(task, "pid"),
                    .leader = types.offset(task, "group_leader"),
                    .parent = types.offset(task, "real_parent"),
                    .start_time = types.offset(task, "start_time"),
                    .ids = types.offset(task, "thread_pid"),
                    .thread_pointer = types.offset(task, kThreadPointerMember),
                    .group = types.offset(task, "signal"),
                    .group_flags = types.offset(types.structure("signal_struct"), "flags"),
                    .deepest_level = types.offset(ids, "level"),
                    .levels = types.offset(ids, "numbers"),
                    .level_size = types.size_of(level),
                    .level_id = types.offset(level, "nr"),
                    .level_namespace = types.offset(level, "ns"),
                    .namespace_inode = types.offset(types.structure("pid_namespace"), "ns.inum"),
                    .gives_user_registers = ::btf__find_by_name_kind(all.get(), "bpf_task_pt_regs", BTF_KIND_FUNC) > 0};
  if (types.lacks_any()) return fail("the kernel's BTF does not describe its tasks as prof knows them");
  layout.iterator = std::max(0, ::btf__find_by_name_kind(all.get(), "bpf_iter_task", BTF_KIND_FUNC));
  const i32 data = types.structure("perf_sample_data");
  const TaskLayout::SampleData sample{types.offset(types.structure("bpf_perf_event_data_kern"), "data"),
                                      types.offset(data, "sample_flags"), types.offset(data, "time")};
  if (!types.lacks_any()) layout.sample = sample;
  return layout;
}

}  // namespace prof
