// In a static program, glibc would serve these by loading the host's shared libraries, which need not match it.
// The static link sends their callers here, with --wrap.
#include <pwd.h>

#include <cstdio>
#include <cstring>

namespace {

template <typename Matches>
passwd* find_user(Matches matches) {
  FILE* file = std::fopen("/etc/passwd", "re");
  if (!file) return nullptr;
  passwd* entry = ::fgetpwent(file);
  while (entry && !matches(*entry)) entry = ::fgetpwent(file);
  std::fclose(file);
  return entry;
}

}  // namespace

extern "C" void* __wrap_dlopen(const char* /*name*/, int /*flags*/) { return nullptr; }

extern "C" passwd* __wrap_getpwuid(uid_t user) {
  return find_user([&](const passwd& entry) { return entry.pw_uid == user; });
}

extern "C" passwd* __wrap_getpwnam(const char* name) {
  return find_user([&](const passwd& entry) { return std::strcmp(entry.pw_name, name) == 0; });
}
