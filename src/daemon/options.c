// SPDX-License-Identifier: GPL-2.0
#include "daemon/options.h"

#include <bpf/libbpf.h>

#include "base/crash_words.h"
#include "base/names.h"
#include "base/util.h"

int option_parse_mode(const struct option_spec *option, const char *value, struct error *error)
{
	int mode = mode_by_name(value);

	if (mode < 0)
		return error_set(error, "--mode takes audit, contain or block, not \"%s\"", value);
	*(enum dmg_mode *)option->destination = mode;
	return 0;
}

int option_add_profile(const struct option_spec *option, const char *value, struct error *error)
{
	struct profile_options *profiles = option->destination;

	if (profiles->count == MAX_PROFILES)
		return error_set(error, "--profile is given more than %d times", MAX_PROFILES);
	profiles->files[profiles->count++] = value;
	return 0;
}

int option_add_module_btf(const struct option_spec *option, const char *value, struct error *error)
{
	return module_btfs_add(option->destination, value, error);
}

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

int option_show_libbpf(const struct option_spec *option __attribute__((unused)),
		       const char *value __attribute__((unused)),
		       struct error *error __attribute__((unused)))
{
	libbpf_set_print(print_libbpf);
	return 0;
}
