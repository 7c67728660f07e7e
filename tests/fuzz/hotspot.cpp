// A HotSpot VM's memory. An input is a few choices, and changes to a small VM that is sound without them.
#include "fuzz/fake_memory.h"
#include "fuzz/fuzzing.h"
#include "runtimes/hotspot/java_stacks.h"

namespace prof {
namespace {

constexpr u64 kBase = 0x10000;
constexpr u64 kHeap = 0x400, kCompiled = kHeap + 16, kInterpreter = kHeap + 0x210, kStack = 0x800, kStackBytes = 0x200;

// Its structures overlap where their fields do not.
class SmallVm {
 public:
  explicit SmallVm(u32 version) : layout{.version = version} {
    u32 next = 0;
    for (u32* field : {&layout.blob_name,
                       &layout.blob_size,
                       &layout.blob_code,
                       &layout.blob_data,
                       &layout.blob_frame_words,
                       &layout.blob_frame_complete,
                       &layout.nmethod_method,
                       &layout.nmethod_id,
                       &layout.nmethod_state,
                       &layout.nmethod_entry,
                       &layout.nmethod_deopt,
                       &layout.nmethod_deopt_handle,
                       &layout.nmethod_original_pc,
                       &layout.nmethod_places,
                       &layout.nmethod_scopes,
                       &layout.nmethod_metadata,
                       &layout.nmethod_dependencies,
                       &layout.immutable_data,
                       &layout.immutable_size,
                       &layout.mutable_data,
                       &layout.mutable_size,
                       &layout.relocations,
                       &layout.nmethod_bytes}) {
      *field = std::exchange(next, next + 8);
    }
    add_heap();
    add_method();
    add_blob(kCompiled, 0x200, "nmethod");
    add_blob(kInterpreter, 0x220, "Interpreter");
    add_tables();
    // The compiled method, called by an interpreted one that the VM has called.
    point(kStack + 0x10, kStack + 0x80), point(kStack + 0x18, kInterpreter + 0x110);
    point(kStack + 0x68, 0x100), point(kStack + 0x78, kStack + 0x90), point(kStack + 0x88, 0x7f0);
  }

  hotspot::Layout layout;
  std::array<u8, FakeMemory::kPageBytes> bytes{};
  const FakeMemory memory{bytes, kBase, kBase + bytes.size()};

 private:
  void put(u64 at, u64 value) { store(&bytes[at], value); }
  void point(u64 at, u64 to) { put(at, kBase + to); }
  void write(u64 at, std::string_view text) { std::ranges::copy(text, &bytes[at]); }

  void add_heap() {
    layout.call_stub_return = kBase, layout.code_heaps = kBase + 8, layout.interpreter_code = kBase + 0x50;
    layout.array_data = layout.space_end = layout.block_used = layout.queue_end = layout.codelet_description = 8;
    layout.heap_segment_map = layout.block_bytes = 16, layout.heap_segment_shift = 24;
    point(0, 0x7f0), point(8, 0x10), put(0x10, 1), point(0x18, 0x20), point(0x20, 0x28);
    point(0x28, kHeap), point(0x30, kStack), point(0x38, 0x48), put(0x40, 7), put(0x48, 0x0302010003020100);
    point(0x50, 0x58), point(0x58, kInterpreter + 0x180), put(0x60, 0x40);
    put(kInterpreter + 0x180, 0x40), point(kInterpreter + 0x188, 0x240), write(0x240, "method entry point");
  }
  void add_method() {
    layout.thread_list = kBase + 0x68, layout.list_threads = layout.anchor_sp = 8, layout.thread_stack_end = 16;
    layout.collected_heap = kBase + 0x190, layout.class_loader = 8, layout.loader_object = 8, layout.loader_next = 16;
    point(0x190, 0x198), point(0x168, 0x1a0), point(0x1a0, 0x1d8), put(0x1a8, 1), point(0x1b0, 0x1e0);
    put(0x1e0, 5), write(0x1e2, "'app'");
    point(0x68, 0x70), put(0x70, 1), point(0x78, 0x80), point(0x80, 0x88);
    point(0x88, kInterpreter + 0x100), point(0x90, kStack + 0x20), point(0x98, kStack + kStackBytes);
    layout.anchor_fp = 24, point(0xa0, kStack + 0x80);
    layout.body_flags = layout.pool_length = 8, layout.body_code_size = 10, layout.body_name = 12;
    layout.body_size = layout.pool_bytes = 16, layout.body_bytes = 24, layout.symbol_text = 2;
    point(0x100, 0x108), point(0x108, 0x140), put(0x110, 0x100080001), put(0x118, 5), put(0x128, 0x0909ff09);
    point(0x140, 0x160), put(0x148, 2), point(0x158, 0x180), point(0x160, 0x170);
    put(0x170, 3), write(0x172, "a/B"), put(0x180, 1), write(0x182, "f");
  }
  void add_blob(u64 at, u64 name, std::string_view text) {
    put(at - 8, 1), point(at + layout.blob_name, name), write(name, text);
    put(at + layout.blob_size, 0x1d0), put(at + layout.blob_data, 0x1c0), put(at + layout.blob_frame_words, 4);
    put(at + layout.blob_code, layout.has_tables_apart() ? 0x100 : kBase + at + 0x100);
  }
  void add_tables() {
    constexpr u64 kTables = 0xc0;  // metadata, and then scopes and places in either order
    const u64 at = kCompiled + kTables, zero = layout.avoids_zero_bytes() ? 0x01010100 : 0;
    layout.place_bytes = 8, layout.place_scope = 4;
    point(kCompiled + layout.nmethod_method, 0x100), point(at, 0x100);
    if (layout.has_tables_apart()) {
      point(kCompiled + layout.mutable_data, at), put(kCompiled + layout.mutable_size, 8);
      point(kCompiled + layout.immutable_data, at + 16), put(kCompiled + layout.immutable_size, 16);
      put(kCompiled + layout.nmethod_scopes, 8);
    } else {
      put(kCompiled + layout.nmethod_metadata, kTables), point(kCompiled + layout.nmethod_scopes, at + 8);
      put(kCompiled + layout.nmethod_places, kTables + 16), put(kCompiled + layout.nmethod_dependencies, kTables + 24);
    }
    put(at + 8, 0x01010000 + zero), put(at + 16, 0x100000040), put(at + 24, 0x01010000 + zero);
  }
};

}  // namespace

void fuzz_one(Bytes input) {
  using namespace hotspot;
  Cursor in(input);
  constexpr u32 kVersions[] = {17, 21, 25};
  SmallVm vm(kVersions[in.u8() % 3]);
  Registers first{.pc = kBase + ((kCompiled + 0x120) ^ in.u16() % 0x400)};
  for (const unsigned number : {kRax, kRbx, kRbp, kR13}) first.set(number, kBase + in.u16() % 0x1000);
  first.set(kRsp, kBase + kStack);
  const bool is_sound = in.remaining() == 0 && first.pc == kBase + kCompiled + 0x120;

  SourceFunctions functions;
  JavaStacks stacks(vm.layout, vm.memory, functions);
  // The memory changes between one sample and the next.
  for (int round = 0; round < 3; ++round) {
    for (int changes = 0; changes < 24 && in.remaining() != 0; ++changes) {
      const u16 at = in.u16() % 0x1000;
      vm.bytes[at] = in.u8();
    }
    Sample sample;
    sample.user_stack = Bytes(vm.bytes).subspan(kStack, kStackBytes);
    StackCopy copy(kBase + kStack, sample.user_stack);
    WalkedStack stack;
    Registers registers = first;
    do {
      stack.frames.push_back({registers.pc, registers.values[kRsp], registers.values[kRbp], !stack.frames.empty()});
    } while (stack.frames.size() < 64 && stacks.step_over_generated({registers, copy, stack.frames.back().is_return}));
    if (first.values[kRbx] % 4 == 1) stack = {{{kBase, kBase + kStack}}, StackEnd::NoRule};  // as of a waiting thread
    const u64 sampled = stack.frames[0].address;
    stacks.add_frames({sample, &first}, stack);

    require(stack.frames[0].address == sampled, "the sampled address stays innermost");
    const auto is_named = [&](const WalkedFrame& frame) {
      const SourceFunctionRef function = functions.find(SourceAddress::from_word(frame.address).function);
      return SourceAddress::is_one(frame.address) && function && function->name == "a.B.f";
    };
    require(!is_sound || sampled != first.pc || std::ranges::count_if(stack.frames, is_named) == 2,
            "a sound VM has both frames named");
  }
  // It is slow, so few inputs reach it.
  if (first.values[kRax] % 32 == 1)
    read_layout(vm.memory, [&](std::string_view name) { return kBase + name.size() * 8; });
}

}  // namespace prof
