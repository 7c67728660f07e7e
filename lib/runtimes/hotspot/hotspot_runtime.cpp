#include "runtimes/hotspot/hotspot_runtime.h"

#include <charconv>

#include "base/units.h"
#include "runtimes/hotspot/java_stacks.h"

namespace prof::hotspot {
namespace {

using VmVariables = std::map<std::string, u64, std::less<>>;

// From the VM's account of itself: "OpenJDK 64-Bit Server VM (17.0.15+6) for linux-amd64 JRE (17.0.15+6), built on".
// It is 0 if that is not found. JDK 8 calls itself 1.8.
u32 version_in(const ElfFile& file) {
  constexpr std::string_view kBefore = " JRE (";
  constexpr u64 kLargestSearch = 16 << 20, kOverlap = 32;
  const ElfFile::Section* constants = file.section_named(".rodata");
  const u64 size = constants != nullptr ? std::min(constants->header.sh_size, kLargestSearch) : 0;
  Buffer chunk(64 << 10);
  for (u64 offset = 0; offset + kOverlap < size; offset += chunk.size() - kOverlap) {
    chunk.resize(std::min<u64>(chunk.size(), size - offset));
    if (!file.read(constants->header.sh_offset + offset, chunk)) break;
    const void* found = ::memmem(chunk.data(), chunk.size() - kOverlap / 2, kBefore.data(), kBefore.size());
    if (found == nullptr) continue;
    std::string_view text = as_text(chunk).substr(static_cast<const u8*>(found) - chunk.data() + kBefore.size());
    if (text.starts_with("1.")) text.remove_prefix(2);
    u32 version = 0;
    std::from_chars(text.data(), text.data() + text.size(), version);
    return version;
  }
  return 0;
}

class HotSpotProcess final : public RuntimeProcess {
 public:
  HotSpotProcess(const RuntimeContext& context, const VmVariables& variables, u32 pid, u64 bias,
                 std::optional<GapCause> obstacle)
      : functions_(context.functions), variables_(variables), bias_(bias), obstacle_(obstacle) {
    if (obstacle_) return;
    if (auto opened = open_target_memory(context.roots, pid)) {
      memory_ = std::move(*opened);
    } else {
      const bool is_refused = opened.error().errno_value == EACCES || opened.error().errno_value == EPERM;
      obstacle_ = is_refused ? GapCause::NoPermission : GapCause::ReadTooLate;
    }
  }

  bool step_over_generated(const GeneratedFrame& frame) override {
    const std::lock_guard lock(mutex_);
    return open() && stacks_->step_over_generated(frame);
  }

  void add_frames(const RuntimeSample& sample, WalkedStack& stack) override {
    const std::lock_guard lock(mutex_);
    if (open()) {
      stacks_->add_frames(sample, stack);
      // However long only the VM's own threads run, the next Java frame is in the copy alone.
      stack.bytes_needed = ~u32{0};
    } else if (stack.end == StackEnd::NoRule || stack.end == StackEnd::NoCode) {
      const GapCause cause = obstacle_.value_or(is_unsound_ ? GapCause::FailedCheck : GapCause::ReadTooLate);
      stack.frames.push_back(WalkedFrame::of(gap_address(Language::Java, cause)));
    }
  }

 private:
  // The tables are filled in some time after the library is mapped.
  bool open() {
    if (stacks_ || obstacle_) return stacks_.has_value();
    const u64 now_ns = monotonic_ns();
    if (now_ns < retry_at_ns_) return false;
    retry_at_ns_ = now_ns + (kNsPerMs << std::min(attempts_++, 10U));
    const std::optional<Layout> layout = read_layout(*memory_, [&](std::string_view name) {
      const auto found = variables_.find(name);
      return found == variables_.end() ? 0 : found->second + bias_;
    });
    if (layout && layout->version != 0) stacks_.emplace(*layout, *memory_, functions_);
    is_unsound_ = !stacks_ && !variables_.empty() && memory_->read<u8>(variables_.begin()->second + bias_);
    // Tables that are still being filled in look like those of an unknown version.
    if (layout && !stacks_ && std::exchange(seemed_unknown_, true) && attempts_ > 6)
      obstacle_ = GapCause::UnknownVersion;
    return stacks_.has_value();
  }

  SourceFunctions& functions_;
  const VmVariables& variables_;
  const u64 bias_;
  std::mutex mutex_;
  std::optional<GapCause> obstacle_;
  std::unique_ptr<TargetMemory> memory_;
  std::optional<JavaStacks> stacks_;
  u64 retry_at_ns_ = 0;
  u32 attempts_ = 0;
  bool seemed_unknown_ = false;
  bool is_unsound_ = false;  // the memory could be read, but not the tables
};

class HotSpotBinary final : public RuntimeBinary {
 public:
  HotSpotBinary(const RuntimeContext& context, const ExportedSymbols& symbols, u32 version)
      : context_(context), version_(version) {
    if (version != 0 && !is_known_version(version)) obstacle_ = GapCause::UnknownVersion;
    if (context.architecture != Architecture::X86_64) obstacle_ = GapCause::UnsupportedBuild;
    symbols.for_each([&](std::string_view name, ExportedSymbols::Symbol symbol) {
      if (name.starts_with("gHotSpotVM")) variables_.emplace(name, symbol.address);
    });
  }

  std::optional<RuntimeDescription> describe() const override {
    return RuntimeDescription{Language::Java, version_ != 0 ? std::to_string(version_) : "", obstacle_};
  }
  std::unique_ptr<RuntimeProcess> attach(u32 pid, u64 bias) override {
    return std::make_unique<HotSpotProcess>(context_, variables_, pid, bias, obstacle_);
  }

 private:
  const RuntimeContext& context_;
  const u32 version_;
  VmVariables variables_;
  std::optional<GapCause> obstacle_;
};

class LiveHotSpot final : public LiveRuntime {
 public:
  explicit LiveHotSpot(const RuntimeContext& context) : context_(context) {}

  std::unique_ptr<RuntimeBinary> examine(const ElfFile& file, const ExportedSymbols& symbols) override {
    return symbols.find("gHotSpotVMStructs") ? std::make_unique<HotSpotBinary>(context_, symbols, version_in(file))
                                             : nullptr;
  }

 private:
  const RuntimeContext& context_;
};

class HotSpotRuntime final : public Runtime {
 public:
  std::unique_ptr<LiveRuntime> start(const RuntimeContext& context) const override {
    return std::make_unique<LiveHotSpot>(context);
  }
};

}  // namespace

const Runtime& runtime() {
  static constexpr HotSpotRuntime kRuntime;
  return kRuntime;
}

}  // namespace prof::hotspot
