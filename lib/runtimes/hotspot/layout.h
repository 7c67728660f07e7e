// Where a HotSpot VM keeps what prof reads, from the tables that it exports for debuggers.
#pragma once

#include <functional>
#include <memory>

#include "process/source_address.h"
#include "runtimes/target_memory.h"

namespace prof::hotspot {

// Offsets of fields, but for the members that say otherwise.
struct Layout {
  u32 version = 0;  // such as 17

  // Addresses of the VM's variables.
  u64 code_heaps = 0, call_stub_return = 0, interpreter_code = 0, collected_heap = 0, thread_list = 0;
  u64 uses_shenandoah = 0;  // 0 if the VM was built without it

  u64 thread_anchor = 0, thread_stack_end = 0;  // these two may be large
  u32 list_length = 0, list_threads = 0, anchor_pc = 0, anchor_sp = 0, anchor_fp = 0;
  u32 collections = 0;
  u32 array_length = 0, array_data = 0;
  u32 heap_memory = 0, heap_segment_map = 0, heap_segment_shift = 0, space_start = 0, space_end = 0;
  u32 block_bytes = 0, block_used = 0;
  u32 queue_buffer = 0, queue_end = 0, codelet_size = 0, codelet_description = 0;

  u32 blob_name = 0, blob_size = 0, blob_code = 0, blob_data = 0, blob_frame_words = 0, blob_frame_complete = 0;
  u32 nmethod_bytes = 0, nmethod_method = 0, nmethod_id = 0, nmethod_state = 0, nmethod_entry = 0;
  u32 nmethod_deopt = 0, nmethod_deopt_handle = 0, nmethod_original_pc = 0, nmethod_places = 0, nmethod_scopes = 0;
  u32 nmethod_metadata = 0, nmethod_dependencies = 0;                                               // while in the blob
  u32 immutable_data = 0, immutable_size = 0, mutable_data = 0, mutable_size = 0, relocations = 0;  // once apart
  u32 place_bytes = 0, place_pc = 0, place_scope = 0;

  u32 method_body = 0, body_bytes = 0, body_pool = 0, body_flags = 0, body_code_size = 0, body_size = 0, body_name = 0;
  u32 pool_bytes = 0, pool_class = 0, pool_length = 0, class_name = 0, symbol_length = 0, symbol_text = 0;
  u32 class_loader = 0, class_next = 0, loader_object = 0, loader_classes = 0, loader_next = 0, loader_is_for_one = 0;
  u32 source_file = 0;  // in the pool, or else in the class
  bool pool_has_source_file = false;

  // A compiled method's tables are outside the code cache, and its header has offsets where it had addresses.
  bool has_tables_apart() const { return version >= 25; }
  // Compressed numbers never use the byte 0.
  bool avoids_zero_bytes() const { return version >= 20; }
};

// No other offset or size in a Layout is larger.
inline constexpr u32 kLargestOffset = 1024;

// A structure's bytes, of which any field can be taken without a check.
struct Fields {
  std::array<u8, 2 * kLargestOffset + 8> bytes{};

  bool read(const TargetMemory& memory, u64 address, size_t size) {
    return memory.read(address, std::span(bytes).first(size));
  }
  template <typename Plain>
  Plain at(u32 offset) const {
    return load<Plain>(bytes.data() + offset);
  }
};

// The tables give no meanings, and those of several fields changed between 21 and 25.
inline bool is_known_version(u32 version) { return (version >= 11 && version <= 21) || version == 25; }

// The address of an exported variable in the process, or 0.
using FindVariable = std::function<u64(std::string_view name)>;

// Empty while the tables cannot be read. A Layout whose version is 0 stands for a VM that prof does not know.
std::optional<Layout> read_layout(const TargetMemory& memory, const FindVariable& find);

// Up to its NUL, and cut at 96 bytes.
std::string read_c_string(const TargetMemory& memory, u64 address);

// The text of one of the VM's Symbols, or nothing.
std::string read_symbol(const Layout& layout, const TargetMemory& memory, u64 address);

}  // namespace prof::hotspot
