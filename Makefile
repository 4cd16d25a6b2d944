# SPDX-License-Identifier: GPL-2.0
CLANG ?= clang-19
CLANG_FORMAT ?= clang-format-19
CLANG_TIDY ?= clang-tidy-19
LLVM_STRIP ?= llvm-strip-19
BPFTOOL ?= $(shell PATH="$$PATH:/usr/sbin" command -v bpftool)
PKG_CONFIG ?= pkg-config
KDIR ?= /lib/modules/$(shell uname -r)/build
GATE_OUT ?= build/gate

OUT := build
BPF_ARCH := x86

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wmissing-prototypes
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE= -Iinclude -Isrc -isystem $(OUT)/bpf
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g -D__TARGET_ARCH_$(BPF_ARCH) -Ibpf -Iinclude \
	-Wall -Wextra -Werror -Wno-unused-parameter
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all

# Sources that need no BPF: both programs and the unit tests link them.
COMMON := alert_memory control_socket json log names policy ram stack text
DAEMON := dmguardd calibrate coverage daemon enforcer hook_table hooks iterate journal \
	mode_check monitor preflight report status
CLI := dmguard cmd_alerts cmd_policy cmd_status

objects = $(patsubst %,$(OUT)/obj/%.o,$(1))
SKELETONS := $(OUT)/bpf/dmguard.skel.h $(OUT)/bpf/calibrate.skel.h
UNIT_TESTS := $(patsubst tests/unit/%.c,$(OUT)/unit/%,$(wildcard tests/unit/test_*.c))

.PHONY: all gate unit bench lint-c format clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(OUT)/dmguardd $(OUT)/dmguard

# A program is replaced in one step, so that a test may be copying it meanwhile.
$(OUT)/dmguardd: LIBRARIES := libbpf json-c
$(OUT)/dmguardd: $(call objects,$(DAEMON) $(COMMON))
$(OUT)/dmguard: LIBRARIES := json-c
$(OUT)/dmguard: $(call objects,$(CLI) $(COMMON))
$(OUT)/dmguardd $(OUT)/dmguard:
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@.new $^ $(shell $(PKG_CONFIG) --libs $(LIBRARIES))
	@mv $@.new $@

$(OUT)/obj/%.o: src/%.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(OUT)/bpf/%.bpf.o: bpf/%.bpf.c $(wildcard bpf/*.h include/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -fdebug-prefix-map=$(CURDIR)=. -c -o $@ $<
	$(LLVM_STRIP) -g $@

$(OUT)/bpf/%.skel.h: $(OUT)/bpf/%.bpf.o
	$(BPFTOOL) gen skeleton $< name $*_bpf >$@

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
		$(filter-out %.h,$^) $(shell $(PKG_CONFIG) --libs cmocka json-c)

bench: all
	PYTHONPATH=tests /usr/bin/python3 -m bench $(BENCH_ARGS)

# Kernel modules need a kernel's flags, so the kernel's own build checks those.
C_FILES := $(shell find bpf gate include src tests -name '*.[ch]')
USER_SOURCES := $(filter-out bpf/% gate/% tests/driver/%,$(filter %.c,$(C_FILES)))

lint-c: $(USER_SOURCES:%=tidy/%) $(patsubst %,tidy/%,$(wildcard bpf/*.c))
	$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)

tidy/bpf/%:
	@$(CLANG_TIDY) --quiet bpf/$* -- $(BPF_FLAGS)

tidy/%: $(SKELETONS)
	@$(CLANG_TIDY) --quiet $* -- $(SOURCE_FLAGS) -Itests/driver -Itests/guest

format:
	$(CLANG_FORMAT) -i $(C_FILES)

clean:
	rm -rf build

-include $(wildcard $(OUT)/obj/*.d)
