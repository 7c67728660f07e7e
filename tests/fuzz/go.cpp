// Go's function table. An input is an ELF file, of which every address near the start of its code is looked up.
#include "fuzz/fuzzing.h"
#include "runtimes/runtime.h"

namespace prof {

void fuzz_one(Bytes input) {
  const auto file = ElfFile::from_memory({input.begin(), input.end()});
  const auto tables = file ? open_runtime_file(*file) : nullptr;
  if (!tables) return;
  const u64 start = file->header().e_entry;
  for (u64 address = start; address - start < 192; ++address) {
    const auto function = tables->function_at(address);
    require(!function || address - function->start < function->size, "a function holds the address that it names");
    require(!function || !function->name.empty(), "a function has a name");
    const std::vector<RuntimeFrame> frames = tables->frames_at(address);
    for (const RuntimeFrame& frame : frames) {
      require(frame.inlined.empty() == (&frame == &frames.back()), "all frames but the last are inlined");
    }
    const auto step = tables->step_at(address, address % 2 != 0);
    require(!step || step->frame_size >= 0, "a caller's frame is not below its callee's");
    if (step && step->kind == RuntimeStep::Kind::BareSwitch) tables->hidden_caller(address, address + 32, address - 27);
  }
}

}  // namespace prof
