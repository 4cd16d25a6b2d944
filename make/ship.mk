# SPDX-License-Identifier: GPL-2.0
# dmguard-ship, the only program that needs libcurl. It is never linked statically.
SHIP_LIBRARIES = -pthread $(call libraries,so,curl json-c unistring)
HAS_CURL := $(shell $(CC) $(CROSS_FLAGS) $(CPPFLAGS) -E -include curl/curl.h -x c /dev/null \
	>/dev/null 2>&1 && echo yes)

.PHONY: no-ship

all: $(if $(HAS_CURL),$(OUT)/dmguard-ship,no-ship)

no-ship:
	@echo "dmguard-ship is left out: it needs libcurl's headers (Debian: libcurl4-openssl-dev)" >&2

$(OUT)/dmguard-ship: LIBRARIES = $(SHIP_LIBRARIES)
$(OUT)/dmguard-ship: $(call objects,$(OUT)/obj,$(SHIP_SOURCES)) $(OUT)/obj/shared.a
