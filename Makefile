# SPDX-License-Identifier: GPL-2.0
CLANG ?= clang-19
CLANG_FORMAT ?= clang-format-19
CLANG_TIDY ?= clang-tidy-19
LLVM_STRIP ?= llvm-strip-19
BPFTOOL ?= $(shell PATH="$$PATH:/usr/sbin" command -v bpftool)
PKG_CONFIG ?= pkg-config
KDIR ?= /lib/modules/$(shell uname -r)/build
GATE_OUT ?= build/gate

# ARCH=arm64 cross-builds into build/arm64, with the libraries under SYSROOT if that is set.
HOST_ARCH := $(if $(filter aarch64,$(shell uname -m)),arm64,amd64)
TARGET_ARCH_NAME := $(patsubst x86%,amd64,$(or $(ARCH),$(HOST_ARCH)))
TRIPLET := $(if $(filter arm64,$(TARGET_ARCH_NAME)),aarch64,x86_64)-linux-gnu
BPF_ARCH := $(patsubst amd64,x86,$(TARGET_ARCH_NAME))
OUT := build
ifneq ($(TARGET_ARCH_NAME),$(HOST_ARCH))
OUT := build/$(TARGET_ARCH_NAME)
CC := $(TRIPLET)-gcc
LIBRARY_FOLDERS := $(SYSROOT)/usr/lib/$(TRIPLET) $(SYSROOT)/lib/$(TRIPLET)
CROSS_FLAGS := -idirafter $(SYSROOT)/usr/include -idirafter $(SYSROOT)/usr/include/$(TRIPLET)
CROSS_LDFLAGS := $(foreach folder,$(LIBRARY_FOLDERS),-Xlinker -rpath-link=$(folder))
endif

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wmissing-prototypes
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE= -Iinclude -Isrc -isystem $(OUT)/bpf
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g -D__TARGET_ARCH_$(BPF_ARCH) -Ibpf -Iinclude \
	-Wall -Wextra -Werror -Wno-unused-parameter
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all

# Sources that load no BPF: both programs and the unit tests link them.
COMMON := alert_memory btf_excerpt btf_types control_socket episode expression json json_file \
	json_keys log names obstacle policy profile prototype ram rule rule_code stack text value
MONITOR := btf_layout calibrate clause_table coverage driver_programs drivers footprint gate_state \
	generation gpu_status hook_plan hook_table hooks iterate kernel kprobe loader mode_check \
	modules monitor monitor_start monitor_tables preflight profile_library profile_slot \
	requirements selftest status tiny_program trials
DAEMON := bpffs daemon daemon_health daemon_loop daemon_memory daemon_monitor daemon_reload \
	enforcer intake notify report tracer $(MONITOR)
DMGUARDD := dmguardd
CLI := dmguard $(patsubst src/%.c,%,$(sort $(wildcard src/cmd_*.c)))

objects = $(patsubst %,$(OUT)/obj/%.o,$(1))
GENERATED := $(addprefix $(OUT)/bpf/,dmguard.skel.h calibrate.skel.h built_in_profiles.inc)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(OUT)/unit/%,$(wildcard tests/unit/test_*.c))

.DEFAULT_GOAL := all

# Each part adds to the lists above, and brings its own rules.
include $(sort $(wildcard make/*.mk))

.PHONY: all static gate unit test-mali lint-c format clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(OUT)/dmguardd $(OUT)/dmguard

static: $(OUT)/static/dmguardd $(OUT)/static/dmguard

# A cross build names its libraries by path, which keeps the C library the compiler's own.
libraries = $(if $(LIBRARY_FOLDERS),$(2:%=$(firstword $(LIBRARY_FOLDERS))/lib%.$(1)),$(2:%=-l%))

$(OUT)/dmguardd $(OUT)/dmguard: LIBRARIES = $(call libraries,so,bpf json-c)
$(OUT)/static/%: LIBRARIES = -static $(call libraries,a,bpf elf z json-c)
$(OUT)/dmguardd $(OUT)/static/dmguardd: $(call objects,$(DMGUARDD) $(DAEMON) $(COMMON))
$(OUT)/dmguard $(OUT)/static/dmguard: $(call objects,$(CLI) $(DAEMON) $(COMMON))

# A program is replaced in one step, so that a test may be copying it meanwhile.
$(OUT)/dmguardd $(OUT)/dmguard $(OUT)/static/dmguardd $(OUT)/static/dmguard:
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(CROSS_LDFLAGS) -o $@.new $^ $(LIBRARIES)
	@mv $@.new $@

$(OUT)/obj/%.o: src/%.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(CROSS_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(OUT)/bpf/%.bpf.o: bpf/%.bpf.c $(wildcard bpf/*.h include/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -fdebug-prefix-map=$(CURDIR)=. -c -o $@ $<
	$(LLVM_STRIP) -g $@

$(OUT)/bpf/%.skel.h: $(OUT)/bpf/%.bpf.o
	$(BPFTOOL) gen skeleton $< name $*_bpf >$@

# One string literal per profile.
$(OUT)/bpf/built_in_profiles.inc: $(wildcard profiles/*.json profiles/.)
	@mkdir -p $(@D)
	for profile in $(sort $(filter %.json,$^)); do \
		sed 's/[\\"]/\\&/g; s/.*/"&\\n"/' $$profile && echo , || exit; done >$@

# Kbuild writes beside its sources, so it gets a copy of them.
gate:
	@mkdir -p $(GATE_OUT)
	cp -p gate/* include/gate.h include/types.h $(GATE_OUT)/
	$(MAKE) -C $(KDIR) M=$(abspath $(GATE_OUT)) modules

unit: $(UNIT_TESTS)

$(OUT)/unit/obj/%.o: src/%.c $(wildcard src/*.h include/*.h)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) -O1 -g $(SANITIZERS) -c -o $@ $<

$(OUT)/unit/test_%: tests/unit/test_%.c $(wildcard tests/unit/*.h) $(COMMON:%=$(OUT)/unit/obj/%.o)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) -Wno-unused-parameter -O1 -g $(SANITIZERS) -o $@ \
		$(filter-out %.h,$^) $(shell $(PKG_CONFIG) --libs cmocka json-c libbpf)

test-mali: all
	$(if $(MALI_KO),,$(error name a built kbase module: make test-mali MALI_KO=FILE))
	MALI_KO=$(abspath $(MALI_KO)) /usr/bin/python3 -m pytest tests/mali/check_kbase.py

# Kernel modules need a kernel's flags, so the kernel's own build checks those.
C_FILES := $(shell find bpf gate include src tests -name '*.[ch]')
USER_SOURCES := $(filter-out %.bpf.c gate/% tests/driver/% tests/bench/kmalloc/%,$(filter %.c,$(C_FILES)))

lint-c: $(USER_SOURCES:%=tidy/%) $(patsubst %,tidy/%,$(wildcard bpf/*.c))
	$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)

tidy/bpf/%:
	@for arch in x86 arm64; do $(CLANG_TIDY) --quiet bpf/$* -- \
		$(filter-out -D__TARGET_ARCH_%,$(BPF_FLAGS)) -D__TARGET_ARCH_$$arch || exit; done

tidy/%: $(GENERATED)
	@$(CLANG_TIDY) --quiet $* -- $(SOURCE_FLAGS) -Itests/driver -Itests/guest

format:
	$(CLANG_FORMAT) -i $(C_FILES)

clean:
	rm -rf build

-include $(wildcard $(OUT)/obj/*.d $(OUT)/obj/*/*.d)
