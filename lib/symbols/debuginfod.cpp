#include "symbols/debuginfod.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "elf/build_id.h"

namespace prof {

std::shared_ptr<const Debuginfod> Debuginfod::from_environment() {
  const char* urls = std::getenv("DEBUGINFOD_URLS");
  return urls && !trim(urls).empty() ? std::make_shared<Debuginfod>() : nullptr;
}

std::optional<NamedElf> Debuginfod::fetch_debug_file(Bytes build_id) const {
  return fetch("debuginfod_find_debuginfo", build_id);
}

std::optional<NamedElf> Debuginfod::fetch_executable(Bytes build_id) const {
  return fetch("debuginfod_find_executable", build_id);
}

std::optional<NamedElf> Debuginfod::fetch(const char* function, Bytes build_id) const {
  if (build_id.empty() || unreachable_) return std::nullopt;
  std::call_once(loaded_, [&] { library_ = ::dlopen(library_name_.c_str(), RTLD_LAZY | RTLD_LOCAL); });
  const auto symbol = [&](const char* name) { return library_ ? ::dlsym(library_, name) : nullptr; };
  const auto begin = reinterpret_cast<void* (*)()>(symbol("debuginfod_begin"));
  const auto end = reinterpret_cast<void (*)(void*)>(symbol("debuginfod_end"));
  const auto find = reinterpret_cast<int (*)(void*, const u8*, int, char**)>(symbol(function));
  if (!begin || !end || !find) {
    note({fmt::format("DEBUGINFOD_URLS is set, but {} cannot be loaded, so nothing is downloaded", library_name_),
          "install it (libdebuginfod1 on Debian and Ubuntu) and use a prof that is not static, or unset the variable"});
    return std::nullopt;
  }
  const std::unique_ptr<void, void (*)(void*)> client(begin(), end);
  char* cached = nullptr;
  const int answer = client ? find(client.get(), build_id.data(), static_cast<int>(build_id.size()), &cached) : -ENOMEM;
  const std::unique_ptr<char, void (*)(void*)> path(cached, std::free);
  if (answer == -ENOENT) return std::nullopt;
  if (answer < 0) {
    // Otherwise every binary would wait for its own timeout.
    if (answer == -ETIME || answer == -EHOSTUNREACH) unreachable_ = true;
    const Error error = fail_errno(-answer, "cannot download from debuginfod").value();
    note({error.message, "check DEBUGINFOD_URLS, or unset it; DEBUGINFOD_VERBOSE=1 shows each request"});
    return std::nullopt;
  }
  Result<ElfFile> file = ElfFile::from_descriptor(Fd(answer));
  std::string source = path ? path.get() : "debuginfod";
  if (file && same_build_id(build_id, file->build_id())) return NamedElf{std::move(*file), std::move(source)};
  note({fmt::format("debuginfod sent another file for build-id {}, which is not used", to_hex(build_id)),
        fmt::format("once the server is repaired, delete {}", source)});
  return std::nullopt;
}

void Debuginfod::note(Notice notice) const {
  const std::lock_guard lock(mutex_);
  if (std::find(notices_.begin(), notices_.end(), notice) == notices_.end()) notices_.push_back(std::move(notice));
}

std::vector<Notice> Debuginfod::notices() const {
  const std::lock_guard lock(mutex_);
  return notices_;
}

}  // namespace prof
