// JIT names. An input is a byte of choices, then a file, which is read as a map, as a jitdump and as an attachment.
#include "fuzz/fuzzing.h"
#include "jit/jit_formats.h"
#include "jit/jit_names.h"

namespace prof {
namespace {

// Around the code of tests/workloads/jit.c, and at the ends of the address space.
std::vector<u64> sampled_addresses() {
  std::vector<u64> addresses = {0, 1, 0x1000};
  for (u64 offset = 0; offset < 0x600; offset += 0x100) {
    for (const u64 within : {0, 3, 0xff}) addresses.push_back(0x2000000000 + offset + within);
  }
  addresses.insert(addresses.end(), {(u64{1} << 63) - 1, u64{1} << 63, ~u64{1}, ~u64{0}});
  return addresses;
}

void check_names(const JitNames& jit, u32 pid, std::vector<u64> offsets) {
  for (const CodeChange& change : jit.changes()) offsets.push_back(change.code.offset_of(change.code.end - 1));
  std::sort(offsets.begin(), offsets.end());
  const ImageNames names = jit.name(pid, offsets, true);
  require(names.first_frame.size() == offsets.size() + 1, "every offset has an answer");
  for (const ImageNames::Frame& frame : names.frames) {
    require(frame.function < names.functions.size() && (frame.line == 0 || frame.file < names.files.size()),
            "a frame refers to what exists");
  }
}

void check_code(const JitCode& code, bool monotonic, const std::vector<u64>& addresses) {
  require(decode_jit_code(encode_jit_code(code)) == code, "what was read can be stored and read again");
  const JitNames jit(code, monotonic);
  ProcessModel model;
  for (const CodeChange& change : jit.changes()) model.apply(change);
  size_t asked = 0;
  for (const auto& [pid, process] : code.processes) {
    if (++asked <= 4) check_names(jit, pid, addresses);
  }
}

}  // namespace

void fuzz_one(Bytes input) {
  static const std::vector<u64> addresses = sampled_addresses();
  Cursor in(input);
  const u8 choices = in.u8();
  const bool monotonic = choices & 1;
  const Bytes content = in.rest();
  const Fd file = file_in_memory(content);
  const JitSelection wanted{addresses, choices & 2 ? size_t{1024} : JitSelection().room};
  const JitClock clock = choices & 4 ? JitClock{-1000, {2000, u64{1} << 60}} : JitClock{};

  for (auto listing : {read_perf_map(file.get(), wanted, choices & 8 ? content.size() / 2 : 0),
                       read_jitdump(file.get(), wanted, clock)}) {
    if (!listing || listing->functions.empty()) continue;
    require(listing->memory <= wanted.room, "a listing fits its room");
    const u64 forked_ns = listing->functions[listing->functions.size() / 2].loaded_ns;
    check_code({{{1, {0, 0, listing->functions}}, {2, {1, forked_ns, {listing->functions.back()}}}}}, monotonic,
               addresses);
  }
  if (const std::optional<JitCode> stored = decode_jit_code(content)) check_code(*stored, monotonic, addresses);
}

}  // namespace prof
