// Writes BPF programs, so that neither building prof nor running it takes a BPF compiler.
//
// R0 to R5 are lost in a call, and R6 to R9 are kept. Fp points just past 512 bytes of stack. Arithmetic and
// comparisons are of 64 bits without a sign, and a constant operand is sign-extended from 32.
#pragma once

#include <linux/bpf.h>

#include <vector>

#include "base/fd.h"
#include "base/result.h"

namespace prof::bpf {

enum class Reg : u8 { R0, R1, R2, R3, R4, R5, R6, R7, R8, R9, Fp };
using enum Reg;

enum class Size : u8 { U8 = BPF_B, U16 = BPF_H, U32 = BPF_W, U64 = BPF_DW };
using enum Size;

enum class If : u8 {
  Equal = BPF_JEQ,
  NotEqual = BPF_JNE,
  Above = BPF_JGT,
  AtLeast = BPF_JGE,
  Below = BPF_JLT,
  AtMost = BPF_JLE,
  AnyBit = BPF_JSET,
  SignedAbove = BPF_JSGT,
  SignedBelow = BPF_JSLT,
};

struct Operand {
  Operand(Reg from) : source(BPF_X), reg(from) {}            // NOLINT(google-explicit-constructor)
  Operand(i32 constant) : source(BPF_K), value(constant) {}  // NOLINT(google-explicit-constructor)
  u8 source;
  Reg reg = R0;
  i32 value = 0;
};

// A place in the program's own memory: its stack, its context or a map's value.
struct At {
  Reg base;
  i32 offset = 0;
};

struct Label {
  size_t index;
};

class Assembler {
 public:
  Label label();
  void bind(Label label) { labels_[label.index] = code_.size(); }

  void move(Reg to, Operand from) { compute(BPF_MOV, to, from); }
  void add(Reg to, Operand from) { compute(BPF_ADD, to, from); }
  void subtract(Reg to, Operand from) { compute(BPF_SUB, to, from); }
  void multiply(Reg to, Operand from) { compute(BPF_MUL, to, from); }
  void divide(Reg to, Operand by) { compute(BPF_DIV, to, by); }
  void remainder(Reg to, Operand by) { compute(BPF_MOD, to, by); }
  void negate(Reg to) { compute(BPF_NEG, to, 0); }
  void bit_and(Reg to, Operand from) { compute(BPF_AND, to, from); }
  void bit_or(Reg to, Operand from) { compute(BPF_OR, to, from); }
  void bit_xor(Reg to, Operand from) { compute(BPF_XOR, to, from); }
  void shift_left(Reg to, Operand by) { compute(BPF_LSH, to, by); }
  void shift_right(Reg to, Operand by) { compute(BPF_RSH, to, by); }
  void shift_right_signed(Reg to, Operand by) { compute(BPF_ARSH, to, by); }
  void move_wide(Reg to, u64 constant) { wide(to, 0, constant); }
  void move_map(Reg to, const Fd& map) { wide(to, BPF_PSEUDO_MAP_FD, static_cast<u32>(map.get())); }
  // The address of the value of an array that has only one. It takes no call.
  void move_only_value(Reg to, const Fd& map) { wide(to, BPF_PSEUDO_MAP_VALUE, static_cast<u32>(map.get())); }
  void move_address(Reg to, At place);

  void load(Size size, Reg to, At from);
  void store(Size size, At to, Operand from);
  // Of U32 or U64. A uprobe's program can be preempted by another, so even a CPU's own values need these.
  void atomic_add(Size size, At to, Reg from) { atomic(size, to, from, BPF_ADD); }
  // These two need Linux 5.12. The first leaves the old value in `from`. The second stores only if the old value
  // equals R0, and leaves it in R0.
  void fetch_and_add(Size size, At to, Reg from) { atomic(size, to, from, BPF_ADD | BPF_FETCH); }
  void compare_exchange(Size size, At to, Reg from) { atomic(size, to, from, BPF_CMPXCHG); }

  void jump(Label to) { jump_by(BPF_JA, R0, 0, to); }
  void jump_if(Reg left, If test, Operand right, Label to) { jump_by(static_cast<u8>(test), left, right, to); }
  void call(bpf_func_id helper) { emit(BPF_JMP | BPF_CALL, R0, R0, 0, helper); }
  // R0 = the address of the key's value, or else it jumps.
  void look_up(const Fd& map, At key, Label missing);
  // R0 = 0, or a negative errno. `flags` is BPF_ANY, BPF_NOEXIST or BPF_EXIST.
  void update(const Fd& map, At key, At value, i32 flags = BPF_ANY);
  void erase(const Fd& map, At key);
  // With the context in R1, goes on to that program of the table for good, if there is one.
  void tail_call(const Fd& programs, i32 index);
  void exit_with(Operand result);

  // Every label that is used must be bound. The kernel refuses code that cannot be reached, and loops that it cannot
  // see the end of; the error's remedy has the last words of its verifier. Needs CAP_BPF and CAP_PERFMON.
  Result<Fd> load_program(bpf_prog_type type, const char* name, u32 attach_type = 0, u32 attach_btf_id = 0) const;

 private:
  void emit(int code, Reg to, Reg from, i32 offset, i32 value);
  void compute(int operation, Reg to, Operand from);
  void atomic(Size size, At to, Reg from, i32 operation);
  void wide(Reg to, u8 kind, u64 constant);
  void jump_by(int test, Reg left, Operand right, Label to);

  std::vector<bpf_insn> code_;
  std::vector<size_t> labels_;
  std::vector<std::pair<size_t, Label>> jumps_;
};

Result<Fd> make_map(bpf_map_type type, const char* name, size_t key_size, size_t value_size, size_t capacity,
                    u32 flags = 0);

// The value of a per-CPU map at `key`, as words: all those of the first possible CPU, then those of the next.
Result<std::vector<u64>> read_per_cpu(const Fd& map, u32 key, size_t words);

}  // namespace prof::bpf
