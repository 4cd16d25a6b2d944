// SPDX-License-Identifier: GPL-2.0
#include "inspect/profile_check.h"

#include <string.h>

#include "base/json_list.h"
#include "base/names.h"
#include "base/nearest.h"
#include "base/util.h"

static void suggest_symbol(const struct module_code *code, const char *function,
			   struct error *error)
{
	struct nearest nearest = { .word = function };

	if (!code->symbols)
		return;
	json_object_object_foreach(code->symbols, name, symbols) {
		(void)symbols;
		nearest_offer(&nearest, name);
	}
	nearest_suggest(&nearest, error);
}

/* For a function that no probe can be put on. Returns its state. */
static const char *explain_absence(const struct module_code *code, const char *function,
				   struct error *error)
{
	if (module_code_clone(code, function)) {
		error_set(error,
			  "%s: the compiler has cloned it as %s, which may take other arguments",
			  function, module_code_clone(code, function));
		return "cloned";
	}
	if (module_code_has_symbol(code, function)) {
		error_set(error,
			  "%s: it has a symbol but no BTF, as when the compiler drops an argument",
			  function);
		return "undescribed";
	}
	if (json_at(code->inlined, function)) {
		error_set(error, "%s: the compiler has inlined it into %s", function,
			  json_text_at(code->inlined, function));
		return "inlined";
	}
	if (code->inlined)
		error_set(error, "%s: the module has no such function", function);
	else
		error_set(
			error,
			"%s: it is missing or inlined, and only debug info can tell which (pass a .ko that was built with -g to --module-btf)",
			function);
	suggest_symbol(code, function, error);
	return code->inlined ? "missing" : "absent";
}

/* The function has a probe, but not every call passes it. */
static void warn_of_copies(const struct module_code *code, const char *function,
			   json_object *result)
{
	const char *copy =
		module_code_clone(code, function) ?: json_text_at(code->inlined, function);
	struct error warning;

	if (!*copy)
		return;
	error_set(&warning, "%s has a copy in %s, whose calls go unseen", function, copy);
	json_append(result, "warnings", json_text(warning.text));
	json_set_text(result, "compiler_flags", TRACEABLE_FLAGS);
}

static void check_function(const struct profile *profile, const struct module_file *module,
			   json_object *entry, const char *name, json_object *result)
{
	const struct module_code *code = &module->code;
	struct error error;
	struct rule rule;
	int err = profile_compile_function(profile, module->btf, name, &rule, &error);
	const char *state = err ? "differs" : "fits";

	if (err == -ENOENT && json_flag_at(entry, "optional") && !json_at(code->symbols, name) &&
	    !json_at(code->inlined, name))
		return;
	/* A newer pahole describes a clone under the name that it has in the source. */
	if (err == -ENOENT || (code->symbols && !module_code_has_symbol(code, name)))
		state = explain_absence(code, name, &error);
	if (err == -ENOENT && json_flag_at(entry, "optional")) {
		json_append(result, "warnings", json_text(error.text));
		json_set_text(result, "compiler_flags", TRACEABLE_FLAGS);
		return;
	}

	json_object *function = json_object_new_object();
	bool fits = !strcmp(state, "fits");

	json_set_text(function, "name", name);
	json_append(result, fits ? "functions" : "unfit", function);
	if (fits) {
		json_set_text(function, "event", rule_event_names[rule.compiled.event]);
		if (json_at(entry, "guess"))
			json_set_text(function, "guess", json_text_at(entry, "guess"));
		warn_of_copies(code, name, result);
		return;
	}
	json_set_text(function, "state", state);
	json_set_text(function, "reason", error.text);
	if (strcmp(state, "differs") != 0 && strcmp(state, "missing") != 0)
		json_set_text(result, "compiler_flags", TRACEABLE_FLAGS);
}

void profile_check(const struct profile *profile, const struct module_file *module,
		   json_object *result)
{
	json_object *entries = json_at(profile->root, "functions");
	auto_json json_object *checked = json_object_new_object();
	auto_free struct rules *rules = calloc(1, sizeof(*rules));
	struct error error = { "out of memory" };

	for (size_t i = 0; i < json_length(entries); i++) {
		json_object *entry = json_object_array_get_idx(entries, i);
		struct prototype prototype;

		if (rule_read(entry, &prototype, &error) || json_at(checked, prototype.name))
			continue;
		json_set_flag(checked, prototype.name, true);
		check_function(profile, module, entry, prototype.name, result);
	}

	json_object *unfit = json_at(result, "unfit");
	bool fits = !unfit && rules && !profile_compile(profile, module->btf, rules, &error);

	json_set_flag(result, "fits", fits);
	if (!fits)
		json_set_text(result, "reason",
			      unfit ? json_text_at(json_object_array_get_idx(unfit, 0), "reason") :
				      error.text);
}
