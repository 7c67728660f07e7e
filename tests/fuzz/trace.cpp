// Intel PT. An input is the size of some code, that code, which is mapped at 0x1000, and then a trace of it.
#include "fuzz/fuzzing.h"
#include "pt/call_stack.h"

namespace prof {

void fuzz_one(Bytes input) {
  Cursor in(input);
  const Bytes code = in.bytes(in.u8());
  const Bytes trace = in.rest();
  ProcessModel model;
  model.apply(MapRecord{.pid = 1, .tid = 1, .start = 0x1000, .size = 0x1000, .path = "/program"}, 0);
  const TraceSetting setting{.info = {.clock = {.multiplier = 1, .valid = true}},
                             .timed = true,
                             .turns = {{{.cpu = 0}, {{0, {1, 1}}, {1000, {1, 2}}}}}};
  CodeFiles files([&](ImageId /*image*/) {
    return CodeFile{{{0, Buffer(code.begin(), code.end())}}, {{0, 8}, {8, 8}, {32, 32}}};
  });
  BlockCache blocks(files);
  WalkedPiece walked;
  walk_piece({setting, model}, blocks, {.owner = {.cpu = 0}}, trace.subspan(find_psb(trace)), walked);

  require(std::ranges::is_sorted(walked.marks, {}, &TraceMark::time_ns), "time does not go back");
  CallStack stack;
  for (size_t index = 0; index < walked.marks.size(); ++index) {
    const TraceMark& mark = walked.marks[index];
    stack.take(mark);
    const size_t end = index + 1 < walked.marks.size() ? walked.marks[index + 1].first_step : walked.steps.size();
    u64 address = mark.address;
    for (const TraceStep& step : std::span(walked.steps).subspan(mark.first_step, end - mark.first_step)) {
      require(stack.is_running() && step.block->place.offset == address - 0x1000, "a step starts where the last led");
      stack.take(step, address);
      address = step.branches() ? step.to : address + step.block->size;
    }
  }
}

}  // namespace prof
