#include "session/gate.h"

#include <bpf/bpf.h>

#include "runtimes/bpf_assembler.h"

namespace prof {
namespace {

constexpr u32 kGateCapacity = 16'384;
constexpr u32 kMostSuccessors = 8;

}  // namespace

Result<Fd> make_successor_table() {
  return bpf::make_map(BPF_MAP_TYPE_PROG_ARRAY, "prof_programs", sizeof(u32), sizeof(u32), kMostSuccessors);
}

Result<Gate> Gate::load(Key key) {
  using namespace bpf;
  Fd map = PROF_TRY(make_map(BPF_MAP_TYPE_HASH, "prof_refused", sizeof(u64), 1, kGateCapacity));
  Fd successors = PROF_TRY(make_successor_table());
  Assembler code;
  const Label pass = code.label();
  code.move(R6, R1);
  code.call(key == Key::Process ? BPF_FUNC_get_current_pid_tgid : BPF_FUNC_get_current_cgroup_id);
  if (key == Key::Process) code.shift_right(R0, 32);
  code.store(U64, {Fp, -8}, R0);
  code.look_up(map, {Fp, -8}, pass);
  code.exit_with(0);
  code.bind(pass);
  code.move(R1, R6);
  code.tail_call(successors, 0);
  code.exit_with(1);
  Fd program = PROF_TRY(code.load_program(BPF_PROG_TYPE_PERF_EVENT, "prof_gate"));
  return Gate(std::move(map), std::move(program), std::move(successors));
}

void Gate::refuse(u64 key) {
  const u8 value = 0;
  if (refused_.insert(key).second) ::bpf_map_update_elem(map_.get(), &key, &value, BPF_ANY);
}

void Gate::allow(u64 key) {
  if (refused_.erase(key) != 0) ::bpf_map_delete_elem(map_.get(), &key);
}

}  // namespace prof
