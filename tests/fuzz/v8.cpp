// A Node process's memory. An input is a version, a stack with or without the probe's words, and the memory.
#include "fuzz/fake_memory.h"
#include "fuzz/fuzzing.h"
#include "runtimes/v8/stacks.h"

namespace prof {

void fuzz_one(Bytes input) {
  using namespace v8;
  constexpr std::pair<u32, u32> kVersions[] = {{10, 2}, {11, 3}, {12, 4}, {13, 6}};
  constexpr u64 kSp = 0x7000;
  Cursor in(input);
  const auto [major, minor] = kVersions[in.u8() % 4];
  Build build{.layout = *layout_of_version(major, minor), .builtins_start = 0x1000, .builtins = Buffer(0x1000)};
  build.layout.bytecode_sizes.assign(3 * 16, 2);

  WalkedStack stack{.end = static_cast<StackEnd>(in.u8() % 10)};
  for (u64 left = 1 + in.u8() % 4, sp = kSp; left > 0; --left) {
    const u64 address = in.u32();
    const u64 fp = sp + in.u8();
    stack.frames.push_back({.address = address, .sp = sp, .fp = fp, .is_return = !stack.frames.empty()});
    sp = fp + 16;
  }
  std::vector<u64> words(in.u8() % 32);
  for (u64& word : words) word = in.u64();
  const Bytes copy = in.bytes(in.u8());
  const Bytes heap = in.rest();

  const Outline outline(as_text(heap));
  require(outline.line_of(0) == 1, "a script begins with line 1");

  const FakeMemory memory(heap, 0x40000, 0x50000);
  SourceFunctions functions;
  Stacks stacks(build, memory, functions);
  stacks.add_builtins(0);
  stacks.note_generated(0x40000);
  const ProbedStack probed(words);
  stacks.prepare(probed, 1);
  const std::vector<WalkedFrame> native = stack.frames;
  stacks.add_frames(probed, copy, 1'000'000'000, stack);

  require(stack.frames[0].address == native[0].address, "the sampled address stays innermost");
  size_t kept = 0;
  for (const WalkedFrame& frame : stack.frames) {
    if (kept < native.size() && frame.address == native[kept].address) {
      ++kept;
    } else if (const auto source = SourceAddress::from_word(frame.address);
               !frame.is_return && source.language != Language::Gap) {
      require(functions.find(source.function) != nullptr, "a JavaScript frame has a name");
    }
  }
  require(kept == native.size(), "native frames keep their order, and none is lost");
}

}  // namespace prof
