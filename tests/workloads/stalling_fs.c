// Usage: stalling_fs SOURCE MOUNTPOINT
// A read-only FUSE view of a directory. Requests from prof are listed in ./requests, and those of the kind that
// ./stall names are never answered. Killing this process ends them.
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int source, here;  // libfuse changes the directory

static int starts_with(const char* path, const char* prefix) {
  char text[32] = "";
  const int fd = openat(here, path, O_RDONLY);
  if (fd < 0) return 0;
  const int matches = read(fd, text, sizeof text - 1) > 0 && strncmp(text, prefix, strlen(prefix)) == 0;
  close(fd);
  return matches;
}

static void serve(const char* kind, const char* path) {
  char comm[64];
  snprintf(comm, sizeof comm, "/proc/%d/comm", fuse_get_context()->pid);
  if (!starts_with(comm, "prof")) return;
  const int log = openat(here, "requests", O_WRONLY | O_APPEND | O_CREAT, 0644);
  dprintf(log, "%s %s\n", kind, path);
  close(log);
  while (starts_with("stall", kind) || starts_with("stall", "all")) pause();
}

static int get_status(const char* path, struct stat* status, struct fuse_file_info* file) {
  serve("stat", path);
  return fstatat(source, path + 1, status, AT_EMPTY_PATH) == 0 ? 0 : -errno;
}

static int open_file(const char* path, struct fuse_file_info* file) {
  serve("open", path);
  const int fd = openat(source, path + 1, O_RDONLY);
  file->fh = fd;
  return fd < 0 ? -errno : 0;
}

static int read_file(const char* path, char* into, size_t size, off_t offset, struct fuse_file_info* file) {
  serve("read", path);
  return pread(file->fh, into, size, offset);
}

static int flush_file(const char* path, struct fuse_file_info* file) {
  serve("close", path);
  return 0;
}

static int release_file(const char* path, struct fuse_file_info* file) { return close(file->fh); }

int main(int argc, char** argv) {
  const struct fuse_operations operations = {
      .getattr = get_status, .open = open_file, .read = read_file, .flush = flush_file, .release = release_file};
  here = open(".", O_PATH);
  source = open(argv[1], O_PATH);
  char* arguments[] = {argv[0], "-f", "-o", "attr_timeout=0,entry_timeout=0", argv[2]};
  return fuse_main(5, arguments, &operations, NULL);
}
