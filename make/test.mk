# SPDX-License-Identifier: GPL-2.0
# Programs for the tests, built with the sanitizers, and the suites that need files from elsewhere.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
UNIT_FLAGS := $(SOURCE_FLAGS) $(WARNINGS) -O1 -g $(SANITIZERS) -MD -MP
FUZZ_FLAGS := $(SOURCE_FLAGS) $(WARNINGS) -O0 -gline-tables-only $(SANITIZERS) -MD -MP
TEST_LIBRARIES = $(shell $(PKG_CONFIG) --libs json-c libbpf) -lunistring

UNIT_TESTS := $(patsubst tests/%.c,$(OUT)/%,$(wildcard tests/unit/*/test_*.c))
READER_FUZZERS := $(patsubst tests/fuzz/readers/%.c,$(OUT)/fuzz-readers/%, \
	$(wildcard tests/fuzz/readers/*.c))

.PHONY: unit fuzz-readers test-mali test-syzkaller

# The host's tests drive this shipper.
unit: $(UNIT_TESTS) $(OUT)/unit/dmguard-ship

$(OUT)/unit/obj/%.o: src/%.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(UNIT_FLAGS) -c -o $@ $<

$(OUT)/unit/obj/tested.a: $(call objects,$(OUT)/unit/obj,$(SHARED_SOURCES) $(call sources_in,heap))

$(UNIT_TESTS): $(OUT)/%: tests/%.c $(OUT)/unit/obj/tested.a
	@mkdir -p $(@D)
	$(CC) $(UNIT_FLAGS) -Wno-unused-parameter -o $@ $(filter %.c %.a,$^) -lcmocka $(TEST_LIBRARIES)

$(OUT)/unit/dmguard-ship: $(call objects,$(OUT)/unit/obj,$(SHIP_SOURCES)) $(OUT)/unit/obj/tested.a
	$(CC) $(SANITIZERS) -o $@ $^ $(SHIP_LIBRARIES)

# libFuzzer programs for what reads a user's files.
fuzz-readers: $(READER_FUZZERS)

$(OUT)/fuzz-readers/obj/%.o: src/%.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CLANG) $(FUZZ_FLAGS) -Wno-missing-field-initializers -Wno-format-nonliteral \
		-fsanitize=fuzzer-no-link -c -o $@ $<

$(OUT)/fuzz-readers/obj/readers.a: \
	$(call objects,$(OUT)/fuzz-readers/obj,src/policy.c $(call sources_in,base kernel alert policy profile))

$(READER_FUZZERS): $(OUT)/fuzz-readers/%: tests/fuzz/readers/%.c $(OUT)/fuzz-readers/obj/readers.a
	$(CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $(filter %.c %.a,$^) $(TEST_LIBRARIES)

test-mali: all
	$(if $(MALI_KO),,$(error name a built kbase module: make test-mali MALI_KO=FILE))
	MALI_KO=$(abspath $(MALI_KO)) /usr/bin/python3 -m pytest tests/mali/check_kbase.py

test-syzkaller: all static
	$(if $(SYZKALLER),,$(error name a built Syzkaller: make test-syzkaller SYZKALLER=FOLDER))
	SYZKALLER=$(abspath $(SYZKALLER)) /usr/bin/python3 -m pytest -s tests/syzkaller/check_syzkaller.py
