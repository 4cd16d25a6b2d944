# SPDX-License-Identifier: GPL-2.0
CLANG ?= clang-19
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
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g -fno-strict-aliasing -D__TARGET_ARCH_$(BPF_ARCH) -Ibpf -Iinclude \
	-Wall -Wextra -Werror -Wshadow -Wno-unused-parameter

objects = $(patsubst src/%.c,$(1)/%.o,$(2))
sources_in = $(sort $(wildcard $(1:%=src/%/*.c)))

# Each program has folders of its own. All others make one archive, of which it links what it uses.
CLI_SOURCES := $(call sources_in,cli audit heap inspect)
SHIP_SOURCES := $(call sources_in,ship)
SHARED_SOURCES := $(filter-out src/dmguardd.c $(CLI_SOURCES) $(SHIP_SOURCES), \
	$(sort $(wildcard src/*.c src/*/*.c)))

BPF_SOURCES := $(wildcard bpf/*.bpf.c bpf/*/*.bpf.c)
GENERATED := $(patsubst %.bpf.c,$(OUT)/bpf/%.skel.h,$(notdir $(BPF_SOURCES))) \
	$(OUT)/bpf/built_in_profiles.inc
vpath %.bpf.c $(dir $(BPF_SOURCES))

.DEFAULT_GOAL := all

include $(sort $(wildcard make/*.mk))

.PHONY: all static gate clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(OUT)/dmguardd $(OUT)/dmguard

static: $(OUT)/static/dmguardd $(OUT)/static/dmguard

# A cross build names its libraries by path, which keeps the C library the compiler's own.
libraries = $(if $(LIBRARY_FOLDERS),$(2:%=$(firstword $(LIBRARY_FOLDERS))/lib%.$(1)),$(2:%=-l%))

$(OUT)/dmguardd: LIBRARIES = $(call libraries,so,bpf json-c unistring)
$(OUT)/dmguard: LIBRARIES = $(call libraries,so,bpf dw elf json-c unistring)
$(OUT)/static/%: LIBRARIES = -static $(call libraries,a,bpf dw elf z bz2 lzma json-c unistring)
$(OUT)/dmguardd $(OUT)/static/dmguardd: $(OUT)/obj/dmguardd.o $(OUT)/obj/shared.a
$(OUT)/dmguard $(OUT)/static/dmguard: $(call objects,$(OUT)/obj,$(CLI_SOURCES)) $(OUT)/obj/shared.a

# A program is replaced in one step, so that a test may be copying it meanwhile.
$(OUT)/dmguardd $(OUT)/dmguard $(OUT)/dmguard-ship $(OUT)/static/dmguardd $(OUT)/static/dmguard:
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(CROSS_LDFLAGS) -o $@.new $^ $(LIBRARIES)
	@mv $@.new $@

# A folder changes when a source is deleted.
$(OUT)/obj/shared.a: $(call objects,$(OUT)/obj,$(SHARED_SOURCES)) $(sort $(dir $(SHARED_SOURCES)))

# Appending keeps two objects of one name, from different folders.
%.a:
	@rm -f $@
	$(shell $(CC) -print-prog-name=ar) qcs $@ $(filter %.o,$^)

$(OUT)/obj/%.o: src/%.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(CROSS_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

# clang copies every source line that it can find into the BTF, which the kernel then keeps. With
# BPF_SOURCES_AT=. it finds them, and the verifier's log quotes them.
BPF_SOURCES_AT ?= /nonexistent
$(OUT)/bpf/%.bpf.o: %.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -fdebug-prefix-map=$(CURDIR)=$(BPF_SOURCES_AT) -MD -MP -c -o $@ $<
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

clean:
	rm -rf build

-include $(shell find $(wildcard $(addprefix $(OUT)/,bpf obj unit fuzz-readers)) /dev/null -name '*.d')
