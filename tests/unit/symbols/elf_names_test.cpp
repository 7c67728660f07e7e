#include "symbols/elf_names.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <numeric>

#include "elf/build_id.h"
#include "unit/symbols/naming.h"

namespace prof {
namespace {

constexpr std::string_view kProgram = R"(
int puts(const char*);
int atoi(const char*);
int (*volatile taken)(const char*);
static __attribute__((noinline)) int hidden(int n) { return n * n + puts("x"); }
int exported(int n) { taken = atoi; return hidden(n) + atoi("1"); }
int __exported(int) __attribute__((alias("exported")));
int weak_and_longer(int) __attribute__((weak, alias("exported")));
static int chosen(int n) { return n + 3; }
static void* choose(void) { return chosen; }
int indirect(int) __attribute__((ifunc("choose"), visibility("hidden")));
int main(int n, char** v) { return exported(n) + indirect(n); }
)";

// Bytes 0-7 are outer, with inner at 2-3; 8-15 are no one's; label is 16-23; last is 24 to the section's end.
constexpr std::string_view kShapes = R"(
.section .shapes, "ax"
.globl outer, label
.type outer, %function
.type inner, %function
outer: .skip 2
inner: .skip 2
.size inner, 2
inside: .skip 4
.size outer, 8
.skip 8
label: .skip 8
last: .skip 4
)";

class ElfNames : public testing::Test {
 protected:
  ElfNames() {
    dir_.write("p.c", kProgram);
    dir_.write("shapes.s", kShapes);
  }
  std::string run(const std::string& command) const { return output_of(command, dir_); }
  bool have(const std::string& program) const { return !run("command -v " + program + " || true").empty(); }
  std::string path(const std::string& file) const { return dir_.path() + "/" + file; }
  Image image_of(const std::string& file) const {
    const Fd fd = must(open_file(path(file)));
    struct stat status {};
    EXPECT_EQ(::fstat(fd.get(), &status), 0);
    return {.kind = Image::Kind::File, .path = path(file), .build_id = file_build_id(fd.get()), .inode = status.st_ino};
  }
  ImageNames name(const Image& image, const std::vector<u64>& offsets, const RecordedMachine& machine = {}) const {
    return Symbolizer({.debug_directory = path("debug")}, machine).name(image, offsets);
  }

  struct Section {
    u64 address, offset, size;
  };
  std::map<std::string, Section> sections(const std::string& file) const {
    std::map<std::string, Section> found;
    const std::string text = run("readelf -SW " + file + " | sed -n 's/^ *\\[.*\\] //p'");
    for (const std::string_view line : split(text, '\n')) {
      const auto words = split_words(line);
      if (words.size() < 5 || words[1] != "PROGBITS") continue;
      found[std::string(words[0])] = {*parse_u64(words[2], 16), *parse_u64(words[3], 16), *parse_u64(words[4], 16)};
    }
    return found;
  }
  // The offsets of a function's first and last bytes, according to readelf.
  std::vector<u64> ends_of(const std::string& file, const std::string& function) const {
    const std::string line = run(fmt::format("readelf -sW {} | grep -m1 ' {}$'", file, function));
    const auto words = split_words(line);
    const Section text = sections(file).at(".text");
    const u64 start = (*parse_u64(words.at(1), 16) & ~thumb_bit_) - text.address + text.offset;
    return {start, start + *parse_u64(words.at(2)) - 1};
  }
  void expect_functions(const std::string& file) const {
    for (const std::string function : {"hidden", "exported", "main"}) {
      const std::vector<u64> ends = ends_of(file, function);
      const ImageNames names = name(image_of(file), ends);
      ASSERT_EQ(listed(names), fmt::format("{0} {0}", function));
      ASSERT_EQ(names.functions.size(), 1U);
      EXPECT_EQ(names.functions[0].start, ends[0]);
      EXPECT_EQ(names.functions[0].size, ends[1] - ends[0] + 1);
      EXPECT_EQ(names.problem, NameProblem::None);
    }
  }
  // The name of every byte of the PLT sections, by address.
  std::map<u64, std::string> plt_names(const std::string& file) const {
    std::map<u64, std::string> found;
    for (const auto& [section_name, section] : sections(file)) {
      if (!section_name.starts_with(".plt") && section_name != ".iplt") continue;
      std::vector<u64> offsets(section.size);
      std::iota(offsets.begin(), offsets.end(), section.offset);
      const ImageNames names = name(image_of(file), offsets);
      for (size_t i = 0; i < offsets.size(); ++i) found[section.address + i] = name_at(names, i);
    }
    return found;
  }
  // The disassembler names every stub but the indirect function's.
  void expect_stubs(const std::string& file, const std::string& objdump) const {
    const auto names = plt_names(file);
    const std::string text = run(objdump + " -d " + file + " | grep -E '^[0-9a-f]+ <[a-z_]+@plt>:'");
    for (const std::string_view line : split(trim(text), '\n')) {
      const auto words = split_words(line);
      const u64 address = *parse_u64(words[0], 16);
      for (const u64 at : {address, address + 7}) EXPECT_EQ("<" + names.at(at) + ">:", words[1]);
    }
    EXPECT_TRUE(contains(text, "puts@plt"));
    EXPECT_TRUE(std::any_of(names.begin(), names.end(), [](const auto& at) { return at.second == "indirect@plt"; }));
  }

  TempDir dir_;
  u64 thumb_bit_ = 0;
};

TEST_F(ElfNames, AgreesWithBinutilsForEveryLayout) {
  run("cc -c -fPIC p.c");
  for (const std::string linker : {"bfd", "gold", "lld"}) {
    if (!have("ld." + linker)) continue;
    for (const char* flags : {"-pie", "-no-pie", "-shared", "-pie -Wl,-z,now"}) {
      SCOPED_TRACE(linker + " " + flags);
      run(fmt::format("cc p.o -o p -fuse-ld={} {}", linker, flags));
      expect_functions("p");
      expect_stubs("p", "objdump");
    }
  }
}

#ifdef __x86_64__
TEST_F(ElfNames, NamesBothHalvesOfAStubWithBranchTracking) {
  run("cc -fPIC -fcf-protection p.c -o p -Wl,-z,ibtplt");
  ASSERT_TRUE(sections("p").contains(".plt.sec"));
  expect_stubs("p", "objdump");
  const auto names = plt_names("p");
  EXPECT_EQ(std::count_if(names.begin(), names.end(), [](const auto& at) { return at.second == "puts@plt"; }), 32);
  EXPECT_EQ(names.at(sections("p").at(".plt").address), ".plt");
}
#endif

TEST_F(ElfNames, ReadsOtherArchitectures) {
  if (!have("clang") || !have("ld.lld") || !have("llvm-objdump")) GTEST_SKIP() << "needs clang, lld and llvm-objdump";
  for (const std::string target : {"aarch64-linux-gnu", "aarch64-linux-gnu -mbranch-protection=standard",
                                   "i386-linux-gnu", "powerpc-linux-gnu", "armv7-linux-gnueabi -mthumb"}) {
    SCOPED_TRACE(target);
    thumb_bit_ = target.ends_with("thumb");
    run("clang -fPIC -shared -nostdlib -fuse-ld=lld p.c -o p --target=" + target);
    expect_functions("p");
    if (target.starts_with("aarch64")) expect_stubs("p", "llvm-objdump");
  }
}

TEST_F(ElfNames, NestedAndSizelessSymbols) {
  run("cc -shared -nostdlib shapes.s -o s && strip s -o stripped");
  std::vector<u64> offsets{0, 2, 3, 4, 7, 8, 15, 16, 23, 24, 27, 28};
  const u64 start = sections("s").at(".shapes").offset;
  for (u64& offset : offsets) offset += start;
  EXPECT_EQ(listed(name(image_of("s"), offsets)), "outer inner inner outer outer ? ? label label last last ?");
  const ImageNames stripped = name(image_of("stripped"), offsets);
  EXPECT_EQ(listed(stripped), "outer outer outer outer outer ? ? label ? ? ? ?");
  EXPECT_EQ(stripped.problem, NameProblem::Stripped);
}

#ifdef __x86_64__
TEST_F(ElfNames, SizelessSymbolsDoNotNameTheStrippedCodeAfterThem) {
  dir_.write("a.s", R"(.text
.globl bare, described
bare: jz 1f; ret
1: ret
hidden: .cfi_startproc; nop; ret; .cfi_endproc
described: .cfi_startproc; nop; ret; .cfi_endproc
unseen: ret
)");
  run("cc -shared -nostdlib a.s -o s && strip s -o stripped && strip -x s -o global");
  std::vector<u64> offsets(9);
  std::iota(offsets.begin(), offsets.end(), sections("s").at(".text").offset);
  for (const std::string file : {"stripped", "global"}) {
    EXPECT_EQ(listed(name(image_of(file), offsets)),
              fmt::format("bare bare bare bare {0}+{1:#x} {0}+{1:#x} described described ?", file,
                          sections("s").at(".text").address + 4));
  }
}

TEST_F(ElfNames, ASizelessSymbolCoversALoopThatIsEnteredAtItsTest) {
  dir_.write("a.s", R"(.text
.globl loops, calls
loops: jmp 2f
1: nop
2: jnz 1b; ret
calls: jmp 3f
3: jnz 3b; ret
)");
  run("cc -shared -nostdlib a.s -o s && strip s -o stripped");
  const u64 text = sections("s").at(".text").offset;
  EXPECT_EQ(listed(name(image_of("stripped"), std::vector<u64>{text + 2, text + 5, text + 6, text + 8})),
            "loops loops calls ?");
}
#endif

TEST_F(ElfNames, UsesOnlyTheMatchingDebugFile) {
  for (const std::string id : {"0xabcdef01", "none"}) {
    SCOPED_TRACE(id);
    run("rm -rf .debug debug && cc -fPIE -pie p.c -o full -Wl,--build-id=" + id +
        " && objcopy --only-keep-debug full p.dbg && objcopy -S --add-gnu-debuglink=p.dbg full p"
        " && objcopy -R .note.gnu.build-id --redefine-sym hidden=wrong p.dbg other.dbg");
    const std::vector<u64> ends = ends_of("full", "hidden");
    std::vector<std::string> places{"p.dbg", ".debug/p.dbg", "debug" + path("p.dbg")};
    if (id != "none") places.emplace_back("debug/.build-id/ab/cdef01.debug");
    run("mv p.dbg right.dbg");
    for (const std::string& place : places) {
      run("install -D right.dbg " + place);
      EXPECT_EQ(listed(name(image_of("p"), ends)), "hidden hidden") << place;
      EXPECT_EQ(name(image_of("p"), ends).source, path(place));
      run("cp other.dbg " + place);
      EXPECT_EQ(listed(name(image_of("p"), ends)), fmt::format("p+{0:#x} p+{0:#x}", ends[0])) << place;
      EXPECT_EQ(name(image_of("p"), ends).problem, NameProblem::Stripped);
    }
  }
}

TEST_F(ElfNames, RefusesAFileThatIsNotTheOneThatRan) {
  run("cc p.c -o p -Wl,--build-id=0x0102 && mkfifo fifo && echo text >text");
  const std::vector<u64> ends = ends_of("p", "main");
  const auto problem = [&](const Image& image, const RecordedMachine& machine = {}) {
    const ImageNames names = name(image, ends, machine);
    EXPECT_EQ(listed(names), names.problem == NameProblem::None ? "main main" : "? ?");
    return names.problem;
  };
  const auto file = [&](const std::string& name, const Buffer& id, u64 inode = 0) {
    return Image{.kind = Image::Kind::File, .path = path(name), .build_id = id, .inode = inode};
  };
  Buffer padded{1, 2};
  padded.resize(20);
  EXPECT_EQ(problem(file("p", padded)), NameProblem::None);
  EXPECT_EQ(problem(file("p (deleted)", {1, 2})), NameProblem::None);
  EXPECT_EQ(problem(file("p (deleted)", {})), NameProblem::FileMissing);
  EXPECT_EQ(problem(file("p", {1, 3})), NameProblem::FileDiffers);
  EXPECT_EQ(problem(file("absent", {1, 2})), NameProblem::FileMissing);
  for (const char* other : {"fifo", "."}) EXPECT_EQ(problem(file(other, {})), NameProblem::Damaged);
  EXPECT_EQ(problem(file("text", {})), NameProblem::NotElf);
  EXPECT_EQ(problem(file("text", {1, 2})), NameProblem::FileDiffers);

  struct stat status {};
  utsname here{};
  ASSERT_EQ(::stat(path("p").c_str(), &status) | ::uname(&here), 0);
  EXPECT_EQ(problem(file("p", {}, status.st_ino), {here.nodename}), NameProblem::None);
  EXPECT_EQ(problem(file("p", {}, status.st_ino + 1), {here.nodename}), NameProblem::FileDiffers);
  EXPECT_EQ(problem(file("p", {}, status.st_ino), {"elsewhere"}), NameProblem::Unverified);
  EXPECT_EQ(problem(file("p", {}, status.st_ino)), NameProblem::None);
  EXPECT_EQ(problem(file("p", {}, status.st_ino + 1)), NameProblem::Unverified);
  EXPECT_EQ(problem(file("p", {}), {here.nodename, "2.6.32"}), NameProblem::Unverified);
  EXPECT_EQ(problem(file("p", {}), {.hostname = here.nodename, .ended_by_ns = 1}), NameProblem::FileDiffers);
  EXPECT_EQ(problem(file("p", {}), {.architecture = "vax"}), NameProblem::FileDiffers);
}

TEST_F(ElfNames, SurvivesTruncationInUse) {
  run("cc p.c -o p");
  const std::vector<u64> ends = ends_of("p", "main");
  const NamedElf binary{must(ElfFile::from_descriptor(must(open_regular_file(path("p"))))), path("p")};
  ASSERT_EQ(::truncate(path("p").c_str(), 100), 0);
  const ImageNames names = name_in_elf(binary, ends, {});
  EXPECT_EQ(listed(names), "? ?");
  EXPECT_EQ(names.problem, NameProblem::Damaged);
}

TEST_F(ElfNames, SurvivesDamage) {
  run("cc p.c -o p -Wl,-z,noseparate-code");
  const std::string whole = must(read_file(path("p")));
  std::vector<u64> offsets;
  for (u64 offset = 0; offset < whole.size(); offset += 23) offsets.push_back(offset);
  std::mt19937 random(1);
  size_t named = 0;
  for (int round = 0; round < 300; ++round) {
    std::string damaged = whole;
    for (int i = 0; i < 40; ++i) damaged[random() % damaged.size()] = static_cast<char>(i % 2 ? 0xff : random());
    if (round % 10 == 0) damaged.resize(random() % damaged.size());
    dir_.write("damaged", damaged);
    const ImageNames names = name(image_of("damaged"), offsets);
    ASSERT_EQ(names.first_frame.size(), offsets.size() + 1);
    named += !names.frames.empty();
  }
  EXPECT_GT(named, 50U);
}

TEST_F(ElfNames, NamesTheSystemsLibraryAndTheVdso) {
  const auto offset_in = [](void* library, const char* function, std::string& file) {
    Dl_info info{};
    void* address = ::dlsym(library, function);
    if (!address || !::dladdr(address, &info)) throw std::runtime_error(function);
    file = info.dli_fname;
    return std::vector<u64>{reinterpret_cast<u64>(address) - reinterpret_cast<u64>(info.dli_fbase)};
  };
  Image libc{.kind = Image::Kind::File};
  for (const char* function : {"free", "malloc", "bsearch", "write", "clock_gettime"}) {
    const auto offsets = offset_in(::dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), function, libc.path);
    libc.build_id = file_build_id(must(open_file(libc.path)).get());
    const std::string found = listed(Symbolizer({}, {}).name(libc, offsets));
    // Only a full table says which aliases are obsolete.
    EXPECT_TRUE(found == function || found == "cfree") << found;
  }

  void* library = ::dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (!library) GTEST_SKIP() << "there is no vdso";
  const char* function = ::dlsym(library, "__vdso_clock_gettime") ? "__vdso_clock_gettime" : "__kernel_clock_gettime";
  std::string ignored;
  const auto offsets = offset_in(library, function, ignored);
  utsname here{};
  ::uname(&here);
  Image vdso{.kind = Image::Kind::Vdso, .path = "[vdso]"};
  const std::string_view name_found = std::string_view(function).starts_with("__vdso") ? "clock_gettime" : function;
  EXPECT_EQ(listed(name(vdso, offsets, {.kernel_release = here.release})), name_found);
  EXPECT_EQ(name(vdso, offsets, {.kernel_release = "2.6"}).problem, NameProblem::OtherKernel);
  vdso.build_id = vdso_build_id();
  EXPECT_EQ(listed(name(vdso, offsets)), name_found);
  vdso.build_id.at(0) ^= 1;
  EXPECT_EQ(listed(name(vdso, offsets, {.kernel_release = here.release})), "?");
}

}  // namespace
}  // namespace prof
