#include "runtimes/python/layout.h"

#include <fmt/format.h>

namespace prof::python {
namespace {

constexpr u32 kOldestMinor = 9;
constexpr u32 kFirstDescribedMinor = 13;

// The words at which the parts of _Py_DebugOffsets start, and those of two fields.
struct DescriptionOrder {
  size_t gil_holder, thread, thread_id, frame, code, object, bytes, string;
};

// The parts have no names or lengths, and a new minor version puts fields and whole parts in the middle. So each is
// known by how its offsets relate to one another. If they no longer do, the version is unknown.
std::optional<DescriptionOrder> find_order(Words at) {
  constexpr size_t kLongestPart = 12;
  size_t word = 11;
  const auto next = [&](auto has_shape) {
    while (word + kLongestPart < kDescriptionWords && !has_shape(++word)) continue;
    return word;
  };
  DescriptionOrder order{};
  // The GIL, whether it is enabled, whether it is locked, and its holder.
  order.gil_holder = next([&](size_t i) { return at[i] + 8 == at[i - 1] && at[i] - at[i - 3] <= 16; });
  // A thread starts with its two links and its interpreter.
  order.thread = next([&](size_t i) { return at[i + 1] == 0 && at[i + 2] == 8 && at[i + 3] == 16; });
  // Its two ids are side by side, well after its frames.
  word += 4;
  order.thread_id = next([&](size_t i) { return at[i] > at[i - 1] + 8 && at[i + 1] == at[i] + 8; });
  // A frame starts with its code and its caller, and ends with its owner and its locals.
  order.frame = next([&](size_t i) {
    return at[i + 1] == 8 && at[i + 2] == 0 && at[i + 3] < at[i + 5] && at[i + 5] < at[i + 4] && at[i + 4] < at[i];
  });
  // The file, the two names and the lines are in a row, and the instructions come last.
  order.code = next([&](size_t i) {
    return at[i + 2] == at[i + 1] + 8 && at[i + 3] == at[i + 1] + 16 && at[i + 4] == at[i + 1] + 24 &&
           at[i + 9] + 8 == at[i];
  });
  // Every object's header ends with its type.
  word += 9;
  order.object = next([&](size_t i) { return at[i] <= 64 && at[i + 1] + 8 == at[i]; });
  // In bytes and in strings, the length and the hash follow that header.
  order.bytes = next([&](size_t i) {
    const u64 header = at[order.object];
    return at[i + 1] == header && at[i + 2] == header + 16 && at[i + 4] == header + 16 && at[i + 5] == header;
  });
  order.string = order.bytes + 3;
  return word + kLongestPart < kDescriptionWords ? std::optional(order) : std::nullopt;
}

// Py_Version is new in 3.11. Before, a symbol that the version introduced gives it away.
u32 minor_version(const ElfFile& file, const ExportedSymbols& symbols) {
  if (const auto version = symbols.find("Py_Version")) {
    const u32 hex = Cursor(file.loaded_bytes(version->address, 4)).u32();
    return hex >> 24 == 3 ? hex >> 16 & 0xff : 0;
  }
  if (symbols.find("PyIter_Send")) return 10;
  return symbols.find("PyCMethod_Type") ? 9 : 0;
}

}  // namespace

u64 Layout::frame_size() const {
  return std::max({frame_previous + 8, frame_code + 8, frame_instruction + 4, frame_kind + 1, frame_globals + 8});
}

u64 Layout::code_size() const {
  return std::max({code_name, code_qualified_name, code_file, code_first_line, code_line_table, code_version}) + 8;
}

Layout fixed_layout(u32 minor) {
  Layout layout{.minor = minor};
  if (minor <= 10) {
    layout.interpreters = 32;
    layout.gil_holder = 568;
    layout.interpreter_threads = 8;
    layout.thread_id = 176;
    layout.thread_cframe = minor == 10 ? 48 : 0;
    layout.current_frame = 24;
    layout.frame_previous = 24;
    layout.frame_code = 32;
    layout.frame_instruction = minor == 10 ? 96 : 104;
    layout.frame_globals = 48;
    layout.code_name = layout.code_qualified_name = 112;
    layout.code_file = 104;
    layout.code_first_line = layout.code_version = 40;
    layout.code_line_table = 120;
    layout.string_ascii_data = 48;
    return layout;
  }
  const bool is_11 = minor == 11;
  layout.interpreters = 40;
  layout.gil_holder = is_11 ? 576 : 1048;
  layout.interpreter_threads = is_11 ? 16 : 72;
  layout.thread_id = is_11 ? 152 : 136;
  layout.thread_cframe = 56;
  layout.current_frame = is_11 ? 8 : 0;
  layout.frame_previous = is_11 ? 48 : 8;
  layout.frame_code = is_11 ? 32 : 0;
  layout.frame_instruction = 56;
  layout.frame_kind = is_11 ? 68 : 70;
  layout.code_name = 120;
  layout.code_qualified_name = 128;
  layout.code_file = 112;
  layout.code_first_line = is_11 ? 72 : 68;
  layout.code_line_table = 136;
  layout.code_version = is_11 ? 72 : 92;
  layout.code_instructions = is_11 ? 184 : 192;
  layout.string_ascii_data = is_11 ? 48 : 40;
  return layout;
}

std::optional<Layout> described_layout(Words description) {
  if (description.size() < kDescriptionWords || !as_text(description.bytes()).starts_with("xdebugpy")) return {};
  Layout layout{.minor = static_cast<u32>(description[1] >> 16 & 0xff), .is_free_threaded = description[2] != 0};
  const std::optional<DescriptionOrder> order = find_order(description);
  if (!order || layout.minor < kFirstDescribedMinor) return {};

  // Each part starts with the size of what it describes.
  bool fits = true;
  const auto field = [&](size_t part, size_t index) {
    fits = fits && description[part + index] <= description[part] && description[part] < (16 << 20);
    return description[part + index];
  };
  constexpr size_t kRuntime = 3;
  constexpr size_t kInterpreter = 6;
  layout.interpreters = field(kRuntime, 2);
  layout.gil_holder = field(kInterpreter, order->gil_holder - kInterpreter);
  layout.interpreter_next = field(kInterpreter, 2);
  layout.interpreter_threads = field(kInterpreter, 3);
  layout.thread_next = field(order->thread, 2);
  layout.current_frame = field(order->thread, 4);
  layout.thread_id = field(order->thread, order->thread_id - order->thread);
  layout.frame_previous = field(order->frame, 1);
  layout.frame_code = field(order->frame, 2);
  layout.frame_instruction = field(order->frame, 3);
  layout.frame_kind = field(order->frame, 5);
  layout.code_file = field(order->code, 1);
  layout.code_name = field(order->code, 2);
  layout.code_qualified_name = field(order->code, 3);
  layout.code_line_table = field(order->code, 4);
  layout.code_first_line = field(order->code, 5);
  layout.code_version = layout.code_first_line + 24;
  layout.code_instructions = field(order->code, 9);
  if (layout.minor >= 14) layout.code_copies = field(order->code, 10);
  layout.object_type = field(order->object, 1);
  layout.bytes_size = field(order->bytes, 1);
  layout.bytes_data = field(order->bytes, 2);
  layout.string_state = field(order->string, 1);
  layout.string_length = field(order->string, 2);
  layout.string_ascii_data = field(order->string, 3);
  if (!fits || std::max(layout.frame_size(), layout.code_size()) > kLargestObjectHead) return {};
  return layout;
}

std::optional<Build> recognise(const ElfFile& file, const ExportedSymbols& symbols) {
  auto evaluator = symbols.find("_PyEval_EvalFrameDefault");
  if (!evaluator) evaluator = symbols.find("PyEval_EvalFrameEx");
  if (!evaluator) return std::nullopt;
  Build build{.obstacle = GapCause::UnknownVersion, .evaluator = *evaluator};
  const auto runtime = symbols.find("_PyRuntime");
  const u32 minor = minor_version(file, symbols);
  if (minor < kOldestMinor) return build;
  build.version = fmt::format("3.{}", minor);

  if (minor >= kFirstDescribedMinor) {
    const auto described =
        described_layout(Words(runtime ? file.loaded_bytes(runtime->address, kDescriptionWords * 8) : Bytes()));
    if (!described) return build;
    build.layout = *described;
  } else if (!runtime || symbols.find("_Py_PrintReferences")) {
    // Py_TRACE_REFS makes every object's header longer.
    build.obstacle = GapCause::UnsupportedBuild;
    return build;
  } else {
    build.layout = fixed_layout(minor);
    // It comes after the GIL's two mutexes, each of which is a word larger there.
    if (minor <= 11 && file.header().e_machine == EM_AARCH64) build.layout.gil_holder += 16;
  }
  build.obstacle.reset();
  build.runtime = runtime->address;
  build.function_type = symbols.find("PyFunction_Type").value_or(ExportedSymbols::Symbol()).address;
  return build;
}

}  // namespace prof::python
