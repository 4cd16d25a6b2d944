# SPDX-License-Identifier: GPL-2.0
# make lint-c and make format.
CLANG_FORMAT ?= clang-format-19
CLANG_TIDY ?= clang-tidy-19

C_FILES := $(shell find bpf examples gate include src tests -name '*.[ch]')
# Kernel modules need a kernel's flags, so the kernel's own build checks those.
MODULE_FILES := $(addsuffix %,$(dir $(shell find examples gate tests -name Kbuild)))
USER_SOURCES := $(filter-out %.bpf.c $(MODULE_FILES),$(filter %.c,$(C_FILES)))
TIDY := CLANG=$(CLANG) CLANG_TIDY=$(CLANG_TIDY) scripts/tidy

.PHONY: lint-c format

lint-c: $(addprefix tidy/,$(BPF_SOURCES) $(USER_SOURCES))
	$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)

tidy/bpf/%:
	@for arch in x86 arm64; do $(TIDY) bpf/$* \
		$(filter-out -D__TARGET_ARCH_%,$(BPF_FLAGS)) -D__TARGET_ARCH_$$arch || exit; done

tidy/%: $(GENERATED)
	@$(TIDY) $* $(SOURCE_FLAGS)

format:
	$(CLANG_FORMAT) -i $(C_FILES)
