// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/commands.h"
#include "policy.h"
#include "profile/library.h"

static const char *path;
static bool on_one_line;

/* Only warnings: the policy may be for another machine, or for a daemon with --profile. */
static void warn_of_profiles(const struct policy *policy)
{
	auto_library struct profile_library library = {};
	auto_free char *required = strdup(policy->required_profiles);
	struct error error;

	if (library_open(&library, &error)) {
		log_line("%s", error.text);
		return;
	}
	library_warn_of_unknown(&library, policy->enforced_profiles);
	library_warn_of_unknown(&library, policy->disabled_profiles);
	library_warn_of_unknown(&library, policy->required_profiles);
	for (char *rest = required, *name; (name = strsep(&rest, " ")) && *name;)
		if (text_has_word(policy->disabled_profiles, " ", name))
			log_line("warning: the profile %s is both required and disabled, so the "
				 "daemon will never be live",
				 name);
}

static int cmd_policy(void)
{
	auto_json json_object *root = NULL;
	struct error exposure;
	struct error error;
	struct policy policy;

	if (json_file_load(path, &root, &exposure, &error) || policy_read(root, &policy, &error)) {
		log_line("%s: %s", path, error.text);
		return EXIT_USAGE;
	}
	if (*exposure.text)
		log_line("warning: dmguardd would refuse %s: %s", path, exposure.text);
	warn_of_profiles(&policy);

	auto_json json_object *effective = policy_to_json(&policy);

	/* A valid policy holds no control characters, so it needs no escaping. */
	puts(json_object_to_json_string_ext(effective,
					    on_one_line ? JSON_ONE_LINE : JSON_INDENTED));
	return EXIT_SUCCESS;
}

static int take_operands(char **operands, struct error *error)
{
	if (!operands[0] || strcmp(operands[0], "check") != 0 || !operands[1])
		return error_set(error, "expected `check FILE`");
	path = operands[1];
	return 0;
}

static const struct option_spec options[] = {
	OPTION_JSON(on_one_line, "it on one line"),
	{ .help = "The output has every default filled in, and is itself a policy. Warnings, as of a file\n"
		  "that others can write, go to standard error and leave the exit status 0." },
	{},
};

COMMAND(policy, cmd_policy, .synopsis = "check [--json] FILE",
	.summary = "Print the effective policy, or name its fault and exit 2.", .options = options,
	.max_operands = 2, .finish = take_operands);
