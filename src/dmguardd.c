// SPDX-License-Identifier: GPL-2.0
/* dmguardd: the command line of the daemon. */
#include <bpf/libbpf.h>
#include <getopt.h>

#include "alert/kmsg.h"
#include "base/control_socket.h"
#include "base/crash_words.h"
#include "base/log.h"
#include "base/names.h"
#include "base/util.h"
#include "daemon/daemon.h"
#include "fuzz/supervisor.h"
#include "kernel/footprint.h"
#include "kernel/preflight.h"

static const char usage[] =
	"Usage: dmguardd [--policy FILE] [--mode audit|contain|block] [--alerts FILE]\n"
	"\n"
	"Watches for physical pages that are freed while a CPU, GPU or IOMMU table maps them.\n"
	"Runs in the foreground, as root, until SIGTERM or SIGINT, which detach the monitor.\n"
	"SIGUSR2 or a crash leaves it running for the next daemon. SIGHUP reloads the policy.\n"
	"\n"
	"  --policy FILE       read the policy from FILE\n"
	"  --mode MODE         audit reports (the default), contain kills the holders,\n"
	"                      block refuses the free or the map; overrides the policy\n"
	"  --alerts FILE       append JSON lines to FILE, or with - to standard output\n"
	"                      (default: " DEFAULT_ALERTS ")\n"
	"  --profile FILE      add a driver profile to those in " PROFILE_FOLDER "\n"
	"  --module-btf MODULE=FILE\n"
	"                      take the module's BTF from FILE\n"
	"  --btf FILE          on a kernel without BTF of its own, take it from FILE\n"
	"  --kprobes           attach through kprobes even where there are trampolines\n"
	"  --kernel-addresses  put raw kernel addresses in the stacks of alerts\n"
	"  --kmsg              also write findings to the kernel log, as crashes for a fuzzer\n"
	"  --verbose           show what libbpf and the verifier say\n"
	"  --version, --help\n";

static const struct option options[] = {
	{ "policy", required_argument, NULL, 'p' },
	{ "mode", required_argument, NULL, 'm' },
	{ "alerts", required_argument, NULL, 'a' },
	{ "kernel-addresses", no_argument, NULL, 'k' },
	{ "verbose", no_argument, NULL, 'v' },
	{ "version", no_argument, NULL, 'V' },
	{ "btf", required_argument, NULL, 'b' },
	{ "kprobes", no_argument, NULL, 'K' },
	{ "profile", required_argument, NULL, 'P' },
	{ "module-btf", required_argument, NULL, 'M' },
	{ "kmsg", no_argument, NULL, 'l' },
	{ "help", no_argument, NULL, 'h' },
	{},
};

__attribute__((format(printf, 2, 0))) static int print_libbpf(enum libbpf_print_level level,
							      const char *format, va_list arguments)
{
	char *text;

	if (level == LIBBPF_DEBUG || vasprintf(&text, format, arguments) < 0)
		return 0;

	auto_free char *safe = crash_words_defuse(text);

	free(text);
	return safe ? fputs(safe, stderr) : 0;
}

int main(int argc, char **argv)
{
	static struct policy policy;
	struct daemon_options daemon = {};
	struct error error;

	libbpf_set_print(NULL);
	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
		switch (option) {
		case 'p':
			daemon.policy_path = optarg;
			break;
		case 'm':
			daemon.has_mode = true;
			daemon.mode = mode_by_name(optarg);
			if (mode_by_name(optarg) < 0)
				return fail(EXIT_USAGE,
					    "--mode takes audit, contain or block, not \"%s\"",
					    optarg);
			break;
		case 'a':
			daemon.alerts_path = optarg;
			break;
		case 'b':
			daemon.kernel.btf_path = optarg;
			break;
		case 'P':
			if (daemon.profiles.count == MOST_PROFILES)
				return fail(EXIT_USAGE, "--profile is given more than %d times",
					    MOST_PROFILES);
			daemon.profiles.files[daemon.profiles.count++] = optarg;
			break;
		case 'M':
			if (module_btfs_add(&daemon.profiles.btfs, optarg, &error))
				return fail(EXIT_USAGE, "%s", error.text);
			break;
		case 'K':
			daemon.kernel.kprobes = true;
			break;
		case 'k':
			daemon.kernel_addresses = true;
			break;
		case 'l':
			daemon.kmsg = true;
			break;
		case 'v':
			libbpf_set_print(print_libbpf);
			break;
		case 'V':
			return puts("dmguardd " DMG_VERSION) < 0;
		case 'h':
			return fputs(usage, stdout) < 0;
		default:
			return fail(EXIT_USAGE, "see dmguardd --help");
		}
	}
	if (optind < argc)
		return fail(EXIT_USAGE, "unexpected argument \"%s\": see dmguardd --help",
			    argv[optind]);
	if (daemon_read_policy(&daemon, &policy, &error))
		return fail(EXIT_USAGE, "%s: %s", daemon.policy_path, error.text);
	if (preflight() || (policy.outputs.kmsg && kmsg_check()))
		return EXIT_FAILURE;
	footprint_allow_huge_pages(false);
	if (policy.resilient)
		return supervisor_run(&daemon, &policy);
	return daemon_run(&daemon, &policy) ? EXIT_FAILURE : EXIT_SUCCESS;
}
