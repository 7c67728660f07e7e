#include "symbols/split_files.h"

#include <algorithm>
#include <filesystem>

namespace prof {

SplitFiles::SplitFiles(const NamedElf& binary, const NamedElf& debug, DwarfBudget& budget)
    : binary_(binary), debug_(debug), budget_(budget), roots_{binary.root.get()} {
  if (binary.sources.symfs != binary.root) roots_.push_back(binary.sources.symfs.get());
}

std::unique_ptr<SplitFiles::Opened> SplitFiles::open(const RootDirectory* root, const std::string& path) {
  const auto refuse = [&](NameProblem problem) {
    log_place(binary_.sources.log, path, problem);
    return nullptr;
  };
  Result<Fd> fd = open_in_root(root, path);
  if (!fd) return refuse(problem_of(fd.error()));
  Result<ElfFile> file = ElfFile::from_descriptor(std::move(*fd));
  if (!file) return refuse(NameProblem::NotElf);
  auto opened = std::make_unique<Opened>(Opened{std::move(*file)});
  opened->dwarf = DwarfFile::open_split(opened->file, budget_);
  if (!opened->dwarf) return refuse(NameProblem::Damaged);
  return opened;
}

void SplitFiles::close(std::unique_ptr<Opened>& opened) {
  if (opened && opened->dwarf) budget_.release(opened->dwarf->held_bytes());
  opened.reset();
}

void SplitFiles::open_packages() {
  std::vector paths{binary_.path + ".dwp"};
  if (debug_.path != binary_.path) {
    paths.push_back(debug_.path + ".dwp");
    const std::string beside = std::filesystem::path(debug_.path).replace_extension(".dwp");
    if (std::ranges::count(paths, beside) == 0) paths.push_back(beside);
  }
  packages_.emplace();
  for (const RootDirectory* root : roots_) {
    for (const std::string& path : paths) {
      if (auto package = open(root, path)) packages_->push_back(std::move(package));
    }
  }
}

// Where the compiler wrote it, and then where it would be had it moved with the binary.
std::vector<std::string> SplitFiles::paths_of(const DwarfFile::Skeleton& skeleton) const {
  using Path = std::filesystem::path;
  if (skeleton.file.empty() || skeleton.file.size() + skeleton.directory.size() > PATH_MAX) return {};
  const Path home = Path(binary_.path).parent_path();
  const Path file(skeleton.file);
  std::vector<std::string> paths;
  for (const Path& path : {home / skeleton.directory / file, home / file, home / file.filename(),
                           Path(debug_.path).parent_path() / file.filename()}) {
    if (std::ranges::count(paths, path.string()) == 0) paths.push_back(path);
  }
  return paths;
}

std::optional<SplitFiles::Found> SplitFiles::find(const DwarfFile::Skeleton& skeleton) {
  const auto in = [&](const Opened& opened) {
    const auto root = opened.dwarf ? opened.dwarf->enter_split_unit(skeleton) : std::nullopt;
    return root ? std::optional(Found{opened.dwarf.get(), *root}) : std::nullopt;
  };
  if (!packages_) open_packages();
  for (const auto& package : *packages_) {
    if (package->dwarf && package->dwarf->is_worth_reopening()) {
      budget_.release(package->dwarf->held_bytes());
      package->dwarf = DwarfFile::open_split(package->file, budget_);
    }
    if (const auto found = in(*package)) return found;
  }
  const std::vector<std::string> paths = paths_of(skeleton);
  for (const RootDirectory* root : roots_) {
    for (const std::string& path : paths) {
      close(single_);
      single_ = open(root, path);
      if (!single_) continue;
      const auto found = in(*single_);
      log_place(binary_.sources.log, path, found ? NameProblem::None : NameProblem::FileDiffers);
      if (found) return found;
    }
  }
  return std::nullopt;
}

}  // namespace prof
