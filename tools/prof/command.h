// What main needs of a command, and how commands speak to the user.
#pragma once

#include <memory>

#include "prof/command_line.h"

namespace prof {

inline constexpr int kExitDamagedInput = 3;

struct Invocation {
  std::vector<std::string> argv;      // prof's whole command line
  std::vector<std::string> operands;  // what follows the command's flags
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(CommandLine& line) = 0;
  // The exit status.
  virtual Result<int> run(const Invocation& invocation) = 0;
};

// "prof: message" on stderr, with the remedy indented below it. Control characters are escaped here.
void tell(const Notice& notice);
void tell(std::span<const Notice> notices);

}  // namespace prof
