// SPDX-License-Identifier: GPL-2.0
#include "cli/profile_files.h"

#include <string.h>

#include "base/json_list.h"
#include "base/log.h"
#include "base/terminal.h"
#include "base/text.h"
#include "base/util.h"
#include "inspect/profile_check.h"
#include "inspect/profile_guess.h"
#include "profile/library.h"

static void advise_flags(void)
{
	log_line(
		"gcc keeps functions whole, with no change to the source, under: make KCFLAGS='" TRACEABLE_FLAGS
		"'");
}

int profile_files_init(const struct profile_request *request)
{
	auto_module_file struct module_file module = {};
	const char *name = text_is_name(request->subject) ? request->subject : NULL;
	struct error error;

	if (module_file_open(&module, name,
			     name ? module_btf_file(&request->btfs, name) : request->subject,
			     request->btf_path, &error)) {
		log_line("%s", error.text);
		return EXIT_USAGE;
	}
	if (module.btf == module.kernel_btf) {
		log_line(
			"%s is built in, and BTF does not tell its functions from the kernel's: build it as a module",
			name);
		return EXIT_USAGE;
	}

	auto_json json_object *profile = profile_guess(&module);

	if (!profile) {
		log_line(
			"nothing in %s looks like a pool or a table. If it has neither, it needs no profile. If it has, their functions may be inlined",
			module.name.text);
		advise_flags();
		return EXIT_FAILURE;
	}
	puts(json_object_to_json_string_ext(profile, JSON_INDENTED));
	return EXIT_SUCCESS;
}

/* The subject is the name of a known profile, or else a file. */
static int find_subject(struct profile_library *library, const char *subject,
			struct library_entry **entry, struct error *error)
{
	int err = library_open(library, error);

	if (err)
		return err;
	*entry = library_find(library, subject);
	return *entry ? 0 : library_add_file(library, subject, entry, error);
}

static json_object *check_entry(const struct profile_request *request,
				const struct library_entry *entry)
{
	const struct profile *profile = &entry->profile;
	json_object *result = library_describe(entry);
	auto_module_file struct module_file module = {};
	struct error error = entry->error;

	json_set_flag(result, "well_formed", profile->root != NULL);
	json_set_flag(result, "fits", false);
	if (!profile->root || module_file_open(&module, profile->module,
					       module_btf_file(&request->btfs, profile->module),
					       request->btf_path, &error))
		json_set_text(result, "reason", error.text);
	else
		profile_check(profile, &module, result);
	return result;
}

static void print_functions(json_object *functions)
{
	for (size_t i = 0; i < json_length(functions); i++) {
		json_object *function = json_object_array_get_idx(functions, i);

		print_line("%-8s %s%s", json_text_at(function, "event"),
			   json_text_at(function, "name"),
			   json_at(function, "guess") ? " (a guess)" : "");
	}
	fflush(stdout);
}

static void log_problems(json_object *result)
{
	json_object *warnings = json_at(result, "warnings");
	json_object *unfit = json_at(result, "unfit");

	for (size_t i = 0; i < json_length(warnings); i++)
		log_line("warning: %s", json_text_in(warnings, i));
	if (!json_flag_at(result, "fits"))
		log_line("%s is well formed, but is refused: %s", json_text_at(result, "name"),
			 json_text_at(result, "reason"));
	for (size_t i = 1; i < json_length(unfit); i++)
		log_line("and %s", json_text_at(json_object_array_get_idx(unfit, i), "reason"));
	if (json_at(result, "compiler_flags"))
		advise_flags();
}

int profile_files_check(const struct profile_request *request)
{
	auto_library struct profile_library library = {};
	struct library_entry *entry;
	struct error error;

	if (find_subject(&library, request->subject, &entry, &error)) {
		log_line("%s", error.text);
		return EXIT_USAGE;
	}

	auto_json json_object *result = check_entry(request, entry);

	if (request->as_json)
		print_json(result);
	else
		print_functions(json_at(result, "functions"));
	if (!entry->profile.root) {
		log_line("%s: %s", request->subject, entry->error.text);
		return EXIT_USAGE;
	}
	log_problems(result);
	if (!json_flag_at(result, "fits"))
		return EXIT_FAILURE;
	if (!request->as_json)
		print_line("%s fits %s", entry->profile.name,
			   entry->profile.module ?: "the kernel");
	return EXIT_SUCCESS;
}
