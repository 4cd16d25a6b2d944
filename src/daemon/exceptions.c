// SPDX-License-Identifier: GPL-2.0
#include "daemon/exceptions.h"

#include <string.h>

#include "base/nearest.h"
#include "base/util.h"
#include "kernel/modules.h"
#include "kernel/symbols.h"
#include "monitor/policy_table.h"

/* Of 150,000 names, only those that share this much at one end are compared in full. */
#define SHARED_BYTES 4

struct search {
	const char *module;
	char function[POLICY_NAME_TEXT];
	char nearest_name[POLICY_NAME_TEXT];
	struct nearest nearest;
	bool is_found;
};

static bool shares_an_end(const char *one, const char *other)
{
	size_t length = strlen(one);
	size_t other_length = strlen(other);

	return !strncmp(one, other, SHARED_BYTES) ||
	       (length > SHARED_BYTES && other_length > SHARED_BYTES &&
		!strcmp(one + length - SHARED_BYTES, other + other_length - SHARED_BYTES));
}

static void offer(struct search *search, const struct symbol *symbol)
{
	if (search->is_found || (*search->module && strcmp(search->module, symbol->module) != 0))
		return;
	search->is_found = !strcmp(search->function, symbol->function);
	if (!shares_an_end(search->function, symbol->function))
		return;
	nearest_offer(&search->nearest, symbol->function);
	if (search->nearest.name == symbol->function) {
		snprintf(search->nearest_name, sizeof(search->nearest_name), "%.*s",
			 POLICY_NAME_TEXT - 1, symbol->function);
		search->nearest.name = search->nearest_name;
	}
}

static void explain(const struct search *search, struct error *missing)
{
	if (*search->module && strcmp(search->module, "kernel") != 0 &&
	    !module_load_id(search->module)) {
		error_set(missing, "module %s is not loaded", search->module);
		return;
	}
	error_set(missing, "%s has no function %s, or has only inlined it",
		  *search->module ? search->module : "the kernel with its loaded modules",
		  search->function);
	nearest_suggest(&search->nearest, missing);
}

static void look_up_functions(struct exceptions *exceptions, const struct policy *policy)
{
	struct search searches[DMG_MAX_EXCEPTIONS] = {};
	auto_symbols struct symbols symbols = {};
	size_t unfound = 0;

	*exceptions = (struct exceptions){ .are_looked_up = true };
	for (size_t i = 0; i < policy->exception_count; i++) {
		const char *function = policy->exceptions[i].function;

		snprintf(searches[i].function, POLICY_NAME_TEXT, "%.*s",
			 (int)strcspn(function, "."), function);
		searches[i].module = policy->exceptions[i].module;
		searches[i].nearest.word = searches[i].function;
		searches[i].is_found = !*function;
		unfound += !searches[i].is_found;
	}
	if (!unfound || symbols_open(&symbols))
		return;
	for (const struct symbol *symbol; (symbol = symbols_next_function(&symbols));)
		for (size_t i = 0; i < policy->exception_count; i++)
			offer(&searches[i], symbol);
	for (size_t i = 0; i < policy->exception_count; i++)
		if (!searches[i].is_found)
			explain(&searches[i], &exceptions->missing[i]);
}

json_object *exceptions_describe(struct exceptions *exceptions, const struct monitor *monitor,
				 const struct policy *policy)
{
	json_object *list = json_object_new_array();

	if (!exceptions->are_looked_up)
		look_up_functions(exceptions, policy);
	for (size_t i = 0; i < policy->exception_count; i++) {
		json_object *entry = policy_exception_to_json(&policy->exceptions[i]);
		const char *why =
			policy_table_why_inactive(monitor, i) ?: exceptions->missing[i].text;

		json_set_flag(entry, "active", !*why);
		if (*why)
			json_set_text(entry, "why_inactive", why);
		json_set_number(entry, "hits", policy_table_hits(monitor, i));
		json_object_array_add(list, entry);
	}
	return list;
}
