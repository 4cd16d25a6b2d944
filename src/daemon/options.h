/* SPDX-License-Identifier: GPL-2.0 */
/* The options of dmguardd that commands of dmguard take too, as rows for their tables. */
#ifndef DMG_DAEMON_OPTIONS_H
#define DMG_DAEMON_OPTIONS_H

#include "base/options.h"
#include "daemon/daemon.h"

int option_parse_mode(const struct option_spec *option, const char *value, struct error *error);
int option_add_profile(const struct option_spec *option, const char *value, struct error *error);
int option_add_module_btf(const struct option_spec *option, const char *value, struct error *error);
int option_show_libbpf(const struct option_spec *option, const char *value, struct error *error);

/* clang-format off */
#define OPTION_BTF(path) \
	{ "btf", "FILE", .text = &(path), \
	  .help = "On a kernel without BTF of its own, take it from FILE." }

#define OPTION_MODULE_BTF(btfs) \
	{ "module-btf", "MODULE=FILE", .parse = option_add_module_btf, .destination = &(btfs), \
	  .help = "Take that module's BTF from FILE." }

#define OPTION_VERBOSE \
	{ "verbose", .parse = option_show_libbpf, .help = "Show what libbpf and the verifier say." }

/* These fill a struct daemon_options. */
#define OPTIONS_OF_MONITOR(daemon) \
	{ "policy", "FILE", .text = &(daemon).policy_path, .help = "Read the policy from FILE." }, \
	{ "mode", "MODE", .given = &(daemon).has_mode, \
	  .parse = option_parse_mode, .destination = &(daemon).mode, \
	  .help = "Overrides the policy: audit reports (the default), contain kills\n" \
		  "the holders, and block refuses the free or the map." }, \
	{ "profile", "FILE", .parse = option_add_profile, .destination = &(daemon).profiles, \
	  .help = "Add a driver profile to those in " PROFILE_FOLDER "." }, \
	OPTION_MODULE_BTF((daemon).profiles.btfs), \
	{ "kprobes", .given = &(daemon).kernel.kprobes, \
	  .help = "Attach through kprobes even where there are trampolines." }
/* clang-format on */

#endif
