// SPDX-License-Identifier: GPL-2.0
#include "profile/profile.h"

#include <string.h>

#include "base/json_keys.h"

#define MAX_ENTRIES 128

const char *const profile_proof_names[PROFILE_PROOF_COUNT] = { "source", "matched", "run" };

#define FIELD(member) KEY_FIELD(struct profile, member)

static const struct json_key profile_keys[] = {
	{ "$schema", .type = &key_comment },
	{ "version", &key_number, .min = PROFILE_VERSION, .max = PROFILE_VERSION,
	  .required = true },
	{ "name", &key_name, FIELD(name), .required = true },
	{ "description", .type = &key_string },
	{ "module", &key_name, FIELD(module) },
	{ "drivers", .type = &key_names },
	{ "needs_driver", .type = &key_flag },
	{ "proof", &key_choice, FIELD(proof), KEY_CHOICES(profile_proof_names) },
	{ "not_covered", .type = &key_strings },
	{ "pool", .type = &key_section },
	{ "pool.keeps_dma", .type = &key_flag },
	{ "pool.private", .type = &key_flag },
	{ "pool.plain_pages", .type = &key_flag },
	{ "functions", &key_list, .max = MAX_ENTRIES, .required = true },
	{},
};

static json_object *entry_at(const struct profile *profile, size_t index)
{
	return json_object_array_get_idx(json_at(profile->root, "functions"), index);
}

static size_t count_entries(const struct profile *profile)
{
	return json_length(json_at(profile->root, "functions"));
}

/* Pages that go into a pool or a table and never come out would all be false alarms. */
static int check_balance(unsigned int events, struct error *error)
{
	if (!events)
		return error_set(error, "there is no function to watch");
	if (events & 1U << DMG_RULE_FREE && !(events & 1U << DMG_RULE_ALLOC))
		return error_set(error, "there is a free but no alloc");
	if (events & 1U << DMG_RULE_MAP && !(events & (1U << DMG_RULE_UNMAP | 1U << DMG_RULE_END)))
		return error_set(error, "there is a map but neither an unmap nor an end");
	return 0;
}

/* Only the first matching entry is used, so a second event would be silently ignored. */
static bool has_another_event(const struct profile *profile, size_t index,
			      const struct prototype *prototype)
{
	const char *event = json_text_at(entry_at(profile, index), "event");
	struct prototype earlier;
	struct error unused;

	for (size_t i = 0; i < index; i++)
		if (strcasecmp(json_text_at(entry_at(profile, i), "event"), event) != 0 &&
		    !rule_read(entry_at(profile, i), &earlier, &unused) &&
		    !strcmp(earlier.canonical, prototype->canonical))
			return true;
	return false;
}

static int check_entries(const struct profile *profile, struct error *error)
{
	unsigned int events = 0;

	for (size_t i = 0; i < count_entries(profile); i++) {
		struct prototype prototype;
		struct rule rule = {};

		if (rule_read(entry_at(profile, i), &prototype, error))
			return error_set(error, "function %zu: %s", i + 1, error->text);
		if (has_another_event(profile, i, &prototype))
			return error_set(error, "%s: a function can have only one event",
					 prototype.name);
		if (rule_compile(entry_at(profile, i), &prototype, NULL, 0, &rule, error))
			return error_set(error, "%s: %s", prototype.name, error->text);
		events |= 1U << rule.compiled.event;
	}
	return check_balance(events, error);
}

int profile_read(json_object *root, struct profile *profile, struct error *error)
{
	*profile = (struct profile){
		.root = root,
		.proof = PROVED_FROM_SOURCE,
		.flags = (json_flag_at(root, "pool.keeps_dma") ? DMG_PROFILE_KEEPS_DMA : 0) |
			 (json_flag_at(root, "pool.private") ? DMG_PROFILE_PRIVATE : 0) |
			 (json_flag_at(root, "pool.plain_pages") ? DMG_PROFILE_PLAIN_PAGES : 0),
	};
	return json_keys_read(profile_keys, root, profile, error) ?: check_entries(profile, error);
}

const struct rule *rules_find(const struct rules *rules, const char *function)
{
	for (unsigned int i = 0; i < rules->count; i++)
		if (!strcmp(rules->all[i].function, function))
			return &rules->all[i];
	return NULL;
}

/* Uses the function's first entry that compiles. Otherwise reports the one that got furthest. */
static int compile_function(const struct profile *profile, const struct btf *btf, __u32 function,
			    struct rule *rule, struct error *error)
{
	const char *name = type_name(btf, btf__type_by_id(btf, function));
	bool prototype_matched = false;

	for (size_t i = 0; i < count_entries(profile); i++) {
		struct prototype prototype;
		struct error ignored;

		if (rule_read(entry_at(profile, i), &prototype, &ignored) ||
		    strcmp(prototype.name, name) != 0 ||
		    prototype_check(&prototype, btf, function,
				    prototype_matched ? &ignored : error))
			continue;
		if (!rule_compile(entry_at(profile, i), &prototype, btf, function, rule, error))
			return 0;
		prototype_matched = true;
	}
	return error_set(error, "%s: %s", name, error->text);
}

int profile_compile_function(const struct profile *profile, const struct btf *btf, const char *name,
			     struct rule *rule, struct error *error)
{
	int function = own_type_named(btf, name, BTF_KIND_FUNC);

	if (function > 0)
		return compile_function(profile, btf, function, rule, error);
	if (function)
		return error_set(error, "%s: BTF has more than one function of that name", name);
	error_set(
		error,
		"%s: BTF has no such function: `dmguard profile check` tells whether it is inlined, cloned or missing",
		name);
	return -ENOENT;
}

int profile_compile(const struct profile *profile, const struct btf *btf, struct rules *rules,
		    struct error *error)
{
	unsigned int events = 0;

	rules->count = 0;
	for (size_t i = 0; i < count_entries(profile); i++) {
		struct prototype prototype;
		struct rule rule = {};

		if (rule_read(entry_at(profile, i), &prototype, error))
			return -EINVAL;
		if (rules_find(rules, prototype.name))
			continue;

		int err = profile_compile_function(profile, btf, prototype.name, &rule, error);

		if (err == -ENOENT && json_flag_at(entry_at(profile, i), "optional"))
			continue;
		if (err)
			return -EINVAL;
		if (rules->count == DMG_PROFILE_RULES)
			return error_set(error, "more than %d functions", DMG_PROFILE_RULES);
		memcpy(&rules->all[rules->count++], &rule, sizeof(rule));
		events |= 1U << rule.compiled.event;
	}
	return check_balance(events, error);
}

const char *profile_driver(const struct profile *profile, size_t index)
{
	json_object *drivers = json_at(profile->root, "drivers");

	if (!drivers)
		return index ? NULL : profile->module;
	return json_object_get_string(json_object_array_get_idx(drivers, index));
}

const char *profile_module(const struct profile *profile, size_t index)
{
	if (!profile->module)
		return profile_driver(profile, index);
	return index ? profile_driver(profile, index - 1) : profile->module;
}

bool rules_have(const struct rules *rules, enum dmg_rule_event event)
{
	for (unsigned int i = 0; i < rules->count; i++)
		if (rules->all[i].compiled.event == event)
			return true;
	return false;
}
