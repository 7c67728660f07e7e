// A command's flags. CLI11 parses them and lays out the help; it stays behind this header because it takes ten
// seconds to compile.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/types.h"

namespace prof {

class CommandLine {
 public:
  using Handler = std::function<Status(std::string_view value)>;
  using OptionalHandler = std::function<Status(std::optional<std::string_view> value)>;

  CommandLine(std::string_view command, std::string_view summary);
  ~CommandLine();

  // `operands` follows "[options]" in the usage line. The first operand ends the flags, so that a workload keeps
  // its own; a command that declares none refuses any.
  void operands(std::string_view operands);
  // For operands that are not a command to run: flags may follow them.
  void operands_among_flags(std::string_view text);
  void examples(std::string_view text);
  // The heading in the help for the flags declared after it.
  void section(std::string_view title);

  // `names` is like "-e,--event". Handlers run in command-line order, once for each use; the flag's name is put
  // before their errors, which count as bad usage.
  void flag(std::string_view names, std::string_view help, std::function<void()> handler);
  void flag(std::string_view names, std::string_view help, bool& target, bool value = true);
  void option(std::string_view names, std::string_view value_name, std::string_view help, Handler handler);
  void option(std::string_view names, std::string_view value_name, std::string_view help, std::string& target);
  // Takes every argument up to the next flag.
  void list(std::string_view names, std::string_view value_name, std::string_view help,
            std::vector<std::string>& target);
  // The value may be left out. It is attached (-z3, -z=3, --name=3) or, with `takes_next`, also the next argument
  // when that does not start with a dash.
  void optional(std::string_view names, std::string_view value_name, std::string_view help, bool takes_next,
                OptionalHandler handler);

  // Values that completion offers for the flag declared last. It knows those of a FILE, DIR, EVENTS, CGROUPS or PIDS.
  void suggest(std::vector<std::string> choices);

  struct DeclaredFlag {
    std::vector<std::string> names;
    std::string value_name;  // empty when it has no value
    bool takes_next = false;
    bool needs_value = false;
    std::string help;
    std::vector<std::string> choices;
  };
  std::vector<DeclaredFlag> declared_flags() const;
  bool takes_operands() const;
  bool runs_workload() const;

  struct Parsed {
    bool wants_help = false;
    std::vector<std::string> operands;
  };
  Result<Parsed> parse(std::span<const std::string> arguments);
  std::string help() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// A handler that stores what `parse` makes of the value: store_parsed(options.limit, parse_size).
template <typename T, typename Parse>
CommandLine::Handler store_parsed(T& target, Parse parse) {
  return [&target, parse](std::string_view value) -> Status {
    target = static_cast<T>(PROF_TRY(parse(value)));
    return {};
  };
}

}  // namespace prof
