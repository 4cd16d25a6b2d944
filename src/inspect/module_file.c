// SPDX-License-Identifier: GPL-2.0
#include "inspect/module_file.h"

#include <gelf.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "inspect/debug_file.h"
#include "inspect/image.h"
#include "inspect/tool.h"
#include "kernel/btf_types.h"
#include "kernel/kernel.h"

/* The first word of a key's value in .modinfo, which is a list of KEY=VALUE. */
static void read_modinfo(Elf *elf, const char *key, char *value, size_t size)
{
	const Elf_Data *data = elf_getdata(elf_section_named(elf, ".modinfo"), NULL);

	for (size_t at = 0, length; data && data->d_buf && at < data->d_size; at += length + 1) {
		const char *item = (const char *)data->d_buf + at;

		length = strnlen(item, data->d_size - at);
		if (length > strlen(key) && !strncmp(item, key, strlen(key)))
			snprintf(value, size, "%.*s", (int)(length - strlen(key)),
				 item + strlen(key));
	}
	value[strcspn(value, " ")] = '\0';
}

/* Split BTF parses on top of any kernel's, but its names then make no sense. */
static bool names_its_symbols(const struct btf *btf, const struct module_code *code)
{
	int balance = 0;

	for (__u32 id = btf__type_cnt(btf__base_btf(btf)); code->symbols && id < btf__type_cnt(btf);
	     id++) {
		const struct btf_type *type = btf__type_by_id(btf, id);

		if (btf_is_func(type))
			balance += json_object_object_get(code->symbols, type_name(btf, type)) ? 1 :
												 -1;
	}
	return balance >= 0;
}

static struct btf *own_btf(const struct module_file *module, const char *path)
{
	struct btf *btf = btf__parse(path, NULL);

	if (btf || !module->kernel_btf)
		return btf;
	btf = btf__parse_split(path, module->kernel_btf);
	if (!btf || names_its_symbols(btf, &module->code))
		return btf;
	btf__free(btf);
	return NULL;
}

static int convert_dwarf(struct module_file *module, int file, struct error *error)
{
	static const char *const command[] = { "pahole", "--btf_encode_detached=/dev/stdout",
					       "/dev/stdin", NULL };
	auto_close int output = tool_run(command, file, error);

	if (output < 0)
		return output;
	module->btf = btf__parse_raw(path_of_file(output).text);
	return module->btf ? 0 : error_set(error, "pahole made no BTF of it");
}

static int find_btf(struct module_file *module, Elf *elf, int file, struct error *error)
{
	char release[128] = "";

	module->btf = own_btf(module, path_of_file(file).text);
	if (module->btf)
		return 0;
	if (module->code.inlined)
		return convert_dwarf(module, file, error);
	if (!elf_section_named(elf, ".BTF"))
		return error_set(error, "it has neither BTF nor DWARF: build it with -g");
	read_modinfo(elf, "vermagic=", release, sizeof(release));
	return error_set(error,
			 "its BTF builds on that of Linux %s: name that kernel's image with --btf",
			 release);
}

static int read_file(struct module_file *module, const char *path, bool must_be_loaded_build,
		     struct error *error)
{
	auto_close int file = image_unpack(path, error);

	if (file < 0)
		return file;
	elf_version(EV_CURRENT);

	Elf *elf = elf_begin(file, ELF_C_READ, NULL);
	int err = 0;

	if (!*module->name.text)
		read_modinfo(elf, "name=", module->name.text, sizeof(module->name.text));
	if (!text_is_name(module->name.text))
		err = error_set(error, "it is no kernel module");
	else if (must_be_loaded_build &&
		 module_is_of_another_build(module->name.text, path_of_file(file).text))
		err = error_set(error, "it is of another build than the loaded %s",
				module->name.text);
	if (!err) {
		module_code_read_elf(&module->code, elf);
		module_code_read_dwarf(&module->code, path_of_file(file).text);
		err = find_btf(module, elf, file, error);
	}
	elf_end(elf);
	return err ? error_set(error, "%s: %s", path, error->text) : 0;
}

static bool find_installed(const char *name, char path[PATH_MAX])
{
	auto_close int output = tool_run((const char *[]){ "modinfo", "-n", "--", name, NULL }, -1,
					 &(struct error){});

	return output >= 0 && text_read_line(path_of_file(output).text, path, PATH_MAX) &&
	       *path == '/';
}

static int read_from_kernel(struct module_file *module, bool is_this_machine, struct error *error)
{
	const char *name = *module->name.text ? module->name.text : NULL;
	char path[PATH_MAX];

	if (name && is_this_machine && find_installed(name, path) &&
	    !read_file(module, path, true, error))
		return 0;
	module_code_free(&module->code);
	module->code = (struct module_code){};

	int err = module_open_btf(name, &(struct module_btfs){}, module->kernel_btf, &module->btf,
				  error);

	if (!err && is_this_machine)
		module_code_read_loaded(&module->code,
					module->btf == module->kernel_btf ? "kernel" : name);
	return err;
}

int module_file_open(struct module_file *module, const char *name, const char *path,
		     const char *kernel_image, struct error *error)
{
	*module = (struct module_file){ .name = module_name(name ?: "") };
	if (!kernel_image)
		module->kernel_btf = btf__parse_raw(KERNEL_BTF);
	else if (image_read_btf(kernel_image, &module->kernel_btf, error))
		return -EINVAL;
	if (path)
		return read_file(module, path, name && !kernel_image, error);
	return read_from_kernel(module, !kernel_image, error);
}

void module_file_close(struct module_file *module)
{
	module_close_btf(module->btf, module->kernel_btf);
	btf__free(module->kernel_btf);
	module_code_free(&module->code);
}
