// What may follow on a command line. The scripts in scripts/completion ask with `prof --complete WORD...`.
#pragma once

#include "prof/command_line.h"

namespace prof {

struct Completion {
  enum class Kind {
    Words,
    Files,
    Workload,  // the shell completes a command of its own, which starts at `first_word`
  };
  struct Candidate {
    std::string word;  // the whole of it
    std::string description;
  };
  Kind kind = Kind::Words;
  std::vector<Candidate> candidates;
  size_t first_word = 0;  // among those after the name of prof's command
};

// `words` follow the name of the command, and the last is being typed.
Completion complete(const CommandLine& line, std::span<const std::string> words);

// "words", "files" or "workload N" on a line; then each candidate that starts with `typed`, a tab and its description.
std::string format_completion(const Completion& completion, std::string_view typed);

}  // namespace prof
