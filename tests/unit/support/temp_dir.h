// A directory of fixture files that is removed with the test.
#pragma once

#include <string>
#include <string_view>

namespace prof {

class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::string& path() const { return path_; }
  // Makes the parents too, and gives the whole path.
  std::string write(std::string_view relative, std::string_view content) const;
  std::string make_directory(std::string_view relative) const;

 private:
  std::string path_;
};

}  // namespace prof
