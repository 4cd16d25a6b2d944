// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/commands.h"
#include "policy.h"
#include "profile/library.h"

#define ARGUMENTS "check [--json] FILE"

/* These are no faults: the policy may be for another machine, or for a daemon with --profile. */
static void warn_of_profiles(const struct policy *policy)
{
	auto_library struct profile_library library = {};
	auto_free char *required = strdup(policy->required_profiles);

	if (library_open(&library))
		return;
	library_warn_of_unknown(&library, policy->enforced_profiles);
	library_warn_of_unknown(&library, policy->disabled_profiles);
	library_warn_of_unknown(&library, policy->required_profiles);
	for (char *rest = required, *name; (name = strsep(&rest, " ")) && *name;)
		if (text_has_word(policy->disabled_profiles, " ", name))
			log_line("warning: the profile %s is both required and disabled, so the "
				 "daemon will never be live",
				 name);
}

static int check(const char *path, bool on_one_line)
{
	auto_json json_object *root = NULL;
	struct error exposure;
	struct error error;
	struct policy policy;

	if (json_file_load_judged(path, &root, &exposure, &error) ||
	    policy_read(root, &policy, &error))
		return fail(EXIT_USAGE, "%s: %s", path, error.text);
	if (*exposure.text)
		log_line("warning: dmguardd would refuse %s: %s", path, exposure.text);
	warn_of_profiles(&policy);

	auto_json json_object *effective = policy_to_json(&policy);

	/* No text of a valid policy can steer a terminal. */
	puts(json_object_to_json_string_ext(effective,
					    on_one_line ? JSON_ONE_LINE : JSON_INDENTED));
	return EXIT_SUCCESS;
}

static int cmd_policy(int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, {} };
	bool on_one_line = false;
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) == 'j')
		on_one_line = true;
	if (option != -1 || argc - optind != 2 || strcmp(argv[optind], "check") != 0)
		return fail(EXIT_USAGE, "usage: dmguard policy " ARGUMENTS);
	return check(argv[optind + 1], on_one_line);
}

COMMAND(policy, cmd_policy, ARGUMENTS, "Print the effective policy, or name its fault and exit 2.",
	"  --json  Print it on one line.\n"
	"\n"
	"The output has every default filled in, and is itself a policy. Warnings, as of a file\n"
	"that others can write, go to standard error and leave the exit status 0.\n");
