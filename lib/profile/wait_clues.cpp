#include "profile/wait_clues.h"

#include <algorithm>

#include "base/text.h"
#include "profile/function_names.h"

namespace prof {
namespace {

// Each list is divided by spaces. In those of names, a '*' at either end matches anything.

constexpr std::string_view kSystemBinaries = "libc.so* libc-2* libpthread* libstdc++* libc++* libgcc* ld-* [vdso]";
constexpr std::string_view kSystemNames =
    "_start __libc_* libc_start_main* start_thread clone clone3 __clone* execute_native_thread_routine "
    "__GI_* __pthread_* pthread_* __futex_* __lll_* __new_sem_* __syscall_* __internal_syscall_* _IO_*";

constexpr std::string_view kPlumbingNames =
    "std::* <std::* core::* <core::* __gnu_cxx::* __gthread_* absl::* boost::* folly::detail::* "
    "parking_lot* lock_api::* crossbeam* mio::* tokio::runtime::* "
    "runtime.* runtime/* internal/* syscall.* sync.* os.* golang.org/x/sys/* "
    "java.util.concurrent.* java.lang.Object.* java.lang.Thread.* java.io.* java.net.* java.nio.* jdk.internal.* "
    "sun.nio.* sun.misc.* sun.security.ssl.* Java_* JVM_* Unsafe_* Parker::* os::* Monitor::* ObjectMonitor::* "
    "ObjectSynchronizer::* *monitorenter* *complete_monitor_locking* JavaThread::sleep* "
    "PyThread_* _PyMutex_* _PyParkingLot_* _PySemaphore_* lock_PyThread_* _queue_* "
    "uv_* uv__* v8::base::* SSL_* BIO_* ssl3_* pq_recvbuf <listcomp> <dictcomp> <setcomp> <genexpr>";
constexpr std::string_view kPlumbingFiles =
    "*/threading.py */queue.py */selectors.py */socket.py */ssl.py */concurrent/futures/_base.py "
    "*/multiprocessing/connection.py */multiprocessing/synchronize.py */multiprocessing/queues.py";
// A name that has no other word is plumbing too: WaitEventSetWait, LWLockAcquire, qemu_cond_wait_impl.
constexpr std::string_view kPlumbingWords =
    "wait await timed timedwait timeout until for or on do try block blocking slow contended internal impl common "
    "extended base raw safe secure sys syscall os posix platform native thread proc cond condvar condition variable cv "
    "mutex lock rwlock rw lw spin shared exclusive acquire sem sema semaphore futex latch event set park parker "
    "sleep usleep nanosleep poll ppoll epoll pwait select read write recv send sock socket io fd join "
    "unlock release pg ngx apr qemu g my";

// Python makes its conditions, queues and joins from these.
constexpr std::string_view kNotLocks = "PyThread_* lock_PyThread_* _PyMutex_* *_wait_for_tstate_lock";
constexpr std::string_view kLockWaits =
    "ProcSleep ObjectMonitor::enter* ObjectMonitor::Enter* ObjectMonitor::Reenter* "
    "*monitorenter* *complete_monitor_locking*";
constexpr std::string_view kSleeps = "java.lang.Thread.sleep* JVM_Sleep* pg_sleep";
constexpr std::string_view kResultWaits = "std::__atomic_futex_unsigned* *CountDownLatch* gomp_*barrier*";

constexpr std::string_view kWorkSeekers =
    "pq_getbyte ngx_master_process_cycle *.serve_forever *.handle_one_request node::inspector::StartIoThreadMain "
    "runtime.stopm runtime.stoplockedm runtime.sysmon runtime.templateThread runtime.notetsleepg "
    "tokio::runtime::scheduler::multi_thread::worker::* tokio::runtime::blocking::pool::Inner::run "
    "rayon_core::sleep::* *ThreadPoolExecutor.getTask *ForkJoinPool.awaitWork java.lang.ref.Reference* "
    "CallJavaMainInNewThread ContinueInNewThread";
// Other programs have these names too, with other meanings.
constexpr std::string_view kWorkSeekersOfJvm =
    "*::run_service *::sleep_before_next_cycle GangWorker::* WorkerThread::run WatcherThread::* "
    "VMThread::wait_for_operation VMThread::loop signal_thread_entry Threads::destroy_vm";
constexpr std::string_view kEventLoops =
    "uv__io_poll uv_run event_base_loop ev_run g_main_loop_run g_main_context_iterat* sd_event_wait aeMain aeApiPoll "
    "StartAutoVacLauncher "
    "*._run_once runtime.netpoll boost::asio::detail::scheduler::run *EventLoop.select *EventLoop.epollWait*";

constexpr std::string_view kServiceWords =
    "server daemon worker *master launcher writer logger archiver checkpointer autovacuum";
constexpr std::string_view kAwaitedWords =
    "reply replies response result results answer ack output future promise barrier completion complete done finish "
    "finished connect send write push put enqueue submit producer produce flush commit drain space full";
constexpr std::string_view kClientWords = "client reply response fetch query rpc sync bench benchmark";

bool any_item(std::string_view list, auto holds) {
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(' '));
    if (holds(item)) return true;
    list.remove_prefix(std::min(item.size() + 1, list.size()));
  }
  return false;
}

bool is_listed(std::string_view name, std::string_view patterns) {
  return any_item(patterns, [name](std::string_view pattern) {
    const bool open_start = pattern.starts_with('*');
    const bool open_end = pattern.ends_with('*');
    pattern = pattern.substr(open_start, pattern.size() - open_start - open_end);
    if (open_start && open_end) return name.find(pattern) != std::string_view::npos;
    return open_start ? name.ends_with(pattern) : open_end ? name.starts_with(pattern) : name == pattern;
  });
}

bool is_capital_letter(char c) { return c >= 'A' && c <= 'Z'; }
bool is_small_letter(char c) { return c >= 'a' && c <= 'z'; }

// "lw", "lock" and "acquire" for LWLockAcquire.
class NameWords {
 public:
  explicit NameWords(std::string_view name) {
    for (size_t at = 0; at < name.size(); ++at) {
      const bool capital = is_capital_letter(name[at]);
      if (!capital && !is_small_letter(name[at])) continue;
      const char before = at == 0 ? ' ' : name[at - 1];
      const bool heads_word = capital && at + 1 < name.size() && is_small_letter(name[at + 1]);
      if (is_capital_letter(before) ? heads_word : capital || !is_small_letter(before)) words_.emplace_back();
      words_.back() += capital ? static_cast<char>(name[at] - 'A' + 'a') : name[at];
    }
  }

  size_t size() const { return words_.size(); }
  bool any(std::string_view list) const {
    return std::ranges::any_of(words_, [list](const std::string& word) { return is_listed(word, list); });
  }
  bool only(std::string_view list) const {
    return !words_.empty() &&
           std::ranges::all_of(words_, [list](const std::string& word) { return is_listed(word, list); });
  }

 private:
  std::vector<std::string> words_;
};

// Leaves out each bracketed group that follows a word, so "<module>" and "main.(*T).run" stay whole.
std::string without_argument_lists(std::string_view name) {
  std::string plain;
  int depth = 0;
  for (const char c : name) {
    const bool opens = c == '<' || c == '(' || c == '[';
    const bool after_word = !plain.empty() && plain.back() != '.' && plain.back() != ':' && plain.back() != ' ';
    if (opens && (depth > 0 || after_word)) {
      ++depth;
    } else if (depth > 0) {
      depth -= c == '>' || c == ')' || c == ']';
    } else {
      plain += c;
    }
  }
  return plain;
}

std::string plain_name_of(const Profile::Function& function) {
  if (function.source) return function.source->name;
  std::string full = full_name_of(function);
  if (function.symbol.empty() || function.labelled) return full;
  for (const std::string_view suffix :
       {" [clone ", ".constprop", ".isra", ".part.", ".cold", ".llvm.", ".lto_", ".abi0"})
    full.resize(std::min(full.find(suffix), full.size()));
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  for (size_t at = 0; (at = full.find(kAnonymous, at)) != std::string::npos;) full.erase(at, kAnonymous.size());

  // A std::thread's lambda is inlined in the library's template, whose argument is then its only name.
  constexpr std::string_view kThreadStart = "std::thread::_State_impl<std::thread::_Invoker<std::tuple<";
  if (const size_t end = full.find("::{lambda"); full.starts_with(kThreadStart) && end != std::string::npos)
    return without_argument_lists(std::string_view(full).substr(0, end).substr(kThreadStart.size())) + "::{lambda}";
  return without_argument_lists(bare_name(full));
}

void read_manner(WaitClues& clues, const NameWords& all, const NameWords& own) {
  clues.condition = all.any("cond condvar condition") || clues.name.starts_with("java.lang.Object.wait");
  clues.takes_item |= all.any("queue deque channel chan mpsc mpmc") && own.any("get take pop poll recv dequeue");
  clues.joins = own.any("join clockjoin timedjoin");
  clues.sleeps = is_listed(clues.name, kSleeps);
  if (is_listed(clues.name, kNotLocks)) return;
  clues.waits_for_lock = (all.any("lock") && own.any("wait acquire")) || is_listed(clues.name, kLockWaits);
  clues.locks = clues.waits_for_lock || own.any("lock mutex rwlock rdlock wrlock timedlock clocklock");
}

void read_idleness(WaitClues& clues, const NameWords& all, const NameWords& own) {
  clues.awaits = own.any(kAwaitedWords) || all.any("future promise barrier") || is_listed(clues.name, kResultWaits);
  clues.of_client = all.any(kClientWords);
  clues.seeks_work = is_listed(clues.name, kWorkSeekers) || (own.any("accept") && all.any("socket")) ||
                     (own.any("wait await") && own.any("work"));
  clues.reads_request = own.any("read recv receive") && own.any("request command") && !own.any("body");
  clues.event_loop = is_listed(clues.name, kEventLoops);
  if (clues.plumbing) return;

  // In "Worker::run" it is the class that says what runs.
  const bool is_body = own.only("run loop main entry body call operator lambda closure thread func routine");
  const NameWords& subject = is_body ? all : own;
  if (own.any("wait start stop create init shutdown")) {
    clues.event_loop |= own.any("events");
    return;
  }
  // "get_idle_connection" and "acquire_worker" wait for something that is in short supply.
  if (own.any("get acquire borrow reserve lease") && !own.any("work job task")) return;
  clues.event_loop |= (own.any("events") && own.any("process poll dispatch")) ||
                      (subject.any("loop") && subject.any("event main server io")) ||
                      subject.any("serve listener reactor") || (own.any("main") && own.any(kServiceWords));
  clues.worker = subject.any("worker background bg idle consumer consume daemon dispatcher maintenance threadpool") ||
                 (own.any("get next take pop dequeue") && own.any("work job task")) ||
                 (subject.any("thread") && own.any("entry loop")) ||
                 (own.any("loop") && subject.any("sweeper timer")) ||
                 (subject.any("pool executor") && (is_body || own.only("pool thread")));
}

}  // namespace

WaitClues read_wait_clues(const Profile& profile, const Profile::Function& function) {
  WaitClues clues{.name = plain_name_of(function), .unnamed = function.symbol.empty() || function.labelled};
  const std::string& binary = profile.images[function.image].name;
  clues.system = is_listed(binary, kSystemBinaries) || (!function.source && is_listed(clues.name, kSystemNames));
  clues.takes_item = binary.starts_with("_queue.cpython");
  clues.plumbing = clues.system || clues.takes_item;
  if (clues.unnamed) return clues;

  const NameWords all(clues.name);
  const NameWords own(std::string_view(clues.name).substr(clues.name.find_last_of(":.") + 1));
  const std::string_view file = function.source ? std::string_view(function.source->file) : "";
  read_manner(clues, all, own);
  clues.plumbing |= clues.takes_item || clues.name.starts_with('[') || all.only(kPlumbingWords) ||
                    is_listed(clues.name, kPlumbingNames) || is_listed(file, kPlumbingFiles);
  read_idleness(clues, all, own);
  clues.seeks_work |= binary == "libjvm.so" && is_listed(clues.name, kWorkSeekersOfJvm);
  clues.seeks_work |= clues.name == "_worker" && file.ends_with("/concurrent/futures/thread.py");
  if (!clues.system && (clues.seeks_work || clues.event_loop)) clues.plumbing = false;
  return clues;
}

ThreadRole role_of_thread(std::string_view comm) {
  const NameWords words(comm);
  if (words.any("client cli *bench*")) return ThreadRole::Client;
  return words.any("bg background worker pool log logger *maint* *crawler") ? ThreadRole::Background
                                                                            : ThreadRole::Unknown;
}

}  // namespace prof
