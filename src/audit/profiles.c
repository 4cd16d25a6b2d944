// SPDX-License-Identifier: GPL-2.0
#include "audit/profiles.h"

#include <inttypes.h>
#include <string.h>

#include "base/json_list.h"
#include "base/terminal.h"
#include "base/util.h"

#define UNATTACHED "profile_unattached"

static bool is_in_state(json_object *profile, const char *state)
{
	return !strcmp(json_text_at(profile, "state"), state);
}

static void require_profile(struct outcome *outcome, const char *file, json_object *profiles)
{
	json_object *profile = json_item_with(profiles, "source", file);

	if (!profile)
		outcome_add_gap(outcome, UNATTACHED,
				"%s is not in use: see whether another profile has the same name",
				file);
	else if (is_in_state(profile, "disabled"))
		outcome_add_gap(outcome, UNATTACHED, "%s is disabled by the policy", file);
	else if (is_in_state(profile, "refused"))
		outcome_add_gap(outcome, UNATTACHED, "%s is refused: %s", file,
				json_text_at(profile, "reason"));
	else if (!json_number_at(profile, "attachments") &&
		 !outcome_has_gap(outcome, PROFILE_REFUSED))
		outcome_add_gap(
			outcome, UNATTACHED,
			"%s never attached, since its module %s or its driver was not loaded: check the name",
			file, json_text_at(profile, "module"));
}

static bool is_named(const struct profile_options *named, json_object *profile)
{
	for (size_t i = 0; i < named->count; i++)
		if (!strcmp(json_text_at(profile, "source"), named->files[i]))
			return true;
	return false;
}

/* A reload can set a count back. */
static void subtract(json_object *now, json_object *before, const char *key)
{
	if (json_number_at(now, key) >= json_number_at(before, key))
		json_set_number(now, key, json_number_at(now, key) - json_number_at(before, key));
}

static json_object *summary_of(json_object *profile, json_object *before)
{
	static const char *const keys[] = { "name", "source", "state", "reason", "functions" };
	json_object *functions = json_at(profile, "functions");
	json_object *summary = json_object_new_object();

	for (size_t i = 0; i < json_length(functions); i++) {
		json_object *function = json_object_array_get_idx(functions, i);
		json_object *earlier = json_item_with(json_at(before, "functions"), "name",
						      json_text_at(function, "name"));

		subtract(function, earlier, "calls");
		subtract(function, earlier, "pages");
	}
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (json_at(profile, keys[i]))
			json_set(summary, keys[i], json_object_get(json_at(profile, keys[i])));
	if (is_in_state(profile, "waiting") && json_number_at(profile, "attachments"))
		json_set_text(summary, "state", "detached");
	return summary;
}

void profiles_review(struct outcome *outcome, const struct profile_options *named,
		     json_object *first, json_object *last)
{
	json_object *profiles = json_at(last, "profiles");

	for (size_t i = 0; last && i < named->count; i++)
		require_profile(outcome, named->files[i], profiles);
	json_set(outcome->report, "profiles", json_object_new_array());
	for (size_t i = 0; i < json_length(profiles); i++) {
		json_object *profile = json_object_array_get_idx(profiles, i);
		json_object *before = json_item_with(json_at(first, "profiles"), "name",
						     json_text_at(profile, "name"));

		if (is_named(named, profile) || !is_in_state(profile, "waiting") ||
		    is_in_state(before, "live") ||
		    json_number_at(profile, "attachments") > json_number_at(before, "attachments"))
			json_append(outcome->report, "profiles", summary_of(profile, before));
	}
}

void profiles_print(json_object *report)
{
	json_object *profiles = json_at(report, "profiles");

	for (size_t i = 0; i < json_length(profiles); i++) {
		json_object *profile = json_object_array_get_idx(profiles, i);
		json_object *functions = json_at(profile, "functions");

		print_line("Profile %s is %s%s", json_text_at(profile, "name"),
			   json_text_at(profile, "state"),
			   json_length(functions) ? ", and saw:" : ".");
		for (size_t n = 0; n < json_length(functions); n++) {
			json_object *function = json_object_array_get_idx(functions, n);
			int64_t calls = json_number_at(function, "calls");

			print_styled(calls ? STYLE_PLAIN : STYLE_WARNING,
				     "  %-8s %-32s %" PRId64 " call%s, %s pages",
				     json_text_at(function, "event"),
				     json_text_at(function, "name"), calls, calls == 1 ? "" : "s",
				     json_text_at(function, "pages"));
		}
	}
}
