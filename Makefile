# make            build/prof                 make test      unit and command tests
# make demo       record and report          make lint      formatters, linters and the include order
# make install    honours PREFIX, DESTDIR    make sanitize  the tests under ASan and UBSan
# make bench      beside perf; honours BENCH_CASES, BENCH_RUNS
# make deb        a Debian package           make static    build/prof-static
# make fuzz       honours FUZZ_SECONDS, FUZZ_TARGETS
# make test-vm    tests in QEMU guests       make test-vm-arm64  cross-builds, and tests on an emulated PMU

VERSION := 0.1.0
PREFIX ?= /usr/local
BUILD ?= build
PYTHON ?= /usr/bin/python3
PKG_CONFIG ?= pkg-config
CXXFLAGS ?= -O2 -g1

ifeq ($(MAKELEVEL)$(filter -j%,$(MAKEFLAGS)),0)
MAKEFLAGS += -j$(shell nproc)
endif
MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:

PACKAGES := capstone libbpf libdw libelf libzstd liblzma zlib fmt libxxhash libtraceevent ncursesw absl_flat_hash_map absl_flat_hash_set
# libipt is optional, and only for x86. `make LIBIPT=` builds without it.
LIBIPT ?= $(shell $(CXX) $(CPPFLAGS) -E -include intel-pt.h -x c++ /dev/null >/dev/null 2>&1 && echo yes)
IPT_FLAGS := $(if $(LIBIPT),-DPROF_LIBIPT)
# pkg-config would add -lunwind, whose _Unwind functions would then handle C++ exceptions in place of libgcc's.
LIBS = -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(PACKAGES)) $(if $(IPT_FLAGS),-lipt) -lunwind-generic -liberty -ldl -pthread
# Loading shared libraries would be a third of `prof stat -- true`, so prof takes each from its archive if there is one.
# `make ARCHIVES=` links them all as shared. libc stays shared for dlopen, and libunwind's archive is not PIC.
ARCHIVES ?= $(if $(findstring -fsanitize,$(CXXFLAGS)),,1)
STAY_SHARED := -lm -ldl -lrt -lpthread -latomic -lunwind-generic
archive_of = $(or $(filter /%,$(shell $(LINK) -print-file-name=lib$(1:-l%=%).a)),$(1))
ARCHIVE_LIBS = -static-libstdc++ -static-libgcc -Wl,--gc-sections,--exclude-libs,ALL,--start-group \
  $(foreach word,$(LIBS) $(shell $(PKG_CONFIG) --static --libs $(PACKAGES)), \
    $(if $(filter-out $(STAY_SHARED),$(filter -l%,$(word))),$(call archive_of,$(word)),$(word))) -Wl,--end-group
WARNINGS := -Wall -Wextra -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
# In C++20 GCC 12 inlines std::string, and then finds overflows in it that are not there (its bug 105329 and kin).
FALSE_ALARMS := $(if $(filter 12,$(shell $(CXX) -dumpversion 2>/dev/null)),-Wno-restrict -Wno-array-bounds -Wno-stringop-overread)
UNITY_FLAGS := $(if $(findstring clang,$(CXX)),,-Wno-subobject-linkage)
LANGUAGE := -std=c++20 -iquote . -Ilib -Itools -Itests -DPROF_VERSION='"$(VERSION)"' $(WARNINGS)
COMPILE = $(CXX) $(LANGUAGE) $(FALSE_ALARMS) -pthread -fno-omit-frame-pointer $(if $(WERROR),-Werror) $(CPPFLAGS) $(CXXFLAGS)
LINK = $(CXX) $(CXXFLAGS) $(LDFLAGS)
say = $(if $(V),,@printf '  %-5s %s\n' $(1) $(2);)

LIB_SOURCES := $(sort $(wildcard lib/*/*.cpp))
TOOL_SOURCES := $(sort $(wildcard tools/prof/*.cpp))
UNIT_SOURCES := $(sort $(wildcard tests/unit/*/*.cpp))
# Each directory is compiled as one file, which is three times faster from scratch. For editing, use `make UNITY=`.
UNITY ?= 1
unity_files = $(patsubst %/,$(BUILD)/unity/%.cpp,$(sort $(dir $(1))))
objects = $(patsubst %.cpp,$(BUILD)/obj/%.o,$(if $(UNITY),$(call unity_files,$(1)),$(1)))
PRECOMPILED := $(BUILD)/obj/precompiled.h

.PHONY: all clean demo run-demo FORCE
all: $(BUILD)/prof

PROF_INPUTS := $(call objects,$(TOOL_SOURCES)) $(if $(ARCHIVES),$(BUILD)/obj/tools/link/capstone.o) $(BUILD)/libprof.a
link_prof = $(LINK) -o $@ $(PROF_INPUTS) $(1)
$(BUILD)/prof: $(PROF_INPUTS) $(BUILD)/archive-flags
	$(call say,LINK,$@) $(if $(ARCHIVES),$(call link_prof,$(ARCHIVE_LIBS)) 2>$(BUILD)/archives.log || \
	  { echo 'Linking with shared libraries: see $(BUILD)/archives.log'; $(call link_prof,$(LIBS)); },$(call link_prof,$(LIBS)))

$(BUILD)/libprof.a: $(call objects,$(LIB_SOURCES)) $(BUILD)/obj/tools/link/fmt.o
	$(call say,AR,$@) rm -f $@ && $(AR) rcsT $@ $^

$(BUILD)/unit-tests: $(call objects,$(UNIT_SOURCES)) $(BUILD)/libprof.a
	$(call say,LINK,$@) $(LINK) -o $@ $^ -lgtest_main -lgtest $(LIBS)

# Optimising the tests themselves would triple their build time and gain nothing.
$(call objects,$(UNIT_SOURCES)): private FILE_FLAGS := -O0
$(call objects,$(LIB_SOURCES) $(TOOL_SOURCES)): private FILE_FLAGS := $(if $(UNITY),$(UNITY_FLAGS),-include $(PRECOMPILED))
IPT_OBJECTS := $(call objects,$(wildcard lib/pt/*.cpp tests/unit/pt/*.cpp))
$(IPT_OBJECTS): private FILE_FLAGS += $(IPT_FLAGS)
$(IPT_OBJECTS): $(BUILD)/ipt-flags
$(call objects,lib/web/assets.cpp): $(wildcard lib/web/*.js lib/web/*.css lib/web/*.html)
$(BUILD)/obj/%.o: %.cpp $(BUILD)/flags $(if $(UNITY),,$(PRECOMPILED).gch)
	@mkdir -p $(@D)
	$(call say,CXX,$<) $(COMPILE) $(FILE_FLAGS) -MMD -MP -c -o $@ $<

$(PRECOMPILED).gch: lib/base/precompiled.h $(BUILD)/flags
	@mkdir -p $(@D)
	@cp $< $(PRECOMPILED)
	$(call say,PCH,$<) $(COMPILE) -x c++-header -c -o $@ $<

.PRECIOUS: $(BUILD)/unity/%.cpp
$(BUILD)/unity/%.cpp: FORCE
	@mkdir -p $(@D)
	@printf '#include "%s"  // NOLINT\n' $(sort $(wildcard $*/*.cpp)) >$@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

ALL_FLAGS = $(subst ',,$(COMPILE) $(LDFLAGS))$(if $(UNITY), unity)
# Rewritten only when the flags change, which then rebuilds everything.
$(BUILD)/flags: FORCE
	@scripts/dependencies check build
	@mkdir -p $(@D)
	@echo '$(ALL_FLAGS)' | cmp -s - $@ || echo '$(ALL_FLAGS)' >$@

$(BUILD)/ipt-flags: STAMP = $(IPT_FLAGS)
$(BUILD)/archive-flags: STAMP = $(ARCHIVES)
$(BUILD)/ipt-flags $(BUILD)/archive-flags: FORCE
	@mkdir -p $(@D)
	@echo '$(STAMP)' | cmp -s - $@ || echo '$(STAMP)' >$@

-include $(patsubst %.o,%.d,$(call objects,$(LIB_SOURCES) $(TOOL_SOURCES) $(UNIT_SOURCES)))

demo:
	@scripts/dependencies install build
	@$(MAKE) run-demo

run-demo: $(BUILD)/prof
	$(CC) -O2 -g -fno-omit-frame-pointer -o $(BUILD)/split tests/workloads/split.c
	$(BUILD)/prof record -o $(BUILD)/demo.data -- $(BUILD)/split 2
	$(BUILD)/prof report --stdio --percent-limit 1 -i $(BUILD)/demo.data | cat

clean:
	rm -rf $(BUILD)

include scripts/packaging.mk scripts/checks.mk
