# make            build/prof                 make test      unit and command tests
# make demo       record and report          make lint      formatters, linters and the include order
# make install    honours PREFIX, DESTDIR    make sanitize  the tests under ASan and UBSan
# make bench      beside perf; honours BENCH_CASES, BENCH_RUNS
# make deb        a Debian package           make static    build/prof-static
# make fuzz       honours FUZZ_SECONDS, FUZZ_TARGETS
# make sanitize-threads  the recorder's tests under TSan
# make test-vm    tests in QEMU guests       make test-vm-arm64  cross-builds, and tests on an emulated PMU

VERSION := 0.1.0
PREFIX ?= /usr/local
BUILD ?= build
PYTHON ?= /usr/bin/python3
PKG_CONFIG ?= pkg-config
CXXFLAGS ?= -O2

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
WARNINGS := -Wall -Wextra -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
# In C++20 GCC 12 inlines std::string, and then finds overflows in it that are not there (its bug 105329 and kin).
FALSE_ALARMS := $(if $(filter 12,$(shell $(CXX) -dumpversion 2>/dev/null)),-Wno-restrict -Wno-array-bounds -Wno-stringop-overread)
# GCC is slow at checking format strings, so only the builds with Clang or with `UNITY=` do that.
UNITY_FLAGS := $(if $(findstring clang,$(CXX)),,-Wno-subobject-linkage -DFMT_CONSTEVAL=)
LANGUAGE := -std=c++20 -iquote . -Ilib -Itools -Itests -DPROF_VERSION='"$(VERSION)"' $(WARNINGS)
COMPILE = $(CXX) $(LANGUAGE) $(FALSE_ALARMS) -pthread -fno-omit-frame-pointer $(if $(WERROR),-Werror) $(CPPFLAGS) $(CXXFLAGS)
LINK = $(CXX) $(CXXFLAGS) $(LDFLAGS)
say = $(if $(V),,@printf '  %-5s %s\n' $(1) $(2);)

LIB_SOURCES := $(sort $(wildcard lib/*/*.cpp lib/*/*/*.cpp))
TOOL_SOURCES := $(sort $(wildcard tools/prof/*.cpp))
UNIT_SOURCES := $(sort $(wildcard tests/unit/*/*.cpp))
# Most of the compiler's time goes into the standard library's templates, once for each file that uses them. So each
# directory is compiled as one file, and so is each of these groups. For editing, `make UNITY=` goes file by file.
UNITY ?= 1
GROUPS := lib/base+records+host+events+counting lib/runtimes+probes lib/ibs+annotate+push \
  lib/binaries+perfdata+session+pipeline+target+capture+recorder+flight+doctor \
  lib/elf+dwarf+symbols+jit+unwind+process \
  lib/export+views+web+script+browser lib/sites+hooks+timing+agent \
  lib/profile+quality+samples+wall+latency+trace+load+memory+live
GROUPS += tests/unit/base+binaries+counting+events+host+support \
  tests/unit/flight+perfdata+pipeline+process+records+session+target \
  tests/unit/ibs+jit+probes+runtimes+script+symbols+unwind \
  tests/unit/annotate+browser+diff+export+live+profile+quality+views+wall
# A group takes the compiler up to 2 GB. With less than that for each CPU, or with `make GROUPED=`, there are none.
GROUPED ?= $(shell awk -v cpus=$$(nproc) '/^MemTotal/ && $$2 / cpus > 1900000 { print 1 }' /proc/meminfo)
members = $(addprefix $(dir $(1)),$(subst +, ,$(notdir $(1))))
group_of = $(firstword $(foreach group,$(if $(GROUPED),$(GROUPS)),$(if $(filter $(1),$(call members,$(group))),$(group))) $(1))
folders_of = $(sort $(patsubst lib/runtimes/%,lib/runtimes/,$(dir $(1))))
unity_files = $(sort $(foreach directory,$(call folders_of,$(1)),$(BUILD)/unity/$(call group_of,$(directory:/=)).cpp))
objects = $(patsubst %.cpp,$(BUILD)/obj/%.o,$(if $(UNITY),$(call unity_files,$(1)),$(1)))
PRECOMPILED := $(BUILD)/obj/precompiled.h

.PHONY: all clean demo run-demo FORCE
all: $(BUILD)/prof

# lib comes first, so that the linker keeps its optimised copy of each inline function.
$(BUILD)/prof: $(call objects,$(LIB_SOURCES) $(TOOL_SOURCES))
	$(call say,LINK,$@) $(LINK) -o $@ $^ $(LIBS)

$(BUILD)/libprof.a: $(call objects,$(LIB_SOURCES))
	$(call say,AR,$@) rm -f $@ && $(AR) rcsT $@ $^

$(BUILD)/unit-tests: $(call objects,$(UNIT_SOURCES)) $(BUILD)/libprof.a
	$(call say,LINK,$@) $(LINK) -o $@ $^ -lgtest_main -lgtest $(LIBS)

$(call objects,$(UNIT_SOURCES)): private FILE_FLAGS := $(if $(UNITY),$(UNITY_FLAGS))
$(call objects,$(LIB_SOURCES) $(TOOL_SOURCES)): private FILE_FLAGS := $(if $(UNITY),$(UNITY_FLAGS),-include $(PRECOMPILED))
# Optimising the tests, or the commands, which only read flags and call lib, would cost time and gain nothing.
$(call objects,$(UNIT_SOURCES) $(if $(UNITY),$(TOOL_SOURCES))): private FILE_FLAGS += -O0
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
	@printf '#include "%s"  // NOLINT\n' $(sort $(wildcard $(foreach folder,$(call members,$*),$(folder)/*.cpp $(addsuffix /*/*.cpp,$(filter lib/%,$(folder)))))) >$@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

ALL_FLAGS = $(subst ',,$(COMPILE) $(LDFLAGS))$(if $(UNITY), unity $(GROUPED))
# Rewritten only when the flags change, which then rebuilds everything.
$(BUILD)/flags: FORCE
	@scripts/dependencies check build
	@mkdir -p $(@D)
	@echo '$(ALL_FLAGS)' | cmp -s - $@ || echo '$(ALL_FLAGS)' >$@

$(BUILD)/ipt-flags: FORCE
	@mkdir -p $(@D)
	@echo '$(IPT_FLAGS)' | cmp -s - $@ || echo '$(IPT_FLAGS)' >$@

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
