// SPDX-License-Identifier: GPL-2.0
#include "policy/rules.h"

#include <string.h>

#include "base/nearest.h"
#include "base/text.h"

#define DIGITS	       "0123456789"
#define WORD	       "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS
#define CGROUP_MOUNT   "/sys/fs/cgroup"
#define PROFILE_PREFIX "profile:"

/* Keys by which people would name a process. Any process can take any name. */
#define PROCESS_NAME_KEYS "name comm process process_name command cmdline"

/* In the order of the bits of enum requirement. */
static const char *const requirement_names[] = { "cpu", "iommu", "denial", "complete" };

static bool is_made_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

static int check_driver(char *name, struct error *error)
{
	if (!text_is_name(name))
		return error_set(error, "must be a name of 1 to 55 letters, digits, - and _");
	return 0;
}

static int check_module(char *name, struct error *error)
{
	for (char *dash = name; (dash = strchr(dash, '-'));)
		*dash = '_';
	return check_driver(name, error);
}

static int check_function(char *name, struct error *error)
{
	if (!is_made_of(name, WORD ".") || strchr(DIGITS ".", name[0]))
		return error_set(error,
				 "must be a function's name, without an offset or a pattern");
	return 0;
}

/* A pattern would match nothing, and the program that it was to spare would be killed. */
static int check_no_pattern(const char *path, struct error *error)
{
	return strchr(path, '*') ? error_set(error, "must be one path: there are no patterns") : 0;
}

static int check_executable(char *path, struct error *error)
{
	if (path[0] != '/' || path[strlen(path) - 1] == '/')
		return error_set(error, "must be the absolute path of a file");
	return check_no_pattern(path, error);
}

static int check_user(char *user, struct error *error)
{
	if (is_made_of(user, DIGITS) && strtoull(user, NULL, 10) >= UINT32_MAX)
		return error_set(error, "must be below %u", UINT32_MAX);
	if (!is_made_of(user, WORD ".-@$") || user[0] == '-')
		return error_set(error, "must be the name or the number of a user");
	return 0;
}

static unsigned int levels_of(const char *path)
{
	unsigned int levels = 0;

	for (; *path; path++)
		levels += *path == '/';
	return levels;
}

static int check_cgroup(char *path, struct error *error)
{
	size_t length = strlen(path);

	if (path[0] != '/' || !strcmp(path, CGROUP_MOUNT) ||
	    !strncmp(path, CGROUP_MOUNT "/", strlen(CGROUP_MOUNT "/")))
		return error_set(error, "must be a path from the root of the cgroups, as in "
					"/proc/PID/cgroup, such as \"/system.slice/foo.service\"");
	if (path[length - 1] == '/')
		path[length - 1] = '\0';
	if (!*path)
		return error_set(error, "must be beneath the root, which holds every process");
	if (text_has_word(path, "/", ".") || text_has_word(path, "/", "..") || strstr(path, "//") ||
	    path[strlen(path) - 1] == '/')
		return error_set(error, "must be a path without \".\", \"..\" or \"//\"");
	if (levels_of(path) > DMG_CGROUP_LEVELS)
		return error_set(error, "must be at most %d levels deep", DMG_CGROUP_LEVELS);
	return check_no_pattern(path, error);
}

static int check_reason(char *reason, struct error *error)
{
	return reason[strspn(reason, " ")] ? 0 :
					     error_set(error, "must say why the exception is safe");
}

#define IN_RULE(name) offsetof(struct mode_rule, name)
#define IN_EXCEPTION(name, check) \
	offsetof(struct exception, name), TEXT(sizeof((struct exception){}.name), check)

static const struct policy_key rule_keys[] = {
	{ "driver", &key_text, IN_RULE(driver), TEXT(POLICY_NAME_TEXT, check_driver) },
	{ "domain", &key_choice, IN_RULE(domain), CHOICES(domain_names) },
	{ "kind", &key_choice, IN_RULE(kind), CHOICES(kind_names) },
	{ "mode", &key_choice, IN_RULE(mode), CHOICES(mode_names) },
	{},
};

static const struct policy_key exception_keys[] = {
	{ "module", &key_text, IN_EXCEPTION(module, check_module) },
	{ "function", &key_text, IN_EXCEPTION(function, check_function) },
	{ "executable", &key_text, IN_EXCEPTION(executable, check_executable) },
	{ "user", &key_text_or_number, IN_EXCEPTION(user, check_user) },
	{ "cgroup", &key_text, IN_EXCEPTION(cgroup, check_cgroup) },
	{ "reason", &key_text, IN_EXCEPTION(reason, check_reason) },
	{},
};

typedef int item_reader(const struct policy_key *key, json_object *item, struct policy *policy,
			struct error *error);

static int read_list(const struct policy_key *key, json_object *list, size_t most,
		     item_reader *read_item, struct policy *policy, struct error *error)
{
	if (!json_object_is_type(list, json_type_array))
		return error_set(error, "\"%s\" must be a list", key->path);
	if (json_length(list) > most)
		return error_set(error, "\"%s\" has more than %zu items", key->path, most);
	for (size_t i = 0; i < json_length(list); i++)
		if (read_item(key, json_object_array_get_idx(list, i), policy, error))
			return error_set(error, "item %zu of \"%s\": %s", i + 1, key->path,
					 error->text);
	return 0;
}

static int read_rule(const struct policy_key *key UNUSED, json_object *item, struct policy *policy,
		     struct error *error)
{
	struct mode_rule *rule = &policy->modes[policy->mode_count++];

	*rule = (struct mode_rule){ .domain = POLICY_ANY, .kind = POLICY_ANY };
	if (policy_keys_read(rule_keys, item, rule, error))
		return -EINVAL;
	if (!json_at(item, "mode"))
		return error_set(error, "\"mode\" is missing");
	if (json_object_object_length(item) == 1)
		return error_set(error, "it needs a \"driver\", a \"domain\" or a \"kind\"");
	return 0;
}

static int read_modes(const struct policy_key *key, json_object *list, void *policy,
		      struct error *error)
{
	return read_list(key, list, DMG_MAX_MODE_RULES, read_rule, policy, error);
}

static json_object *write_modes(const struct policy_key *key UNUSED, const void *field)
{
	const struct policy *policy = field;
	json_object *list = json_object_new_array();

	for (size_t i = 0; i < policy->mode_count; i++)
		json_object_array_add(list, policy_keys_write(rule_keys, &policy->modes[i]));
	return list;
}

static int refuse_process_name(json_object *item, struct error *error)
{
	if (!json_object_is_type(item, json_type_object))
		return 0;
	json_object_object_foreach(item, member, value) {
		(void)value;
		if (text_has_word(PROCESS_NAME_KEYS, " ", member))
			return error_set(
				error,
				"\"%s\": a process name never grants an exception, since any "
				"process can take any name; use \"executable\"",
				member);
	}
	return 0;
}

static int read_exception(const struct policy_key *key UNUSED, json_object *item,
			  struct policy *policy, struct error *error)
{
	struct exception *exception = &policy->exceptions[policy->exception_count++];

	if (refuse_process_name(item, error) ||
	    policy_keys_read(exception_keys, item, exception, error))
		return -EINVAL;
	if (!*exception->reason)
		return error_set(error, "\"reason\" is missing");
	if (json_object_object_length(item) == 1)
		return error_set(error, "it needs a \"module\", \"function\", \"executable\", "
					"\"user\" or \"cgroup\"");
	return 0;
}

static int read_exceptions(const struct policy_key *key, json_object *list, void *policy,
			   struct error *error)
{
	return read_list(key, list, DMG_MAX_EXCEPTIONS, read_exception, policy, error);
}

json_object *policy_exception_to_json(const struct exception *exception)
{
	return policy_keys_write(exception_keys, exception);
}

static json_object *write_exceptions(const struct policy_key *key UNUSED, const void *field)
{
	const struct policy *policy = field;
	json_object *list = json_object_new_array();

	for (size_t i = 0; i < policy->exception_count; i++)
		json_object_array_add(list, policy_exception_to_json(&policy->exceptions[i]));
	return list;
}

static int read_requirement(const struct policy_key *key, json_object *item, struct policy *policy,
			    struct error *error)
{
	struct nearest nearest = { .word = json_string_of(item) ?: "" };
	const size_t prefix = strlen(PROFILE_PREFIX);

	if (!strncasecmp(nearest.word, PROFILE_PREFIX, prefix) &&
	    text_is_name(nearest.word + prefix))
		return policy_names_add(key, policy->required_profiles, nearest.word + prefix,
					error);
	for (size_t i = 0; i < ARRAY_SIZE(requirement_names); i++) {
		if (!strcasecmp(nearest.word, requirement_names[i])) {
			policy->requirements |= 1U << i;
			return 0;
		}
		nearest_offer(&nearest, requirement_names[i]);
	}
	error_set(
		error,
		"must be \"cpu\", \"iommu\", \"denial\", \"complete\" or \"profile:NAME\", not %.60s",
		json_object_to_json_string_ext(item, JSON_ONE_LINE));
	/* A GPU is covered by its driver's profile, and "cpu" would be bad advice. */
	if (!strcasecmp(nearest.word, domain_names[DMG_DOMAIN_GPU]))
		nearest.name = PROFILE_PREFIX "NAME";
	return nearest_suggest(&nearest, error);
}

static int read_requirements(const struct policy_key *key, json_object *list, void *policy,
			     struct error *error)
{
	return read_list(key, list, SIZE_MAX, read_requirement, policy, error);
}

static json_object *write_requirements(const struct policy_key *key UNUSED, const void *field)
{
	const struct policy *policy = field;
	json_object *list = json_object_new_array();

	for (size_t i = 0; i < ARRAY_SIZE(requirement_names); i++)
		if (policy->requirements & 1U << i)
			json_object_array_add(list, json_text(requirement_names[i]));
	policy_names_append(list, PROFILE_PREFIX, policy->required_profiles);
	return list;
}

const struct key_type key_modes = { read_modes, write_modes };
const struct key_type key_exceptions = { read_exceptions, write_exceptions };
const struct key_type key_requirements = { read_requirements, write_requirements };
