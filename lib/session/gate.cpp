#include "session/gate.h"

#include <bpf/bpf.h>

namespace prof {
namespace {

constexpr u32 kGateCapacity = 16'384;

constexpr bpf_insn bpf_instruction(u8 code, u8 to, u8 from, short offset, i32 value) {
  return {code, static_cast<u8>(to & 0xfU), static_cast<u8>(from & 0xfU), offset, value};
}

}  // namespace

Result<Gate> Gate::load(Key key) {
  Fd map(std::max(::bpf_map_create(BPF_MAP_TYPE_HASH, "prof_refused", sizeof(u64), 1, kGateCapacity, nullptr), -1));
  if (!map) return fail_errno(errno, "cannot make a BPF map");
  const bool by_process = key == Key::Process;
  const std::array code{
      // key = by_process ? pid_tgid >> 32 : cgroup_id
      bpf_instruction(BPF_JMP | BPF_CALL, 0, 0, 0,
                      by_process ? BPF_FUNC_get_current_pid_tgid : BPF_FUNC_get_current_cgroup_id),
      bpf_instruction(BPF_ALU64 | BPF_RSH, BPF_REG_0, 0, 0, by_process ? 32 : 0),
      bpf_instruction(BPF_STX | BPF_MEM | BPF_DW, BPF_REG_10, BPF_REG_0, -8, 0),
      // found = lookup(map, &key); loading the map takes two instructions
      bpf_instruction(BPF_IMM | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, map.get()),
      bpf_instruction(0, 0, 0, 0, 0),
      bpf_instruction(BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_2, BPF_REG_10, 0, 0),
      bpf_instruction(BPF_ALU64 | BPF_ADD, BPF_REG_2, 0, 0, -8),
      bpf_instruction(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_map_lookup_elem),
      // return found ? 0 : 1
      bpf_instruction(BPF_JMP | BPF_JEQ, BPF_REG_0, 0, 2, 0),
      bpf_instruction(BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, 0),
      bpf_instruction(BPF_JMP | BPF_EXIT, 0, 0, 0, 0),
      bpf_instruction(BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, 1),
      bpf_instruction(BPF_JMP | BPF_EXIT, 0, 0, 0, 0),
  };
  Fd program(std::max(
      ::bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "prof_gate", "Dual MIT/GPL", code.data(), code.size(), nullptr), -1));
  if (!program) return fail_errno(errno, "cannot load a BPF program");
  return Gate(std::move(map), std::move(program));
}

void Gate::refuse(u64 key) {
  const u8 value = 0;
  if (refused_.insert(key).second) ::bpf_map_update_elem(map_.get(), &key, &value, BPF_ANY);
}

void Gate::allow(u64 key) {
  if (refused_.erase(key) != 0) ::bpf_map_delete_elem(map_.get(), &key);
}

}  // namespace prof
