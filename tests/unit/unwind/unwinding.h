// What the tests of unwinding share: a process's mappings, and samples made from captured registers and stacks.
#pragma once

#include <sys/mman.h>

#include "host/processes.h"
#include "process/chain.h"
#include "symbols/image_file.h"
#include "unit/symbols/naming.h"
#include "unwind/registers.h"

namespace prof {

// Unit tests run from the top of the repository or from below it.
inline std::string workload_source(std::string_view name) {
  std::string directory = "tests/workloads/";
  for (int up = 0; up < 4 && ::access(directory.c_str(), F_OK) != 0; ++up) directory.insert(0, "../");
  const std::unique_ptr<char, void (*)(void*)> path(::realpath(directory.append(name).c_str(), nullptr), std::free);
  if (!path) throw std::runtime_error("run the unit tests from the repository");
  return path.get();
}

inline bool has_program(std::string_view name) {
  return std::system(fmt::format("command -v {} >/dev/null", name).c_str()) == 0;
}

struct CapturedStack {
  Registers registers;
  Buffer bytes;
  u64 precise_pc = 0;  // of an earlier instruction, which the hardware recorded
};

struct UnwoundStack {
  std::vector<u64> addresses;
  StackEnd end;
  u32 bytes_needed;
};

class UnwoundProcess {
 public:
  explicit UnwoundProcess(Architecture architecture)
      : convention(convention_of(architecture)), tables_(architecture, model.images(), files()), unwinder_(tables_) {
    attr_.sample_type = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER;
    attr_.sample_regs_user = registers_for_unwinding(architecture);
    attr_.sample_stack_user = 8;
    attr_.precise_ip = 2;
  }

  void map(u64 start, u64 end, u64 offset, std::string_view path) {
    model.apply(MapRecord{.pid = 1, .start = start, .size = end - start, .file_offset = offset, .path = path}, 0);
  }

  void map_like(int pid) {
    for (const ProcessMapping& each : must(read_mappings({}, pid))) {
      if (each.protection & PROT_EXEC) map(each.start, each.end, each.file_offset, each.path);
    }
  }

  TaskState task() const { return model.at(1, 1, 0); }

  UnwindTables::Files files() const {
    return {.binary = [this](const Image& image) -> std::optional<NamedElf> {
      if (!missing.empty() && image.path.find(missing) != std::string::npos) return std::nullopt;
      if (image.kind == Image::Kind::Vdso) return NamedElf{must(own_vdso())};
      auto file = open_elf(image.path, {});
      return file ? std::optional(std::move(*file)) : std::nullopt;
    }};
  }

  // As the kernel would sample it, with at most `room` bytes and perhaps its own walk of the frame pointers.
  UnwoundStack unwind(const CapturedStack& stack, size_t room = 65528, bool with_kernel_walk = false) {
    const Registers& registers = stack.registers;
    const u64 sampled_pc = stack.precise_pc != 0 ? stack.precise_pc : registers.pc;
    std::vector<u64> values;
    for (size_t bit = 0; bit < convention.sampled.size(); ++bit) {
      const u8 number = convention.sampled[bit];
      if (attr_.sample_regs_user >> bit & 1) {
        values.push_back(number < Registers::kCount ? registers.values[number] : sampled_pc);
      }
    }
    std::vector<u64> walk;
    if (with_kernel_walk) {
      walk = {static_cast<u64>(PERF_CONTEXT_USER), registers.pc};
      StackCopy all(registers.values[convention.sp], stack.bytes);
      u64 fp = registers.values[convention.fp];
      for (u64 pc = 0; walk.size() <= 127 && all.read(fp + 8, pc) && all.read(fp, fp);) walk.push_back(pc);
    }
    Sample sample;
    sample.misc = PERF_RECORD_MISC_USER | (stack.precise_pc != 0 ? PERF_RECORD_MISC_EXACT_IP : 0);
    sample.ip = sampled_pc;
    sample.chain = Words(walk);
    sample.user_registers = {PERF_SAMPLE_REGS_ABI_64, Words(values)};
    sample.user_stack = Bytes(stack.bytes).first(std::min(room, stack.bytes.size()));
    sample.user_stack_room = room;

    const Unwound unwound = unwinder_.unwind(attr_, sample, task(), chain_);
    sample.chain = Words(chain_);
    std::vector<ChainFrame> frames;
    EXPECT_EQ(read_chain(attr_, sample, frames, RuntimesOwnFrames::Shown), unwound.end);
    UnwoundStack result{{}, unwound.end, unwound.bytes_needed};
    for (const ChainFrame& frame : frames) result.addresses.push_back(frame.address);
    return result;
  }

  std::string describe(std::span<const u64> addresses) const {
    std::string text;
    for (const u64 address : addresses) {
      const Place place = task().user_place(address);
      text += fmt::format(" {}+{:#x}", short_name(model.images()[place.image]), place.offset);
    }
    return text;
  }

  // A whole stack is all of the truth, and a cut one is its beginning.
  testing::AssertionResult is_true(const UnwoundStack& stack, const std::vector<u64>& truth) const {
    const std::vector<u64>& found = stack.addresses;
    const bool begins = found.size() <= truth.size() && std::equal(found.begin(), found.end(), truth.begin());
    if (begins && (is_cut(stack.end) || found.size() == truth.size())) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "ending " << static_cast<int>(stack.end) << ":" << describe(found)
                                       << "\nexpected:" << describe(truth);
  }

  const CallingConvention& convention;
  ProcessModel model;
  std::string missing;  // part of the path of a file that cannot be had

 private:
  Attr attr_{};
  UnwindTables tables_;
  Unwinder unwinder_;
  std::vector<u64> chain_;
};

}  // namespace prof
