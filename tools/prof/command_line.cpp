#include "prof/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/text.h"

namespace prof {
namespace {

enum class Value { None, Required, Attached, AttachedOrNext };

struct Flag {
  CLI::Option* option;
  Value value;
  bool takes_list = false;
  std::vector<std::string> choices;
};

std::vector<std::string> spellings_of(const CLI::Option& option) {
  std::vector<std::string> names;
  for (const std::string& name : option.get_snames()) names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
  return names;
}

// CLI11 reads meaning into empty and bracketed values. Each is handed over behind one of these marks instead.
constexpr char kGiven = '=';
constexpr char kOmitted = '?';

bool looks_like_flag(std::string_view word) { return word.size() > 1 && word.starts_with('-'); }

// An unquoted $(pgrep NAME) gives -p several words, and the second is no command to run.
bool continues_ids(const Flag& flag, std::string_view word) {
  const std::string& value = flag.option->get_option_text();
  return (value == " PIDS" || value == " TIDS") && parse_u64(word).has_value();
}

Status run_handler(const Flag& flag, const CommandLine::OptionalHandler& handler, std::string_view marked) {
  Status status = handler(marked.starts_with(kGiven) ? std::optional(marked.substr(1)) : std::nullopt);
  if (status) return status;
  status.error().exit_status = 2;
  return fail_in(spellings_of(*flag.option).front(), status.error());
}

// Shows a flag as "-e, --event EVENT", with none of CLI11's notes on types and counts.
class HelpFormatter : public CLI::Formatter {
 public:
  explicit HelpFormatter(const std::string& usage) : usage_(usage) { column_width(32); }

  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return fmt::format("\nUsage: {}\n", usage_);
  }
  std::string make_option_name(const CLI::Option* option, bool /*positional*/) const override {
    return join(spellings_of(*option), ", ");
  }
  std::string make_option_opts(const CLI::Option* option) const override { return option->get_option_text(); }

 private:
  const std::string& usage_;
};

}  // namespace

struct CommandLine::State {
  std::string command;
  std::string usage;
  std::string section = "Options";
  bool takes_operands = false;
  bool operand_ends_flags = true;
  CLI::App app;
  std::vector<Flag> flags;
  Status outcome;  // the first error from a handler

  void add(std::string_view names, Value value, const std::string& value_text, std::string_view help,
           OptionalHandler handler) {
    const auto on_use = [this, index = flags.size(), handler = std::move(handler)](const CLI::results_t& marked) {
      if (outcome) outcome = run_handler(flags[index], handler, marked.back());
      return true;
    };
    CLI::Option* option = app.add_option(std::string(names), CLI::callback_t(on_use), std::string(help));
    option->expected(value == Value::None ? 0 : 1)->trigger_on_parse()->group(section)->option_text(value_text);
    flags.push_back({option, value});
  }

  Result<const Flag*> find(const std::string& name) const {
    const auto named = [&](const Flag& flag) { return flag.option->check_name(name); };
    if (const auto flag = std::find_if(flags.begin(), flags.end(), named); flag != flags.end()) return &*flag;
    std::vector<std::string> known;
    for (const Flag& flag : flags) {
      for (const std::string& long_name : flag.option->get_lnames()) known.push_back("--" + long_name);
    }
    const auto nearest = nearest_name(name, known);
    return fail_usage(fmt::format("{} has no flag {}", command, name),
                      fmt::format("{}'prof {} --help' lists the flags",
                                  nearest ? fmt::format("did you mean {}? ", *nearest) : "", command));
  }

  // Rewrites the first flag in `rest` (several, if it is a cluster such as -ag) from perf's many spellings into
  // the one that every CLI11 reads alike: the name, then the marked value. Left to itself, CLI11 would take the
  // workload as the value of `-z` or of `--name=`.
  Status normalise(std::span<const std::string>& rest, std::vector<std::string>& out) const {
    std::string word = rest.front();
    rest = rest.subspan(1);
    while (!word.empty()) {
      const bool is_long = word.starts_with("--");
      const std::string name = word.substr(0, is_long ? word.find('=') : 2);
      std::string tail = word.substr(name.size());
      const Flag& flag = *PROF_TRY(find(name));
      out.push_back(name);
      word.clear();
      if (flag.value == Value::None) {
        if (tail.starts_with('=') || tail.starts_with('-')) return fail_usage(fmt::format("{} takes no value", name));
        if (!tail.empty()) word = "-" + tail;
      } else if (!tail.empty()) {
        if (is_long || (flag.value != Value::Required && tail[0] == '=')) tail.erase(0, 1);
        out.push_back(kGiven + tail);
      } else if (!rest.empty() &&
                 ((flag.value == Value::Required && !(flag.takes_list && looks_like_flag(rest.front()))) ||
                  (flag.value == Value::AttachedOrNext && !rest.front().starts_with('-')))) {
        out.push_back(kGiven + rest.front());
        rest = rest.subspan(1);
      } else if (flag.value == Value::Required) {
        return fail_usage(fmt::format("{} needs a value:{}", name, flag.option->get_option_text()));
      } else {
        out.emplace_back(1, kOmitted);
      }
      const auto is_another_value = [&](const std::string& next) {
        return flag.takes_list ? !looks_like_flag(next) : operand_ends_flags && continues_ids(flag, next);
      };
      for (; !rest.empty() && is_another_value(rest.front()); rest = rest.subspan(1))
        out.insert(out.end(), {name, kGiven + rest.front()});
    }
    return {};
  }
};

CommandLine::CommandLine(std::string_view command, std::string_view summary) : state_(std::make_unique<State>()) {
  state_->command = command;
  state_->usage = fmt::format("prof {} [options]", command);
  state_->app.description(fmt::format("prof {}: {}", command, summary));
  state_->app.formatter(std::make_shared<HelpFormatter>(state_->usage));
  state_->app.set_help_flag();
}

CommandLine::~CommandLine() = default;

void CommandLine::operands(std::string_view operands) {
  state_->takes_operands = true;
  state_->usage += fmt::format(" {}", operands);
}

void CommandLine::operands_among_flags(std::string_view text) {
  operands(text);
  state_->operand_ends_flags = false;
}

void CommandLine::examples(std::string_view text) { state_->app.footer(fmt::format("Examples:\n{}", text)); }

void CommandLine::section(std::string_view title) { state_->section = title; }

void CommandLine::flag(std::string_view names, std::string_view help, std::function<void()> handler) {
  state_->add(names, Value::None, "", help, [handler = std::move(handler)](auto /*value*/) {
    handler();
    return Status();
  });
}

void CommandLine::flag(std::string_view names, std::string_view help, bool& target, bool value) {
  flag(names, help, [&target, value] { target = value; });
}

void CommandLine::option(std::string_view names, std::string_view value_name, std::string_view help, Handler handler) {
  state_->add(names, Value::Required, fmt::format(" {}", value_name), help,
              [handler = std::move(handler)](auto value) { return handler(*value); });
}

void CommandLine::option(std::string_view names, std::string_view value_name, std::string_view help,
                         std::string& target) {
  option(names, value_name, help, [&target](std::string_view value) {
    target = value;
    return Status();
  });
}

void CommandLine::list(std::string_view names, std::string_view value_name, std::string_view help,
                       std::vector<std::string>& target) {
  option(names, fmt::format("{}...", value_name), help, [&target](std::string_view value) {
    target.emplace_back(value);
    return Status();
  });
  state_->flags.back().takes_list = true;
}

void CommandLine::optional(std::string_view names, std::string_view value_name, std::string_view help, bool takes_next,
                           OptionalHandler handler) {
  state_->add(names, takes_next ? Value::AttachedOrNext : Value::Attached,
              takes_next ? fmt::format(" [{}]", value_name) : fmt::format("[={}]", value_name), help,
              std::move(handler));
}

void CommandLine::suggest(std::vector<std::string> choices) { state_->flags.back().choices = std::move(choices); }

std::vector<CommandLine::DeclaredFlag> CommandLine::declared_flags() const {
  std::vector<DeclaredFlag> declared;
  for (const Flag& flag : state_->flags) {
    std::string value_name = flag.option->get_option_text();
    std::erase_if(value_name, [](char c) { return c == ' ' || c == '[' || c == '=' || c == ']'; });
    declared.push_back({spellings_of(*flag.option), std::move(value_name),
                        flag.value == Value::Required || flag.value == Value::AttachedOrNext,
                        flag.value == Value::Required, flag.option->get_description(), flag.choices});
  }
  return declared;
}

bool CommandLine::takes_operands() const { return state_->takes_operands; }

bool CommandLine::runs_workload() const { return state_->takes_operands && state_->operand_ends_flags; }

Result<CommandLine::Parsed> CommandLine::parse(std::span<const std::string> arguments) {
  std::vector<std::string> words;
  std::vector<std::string> operands;
  while (!arguments.empty()) {
    const std::string& word = arguments.front();
    if (word == "-h" || word == "--help") return Parsed{.wants_help = true};
    if (word == "--") {
      arguments = arguments.subspan(1);
      break;
    }
    if (looks_like_flag(word)) {
      PROF_TRY(state_->normalise(arguments, words));
    } else if (state_->operand_ends_flags) {
      break;
    } else {
      operands.push_back(word);
      arguments = arguments.subspan(1);
    }
  }
  operands.insert(operands.end(), arguments.begin(), arguments.end());
  if (!operands.empty() && !state_->takes_operands) {
    return fail_usage(fmt::format("{} takes no operand, but got '{}'", state_->command, operands.front()),
                      fmt::format("'prof {} --help' lists the flags", state_->command));
  }
  try {
    std::reverse(words.begin(), words.end());
    state_->app.parse(words);
  } catch (const CLI::Error& error) {
    return fail_usage(error.what());
  }
  PROF_TRY(state_->outcome);
  return Parsed{.operands = std::move(operands)};
}

std::string CommandLine::help() const { return state_->app.help(); }

}  // namespace prof
