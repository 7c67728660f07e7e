#include "unit/support/temp_dir.h"

#include <filesystem>
#include <fstream>

namespace prof {

namespace fs = std::filesystem;

TempDir::TempDir() : path_(fs::temp_directory_path() / "prof-unit-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TempDir::write(std::string_view relative, std::string_view content) const {
  const fs::path file = fs::path(path_) / relative;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

std::string TempDir::make_directory(std::string_view relative) const {
  const fs::path directory = fs::path(path_) / relative;
  fs::create_directories(directory);
  return directory;
}

}  // namespace prof
