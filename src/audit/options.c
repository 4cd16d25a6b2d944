// SPDX-License-Identifier: GPL-2.0
#include "audit/options.h"

#include <bpf/libbpf.h>
#include <getopt.h>
#include <string.h>

#include "base/log.h"
#include "base/util.h"

/* kvfree_rcu() keeps a batch for 5 s, and no process can hurry it. */
#define DEFAULT_SETTLE_NS (7 * NS_PER_SECOND)
#define MOST_SECONDS	  (366 * 24 * 3600)

#define FOR_EVERY_AUDIT "jbvH"
#define FOR_OWN_MONITOR "pPMK"

static const struct option known[] = {
	{ "json", no_argument, NULL, 'j' },
	{ "heap", no_argument, NULL, 'H' },
	{ "btf", required_argument, NULL, 'b' },
	{ "verbose", no_argument, NULL, 'v' },
	{ "watch", required_argument, NULL, 'w' },
	{ "settle", required_argument, NULL, 's' },
	{ "fail-on", required_argument, NULL, 'f' },
	{ "mode", required_argument, NULL, 'm' },
	{ "policy", required_argument, NULL, 'p' },
	{ "profile", required_argument, NULL, 'P' },
	{ "module-btf", required_argument, NULL, 'M' },
	{ "kprobes", no_argument, NULL, 'K' },
	{},
};

__attribute__((format(printf, 2, 0))) static int show_libbpf(enum libbpf_print_level level,
							     const char *format, va_list arguments)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

static int parse_seconds(const char *flag, const char *text, uint64_t *nanoseconds)
{
	char *end;
	double seconds = strtod(text, &end);

	if (end == text || *end || text[strspn(text, "0123456789.")] || seconds > MOST_SECONDS)
		return fail(-EINVAL, "%s takes a number of seconds up to %d, not \"%s\"", flag,
			    MOST_SECONDS, text);
	*nanoseconds = (uint64_t)(seconds * NS_PER_SECOND);
	return 0;
}

static int take_monitor_option(int letter, const char *value, struct daemon_options *daemon)
{
	struct error error;

	switch (letter) {
	case 'b':
		daemon->kernel.btf_path = value;
		return 0;
	case 'K':
		daemon->kernel.kprobes = true;
		return 0;
	case 'p':
		daemon->policy_path = value;
		return 0;
	case 'm':
		if (mode_by_name(value) < 0)
			return fail(-EINVAL, "--mode takes audit, contain or block, not \"%s\"",
				    value);
		daemon->has_mode = true;
		daemon->mode = mode_by_name(value);
		return 0;
	case 'P':
		if (daemon->profiles.count == MOST_PROFILES)
			return fail(-EINVAL, "--profile is given more than %d times",
				    MOST_PROFILES);
		daemon->profiles.files[daemon->profiles.count++] = value;
		return 0;
	default:
		if (module_btfs_add(&daemon->profiles.btfs, value, &error))
			return fail(-EINVAL, "%s", error.text);
		return 0;
	}
}

static int take_option(int letter, const char *value, struct audit_options *options)
{
	switch (letter) {
	case 'j':
		options->as_json = true;
		return 0;
	case 'H':
		options->heap = true;
		return 0;
	case 'v':
		libbpf_set_print(show_libbpf);
		return 0;
	case 'w':
		options->watches = true;
		return parse_seconds("--watch", value, &options->watch_ns);
	case 's':
		return parse_seconds("--settle", value, &options->settle_ns);
	case 'f':
		if (severity_by_name(value) < 0)
			return fail(-EINVAL, "--fail-on takes low, medium or high, not \"%s\"",
				    value);
		options->fail_on = severity_by_name(value);
		return 0;
	default:
		return take_monitor_option(letter, value, &options->daemon);
	}
}

/* What follows the options, which ended before the argument with this index. */
static int take_command(int argc, char **argv, int first, struct audit_options *options)
{
	if (first == argc)
		return 0;
	if (strcmp(argv[first], "--") != 0)
		return fail(-EINVAL, "unexpected argument \"%s\": put -- before a command",
			    argv[first]);
	if (first + 1 == argc)
		return fail(-EINVAL, "-- needs a command after it");
	if (options->watches)
		return fail(-EINVAL, "give either --watch or a command, not both");
	options->watches = true;
	options->command = argv + first + 1;
	return 0;
}

int audit_options_parse(int argc, char **argv, struct audit_options *options)
{
	const char *watch_flag = NULL;
	int next = 1;

	*options =
		(struct audit_options){ .settle_ns = DEFAULT_SETTLE_NS, .fail_on = SEVERITY_LOW };
	for (int letter, i = 0; (letter = getopt_long(argc, argv, "+:", known, &i)) != -1;
	     next = optind) {
		if (letter == ':')
			return fail(-EINVAL, "%s needs a value", argv[next]);
		if (letter == '?')
			return fail(-EINVAL, "unknown option \"%s\": see dmguard audit --help",
				    argv[next]);
		if (take_option(letter, optarg, options))
			return -EINVAL;
		if (!strchr(FOR_EVERY_AUDIT, letter))
			watch_flag = known[i].name;
		if (strchr(FOR_OWN_MONITOR, letter))
			options->own_monitor_flag = known[i].name;
	}
	if (take_command(argc, argv, next, options))
		return -EINVAL;
	if (watch_flag && !options->watches)
		return fail(-EINVAL, "--%s needs --watch SECONDS or -- COMMAND", watch_flag);
	if (options->heap && options->watches)
		return fail(-EINVAL, "--heap goes with neither --watch nor a command");
	return 0;
}
