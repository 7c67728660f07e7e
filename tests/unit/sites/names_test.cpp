#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites/function_name.h"
#include "unit/sites/probed_program.h"

namespace prof {
namespace {

using EntryLines = ProbedProgram::Lines;

ProbedProgram& shop() {
  static ProbedProgram program("app.cpp", R"(
    volatile int sink;
    namespace store {
    struct Shop {
      [[gnu::noipa]] int lookup(int x) const { return sink + x; }
      [[gnu::noipa]] int add(int x) { return sink - x; }
      [[gnu::noipa]] int add(const char* x) { return sink * *x; }
    };
    template <typename T> [[gnu::noipa]] T twice(T x) { return x + sink; }
    }
    [[gnu::always_inline]] static inline int vanishes(int x) { return sink ^ x; }
    [[gnu::always_inline, gnu::used]] inline int both(int x) { return sink | x; }
    extern "C" [[gnu::noipa]] int getpagesize() { return sink; }
    int first(int) asm("work.constprop.0");
    int second(int) asm("work.isra.0");
    int third(int) asm("work.part.0");
    int first(int x) { return sink << x; }
    int second(int x) { return sink >> x; }
    int third(int x) { return sink % x; }
    int main(int count, char** words) {
      store::Shop shop;
      return shop.lookup(count) + shop.add(1) + shop.add(*words) + store::twice(2L) + vanishes(count) + both(count);
    })",
                               "g++ -O2 -g -o app app.cpp");
  return program;
}

TEST(FunctionNames, MayBeWrittenInManyWays) {
  ProbedProgram& app = shop();
  for (const char* name : {"_ZNK5store4Shop6lookupEi", "store::Shop::lookup", "Shop::lookup", " lookup ", "lookup(int)",
                           "store::Shop::lookup( int ) const", "lookup@app", "*::look?p"}) {
    EXPECT_EQ(app.entries(name), EntryLines{"_ZNK5store4Shop6lookupEi"}) << name;
  }
  EXPECT_EQ(app.find("lookup@" + app.path()).at(0).name, "store::Shop::lookup");
  for (const char* name : {"twice", "store::twice<long>", "long store::twice<long>(long)"})
    EXPECT_EQ(app.entries(name), EntryLines{"_ZN5store5twiceIlEET_S1_"}) << name;
  EXPECT_EQ(app.entries("work"), (EntryLines{"work.constprop.0", "work.isra.0"}));
  EXPECT_EQ(app.entries("work.part.0"), EntryLines{"work.part.0"});
  EXPECT_EQ(app.find("store::Shop::*").size(), 3U);
}

TEST(FunctionNames, ThatFitNoneOrSeveralGetChoicesToPaste) {
  ProbedProgram& app = shop();
  EXPECT_TRUE(contains(app.refusal("add"), "\n  'store::Shop::add(char const*)'\n  'store::Shop::add(int)'"));
  EXPECT_EQ(app.entries("store::Shop::add(char const*)"), EntryLines{"_ZN5store4Shop3addEPKc"});
  EXPECT_TRUE(contains(app.refusal("Shop::lokup"), "nearest are:\n  'store::Shop::lookup(int) const'"));
  EXPECT_TRUE(contains(app.refusal("vanishes"), "inlined wherever it is used"));
  EXPECT_TRUE(contains(app.refusal("*@libc"), "the limit is 256"));
  EXPECT_TRUE(contains(app.refusal("main@libnone"), "it has app, "));
  EXPECT_TRUE(contains(app.refusal("@libc"), "lacks a name"));
  EXPECT_TRUE(contains(app.refusal("\x1b[2J"), "\\x1b[2J"));
  app.notices();
  app.find("both");
  EXPECT_TRUE(contains(app.notices(), "both is also inlined"));
}

TEST(FunctionNames, OfTheProgramComeBeforeThoseOfItsLibraries) {
  ProbedProgram& app = shop();
  EXPECT_EQ(app.entries("getpagesize"), EntryLines{"getpagesize"});
  EXPECT_TRUE(contains(app.notices(), "getpagesize@libc.so.6"));
  EXPECT_EQ(app.entries("getpagesize@libc"), EntryLines{"libc.so.6"});
  EXPECT_EQ(app.entries("usleep"), EntryLines{"libc.so.6"});
}

TEST(FunctionNames, OfRustAndGoNeedNoHashOrPackagePath) {
  const auto fits = [](std::string_view text, std::string_view symbol, bool is_go) {
    const sites::NameQuery query(text);
    return query.may_fit(symbol) && query.fit(sites::FunctionName(symbol, is_go)).has_value();
  };
  constexpr std::string_view kMethod =
      "_ZN42_$LT$shop..Shop$u20$as$u20$shop..Store$GT$3get17h0123456789abcdefE.llvm.42";
  for (const char* text : {"get", "Shop::get", "<shop::Shop as shop::Store>::get", "Shop::get::h0123456789abcdef"})
    EXPECT_TRUE(fits(text, kMethod, false)) << text;
  EXPECT_FALSE(fits("et", kMethod, false));
  for (const char* text : {"http.(*conn).serve", "conn.serve", "serve"})
    EXPECT_TRUE(fits(text, "net/http.(*conn).serve", true)) << text;
  EXPECT_FALSE(fits("serve", "net/http.(*conn).serve.func1", true));
}

TEST(TargetFiles, OfAScriptAreItsInterpretersAndNothingIsRun) {
  ProbedProgram app("app.c", "int plugin(void); int main(void) { return plugin(); }", R"(
    echo '#include <stdio.h>
          __attribute__((constructor)) static void mark(void) { fopen("'$PWD'/ran", "w"); }
          int plugin(void) { return 3; }' >plugin.c &&
    mkdir lib && cc -shared -fPIC -o lib/libplugin.so plugin.c && cc -o app app.c -Llib -lplugin '-Wl,-rpath,$ORIGIN/lib' &&
    printf '#!/usr/bin/env -S %s/app -x\n' "$PWD" >script && chmod +x script)");
  app.aim({.command = {app.directory.path() + "/script"}}, {.kind = Target::Kind::Launched});
  EXPECT_EQ(app.entries("main"), EntryLines{"main"});
  EXPECT_EQ(app.entries("plugin"), EntryLines{"libplugin.so"});
  EXPECT_NE(::access((app.directory.path() + "/ran").c_str(), F_OK), 0);
}

TEST(TargetFiles, OfAProcessAreThoseThatItRunsThoughTheyWereReplaced) {
  ProbedProgram app("app.c",
                    "#include <signal.h>\nint original(void) { return raise(SIGSTOP); } int main() { original(); }",
                    "cc -o app app.c");
  std::string path = app.path();
  const std::array<char*, 2> arguments{path.data(), nullptr};
  pid_t pid = 0;
  ASSERT_EQ(::posix_spawn(&pid, path.c_str(), nullptr, nullptr, arguments.data(), environ), 0);
  ::waitpid(pid, nullptr, WUNTRACED);
  const u64 inode = stamp_of(must(open_file(path)).get())->inode;
  output_of("cp /bin/true new && mv new app", app.directory);
  app.aim({}, {.kind = Target::Kind::Attached, .threads = {{pid, pid}}});
  for (const std::string& request : {std::string("original"), "original@" + path}) {
    const auto found = app.files->find_functions(request, TargetFiles::Need::Entries);
    EXPECT_TRUE(found && stamp_of(found->at(0).bodies.at(0).entry.file->fd.get())->inode == inode) << request;
  }
  ::kill(pid, SIGKILL);
  ::waitpid(pid, nullptr, 0);
}

TEST(StaticProbes, AreFoundWithTheirSemaphores) {
  ProbedProgram app("app.s", R"(
    .macro probe provider, name, semaphore, shift=0, code=nop
      1: \code
      .pushsection .note.stapsdt, "", %note
      .balign 4
      .long 8, 3f - 2f, 3
      .asciz "stapsdt"
      2: .quad 1b + \shift, base + \shift, \semaphore
      .asciz "\provider", "\name", ""
      3: .balign 4
      .popsection
    .endm
    .section .stapsdt.base, "a"; base: .byte 0
    .section .probes, "aw"; counter: .short 0x5a5a
    .text; .globl main
    main:
    probe db, query__start, counter
    probe db, query__start, counter+4096, 4096
    probe db, done, 0
    probe web, done, 0
    probe db, misplaced, 0, 0, ret
    .section .note.GNU-stack, "", %progbits
    )",
                    "cc -o app app.s");
  for (const char* request : {"query__start", "query-start", "db:query__start@app"}) {
    const StaticProbe probe = must(app.files->find_static_probe(request));
    EXPECT_EQ(app.lines(probe.sites), (EntryLines{"main: nop", "main: nop"}));
    for (const Site& site : probe.sites) {
      std::array<u8, 2> counter{};
      must(read_at(site.file->fd.get(), site.semaphore_offset, counter));
      EXPECT_EQ(as_text(counter), "ZZ");
    }
  }
  EXPECT_EQ(must(app.files->find_static_probe("web:done")).sites.at(0).semaphore_offset, 0U);
  EXPECT_TRUE(contains(error_text(app.files->find_static_probe("done")), "db:done\n  web:done"));
  EXPECT_TRUE(contains(error_text(app.files->find_static_probe("query_start")), "db:query__start"));
  EXPECT_FALSE(app.files->find_static_probe("misplaced"));
}

}  // namespace
}  // namespace prof
