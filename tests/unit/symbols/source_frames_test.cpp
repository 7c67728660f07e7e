#include "symbols/source_frames.h"

#include <numeric>

#include "symbols/demangle.h"
#include "unit/symbols/naming.h"

namespace prof {
namespace {

// Each label marks an instruction. unused() is discarded by the linker, which leaves its debug data at address 0,
// from where it reaches over all the real code.
constexpr std::string_view kMarked = R"(#define MARK(label) __asm__ volatile(#label ": nop")
#define INLINE __attribute__((always_inline)) inline
static INLINE void filler() { __asm__ volatile(".rept 5000\nnop\n.endr"); }
void unused() { filler(); filler(); filler(); filler(); }
namespace outer { namespace {
INLINE void leaf() { MARK(in_leaf); }
} }
struct Type { static INLINE void method() {
  outer::leaf(); } };
static INLINE void rare() { MARK(in_cold); }
__attribute__((cold, noinline)) void complain() { __asm__ volatile(""); }
static INLINE void last() { MARK(in_lambda); }
int main(int count, char**) {
  MARK(in_main);
  Type::method();
  if (count > 9) { complain(); rare(); complain(); }
  []() __attribute__((noinline)) { last(); }();
}
)";

class DebugData : public testing::Test {
 protected:
  DebugData() { dir_.write("m.cpp", kMarked); }
  std::string run(const std::string& command) const { return output_of(command, dir_); }
  bool have(const std::string& program) const { return !run("command -v " + program + " || true").empty(); }
  void build(const std::string& compiler) const {
    run(compiler + " -O2 -g -fPIE -pie -ffunction-sections -Wl,--gc-sections m.cpp -o m");
  }
  NamedElf open(const std::string& file) const {
    const std::string path = dir_.path() + "/" + file;
    return {must(ElfFile::from_descriptor(must(open_regular_file(path)))), path};
  }
  std::vector<u64> text_offsets() const {
    const NamedElf binary = open("m");
    const GElf_Shdr& text = binary.file.section_named(".text")->header;
    std::vector<u64> offsets(text.sh_size);
    std::iota(offsets.begin(), offsets.end(), text.sh_offset);
    return offsets;
  }
  u64 offset_of(const std::string& label) const {
    const NamedElf binary = open("m");
    const GElf_Shdr& text = binary.file.section_named(".text")->header;
    return *parse_u64(split_words(run("nm m | grep ' " + label + "$'")).at(0), 16) - text.sh_addr + text.sh_offset;
  }
  static std::string frames_of(const ImageNames& names, size_t index) {
    std::vector<std::string> all;
    for (u32 at = names.first_frame.at(index); at < names.first_frame.at(index + 1); ++at) {
      const ImageNames::Frame& frame = names.frames.at(at);
      const std::string name = demangle(names.functions.at(frame.function).name);
      // GCC gives a local function no linkage name, and so no parameters.
      all.push_back(fmt::format("{}:{}", name.ends_with("()") ? name.substr(0, name.size() - 2) : name, frame.line));
    }
    return join(all, " < ");
  }
  std::string frames_at(const std::string& label, const std::string& file = "m") const {
    return frames_of(name_in_elf(open(file), std::vector{offset_of(label)}, query_), 0);
  }
  void expect_marks(const std::string& file = "m") const {
    EXPECT_EQ(frames_at("in_main", file), "main:14");
    EXPECT_EQ(frames_at("in_leaf", file), "outer::(anonymous namespace)::leaf:6 < Type::method:9 < main:15");
    const std::string cold = frames_at("in_cold", file);
    EXPECT_TRUE(cold == "rare:10 < main:16" || cold == "rare:10 < main.cold:16") << cold;
    const std::string lambda = frames_at("in_lambda", file);
    EXPECT_TRUE(lambda.starts_with("last:12 < main::") && lambda.ends_with(":17")) << lambda;
  }

  TempDir dir_;
  ElfQuery query_{.label = "m", .inlines = true, .lines = true};
};

TEST_F(DebugData, FindsTheMarksWhateverTheCompiler) {
  for (const std::string compiler : {"g++ -gdwarf-5", "g++ -gdwarf-4", "g++ -gdwarf-5 -gdwarf64", "g++ -flto",
                                     "clang++ -gdwarf-5", "clang++ -gdwarf-4"}) {
    if (compiler.starts_with("clang") && !have("clang++")) GTEST_SKIP() << "needs clang++ for the rest";
    SCOPED_TRACE(compiler);
    build(compiler);
    expect_marks();
    EXPECT_EQ(name_in_elf(open("m"), std::vector{offset_of("in_main")}, query_).files,
              std::vector{dir_.path() + "/m.cpp"});
  }
}

TEST_F(DebugData, ReadsEveryCompression) {
  build("g++");
  for (const std::string method : {"zlib", "zlib-gnu", "zstd"}) {
    if (run("objcopy --help").find(method) == std::string::npos) GTEST_SKIP() << "objcopy lacks " << method;
    run("objcopy m packed --compress-debug-sections=" + method);
    expect_marks("packed");
  }
}

// Opening one of these FIFOs would never return.
TEST_F(DebugData, OpensOnlyRegularFilesThatTheDataNames) {
  for (const std::string version : {"4", "5"}) {
    build("rm -f *.dwo; g++ -gsplit-dwarf -gdwarf-" + version);
    expect_marks();
    run("for f in *.dwo; do rm $f && mkfifo $f; done");
    EXPECT_EQ(frames_at("in_leaf"), "main:6");
  }
  if (!have("dwz")) GTEST_SKIP() << "needs dwz for the rest";
  build("rm -f *.dwo; g++");
  run("cp m sibling && dwz -m $PWD/alt m sibling && mv alt moved && mkfifo alt");
  EXPECT_EQ(frames_at("in_leaf"), "main:15");
  query_.alt_file = [this](const NamedElf&) { return open("moved"); };
  expect_marks();
}

TEST_F(DebugData, LooksUpOnlyWhatIsAskedFor) {
  build("g++");
  const std::vector<u64> offsets = text_offsets();
  EXPECT_TRUE(name_in_elf(open("m"), offsets, query_).from_debug_data);
  query_.inlines = false;
  EXPECT_EQ(frames_at("in_leaf"), "main:6");
  query_ = {.inlines = true};
  EXPECT_EQ(frames_at("in_cold").substr(0, 13), "rare:0 < main");
  EXPECT_FALSE(name_in_elf(open("m"), offsets, {}).from_debug_data);
}

TEST_F(DebugData, LabelsStrippedFunctionsWithOrWithoutSectionHeaders) {
  for (const std::string hash : {"gnu", "sysv"}) {
    build("g++ -rdynamic -Wl,--hash-style=" + hash);
    run("strip m -o stripped");
    std::string bytes = must(read_file(dir_.path() + "/stripped"));
    bytes.replace(offsetof(Elf64_Ehdr, e_shoff), 8, 8, '\0').replace(offsetof(Elf64_Ehdr, e_shnum), 4, 4, '\0');
    dir_.write("bare", bytes);
    const std::vector<u64> offsets{offset_of("in_main"), offset_of("in_lambda")};
    const ImageNames full = name_in_elf(open("m"), offsets, {});
    const ImageNames::Function& lambda = full.functions.at(1);
    for (const char* file : {"stripped", "bare"}) {
      const ImageNames names = name_in_elf(open(file), offsets, query_);
      ASSERT_EQ(listed(names), fmt::format("main m+{:#x}", *open("m").file.address_of(lambda.start))) << file;
      EXPECT_EQ(names.functions[1].size, lambda.size);
      EXPECT_TRUE(names.functions[1].labelled && !names.functions[0].labelled);
      EXPECT_EQ(names.problem, NameProblem::Stripped);
    }
  }
}

TEST_F(DebugData, SurvivesDamage) {
  std::mt19937 random(1);
  for (const char* compiler : {"g++ -gdwarf-5", "g++ -gdwarf-4 -flto", "g++ -gz"}) {
    build(compiler);
    const std::vector<u64> offsets = text_offsets();
    const std::string whole = must(read_file(dir_.path() + "/m"));
    const NamedElf binary = open("m");
    std::vector<GElf_Shdr> targets;
    for (const ElfFile::Section& section : binary.file.sections()) {
      if (section.name.starts_with(".debug") || section.name == ".eh_frame") targets.push_back(section.header);
    }
    size_t with_inlines = 0;
    for (int round = 0; round < 400; ++round) {
      Buffer damaged(whole.begin(), whole.end());
      for (int i = 0; i < 6; ++i) {
        const GElf_Shdr& target = targets[random() % targets.size()];
        damaged[target.sh_offset + random() % target.sh_size] = static_cast<u8>(i % 3 == 0 ? 0xff : random());
      }
      const ImageNames names = name_in_elf({must(ElfFile::from_memory(std::move(damaged)))}, offsets, query_);
      ASSERT_EQ(names.first_frame.size(), offsets.size() + 1);
      for (const ImageNames::Frame& frame : names.frames) {
        ASSERT_TRUE(frame.function < names.functions.size() && (frame.line == 0 || frame.file < names.files.size()));
      }
      with_inlines += std::any_of(names.functions.begin(), names.functions.end(), [](auto& f) { return f.size == 0; });
    }
    EXPECT_GT(with_inlines, 10U) << compiler;
  }
}

}  // namespace
}  // namespace prof
