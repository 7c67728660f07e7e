#include "runtimes/bpf_assembler.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/format.h>

namespace prof::bpf {

Label Assembler::label() {
  labels_.push_back(0);
  return {labels_.size() - 1};
}

void Assembler::emit(int code, Reg to, Reg from, i32 offset, i32 value) {
  code_.push_back({static_cast<u8>(code), static_cast<u8>(static_cast<u8>(to) & 0xfU),
                   static_cast<u8>(static_cast<u8>(from) & 0xfU), static_cast<short>(offset), value});
}

void Assembler::compute(int operation, Reg to, Operand from) {
  emit(BPF_ALU64 | operation | from.source, to, from.reg, 0, from.value);
}

void Assembler::wide(Reg to, u8 kind, u64 constant) {
  emit(BPF_IMM | BPF_DW, to, Reg{kind}, 0, static_cast<i32>(constant));
  emit(0, R0, R0, 0, static_cast<i32>(constant >> 32));
}

void Assembler::move_address(Reg to, At place) {
  move(to, place.base);
  add(to, place.offset);
}

void Assembler::load(Size size, Reg to, At from) {
  emit(BPF_LDX | BPF_MEM | static_cast<u8>(size), to, from.base, from.offset, 0);
}

void Assembler::store(Size size, At to, Operand from) {
  const int kind = from.source == BPF_X ? BPF_STX : BPF_ST;
  emit(kind | BPF_MEM | static_cast<u8>(size), to.base, from.reg, to.offset, from.value);
}

void Assembler::atomic(Size size, At to, Reg from, i32 operation) {
  emit(BPF_STX | BPF_ATOMIC | static_cast<u8>(size), to.base, from, to.offset, operation);
}

void Assembler::jump_by(int test, Reg left, Operand right, Label to) {
  jumps_.emplace_back(code_.size(), to);
  emit(BPF_JMP | test | right.source, left, right.reg, 0, right.value);
}

void Assembler::look_up(const Fd& map, At key, Label missing) {
  move_address(R2, key);
  move_map(R1, map);
  call(BPF_FUNC_map_lookup_elem);
  jump_if(R0, If::Equal, 0, missing);
}

void Assembler::update(const Fd& map, At key, At value, i32 flags) {
  move_address(R2, key);
  move_address(R3, value);
  move(R4, flags);
  move_map(R1, map);
  call(BPF_FUNC_map_update_elem);
}

void Assembler::erase(const Fd& map, At key) {
  move_address(R2, key);
  move_map(R1, map);
  call(BPF_FUNC_map_delete_elem);
}

void Assembler::tail_call(const Fd& programs, i32 index) {
  move_map(R2, programs);
  move(R3, index);
  call(BPF_FUNC_tail_call);
}

void Assembler::exit_with(Operand result) {
  move(R0, result);
  emit(BPF_JMP | BPF_EXIT, R0, R0, 0, 0);
}

Result<Fd> Assembler::load_program(bpf_prog_type type, const char* name, u32 attach_type, u32 attach_btf_id) const {
  std::vector<bpf_insn> code = code_;
  for (const auto& [from, to] : jumps_) code[from].off = static_cast<short>(labels_[to.index] - from - 1);
  // libbpf asks for the log only after a failure.
  std::string log(size_t{1} << 16, '\0');
  bpf_prog_load_opts options{};
  options.sz = sizeof options;
  options.expected_attach_type = static_cast<bpf_attach_type>(attach_type);
  options.attach_btf_id = attach_btf_id;
  options.log_buf = log.data();
  options.log_size = static_cast<u32>(log.size());
  const int program = ::bpf_prog_load(type, name, "Dual MIT/GPL", code.data(), code.size(), &options);
  if (program >= 0) return Fd(program);
  constexpr size_t kQuoted = 600;
  log.resize(log.find('\0'));
  log.erase(0, log.size() - std::min(log.size(), kQuoted));
  return fail_errno(-program, fmt::format("cannot load the BPF program {}", name), std::move(log));
}

Result<Fd> make_map(bpf_map_type type, const char* name, size_t key_size, size_t value_size, size_t capacity,
                    u32 flags) {
  bpf_map_create_opts options{};
  options.sz = sizeof options;
  options.map_flags = flags;
  const int map = ::bpf_map_create(type, name, static_cast<u32>(key_size), static_cast<u32>(value_size),
                                   static_cast<u32>(capacity), &options);
  if (map < 0) return fail_errno(-map, fmt::format("cannot make the BPF map {}", name));
  return Fd(map);
}

Result<std::vector<u64>> read_per_cpu(const Fd& map, u32 key, size_t words) {
  const int cpus = ::libbpf_num_possible_cpus();
  if (cpus < 0) return fail_errno(-cpus, "cannot count the machine's CPUs");
  std::vector<u64> values(static_cast<size_t>(cpus) * words);
  if (const int error = ::bpf_map_lookup_elem(map.get(), &key, values.data()))
    return fail_errno(-error, "cannot read a BPF map");
  return values;
}

}  // namespace prof::bpf
