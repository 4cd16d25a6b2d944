// SPDX-License-Identifier: GPL-2.0
#include "policy/rules.h"

#include <inttypes.h>
#include <string.h>

#include "base/nearest.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "policy/settings.h"

#define DIGITS		   "0123456789"
#define WORD		   "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS
#define CGROUP_MOUNT	   "/sys/fs/cgroup"
#define FINGERPRINT_DIGITS 16
#define PROFILE_PREFIX	   "profile:"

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
	return text_check_name(name, error);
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

/* A glob would match nothing, so the program that it was meant to except would be killed. */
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

static int check_fingerprint(char *fingerprint, struct error *error)
{
	if (strlen(fingerprint) != FINGERPRINT_DIGITS ||
	    !is_made_of(fingerprint, DIGITS "abcdefABCDEF"))
		return error_set(error,
				 "must be all %d hexadecimal digits of an alert's fingerprint",
				 FINGERPRINT_DIGITS);
	return 0;
}

static int check_day(char *day, struct error *error)
{
	size_t length = strlen("2026-01-31");

	if (strlen(day) != length || strncmp(timestamp_in_utc(day).text, day, length) != 0)
		return error_set(error, "must be a date such as \"2026-01-31\"");
	return 0;
}

static int check_reason(char *reason, struct error *error)
{
	return reason[strspn(reason, " ")] ? 0 :
					     error_set(error, "must say why the exception is safe");
}

/* A user's number is kept as text, like a name. */
static int read_user(const struct json_key *key, json_object *value, void *field,
		     struct error *error)
{
	int64_t id;

	if (json_object_is_type(value, json_type_string))
		return key_text.read(key, value, field, error);
	if (key_number.read(&(struct json_key){ .size = sizeof(id) }, value, &id, error) || id < 0)
		return error_set(error, "must be a name or a number from 0, not %.60s",
				 json_object_to_json_string_ext(value, JSON_ONE_LINE));
	snprintf(field, key->size, "%" PRId64, id);
	return check_user(field, error);
}

static json_object *write_user(const struct json_key *key, const void *field)
{
	return key_text.write(key, field);
}

static const struct key_type key_user = { .read = read_user, .write = write_user };

#define IN_RULE(member)	     KEY_FIELD(struct mode_rule, member)
#define IN_EXCEPTION(member) KEY_FIELD(struct exception, member)

static const struct json_key rule_keys[] = {
	{ "driver", &key_text, IN_RULE(driver), .check = check_driver },
	{ "domain", &key_choice, IN_RULE(domain), KEY_CHOICES(domain_names) },
	{ "kind", &key_choice, IN_RULE(kind), KEY_CHOICES(kind_names) },
	{ "mode", &key_choice, IN_RULE(mode), KEY_CHOICES(mode_names), .required = true },
	{},
};

const struct json_key exception_keys[] = {
	{ "module", &key_text, IN_EXCEPTION(module), .check = check_module },
	{ "function", &key_text, IN_EXCEPTION(function), .check = check_function },
	{ "executable", &key_text, IN_EXCEPTION(executable), .check = check_executable },
	{ "user", &key_user, IN_EXCEPTION(user), .check = check_user },
	{ "cgroup", &key_text, IN_EXCEPTION(cgroup), .check = check_cgroup },
	{ "fingerprint", &key_text, IN_EXCEPTION(fingerprint), .check = check_fingerprint },
	{ "expires", &key_text, IN_EXCEPTION(expires), .check = check_day },
	{ "reason", &key_text, IN_EXCEPTION(reason), .check = check_reason, .required = true },
	{},
};

static int read_rule(const struct json_key *key __maybe_unused, json_object *item, void *field,
		     struct error *error)
{
	struct policy *policy = field;
	struct mode_rule *rule = &policy->modes[policy->mode_count++];

	*rule = (struct mode_rule){ .domain = POLICY_ANY, .kind = POLICY_ANY };
	if (json_keys_read(rule_keys, item, rule, error))
		return -EINVAL;
	if (json_object_object_length(item) == 1)
		return error_set(error, "it needs a \"driver\", a \"domain\" or a \"kind\"");
	return 0;
}

static json_object *write_modes(const struct json_key *key __maybe_unused, const void *field)
{
	const struct policy *policy = field;
	json_object *list = json_object_new_array();

	for (size_t i = 0; i < policy->mode_count; i++)
		json_object_array_add(list, json_keys_write(rule_keys, &policy->modes[i]));
	return list;
}

static int check_no_process_name(json_object *item, struct error *error)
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

static int read_exception(const struct json_key *key __maybe_unused, json_object *item, void *field,
			  struct error *error)
{
	struct policy *policy = field;
	struct exception *exception = &policy->exceptions[policy->exception_count++];

	if (check_no_process_name(item, error) ||
	    json_keys_read(exception_keys, item, exception, error))
		return -EINVAL;

	int conditions = json_object_object_length(item) - (*exception->expires ? 2 : 1);

	if (!conditions)
		return error_set(error, "it needs a \"module\", \"function\", \"executable\", "
					"\"user\", \"cgroup\" or \"fingerprint\"");
	if (*exception->fingerprint && conditions > 1)
		return error_set(error,
				 "a \"fingerprint\" goes only with \"reason\" and \"expires\"");
	return 0;
}

static json_object *write_exceptions(const struct json_key *key __maybe_unused, const void *field)
{
	const struct policy *policy = field;
	json_object *list = json_object_new_array();

	for (size_t i = 0; i < policy->exception_count; i++)
		json_object_array_add(list,
				      json_keys_write(exception_keys, &policy->exceptions[i]));
	return list;
}

static int add_name(char names[POLICY_NAMES_TEXT], const char *name, struct error *error)
{
	size_t length = strlen(names);

	length += snprintf(names + length, POLICY_NAMES_TEXT - length, "%s ", name);
	if (length >= POLICY_NAMES_TEXT)
		return error_set(error, "the names exceed %d bytes", POLICY_NAMES_TEXT - 1);
	return 0;
}

static json_object *append_names(json_object *list, const char *prefix, const char *names)
{
	for (size_t length; *names; names += length + 1) {
		char item[POLICY_NAME_TEXT];

		length = strcspn(names, " ");
		snprintf(item, sizeof(item), "%s%.*s", prefix, (int)length, names);
		json_object_array_add(list, json_text(item));
	}
	return list;
}

static int read_profile_name(const struct json_key *key __maybe_unused, json_object *item,
			     void *field, struct error *error)
{
	if (!text_is_name(json_string_of(item)))
		return error_set(error, "not the name of a profile");
	return add_name(field, json_string_of(item), error);
}

static json_object *write_profile_names(const struct json_key *key __maybe_unused,
					const void *field)
{
	return append_names(json_object_new_array(), "", field);
}

static int read_requirement(const struct json_key *key __maybe_unused, json_object *item,
			    void *field, struct error *error)
{
	struct policy *policy = field;
	struct nearest nearest = { .word = json_string_of(item) ?: "" };
	const size_t prefix = strlen(PROFILE_PREFIX);

	if (!strncasecmp(nearest.word, PROFILE_PREFIX, prefix) &&
	    text_is_name(nearest.word + prefix))
		return add_name(policy->required_profiles, nearest.word + prefix, error);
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

static json_object *write_requirements(const struct json_key *key __maybe_unused, const void *field)
{
	const struct policy *policy = field;
	json_object *list = json_object_new_array();

	for (size_t i = 0; i < ARRAY_SIZE(requirement_names); i++)
		if (policy->requirements & 1U << i)
			json_object_array_add(list, json_text(requirement_names[i]));
	return append_names(list, PROFILE_PREFIX, policy->required_profiles);
}

const struct key_type key_modes = { read_rule, write_modes, .is_list = true };
const struct key_type key_exceptions = { read_exception, write_exceptions, .is_list = true };
const struct key_type key_requirements = { read_requirement, write_requirements, .is_list = true };
const struct key_type key_profile_names = { read_profile_name, write_profile_names,
					    .is_list = true };
