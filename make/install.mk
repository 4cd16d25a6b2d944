# SPDX-License-Identifier: GPL-2.0
# make install, install-gate and uninstall. Only the files named here are ever installed.
PREFIX ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:%/=%)),,$(PREFIX))/etc
UNITDIR ?= $(PREFIX)/lib/systemd/system

VERSION := $(shell sed -n 's/^\#define DMG_VERSION "\(.*\)"/\1/p' src/base/util.h)
DOC_FOLDER := $(PREFIX)/share/doc/dmguard
GATE_SOURCE_FOLDER := $(PREFIX)/src/dmguard-gate-$(VERSION)
POLICY_FILE := $(SYSCONFDIR)/dmguard/policy.json

PAGES = README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md $(wildcard docs/*.md docs/plots/*.svg)
EXAMPLES = $(shell find deploy -type f ! -name '*.test.yml')

# Lists of SOURCE:DESTINATION.
into = $(foreach file,$(2),$(file):$(1)/$(notdir $(file)))
PROGRAMS_TO_INSTALL = $(call into,$(PREFIX)/sbin,$(OUT)/dmguardd) \
	$(call into,$(PREFIX)/bin,$(OUT)/dmguard)
SHIPPER_TO_INSTALL = $(call into,$(PREFIX)/bin,$(OUT)/dmguard-ship)
SCRIPTS_TO_INSTALL = $(call into,$(PREFIX)/libexec/dmguard,systemd/load-gate systemd/await-monitor)
TEMPLATES_TO_INSTALL = $(call into,$(UNITDIR),$(wildcard systemd/*.service)) \
	$(foreach section,1 5 8,$(call into,$(PREFIX)/share/man/man$(section),$(wildcard man/*.$(section))))
DATA_TO_INSTALL = packaging/sysusers.conf:$(PREFIX)/lib/sysusers.d/dmguard.conf \
	packaging/tmpfiles.conf:$(PREFIX)/lib/tmpfiles.d/dmguard.conf \
	$(foreach name,dmguard dmguardd dmguard-ship, \
		packaging/completion.bash:$(PREFIX)/share/bash-completion/completions/$(name)) \
	$(call into,$(PREFIX)/share/dmguard/schemas,$(wildcard schemas/*.json)) \
	$(foreach file,$(PAGES),$(file):$(DOC_FOLDER)/$(file)) \
	$(foreach file,$(EXAMPLES),$(file):$(file:deploy/%=$(PREFIX)/share/dmguard/examples/%))
GATE_TO_INSTALL = $(call into,$(GATE_SOURCE_FOLDER),$(wildcard gate/*.[ch]) gate/Kbuild \
	include/gate.h include/types.h)
DKMS_TO_INSTALL = $(call into,$(GATE_SOURCE_FOLDER),packaging/dkms.conf)

source_of = $(firstword $(subst :, ,$(1)))
destination_of = '$(DESTDIR)$(lastword $(subst :, ,$(1)))'

define newline


endef

# The units, scripts and manuals are written for the default PREFIX.
RELOCATE := sed -E -e 's,/usr(/local)?/(s?bin|libexec)/dmguard,$(PREFIX:%/=%)/\2/dmguard,g' \
	-e 's,/etc/dmguard/policy,$(SYSCONFDIR)/dmguard/policy,g' -e 's,@VERSION@,$(VERSION),g'
copy = $(foreach pair,$(2),install -D -m $(1) $(call source_of,$(pair)) \
	$(call destination_of,$(pair))$(newline))
relocate = $(foreach pair,$(2),$(RELOCATE) $(call source_of,$(pair)) | \
	install -D -m $(1) /dev/stdin $(call destination_of,$(pair))$(newline))

.PHONY: install install-gate uninstall check-prefix

check-prefix:
	@for folder in '$(PREFIX)' '$(SYSCONFDIR)' '$(UNITDIR)'; do \
		case $$folder in [!/]* | '' | *[!A-Za-z0-9/._+-]*) \
			echo "cannot install into \"$$folder\": a unit needs an absolute path" \
				"of letters, digits and ._+-" >&2; exit 1;; \
		esac; done

# Without libcurl there is no shipper.
install: check-prefix all
	$(call copy,755,$(PROGRAMS_TO_INSTALL))
	test ! -e $(OUT)/dmguard-ship || $(call copy,755,$(SHIPPER_TO_INSTALL))
	$(call relocate,755,$(SCRIPTS_TO_INSTALL))
	$(call relocate,644,$(TEMPLATES_TO_INSTALL))
	$(call copy,644,$(DATA_TO_INSTALL))
	test -e '$(DESTDIR)$(POLICY_FILE)' || test -L '$(DESTDIR)$(POLICY_FILE)' || \
		install -D -m 644 packaging/policy.json '$(DESTDIR)$(POLICY_FILE)'

# The gate's sources, for DKMS.
install-gate: check-prefix
	$(call copy,644,$(GATE_TO_INSTALL))
	$(call relocate,644,$(DKMS_TO_INSTALL))

# The policy and the log stay.
uninstall: check-prefix
	rm -f $(foreach pair,$(PROGRAMS_TO_INSTALL) $(SHIPPER_TO_INSTALL) $(SCRIPTS_TO_INSTALL) \
		$(TEMPLATES_TO_INSTALL) $(DATA_TO_INSTALL) $(GATE_TO_INSTALL) \
		$(DKMS_TO_INSTALL),$(call destination_of,$(pair)))
	for folder in $(PREFIX)/libexec/dmguard $(PREFIX)/share/dmguard $(DOC_FOLDER) \
		$(GATE_SOURCE_FOLDER); do \
		test ! -d '$(DESTDIR)'$$folder || find '$(DESTDIR)'$$folder -type d -empty -delete; done
