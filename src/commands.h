/* SPDX-License-Identifier: GPL-2.0 */
/* The subcommands of dmguard. Each gets its own name first, and returns the exit status. */
#ifndef DMG_COMMANDS_H
#define DMG_COMMANDS_H

#include <stdbool.h>

int cmd_alerts(int argc, char **argv);
int cmd_policy(int argc, char **argv);
int cmd_probe(int argc, char **argv);
int cmd_profile(int argc, char **argv);
int cmd_selftest(int argc, char **argv);
int cmd_status(int argc, char **argv);

struct kernel_options {
	bool as_json;
	const char *btf_path;
};

int parse_kernel_options(int argc, char **argv, struct kernel_options *options);

/* Prints one line, in which nothing that a process chose can steer the terminal. */
void print_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
