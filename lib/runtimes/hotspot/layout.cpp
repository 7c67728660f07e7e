#include "runtimes/hotspot/layout.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "runtimes/hotspot/paged_memory.h"

namespace prof::hotspot {
namespace {

constexpr u64 kPageBytes = 4096;
constexpr size_t kLongestSymbol = 1024;

// Has "Type::field" for an offset or a variable's address, and "Type" for a size.
class VmTables {
 public:
  VmTables(const TargetMemory& memory, const FindVariable& find) : paged_(memory), find_(find) {}

  bool read() {
    const u64 type = exported("StructEntryTypeNameOffset"), field = exported("StructEntryFieldNameOffset");
    const u64 is_static = exported("StructEntryIsStaticOffset"), offset = exported("StructEntryOffsetOffset");
    const u64 address = exported("StructEntryAddressOffset");
    const u64 name = exported("TypeEntryTypeNameOffset"), size = exported("TypeEntrySizeOffset");
    const auto add_field = [&](u64 entry) {
      values_[text(entry + type) + "::" + text(entry + field)] =
          word(entry + (memory_.read<u32>(entry + is_static).value_or(0) != 0 ? address : offset));
    };
    const auto add_type = [&](u64 entry) { values_[text(entry + name)] = word(entry + size); };
    return for_each("Structs", "StructEntryArrayStride", type, add_field) &&
           for_each("Types", "TypeEntryArrayStride", name, add_type);
  }

  bool has(const char* name) const { return values_.contains(name); }
  u64 address(const char* name) {
    is_complete_ &= has(name);
    return has(name) ? values_[name] : 0;
  }
  u32 offset(const char* name, const char* other_name = "") {
    const u64 value = address(has(name) ? name : other_name);
    is_complete_ &= value <= kLargestOffset;
    return static_cast<u32>(value);
  }
  // The address of an option's value, or 0.
  u64 option(std::string_view name) {
    const u64 first = word(address("JVMFlag::flags")), count = std::min<u64>(word(address("JVMFlag::numFlags")), 4096);
    const u64 stride = offset("JVMFlag"), name_at = offset("JVMFlag::_name"), value_at = offset("JVMFlag::_addr");
    for (u64 index = 0; index < count; ++index) {
      if (text(first + index * stride + name_at) == name) return word(first + index * stride + value_at);
    }
    return 0;
  }
  bool is_complete() const { return is_complete_; }

 private:
  u64 word(u64 address) const { return memory_.read<u64>(address).value_or(0); }
  std::string text(u64 address) const { return read_c_string(memory_, word(address)); }
  u64 exported(const char* name) const { return word(find_(std::string("gHotSpotVM") + name)); }

  bool for_each(const char* table, const char* stride_name, u64 name, const std::function<void(u64)>& visit) const {
    const u64 first = exported(table), stride = exported(stride_name);
    for (u64 index = 0; index < 4096 && stride != 0; ++index) {
      const std::optional<u64> pointer = memory_.read<u64>(first + index * stride + name);
      if (pointer.value_or(0) == 0) return pointer && index != 0;
      visit(first + index * stride);
    }
    return false;
  }

  const PagedMemory paged_;
  const TargetMemory& memory_ = paged_;
  const FindVariable& find_;
  absl::flat_hash_map<std::string, u64> values_;
  bool is_complete_ = true;
};

void describe_code_cache(VmTables& vm, Layout& layout) {
  layout.code_heaps = vm.address("CodeCache::_heaps");
  layout.call_stub_return = vm.address("StubRoutines::_call_stub_return_address");
  layout.interpreter_code = vm.address("AbstractInterpreter::_code");
  layout.array_length = vm.offset("GrowableArrayBase::_len", "GenericGrowableArray::_len");
  layout.array_data = vm.offset("GrowableArray<int>::_data");
  layout.heap_memory = vm.offset("CodeHeap::_memory");
  layout.heap_segment_map = vm.offset("CodeHeap::_segmap");
  layout.heap_segment_shift = vm.offset("CodeHeap::_log2_segment_size");
  layout.space_start = vm.offset("VirtualSpace::_low_boundary");
  layout.space_end = vm.offset("VirtualSpace::_high_boundary");
  layout.block_bytes = vm.offset("HeapBlock");
  layout.block_used = vm.offset("HeapBlock::Header::_used");
  layout.queue_buffer = vm.offset("StubQueue::_stub_buffer");
  layout.queue_end = vm.offset("StubQueue::_queue_end");
  layout.codelet_size = vm.offset("InterpreterCodelet::_size");
  layout.codelet_description = vm.offset("InterpreterCodelet::_description");
}

void describe_blobs(VmTables& vm, Layout& layout) {
  layout.blob_name = vm.offset("CodeBlob::_name");
  layout.blob_size = vm.offset("CodeBlob::_size");
  layout.blob_data = vm.offset("CodeBlob::_data_offset");
  layout.blob_frame_words = vm.offset("CodeBlob::_frame_size");
  layout.blob_frame_complete = vm.offset("CodeBlob::_frame_complete_offset");
  layout.nmethod_bytes = vm.offset("nmethod");
  layout.nmethod_method = vm.offset("nmethod::_method", "CompiledMethod::_method");
  layout.nmethod_id = vm.offset("nmethod::_compile_id");
  layout.nmethod_state = vm.offset("nmethod::_state");
  layout.nmethod_original_pc = vm.offset("nmethod::_orig_pc_offset");
  layout.nmethod_places = vm.offset("nmethod::_scopes_pcs_offset");
  layout.place_bytes = vm.offset("PcDesc");
  layout.place_pc = vm.offset("PcDesc::_pc_offset");
  layout.place_scope = vm.offset("PcDesc::_scope_decode_offset");
  if (layout.has_tables_apart()) {
    layout.blob_code = vm.offset("CodeBlob::_code_offset");
    layout.nmethod_entry = vm.offset("nmethod::_verified_entry_offset");
    layout.nmethod_deopt = vm.offset("nmethod::_deopt_handler_offset");
    layout.nmethod_deopt_handle = vm.offset("nmethod::_deopt_mh_handler_offset");
    layout.nmethod_scopes = vm.offset("nmethod::_scopes_data_offset");
    layout.immutable_data = vm.offset("nmethod::_immutable_data");
    layout.immutable_size = vm.offset("nmethod::_immutable_data_size");
    layout.mutable_data = vm.offset("CodeBlob::_mutable_data");
    layout.mutable_size = vm.offset("CodeBlob::_mutable_data_size");
    layout.relocations = vm.offset("CodeBlob::_relocation_size");
  } else {
    layout.blob_code = vm.offset("CodeBlob::_code_begin");
    layout.nmethod_entry = vm.offset("nmethod::_verified_entry_point");
    layout.nmethod_deopt = vm.offset("CompiledMethod::_deopt_handler_begin");
    layout.nmethod_deopt_handle = vm.offset("CompiledMethod::_deopt_mh_handler_begin");
    layout.nmethod_scopes = vm.offset("CompiledMethod::_scopes_data_begin");
    layout.nmethod_metadata = vm.offset("nmethod::_metadata_offset");
    layout.nmethod_dependencies = vm.offset("nmethod::_dependencies_offset");
  }
}

void describe_methods(VmTables& vm, Layout& layout) {
  layout.collected_heap = vm.address("Universe::_collectedHeap");
  layout.collections = vm.offset("CollectedHeap::_total_collections");
  layout.uses_shenandoah = vm.option("UseShenandoahGC");
  layout.method_body = vm.offset("Method::_constMethod");
  layout.body_bytes = vm.offset("ConstMethod");
  layout.body_pool = vm.offset("ConstMethod::_constants");
  layout.body_flags = vm.offset("ConstMethod::_flags", "ConstMethod::_flags._flags");
  layout.body_code_size = vm.offset("ConstMethod::_code_size");
  layout.body_size = vm.offset("ConstMethod::_constMethod_size");
  layout.body_name = vm.offset("ConstMethod::_name_index");
  layout.pool_bytes = vm.offset("ConstantPool");
  layout.pool_class = vm.offset("ConstantPool::_pool_holder");
  layout.pool_length = vm.offset("ConstantPool::_length");
  layout.class_name = vm.offset("Klass::_name");
  layout.class_loader = vm.offset("Klass::_class_loader_data");
  layout.class_next = vm.offset("Klass::_next_link");
  layout.loader_object = vm.offset("ClassLoaderData::_class_loader");
  layout.loader_classes = vm.offset("ClassLoaderData::_klasses");
  layout.loader_next = vm.offset("ClassLoaderData::_next");
  layout.loader_is_for_one = layout.version < 12 ? vm.offset("ClassLoaderData::_is_anonymous")
                                                 : vm.offset("ClassLoaderData::_has_class_mirror_holder",
                                                             "ClassLoaderData::_is_unsafe_anonymous");
  layout.symbol_length = vm.offset("Symbol::_length");
  layout.symbol_text = vm.offset("Symbol::_body");
  layout.pool_has_source_file = vm.has("ConstantPool::_source_file_name_index");
  layout.source_file = vm.offset("ConstantPool::_source_file_name_index", "InstanceKlass::_source_file_name_index");
}

void describe_threads(VmTables& vm, Layout& layout) {
  layout.thread_list = vm.address("ThreadsSMRSupport::_java_thread_list");
  layout.list_length = vm.offset("ThreadsList::_length");
  layout.list_threads = vm.offset("ThreadsList::_threads");
  layout.thread_anchor = vm.address("JavaThread::_anchor");
  layout.thread_stack_end = vm.address("JavaThread::_stack_base");
  layout.anchor_pc = vm.offset("JavaFrameAnchor::_last_Java_pc");
  layout.anchor_sp = vm.offset("JavaFrameAnchor::_last_Java_sp");
  layout.anchor_fp = vm.offset("JavaFrameAnchor::_last_Java_fp");
}

}  // namespace

std::string read_c_string(const TargetMemory& memory, u64 address) {
  std::array<u8, 96> bytes{};
  const size_t in_page = std::min<u64>(bytes.size(), kPageBytes - address % kPageBytes);
  if (!memory.read(address, std::span(bytes).first(in_page))) return {};
  if (in_page < bytes.size() && !memory.read(address + in_page, std::span(bytes).subspan(in_page))) bytes[in_page] = 0;
  return {bytes.begin(), std::ranges::find(bytes, 0)};
}

std::string read_symbol(const Layout& layout, const TargetMemory& memory, u64 address) {
  std::string text(std::min<size_t>(memory.read<u16>(address + layout.symbol_length).value_or(0), kLongestSymbol), 0);
  const bool is_read = memory.read(address + layout.symbol_text, {reinterpret_cast<u8*>(text.data()), text.size()});
  return is_read && text.find('\0') == std::string::npos ? text : "";  // no symbol has one
}

std::optional<Layout> read_layout(const TargetMemory& memory, const FindVariable& find) {
  VmTables vm(memory, find);
  if (!vm.read()) return std::nullopt;
  Layout layout;
  const u64 version = vm.address("Abstract_VM_Version::_vm_major_version");
  if (!vm.is_complete()) return Layout();
  layout.version = memory.read<u32>(version).value_or(0);
  if (layout.version == 0) return std::nullopt;
  if (!is_known_version(layout.version)) return Layout();
  describe_code_cache(vm, layout);
  describe_blobs(vm, layout);
  describe_methods(vm, layout);
  // Only threads that were already waiting need the list.
  if (vm.has("ThreadsSMRSupport::_java_thread_list")) describe_threads(vm, layout);
  return vm.is_complete() ? layout : Layout();
}

}  // namespace prof::hotspot
