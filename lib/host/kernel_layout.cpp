#include "host/kernel_layout.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/file.h"
#include "base/text.h"

namespace prof {

std::optional<KernelAnchor> read_kernel_anchor(const Roots& roots) {
  const auto fd = open_file(roots.proc + "/kallsyms");
  if (!fd) return std::nullopt;
  // The kernel formats each line as it is read. Only per-CPU variables come before the text.
  std::optional<KernelAnchor> anchor;
  std::string pending;
  std::array<char, 2048> chunk{};
  for (ssize_t count = 0; (count = ::read(fd->get(), chunk.data(), chunk.size())) > 0;) {
    pending.append(chunk.data(), count);
    const size_t whole = pending.rfind('\n') + 1;
    for (const std::string_view line : split(std::string_view(pending).substr(0, whole), '\n')) {
      const u64 address = parse_u64(line.substr(0, line.find(' ')), 16).value_or(0);
      if (anchor && address > anchor->address) return anchor;
      const std::string_view name = line.substr(line.rfind(' ') + 1);
      if (name != "_text" && name != "_stext") continue;
      if (address == 0) return std::nullopt;
      anchor = KernelAnchor{std::string(name), address};
      if (name == "_text") return anchor;
    }
    pending.erase(0, whole);
  }
  return anchor;
}

std::vector<KernelModule> read_kernel_modules(const Roots& roots) {
  std::vector<KernelModule> modules;
  const std::string text = read_file(roots.proc + "/modules").value_or("");
  for (const std::string_view line : split(text, '\n')) {
    // name size references users state address [taints]
    const auto fields = split_words(line);
    if (fields.size() < 6) continue;
    const u64 start = parse_u64(fields[5], 16).value_or(0);
    if (start != 0) modules.push_back({std::string(fields[0]), start, parse_u64(fields[1]).value_or(0)});
  }
  std::sort(modules.begin(), modules.end(), [](const auto& a, const auto& b) { return a.start < b.start; });
  // The size counts the module's data too, which Linux 6.4 and later keep apart from its text.
  for (size_t i = 1; i < modules.size(); ++i) {
    modules[i - 1].size = std::min(modules[i - 1].size, modules[i].start - modules[i - 1].start);
  }
  return modules;
}

}  // namespace prof
