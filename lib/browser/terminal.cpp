#include "browser/terminal.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <fcntl.h>
#include <langinfo.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <termcap.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <clocale>
#include <csignal>

#include "base/fd.h"
#include "base/text.h"
#include "browser/browser.h"

namespace prof {
namespace {

constexpr std::array kLeavingSignals = {SIGHUP, SIGTERM, SIGQUIT, SIGINT};
constexpr std::array kScreenSignals = {SIGWINCH, SIGTSTP, SIGCONT};
constexpr std::array kFatalSignals = {SIGSEGV, SIGBUS,  SIGILL,  SIGFPE,  SIGABRT, SIGTRAP,
                                      SIGSYS,  SIGXCPU, SIGALRM, SIGUSR1, SIGUSR2};

// A handler can reach only a global. It may run on any thread.
struct HandlerData {
  std::atomic<u64> pending;  // a bit for each signal
  int wake_fd;
  termios modes;
  std::array<char, 256> farewell;  // what takes the terminal out of the browser's modes
  std::array<struct sigaction, NSIG> before;
} handler_data;

void note_signal(int number) {
  const int saved = errno;
  handler_data.pending |= u64{1} << number;
  ::eventfd_write(handler_data.wake_fd, 1);
  errno = saved;
}

void restore_and_die(int number) {
  const char* farewell = handler_data.farewell.data();
  [[maybe_unused]] const ssize_t written = ::write(STDOUT_FILENO, farewell, std::strlen(farewell));
  ::tcsetattr(STDOUT_FILENO, TCSANOW, &handler_data.modes);
  ::sigaction(number, &handler_data.before[number], nullptr);
  ::raise(number);
}

// Comes before ncurses starts, which then leaves these signals alone.
class TerminalSignals {
 public:
  explicit TerminalSignals(int wake_fd) {
    handler_data.pending = 0;
    handler_data.wake_fd = wake_fd;
    handler_data.farewell = {};
    ::tcgetattr(STDOUT_FILENO, &handler_data.modes);
    const stack_t stack{.ss_sp = spare_stack_.data(), .ss_size = spare_stack_.size()};
    ::sigaltstack(&stack, &stack_before_);
    sigset_t wanted;
    ::sigemptyset(&wanted);
    for (const int number : kFatalSignals) handle(number, restore_and_die);
    for (const int number : kScreenSignals) handle(number, note_signal);
    for (const int number : kLeavingSignals) {
      handle(number, note_signal);
      ::sigaddset(&wanted, number);
    }
    ::pthread_sigmask(SIG_UNBLOCK, &wanted, &mask_before_);
  }
  TerminalSignals(const TerminalSignals&) = delete;
  ~TerminalSignals() {
    ::pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr);
    for (const int number : handled_) ::sigaction(number, &handler_data.before[number], nullptr);
    ::sigaltstack(&stack_before_, nullptr);
  }

 private:
  void handle(int number, void (*handler)(int)) {
    ::sigaction(number, nullptr, &handler_data.before[number]);
    if (handler_data.before[number].sa_handler == SIG_IGN) return;
    struct sigaction action {};
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART | SA_ONSTACK;
    ::sigaction(number, &action, nullptr);
    handled_.push_back(number);
  }

  std::vector<int> handled_;
  sigset_t mask_before_{};
  Buffer spare_stack_ = Buffer(size_t{1} << 17);  // for when the crash is an overflow of the usual one
  stack_t stack_before_{};
};

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// ssh passes on the names of locales that a server lacks. Such a name still says that the terminal takes UTF-8.
void adopt_locale() {
  if (std::setlocale(LC_CTYPE, "")) return;
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string_view value = variable(name);
    if (value.ends_with("UTF-8") || value.ends_with("utf8")) std::setlocale(LC_CTYPE, "C.UTF-8");
    if (!value.empty()) return;
  }
}

// Standard input may be the recording.
Fd open_keyboard() {
  return Fd(::isatty(STDIN_FILENO) ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                   : ::open("/dev/tty", O_RDONLY | O_CLOEXEC));
}

// Without its delays, as in "$<2>".
std::string capability(const char* name) {
  const char* found = ::tigetstr(name);
  std::string text = found ? found : "";
  for (size_t at = text.find("$<"); at != std::string::npos; at = text.find("$<"))
    text.erase(at, text.find('>', at) - at + 1);
  return text;
}

struct InkLook {
  Ink ink;
  attr_t without_colour;
  attr_t with_colour;
  std::array<short, 2> of_8;  // foreground and background; -1 is the terminal's own
  std::array<short, 2> of_256;
};

constexpr InkLook kInkLooks[] = {
    {Ink::Faint, A_DIM, A_DIM, {-1, -1}, {-1, -1}},
    {Ink::Strong, A_BOLD, A_BOLD, {-1, -1}, {-1, -1}},
    {Ink::Bar, A_REVERSE, A_REVERSE, {-1, -1}, {-1, -1}},
    {Ink::Hot, A_BOLD, A_BOLD, {COLOR_RED, -1}, {COLOR_RED, -1}},
    {Ink::Warm, A_NORMAL, A_NORMAL, {COLOR_GREEN, -1}, {COLOR_GREEN, -1}},
    {Ink::Warning, A_BOLD, A_BOLD, {COLOR_YELLOW, -1}, {166, -1}},
    {Ink::Accent, A_NORMAL, A_NORMAL, {COLOR_CYAN, -1}, {31, -1}},
    {Ink::Kernel, A_NORMAL, A_NORMAL, {COLOR_MAGENTA, -1}, {68, -1}},
    {Ink::UserBox, A_NORMAL, A_NORMAL, {COLOR_BLACK, COLOR_YELLOW}, {16, 215}},
    {Ink::UserBox2, A_NORMAL, A_NORMAL, {COLOR_BLACK, COLOR_YELLOW}, {16, 222}},
    {Ink::UserBox3, A_NORMAL, A_NORMAL, {COLOR_BLACK, COLOR_YELLOW}, {16, 209}},
    {Ink::KernelBox, A_NORMAL, A_NORMAL, {COLOR_BLACK, COLOR_CYAN}, {16, 111}},
    {Ink::KernelBox2, A_NORMAL, A_NORMAL, {COLOR_BLACK, COLOR_CYAN}, {16, 153}},
    {Ink::InlinedBox, A_DIM, A_NORMAL, {COLOR_BLACK, COLOR_GREEN}, {16, 151}},
    {Ink::OtherBox, A_DIM, A_NORMAL, {COLOR_BLACK, COLOR_WHITE}, {16, 250}},
    {Ink::MatchedBox, A_BOLD | A_UNDERLINE, A_NORMAL, {COLOR_WHITE, COLOR_MAGENTA}, {231, 127}},
    {Ink::ChosenBox, A_REVERSE, A_BOLD, {COLOR_WHITE, COLOR_BLUE}, {231, 19}},
};

constexpr std::pair<int, int> kCursesKeys[] = {
    {KEY_UP, kKeyUp},        {KEY_DOWN, kKeyDown},      {KEY_LEFT, kKeyLeft},           {KEY_RIGHT, kKeyRight},
    {KEY_PPAGE, kKeyPageUp}, {KEY_NPAGE, kKeyPageDown}, {KEY_HOME, kKeyHome},           {KEY_END, kKeyEnd},
    {KEY_BTAB, kKeyBackTab}, {KEY_F(1), kKeyHelp},      {KEY_BACKSPACE, kKeyBackspace}, {'\b', kKeyBackspace},
    {KEY_ENTER, kKeyEnter},  {'\r', kKeyEnter},
};

// What terminals send for these whatever TERM says. Unknown, each would be Escape and some letters, which are commands.
constexpr std::pair<const char*, int> kUsualSequences[] = {
    {"\x1b[A", KEY_UP},   {"\x1b[B", KEY_DOWN}, {"\x1b[C", KEY_RIGHT},  {"\x1b[D", KEY_LEFT},
    {"\x1b[H", KEY_HOME}, {"\x1b[F", KEY_END},  {"\x1b[1~", KEY_HOME},  {"\x1b[4~", KEY_END},
    {"\x1bOH", KEY_HOME}, {"\x1bOF", KEY_END},  {"\x1b[5~", KEY_PPAGE}, {"\x1b[6~", KEY_NPAGE},
};

}  // namespace

Status check_browser_terminal() {
  constexpr const char* kRemedy = "--stdio prints text";
  if (!::isatty(STDOUT_FILENO)) return fail("the browser needs a terminal, and standard output is not one", kRemedy);
  if (!open_keyboard()) return fail("the browser has no terminal to read keys from", kRemedy);
  const std::string name(variable("TERM"));
  if (name.empty() || ::tgetent(nullptr, name.c_str()) != 1 || capability("cup").empty()) {
    return fail(fmt::format("the browser cannot draw on a terminal of type '{}'", printable(name)),
                fmt::format("set TERM, as in TERM=xterm; {}", kRemedy));
  }
  return {};
}

struct BrowserTerminal::State {
  Fd wake{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  TerminalSignals signals{wake.get()};
  std::string locale_before = std::setlocale(LC_CTYPE, nullptr);
  FILE* keyboard = nullptr;
  SCREEN* screen = nullptr;
  std::array<attr_t, std::size(kInkLooks) + 1> attributes{};

  ~State() {
    if (screen) {
      leave_screen();
      ::delscreen(screen);
    }
    if (keyboard) std::fclose(keyboard);
    std::setlocale(LC_CTYPE, locale_before.c_str());
  }

  static void leave_screen() {
    ::wmove(stdscr, LINES - 1, 0);  // a terminal without a second screen gets its prompt here
    ::wclrtoeol(stdscr);
    ::wrefresh(stdscr);
    ::endwin();
  }

  void choose_colours() {
    const bool colour =
        variable("NO_COLOR").empty() && ::has_colors() && ::start_color() == OK && ::use_default_colors() == OK;
    for (const InkLook& look : kInkLooks) {
      const auto pair = static_cast<short>(look.ink);
      const std::array<short, 2>& colours = COLORS >= 256 ? look.of_256 : look.of_8;
      attributes[pair] = colour && ::init_pair(pair, colours[0], colours[1]) == OK
                             ? look.with_colour | static_cast<attr_t>(COLOR_PAIR(pair))
                             : look.without_colour;
    }
  }

  void draw(int row, const ScreenLine& line) const {
    ::wmove(stdscr, row, 0);
    ::wclrtoeol(stdscr);
    for (const ScreenLine::Run& run : line.runs()) {
      ::wattrset(stdscr, static_cast<int>(attributes[static_cast<size_t>(run.ink)]));
      ::waddstr(stdscr, run.text.c_str());
    }
  }

  static void suspend() {
    leave_screen();
    struct sigaction ours {};
    const struct sigaction stop {};
    ::sigaction(SIGTSTP, &stop, &ours);
    ::raise(SIGTSTP);
    ::sigaction(SIGTSTP, &ours, nullptr);
  }

  static void start_afresh() {
    winsize size{};
    if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0)
      ::resize_term(size.ws_row, size.ws_col);
    ::reset_prog_mode();
    ::clearok(curscr, true);
  }
};

Result<BrowserTerminal> BrowserTerminal::open() {
  constexpr int kEscapeDelayMs = 50;
  PROF_TRY(check_browser_terminal());
  auto state = std::make_unique<State>();
  if (state->wake) state->keyboard = ::fdopen(open_keyboard().release(), "r");
  if (!state->keyboard) return fail_errno(errno, "cannot open the browser");
  adopt_locale();
  ::use_tioctl(true);  // an exported LINES or COLUMNS may be stale
  state->screen = ::newterm(nullptr, stdout, state->keyboard);
  if (!state->screen) return fail("cannot set up the terminal", "--stdio prints text");
  (capability("sgr0") + capability("cnorm") + capability("rmkx") + capability("rmcup"))
      .copy(handler_data.farewell.data(), handler_data.farewell.size() - 1);
  ::cbreak();
  ::noecho();
  ::curs_set(0);
  ::keypad(stdscr, true);
  ::nodelay(stdscr, true);
  ::set_escdelay(kEscapeDelayMs);
  for (const auto& [sequence, key] : kUsualSequences) {
    if (::key_defined(sequence) == 0) ::define_key(sequence, key);
  }
  ::def_prog_mode();
  state->choose_colours();
  return BrowserTerminal(std::move(state));
}

BrowserTerminal::BrowserTerminal(std::unique_ptr<State> state) : state_(std::move(state)) {}
BrowserTerminal::BrowserTerminal(BrowserTerminal&& other) noexcept = default;
BrowserTerminal::~BrowserTerminal() = default;

size_t BrowserTerminal::width() const { return std::max(COLS, 1); }
size_t BrowserTerminal::height() const { return std::max(LINES, 1); }

void BrowserTerminal::show(const ScreenLines& lines) {
  ::werase(stdscr);
  for (size_t row = 0; row < lines.size() && row < height(); ++row) state_->draw(static_cast<int>(row), lines[row]);
  ::wrefresh(stdscr);
}

void BrowserTerminal::show_at_foot(const ScreenLine& line) {
  state_->draw(LINES - 1, line);
  ::wrefresh(stdscr);
}

BrowserTerminal::Wake BrowserTerminal::wait(int other) {
  std::array<pollfd, 3> polled = {
      {{::fileno(state_->keyboard), POLLIN}, {state_->wake.get(), POLLIN}, {other, POLLIN}}};
  ::poll(polled.data(), polled.size(), -1);
  eventfd_t count = 0;
  ::eventfd_read(state_->wake.get(), &count);
  const u64 pending = handler_data.pending.exchange(0);
  const auto came = [pending](int number) { return (pending >> number & 1) != 0; };
  for (const int number : kLeavingSignals) {
    if (came(number)) return {number};
  }
  if (polled[0].revents & (POLLHUP | POLLERR | POLLNVAL)) return {SIGHUP};
  if (came(SIGTSTP)) State::suspend();
  if (pending != 0) State::start_afresh();
  return {.other_is_ready = polled[2].revents != 0};
}

std::optional<int> BrowserTerminal::next_key() {
  for (int key = ::wgetch(stdscr); key != ERR; key = ::wgetch(stdscr)) {
    for (const auto& [theirs, ours] : kCursesKeys) {
      if (key == theirs) return ours;
    }
    if (key == control_key('L')) {
      State::start_afresh();
    } else if (key < kKeyUp) {
      return key;
    }
  }
  return std::nullopt;
}

}  // namespace prof
