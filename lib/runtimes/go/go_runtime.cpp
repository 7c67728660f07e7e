#include "runtimes/go/go_runtime.h"

#include "runtimes/go/goroutine_stacks.h"
#include "runtimes/go/steps.h"

namespace prof::go {
namespace {

class GoFile final : public RuntimeFile {
 public:
  GoFile(const ElfFile& file, const Module& module) : table_(file, module), steps_(table_, file.header().e_machine) {}

  std::optional<RuntimeStep> step_at(u64 address, bool is_return) override { return steps_.at(address, is_return); }
  std::optional<u64> hidden_caller(u64 address, u64 callee, u64 outer) override {
    return steps_.hidden_caller(address, callee, outer);
  }
  std::optional<RuntimeFunction> function_at(u64 address) override {
    const auto function = table_.function_at(address);
    if (!function) return std::nullopt;
    return RuntimeFunction{function->name, function->start, table_.code_size(*function)};
  }
  std::vector<RuntimeFrame> frames_at(u64 address) override { return table_.frames_at(address); }
  bool is_damaged() const override { return table_.is_damaged(); }

 private:
  FunctionTable table_;
  Steps steps_;
};

class GoRuntime final : public Runtime {
 public:
  std::unique_ptr<RuntimeFile> open_file(const ElfFile& file) const override {
    const std::optional<Module> module = find_module(file);
    return module ? std::make_unique<GoFile>(file, *module) : nullptr;
  }
  std::unique_ptr<LiveRuntime> start(const RuntimeContext& context) const override {
    return context.probes != nullptr ? start_goroutine_stacks(context) : nullptr;
  }
};

}  // namespace

const Runtime& runtime() {
  static constexpr GoRuntime kRuntime;
  return kRuntime;
}

}  // namespace prof::go
