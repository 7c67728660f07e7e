// libunwind sees a process that has only the copy of the stack, one .eh_frame, and an index with a single function.
// Its register numbers are DWARF's, on both architectures.
#include "unwind/libunwind_step.h"

#include <libunwind.h>

// Exported for libunwind-ptrace, perf and the like, but in no installed header.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*, unw_proc_info_t*, int,
                                                  void*);

namespace prof {
namespace {

#if defined(__x86_64__)
constexpr u16 kHostMachine = EM_X86_64;
#elif defined(__aarch64__)
constexpr u16 kHostMachine = EM_AARCH64;
#else
constexpr u16 kHostMachine = EM_NONE;
#endif

constexpr u64 kIndexAddress = u64{1} << 62;
constexpr u32 kMostReads = 1 << 16;

struct RemoteFrame {
  const FrameDescription& frame;
  u64 instruction;
  const Registers& registers;
  StackCopy& stack;
  u32 reads = 0;
  bool found = false;

  u64 bias() const { return instruction - frame.address; }
  u64 section_start() const { return frame.section_address + bias(); }
};

int find_procedure(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t* procedure, int need_info, void* argument) {
  auto& remote = *static_cast<RemoteFrame*>(argument);
  unw_dyn_info_t table{};
  table.start_ip = remote.frame.entry.start + remote.bias();
  table.end_ip = table.start_ip + remote.frame.entry.size;
  if (ip < table.start_ip || ip >= table.end_ip) return -UNW_EINVAL;
  table.format = UNW_INFO_FORMAT_IP_OFFSET;
  table.u.rti.segbase = remote.section_start();
  table.u.rti.table_data = kIndexAddress;
  table.u.rti.table_len = 1;
  const int status = UNW_OBJ(dwarf_search_unwind_table)(space, ip, &table, procedure, need_info, argument);
  remote.found |= status == 0;
  // Told that there is no information, libunwind would guess.
  return status == 0 ? 0 : -UNW_EINVAL;
}

int access_memory(unw_addr_space_t /*space*/, unw_word_t address, unw_word_t* word, int write, void* argument) {
  auto& remote = *static_cast<RemoteFrame*>(argument);
  if (write || ++remote.reads > kMostReads) return -UNW_EINVAL;
  const Bytes section = remote.frame.section;
  const u64 position = address - remote.section_start();
  u64 value = 0;
  if (address == kIndexAddress) {
    value = remote.frame.entry.offset << 32;  // after the function's distance from start_ip
  } else if (position + 7 < section.size() + 7) {
    // Reads are aligned, which the section's ends need not be.
    for (u64 byte = 0; byte < 8; ++byte) {
      if (position + byte < section.size()) value |= u64{section[position + byte]} << byte * 8;
    }
  } else if (kHostMachine == EM_AARCH64 && address == remote.instruction) {
    // It looks there for a signal trampoline, and takes a failed read for one.
    value = 0;
  } else if (!remote.stack.read(address, value)) {
    return -UNW_EINVAL;
  }
  *word = value;
  return 0;
}

int access_register(unw_addr_space_t /*space*/, unw_regnum_t number, unw_word_t* word, int write, void* argument) {
  const auto& remote = *static_cast<RemoteFrame*>(argument);
  if (write) return -UNW_EREADONLYREG;
  if (number == (kHostMachine == EM_X86_64 ? 16 : 32)) {
    *word = remote.instruction;
    return 0;
  }
  if (static_cast<unsigned>(number) >= Registers::kCount || !remote.registers.has(number)) return -UNW_EBADREG;
  *word = remote.registers.values[number];
  return 0;
}

}  // namespace

void LibunwindStep::Destroy::operator()(unw_addr_space* space) const { unw_destroy_addr_space(space); }

LibunwindStep::LibunwindStep(const CallingConvention& convention) : convention_(convention) {
  if (convention.elf_machine != kHostMachine) return;
  unw_accessors_t accessors{};
  accessors.find_proc_info = find_procedure;
  accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
  accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) -> int { return -UNW_ENOINFO; };
  accessors.access_mem = access_memory;
  accessors.access_reg = access_register;
  accessors.access_fpreg = [](unw_addr_space_t, unw_regnum_t, unw_fpreg_t*, int, void*) -> int { return -UNW_EBADREG; };
  // It caches nothing by default, which is right, since an address means something else in each process.
  space_.reset(unw_create_addr_space(&accessors, 0));
}

bool LibunwindStep::leave_frame(const FrameDescription& frame, u64 instruction, Registers& registers,
                                StackCopy& stack) {
  // libunwind takes "saved at address 0" for the end of the stack, and a stale rule gives that if the caller's frame
  // pointer is 0.
  Registers shown = registers;
  if (shown.values[convention_.fp] == 0) shown.values[convention_.fp] = 8;
  RemoteFrame remote{frame, instruction, shown, stack};
  unw_cursor_t cursor;
  unw_word_t pc = 0;
  unw_word_t caller_sp = 0;
  if (!space_ || unw_init_remote(&cursor, space_.get(), &remote) != 0 || unw_step(&cursor) <= 0 || !remote.found ||
      unw_get_reg(&cursor, UNW_REG_IP, &pc) != 0 || unw_get_reg(&cursor, convention_.sp, &caller_sp) != 0) {
    return false;
  }
  Registers caller{.pc = pc & convention_.address_mask};
  caller.set(convention_.sp, caller_sp);
  // In an epilogue, GCC leaves a register's rule standing after it has been popped. Its slot is then outside the frame.
  const auto restore = [&](u8 number) {
    unw_word_t word = 0;
    unw_save_loc_t slot{};
    if (unw_get_save_loc(&cursor, number, &slot) != 0) return;
    const bool unchanged = slot.type == UNW_SLT_MEMORY
                               ? slot.u.addr < registers.values[convention_.sp] || slot.u.addr >= caller_sp
                               : slot.type == UNW_SLT_REG && slot.u.regnum == number;
    if (unchanged) {
      if (registers.has(number)) caller.set(number, registers.values[number]);
    } else if (unw_get_reg(&cursor, number, &word) == 0) {
      caller.set(number, word);
    }
  };
  restore(convention_.fp);
  for (const u8 number : convention_.callee_saved) restore(number);
  registers = caller;
  return true;
}

}  // namespace prof
