#include "runtimes/hotspot/blob.h"

namespace prof::hotspot {
namespace {

constexpr u64 kLargestTable = 4 << 20;
constexpr u64 kLargestBlob = 64 << 20;
constexpr u32 kMostFrameWords = 1 << 16;
constexpr size_t kMostInlined = 128;
constexpr u8 kNotInstalled = 0xff;

struct Extent {
  u64 start = 0, end = 0;
};

bool read_extent(const TargetMemory& memory, Extent extent, Buffer& into) {
  if (extent.end - extent.start > kLargestTable) return false;
  into.resize(extent.end - extent.start);
  return into.empty() || memory.read(extent.start, into);
}

bool read_tables(const Layout& layout, const TargetMemory& memory, const Fields& header, Blob& blob) {
  const auto from = [&](u64 base, u32 field) { return base + header.at<u32>(field); };
  Extent places, scopes, metadata;
  if (layout.has_tables_apart()) {
    const u64 fixed = header.at<u64>(layout.immutable_data), changing = header.at<u64>(layout.mutable_data);
    places = {from(fixed, layout.nmethod_places), from(fixed, layout.nmethod_scopes)};
    scopes = {places.end, from(fixed, layout.immutable_size)};
    metadata = {from(changing, layout.relocations), from(changing, layout.mutable_size)};
    blob.entry = blob.code + header.at<u16>(layout.nmethod_entry);
    blob.deopt_handlers = {from(blob.start, layout.nmethod_deopt), from(blob.start, layout.nmethod_deopt_handle)};
  } else {
    places = {from(blob.start, layout.nmethod_places), from(blob.start, layout.nmethod_dependencies)};
    scopes = {header.at<u64>(layout.nmethod_scopes), places.start};
    metadata = {from(blob.start, layout.nmethod_metadata), scopes.start};
    blob.entry = header.at<u64>(layout.nmethod_entry);
    blob.deopt_handlers = {header.at<u64>(layout.nmethod_deopt), header.at<u64>(layout.nmethod_deopt_handle)};
  }
  blob.original_pc = header.at<u32>(layout.nmethod_original_pc);
  if (places.start == places.end) return true;

  Buffer bytes;
  if (std::max(layout.place_pc, layout.place_scope) + 4 > layout.place_bytes) return false;
  if (!read_extent(memory, places, bytes)) return false;
  for (size_t at = 0; at + layout.place_bytes <= bytes.size(); at += layout.place_bytes) {
    const Blob::Place place{load<u32>(&bytes[at + layout.place_pc]), load<u32>(&bytes[at + layout.place_scope])};
    if (place.offset > blob.code_end - blob.code) continue;  // the table has a sentinel at each end
    if (!blob.places.empty() && place.offset < blob.places.back().offset) return false;
    blob.places.push_back(place);
  }
  if (!read_extent(memory, metadata, bytes)) return false;
  for (size_t at = 0; at + 8 <= bytes.size(); at += 8) blob.metadata.push_back(load<u64>(&bytes[at]));
  return read_extent(memory, scopes, blob.scopes);
}

Blob::Kind kind_named(std::string_view name) {
  if (name == "nmethod" || name == "native nmethod") return Blob::Kind::Compiled;
  if (name == "Interpreter") return Blob::Kind::Interpreter;
  if (name == "I2C/C2I adapters") return Blob::Kind::Adapter;
  if (name == "vtable chunks" || name == "InlineCacheBuffer") return Blob::Kind::Dispatch;
  if (name == "flush_icache_stub") return Blob::Kind::Helper;
  if (name.find("unwind_exception") != std::string_view::npos) return Blob::Kind::Unwinder;
  return name.starts_with("upcall_stub") || name == "UpcallStub" ? Blob::Kind::Upcall : Blob::Kind::Stub;
}

}  // namespace

const Blob::Place* Blob::place_from(u64 pc) const {
  const auto found = std::ranges::lower_bound(places, pc - code, {}, [](Place place) -> u64 { return place.offset; });
  return found == places.end() ? nullptr : &*found;
}

bool Blob::describes(u64 pc) const {
  const Place* place = place_from(pc);
  return place != nullptr && code + place->offset == pc;
}

std::optional<Blob::Identity> identify_blob(const Layout& layout, const TargetMemory& memory, u64 start,
                                            bool is_compiled) {
  Fields block;
  const u32 header = layout.block_bytes;
  if (!block.read(memory, start - header, header + layout.nmethod_bytes)) return std::nullopt;
  if (block.at<u8>(layout.block_used) != 1) return Blob::Identity();
  Blob::Identity identity{.name = block.at<u64>(header + layout.blob_name),
                          .size = block.at<u32>(header + layout.blob_size)};
  if (!is_compiled) return identity;
  identity.method = block.at<u64>(header + layout.nmethod_method);
  identity.compilation = block.at<u32>(header + layout.nmethod_id);
  const bool is_ready = identity.method != 0 && block.at<u8>(header + layout.nmethod_state) != kNotInstalled;
  return is_ready ? identity : Blob::Identity();
}

// It is found complete both before and after its tables are read, so they are its own.
std::unique_ptr<Blob> read_blob(const Layout& layout, PagedMemory& memory, SourceFunctions& functions, u64 start) {
  memory.forget();
  const u64 name_address = memory.read<u64>(start + layout.blob_name).value_or(0);
  const std::string name = read_c_string(memory, name_address);
  auto blob = std::make_unique<Blob>();
  blob->kind = kind_named(name);
  const bool is_compiled = blob->kind == Blob::Kind::Compiled;
  blob->identity = identify_blob(layout, memory, start, is_compiled).value_or(Blob::Identity());
  Fields header;
  if (name.empty() || blob->identity.name != name_address || blob->identity.size > kLargestBlob ||
      !header.read(memory, start, layout.nmethod_bytes)) {
    return nullptr;
  }
  const bool apart = layout.has_tables_apart();
  blob->start = start;
  blob->code = apart ? start + header.at<u32>(layout.blob_code) : header.at<u64>(layout.blob_code);
  blob->code_end = start + header.at<u32>(layout.blob_data);
  if (blob->code < start || blob->code >= blob->code_end || blob->code_end > blob->end()) return nullptr;
  if (const u32 words = header.at<u32>(layout.blob_frame_words); words < kMostFrameWords) blob->frame_bytes = words * 8;
  const i32 complete =
      apart ? header.at<std::int16_t>(layout.blob_frame_complete) : header.at<i32>(layout.blob_frame_complete);
  blob->frame_complete = complete < 0 ? blob->code_end : blob->code + complete;

  if (!is_compiled) {
    blob->stub = functions.add(Language::Java, "[stub: " + name + "]", "", 0);
  } else if (!read_tables(layout, memory, header, *blob)) {
    return nullptr;
  }
  return identify_blob(layout, memory.direct(), start, is_compiled) == blob->identity ? std::move(blob) : nullptr;
}

// A place describes the code that leads up to it. Scope 0 is none, and stands for the compiled method itself.
std::span<const SourceAddress> frames_at(const Layout& layout, Blob& blob, u64 pc, bool is_return, Methods& methods,
                                         u64 time_ns) {
  const bool is_in_prologue = !is_return && pc < blob.frame_complete && blob.frame_complete != blob.code_end;
  const Blob::Place* place = is_in_prologue ? nullptr : blob.place_from(is_return ? pc : pc + 1);
  const u32 innermost = place != nullptr ? place->scope : 0;
  const auto known = blob.frames.find(innermost);
  if (known != blob.frames.end() && time_ns >= blob.frames_from_ns) return known->second;

  std::vector<SourceAddress> frames;
  u64 address = blob.identity.method;
  const auto add = [&](u32 index) {
    const Method* method = methods.find(address, time_ns);
    if (method == nullptr || index > method->bytecode_size) return false;
    blob.functions[method->function->number] = method->function;
    // This code may be the successor of what was sampled, and must not keep that one's names.
    const u64 from_ns = method->lifetime == Lifetime::Brief ? ~u64{0} : method->known_from_ns;
    blob.frames_from_ns = std::max(blob.frames_from_ns, from_ns);
    frames.push_back(method->at(index));
    return true;
  };
  if (innermost == 0 && !add(0)) return {};
  for (u32 scope = innermost; scope != 0;) {
    if (scope >= blob.scopes.size() || frames.size() == kMostInlined) return {};
    Cursor in(Bytes(blob.scopes).subspan(scope));
    scope = read_compressed(in, layout);
    const u32 method = read_compressed(in, layout) - 1;
    const u32 index = std::max(read_compressed(in, layout), 1U) - 1;  // the entry is before the first bytecode
    if (method >= blob.metadata.size()) return {};
    address = blob.metadata[method];
    if (!add(index)) return {};
  }
  if (address != blob.identity.method) return {};
  if (blob.frame_count > blob.most_frames()) {
    blob.frames.clear();
    blob.frame_count = 0;
  }
  blob.frame_count += frames.size();
  return blob.frames[innermost] = std::move(frames);
}

}  // namespace prof::hotspot
