// Builds a small program, and reads its sites back as the lines that objdump has for them.
#pragma once

#include <set>

#include "elf/elf_file.h"
#include "sites/target_files.h"
#include "unit/symbols/naming.h"

namespace prof {

class ProbedProgram {
 public:
  using Need = TargetFiles::Need;
  using Lines = std::multiset<std::string>;

  // `build` makes the file "app" from `source`.
  ProbedProgram(std::string_view source_name, std::string_view source, const std::string& build) {
    directory.write(source_name, source);
    output_of(build, directory);
    aim({.command = {path()}}, {.kind = Target::Kind::Launched});
  }

  void aim(const TargetRequest& request, const Target& target) {
    files = std::make_unique<TargetFiles>(request, target, std::span<const Cgroup>(), Roots());
  }
  std::string path() const { return directory.path() + "/app"; }

  std::vector<FunctionSites> find(std::string_view request) const {
    return must(files->find_functions(request, Need::EntriesAndExits));
  }
  FunctionBody body(std::string_view request) const {
    const std::vector<FunctionSites> found = find(request);
    EXPECT_EQ(found.size(), 1U);
    EXPECT_EQ(found.at(0).bodies.size(), 1U);
    return found.at(0).bodies.at(0);
  }
  std::string refusal(std::string_view request, Need need = Need::EntriesAndExits) const {
    return error_text(files->find_functions(request, need));
  }
  std::string notices() const {
    std::string text;
    for (const Notice& notice : files->take_notices()) text += notice.message + "\n" + notice.remedy + "\n";
    return text;
  }

  // "FUNCTION: MNEMONIC", or just the file's name for a site in a library.
  std::string line(const Site& site) {
    if (site.file->path != path()) return std::string(base_name(site.file->path));
    if (lines_.empty()) disassemble();
    const u64 address = must(ElfFile::from_borrowed_descriptor(site.file->fd.get())).address_of(site.offset).value();
    return lines_.contains(address) ? lines_[address] : "inside an instruction";
  }
  Lines lines(std::span<const Site> sites) {
    Lines found;
    for (const Site& site : sites) found.insert(line(site));
    return found;
  }
  Lines entries(std::string_view request) {
    Lines found;
    for (const FunctionSites& function : find(request)) {
      for (const FunctionBody& each : function.bodies) found.insert(std::string(split(line(each.entry), ':').front()));
    }
    return found;
  }

  TempDir directory;
  std::unique_ptr<TargetFiles> files;
  std::string objdump = "objdump -d --no-show-raw-insn app";

 private:
  void disassemble() {
    const std::string listing = output_of(objdump, directory);
    std::string_view function;
    for (const std::string_view text : split(listing, '\n')) {
      const std::vector<std::string_view> words = split_words(text);
      if (words.size() < 2) continue;
      if (text.ends_with(">:")) function = words[1].substr(1, words[1].size() - 3);
      const std::optional<u64> address = parse_u64(words[0].substr(0, words[0].size() - 1), 16);
      if (address && words[0].ends_with(':')) lines_[*address] = fmt::format("{}: {}", function, words[1]);
    }
  }

  std::map<u64, std::string> lines_;
};

}  // namespace prof
