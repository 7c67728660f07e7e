# Tests, benchmarks, fuzzers and linters. The Makefile includes this.

.PHONY: bench bench-agent bench-flight bench-jit bench-top build-threads cross-arm64 fuzz lint run-command-tests run-fuzzers \
  run-unit-tests sanitize sanitize-parsers sanitize-threads test test-pythons test-vm test-vm-arm64 tidy

PACKAGED ?= $(if $(shell command -v dpkg-deb),static deb)
test:
	@scripts/dependencies install build man test $(filter deb,$(PACKAGED))
	@scripts/fetch-promtool build/promtool
	@$(MAKE) $(BUILD)/prof $(BUILD)/unit-tests $(PACKAGED)
	@$(MAKE) run-unit-tests
	@$(MAKE) run-command-tests

run-unit-tests: $(BUILD)/unit-tests
	$(BUILD)/unit-tests --gtest_brief=1 --gtest_output=xml:$(BUILD)/unit-tests.xml

PYTEST = PROF=$(abspath $(BUILD)/prof) $(PYTHON) -B -m pytest -q -rfEs -p no:cacheprovider
COMMAND_TESTS ?= tests/command
run-command-tests: $(BUILD)/prof
	$(PYTEST) -n 2 --dist loadfile --junitxml=$(BUILD)/command-tests.xml $(COMMAND_TESTS) $(PYTEST_FLAGS)

# `make test` has Debian's Python. The others come from conda-forge, through micromamba.
PYTHONS ?= 3.9 3.10 3.11 3.12 3.13 3.14 3.14t 3.15
PYTHON_TESTS ?= whole or its_line or trampolines or wait
test-pythons: $(BUILD)/prof $(PYTHONS:%=$(BUILD)/pythons/%/bin/python3)
	@set -e; for version in $(PYTHONS); do \
	  echo "Python $$version"; \
	  PROF_TEST_PYTHON=$(abspath $(BUILD))/pythons/$$version/bin/python3 \
	    $(PYTEST) tests/command/test_python.py -k '$(PYTHON_TESTS)' $(PYTEST_FLAGS); \
	done

$(BUILD)/pythons/%/bin/python3:
	micromamba create --quiet --yes --override-channels -c conda-forge -p $(abspath $(BUILD))/pythons/$* \
	  $(if $(filter %t,$*),python-freethreading=$(*:t=),python=$* 'python_abi=*=*_cp$(subst .,,$*)')

GUEST_TESTS = PROF_VM_DIR=$(abspath $(BUILD)/vm) $(PYTEST) --junitxml=$(BUILD)/guest-tests.xml
test-vm:
	@scripts/dependencies install build vm
	@$(MAKE) $(BUILD)/prof
	@$(PYTHON) -B scripts/guest_image.py $(BUILD)/vm
	$(GUEST_TESTS) tests/vm --ignore tests/vm/test_arm64.py $(PYTEST_FLAGS)

ARM64 := $(BUILD)/arm64
SYSROOT := $(abspath $(ARM64)/sysroot)
test-vm-arm64:
	@scripts/dependencies install build vm arm64
	@$(MAKE) $(BUILD)/prof cross-arm64
	@$(PYTHON) -B scripts/guest_image.py $(BUILD)/vm arm64
	$(GUEST_TESTS) tests/vm/test_arm64.py $(PYTEST_FLAGS)

cross-arm64: | $(SYSROOT)
	@PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(SYSROOT)/usr/share/pkgconfig \
	  $(MAKE) BUILD=$(ARM64) LIBIPT= CXX=aarch64-linux-gnu-g++ AR=aarch64-linux-gnu-ar \
	  CPPFLAGS=--sysroot=$(SYSROOT) CXXFLAGS=-O1 LDFLAGS=--sysroot=$(SYSROOT)

$(SYSROOT):
	$(PYTHON) -B scripts/arm64_sysroot.py $@

# Clang without optimisation builds this in less than half of GCC's time, and shows that both compilers take the code.
# It has no debug data, which every test that samples the whole machine would read to name prof's own samples.
SANITIZED := -O0 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -DPROF_SANITIZED
sanitize:
	@scripts/dependencies install sanitize
	@$(MAKE) test BUILD=$(BUILD)/sanitize CXX=clang++ CXXFLAGS='$(SANITIZED)' HOT_FLAGS=-O1 PACKAGED= \
	  PYTEST_FLAGS="-m 'not unsanitized' $(PYTEST_FLAGS)"

# The unit tests, and the command tests that give prof the most foreign input. The rest would add five minutes to CI.
PARSER_TESTS := annotate damage debug_data export foreign go ibs java jit merge node pt_hardware pt_report reading script_records \
  stacks text_inputs wall
sanitize-parsers:
	@$(MAKE) sanitize COMMAND_TESTS='$(PARSER_TESTS:%=tests/command/test_%.py)'

# The tests that keep prof's threads busiest: lanes, the target filter, the tracker, the flight recorder and top.
THREADED_TESTS := by_cpu copy_size flight top python python_unprivileged
THREADED_BUILD = BUILD=$(BUILD)/threads CXX=clang++ CXXFLAGS='-O0 -fsanitize=thread' HOT_FLAGS=-O1
build-threads:
	@scripts/dependencies install build test sanitize
	@$(MAKE) all $(THREADED_BUILD)
sanitize-threads: build-threads
	@$(MAKE) run-command-tests $(THREADED_BUILD) \
	  COMMAND_TESTS='$(THREADED_TESTS:%=tests/command/test_%.py)' PYTEST_FLAGS="-m 'not unsanitized' $(PYTEST_FLAGS)"

# Most of the time of most recordings in the tests.
$(call objects,$(wildcard lib/elf/*.cpp lib/dwarf/*.cpp lib/symbols/*.cpp lib/unwind/*.cpp)): private FILE_FLAGS += $(HOT_FLAGS)

BENCH_RUNS ?= 3
bench:
	@scripts/dependencies install build test
	@$(MAKE) $(BUILD)/prof $(BUILD)/replay-rings
	$(PYTHON) -B scripts/bench/main.py --runs $(BENCH_RUNS) $(BUILD)/prof $(BUILD)/bench $(foreach case,$(BENCH_CASES),'$(case)')

-include $(BUILD)/obj/tests/bench/replay_rings.d
$(BUILD)/replay-rings: $(BUILD)/obj/tests/bench/replay_rings.o $(BUILD)/libprof.a
	$(call say,LINK,$@) $(LINK) -o $@ $^ $(LIBS)

SOAK_SECONDS ?= 600
bench-agent: $(BUILD)/prof
	$(PYTHON) -B scripts/bench_agent.py $(BUILD)/prof $(SOAK_SECONDS)

bench-flight: $(BUILD)/prof
	$(PYTHON) -B scripts/bench_flight.py $(BUILD)/prof $(SOAK_SECONDS)

bench-jit: $(BUILD)/prof
	$(PYTHON) -B scripts/bench_jit.py $(BUILD)/prof $(SOAK_SECONDS)

bench-top: $(BUILD)/prof
	$(PYTHON) -B scripts/bench_top.py $(BUILD)/prof $(SOAK_SECONDS)

FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/*.cpp)))
fuzz:
	@scripts/dependencies install build sanitize fuzz
	@$(MAKE) $(BUILD)/prof
	$(PYTHON) -B tests/fuzz/seeds.py $(BUILD)/prof $(BUILD)/fuzz
	@$(MAKE) run-fuzzers BUILD=$(BUILD)/fuzz CXX=clang++ \
	  LIB_SOURCES='$(filter-out $(foreach name,binaries session pipeline target capture recorder timing counting doctor flight live script,lib/$(name)/%),$(LIB_SOURCES))' \
	  CXXFLAGS='-O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS'

run-fuzzers: $(addprefix $(BUILD)/fuzz-,$(FUZZ_TARGETS))
	tests/fuzz/run $(BUILD) $(FUZZ_SECONDS) $(FUZZ_TARGETS)

FUZZ_OBJECTS := $(patsubst %.cpp,$(BUILD)/obj/%.o,$(wildcard tests/fuzz/*.cpp))
.SECONDARY: $(FUZZ_OBJECTS)
-include $(FUZZ_OBJECTS:.o=.d)
$(BUILD)/fuzz-events: $(patsubst %,$(BUILD)/obj/tests/unit/support/%.o,sysfs_fixture temp_dir)
$(BUILD)/fuzz-%: $(BUILD)/obj/tests/fuzz/%.o $(BUILD)/libprof.a
	$(call say,LINK,$@) $(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBS)

lint:
	@scripts/dependencies install build test lint
	scripts/lint
	@$(MAKE) tidy

TIDY_SOURCES ?= $(call unity_files,$(shell find lib tools tests/unit -name '*.cpp')) \
  $(shell find tests -path tests/unit -prune -o \( -name '*.cpp' -o -name '*.c' \) -print)
tidy: $(addprefix tidy/,$(TIDY_SOURCES))
$(addprefix tidy/,$(TIDY_SOURCES)): tidy/%: % FORCE
	$(call say,TIDY,$*) clang-tidy --quiet --config-file=.clang-tidy $* -- \
	  $(if $(filter %.c,$*),-D_GNU_SOURCE,$(LANGUAGE) $(IPT_FLAGS)) -fno-caret-diagnostics
