// The ELF files that a target has mapped, each opened once, and the choice among them that @FILE makes.
#pragma once

#include "binaries/process_roots.h"
#include "sites/site_file.h"

namespace prof::sites {

class FileSet {
 public:
  explicit FileSet(Roots roots);

  // Each gives an error if it cannot have all the files, and keeps those that it could.
  Status add_process(int pid);
  Status add_command(std::span<const std::string> command);

  const std::vector<std::unique_ptr<SiteFile>>& files() const { return files_; }
  // All of them for an empty `name`. A path that none has is opened, and added.
  Result<std::vector<SiteFile*>> select(std::string_view name);

 private:
  ProcessRoots::Root root_of(const std::string& task);
  SiteFile* find(u64 device, u64 inode) const;
  // Null unless it is an ELF file. It may be one that is known by other numbers.
  SiteFile* take(ProbedFile file, std::shared_ptr<const RootDirectory> root);
  Result<SiteFile*> add_file(Fd fd, std::string path, std::shared_ptr<const RootDirectory> root);
  Result<std::vector<SiteFile*>> select_path(const std::string& path);

  const Roots roots_;
  const std::shared_ptr<FileGuard> guard_;
  std::shared_ptr<const RootDirectory> host_;
  std::map<RootKey, ProcessRoots::Root> process_roots_;
  std::vector<std::unique_ptr<SiteFile>> files_;
  std::map<std::pair<u64, u64>, SiteFile*> by_numbers_;  // device and inode
  std::multimap<std::pair<i64, i64>, SiteFile*> by_size_and_time_;
};

}  // namespace prof::sites
