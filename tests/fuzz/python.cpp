// A Python process's memory. An input is a version, a native stack, and the memory, which starts with _PyRuntime.
#include "fuzz/fake_memory.h"
#include "fuzz/fuzzing.h"
#include "runtimes/python/merge.h"

namespace prof {

void fuzz_one(Bytes input) {
  using namespace python;
  Cursor in(input);
  const u32 minor = 9 + in.u8() % 5;
  const std::optional<Layout> layout =
      minor <= 12 ? fixed_layout(minor) : described_layout(in.words(kDescriptionWords));
  if (!layout) return;

  WalkedStack stack{.end = static_cast<StackEnd>(in.u8() % 10)};
  std::vector<NativeRole> roles;
  for (u64 left = 1 + in.u8() % 8, sp = 0; left > 0; --left) {
    const u8 byte = in.u8();
    sp += (byte >> 2) * u64{16};
    stack.frames.push_back({.address = 0x1000 + roles.size(), .sp = sp, .is_return = !roles.empty()});
    roles.push_back(static_cast<NativeRole>(byte & 3));
  }
  const ProbedThread thread{.pid = 1, .tid = 1U + in.u8() % 2, .sp = in.u16(), .thread_pointer = in.u16()};
  const FakeMemory memory(in.rest(), 1, ~u64{0});

  std::vector<u64> words;
  FrameProbe().read(thread, probe_parameters(*layout, 0), memory, words);
  require(words.size() <= kMostProbeWords, "the probe's words fit");
  SourceFunctions functions;
  const Build build{.layout = *layout};
  CodeObjects code_objects(build, 0, memory, functions);
  code_objects.name(words);
  merge_frames({stack, roles}, NamedChain::from(words));

  require(stack.frames[0].address == 0x1000, "the sampled address stays innermost");
  u64 next_native = 0x1000;
  for (const WalkedFrame& frame : stack.frames) {
    if (!SourceAddress::is_one(frame.address)) {
      require(frame.address == next_native++, "native frames keep their order");
    } else if (const auto source = SourceAddress::from_word(frame.address); source.language != Language::Gap) {
      require(functions.find(source.function) != nullptr, "a Python frame has a name");
    }
  }
  require(next_native == 0x1000 + roles.size() || stack.end == StackEnd::TooDeep, "no native frame is lost");
}

}  // namespace prof
