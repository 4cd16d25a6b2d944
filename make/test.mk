# SPDX-License-Identifier: GPL-2.0
# Programs for the tests, built with the sanitizers, and the suites that need files from elsewhere.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
UNIT_FLAGS := $(SOURCE_FLAGS) $(WARNINGS) -O1 -g $(SANITIZERS) -MD -MP
FUZZ_FLAGS := $(SOURCE_FLAGS) $(WARNINGS) -O0 -gline-tables-only $(SANITIZERS) -MD -MP
TEST_LIBRARIES = $(shell $(PKG_CONFIG) --libs json-c libbpf) -lunistring

UNIT_TESTS := $(patsubst tests/%.c,$(OUT)/%,$(wildcard tests/unit/*/test_*.c))
READER_FUZZERS := $(patsubst tests/fuzz/readers/%.c,$(OUT)/fuzz-readers/%, \
	$(wildcard tests/fuzz/readers/*.c))

.PHONY: unit faults fuzz-readers test-mali test-syzkaller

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

# A daemon whose programs have the fault switch of include/fault_switch.h. It is never installed.
FAULTS_FILES := $(shell grep -rl 'monitor/loader.h\|monitor/monitor_internal.h' src --include=*.c)
faults: $(OUT)/faults/dmguardd

$(OUT)/faults/dmguard.bpf.o: bpf/dmguard.bpf.c $(OUT)/bpf/dmguard.bpf.o
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -DDMG_FAULTS -c -o $@ $<
	$(LLVM_STRIP) -g $@

$(OUT)/faults/dmguard.skel.h: $(OUT)/faults/dmguard.bpf.o
	$(BPFTOOL) gen skeleton $< name dmguard_bpf >$@

$(OUT)/faults/dmguardd: LIBRARIES = $(call libraries,so,bpf json-c unistring)
$(OUT)/faults/dmguardd: $(OUT)/faults/dmguard.skel.h $(OUT)/obj/dmguardd.o $(OUT)/obj/shared.a
	$(CC) -isystem $(@D) $(SOURCE_FLAGS) $(CROSS_FLAGS) $(LDFLAGS) $(CROSS_LDFLAGS) -o $@ \
		$(FAULTS_FILES) $(filter %.o %.a,$^) $(LIBRARIES)

# Guests' tests call the readers of IOMMU tables and the word's arithmetic through these programs.
RUNNERS := tests/guest/iommu_tables/read_tables tests/guest/word/word
vpath %.bpf.c $(dir $(RUNNERS))

tidy/tests/guest/iommu_tables/read_tables.c: $(OUT)/bpf/read_tables.skel.h
tidy/tests/guest/word/word.c: $(OUT)/bpf/word.skel.h
$(OUT)/unit/read_tables: tests/guest/iommu_tables/read_tables.c $(OUT)/bpf/read_tables.skel.h
$(OUT)/unit/word: tests/guest/word/word.c $(OUT)/bpf/word.skel.h

$(addprefix $(OUT)/unit/,$(notdir $(RUNNERS))): $(OUT)/obj/shared.a
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(CROSS_FLAGS) $(WARNINGS) $(CFLAGS) -MD -MP -static -o $@ \
		$(filter %.c,$^) $(filter %.a,$^) $(call libraries,a,bpf elf z json-c unistring)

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
