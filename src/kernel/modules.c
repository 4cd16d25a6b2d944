// SPDX-License-Identifier: GPL-2.0
#include "kernel/modules.h"

#include <bpf/btf.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/util.h"

#define MODULES "/sys/module/"

struct module_name module_name(const char *name)
{
	struct module_name spelled;

	snprintf(spelled.text, sizeof(spelled.text), "%.*s", (int)strcspn(name, "="), name);
	for (char *dash; (dash = strchr(spelled.text, '-'));)
		*dash = '_';
	return spelled;
}

int module_btfs_add(struct module_btfs *btfs, const char *argument, struct error *error)
{
	const char *file = strchr(argument, '=');

	if (!file || !file[1] || !text_is_name(module_name(argument).text))
		return error_set(error, "--module-btf takes MODULE=FILE, not \"%s\"", argument);
	if (btfs->count == MAX_MODULE_BTFS)
		return error_set(error, "--module-btf is given more than %d times",
				 MAX_MODULE_BTFS);
	btfs->all[btfs->count++] = argument;
	return 0;
}

const char *module_btf_file(const struct module_btfs *btfs, const char *module)
{
	for (size_t i = btfs->count; module && i--;)
		if (!strcmp(module_name(btfs->all[i]).text, module_name(module).text))
			return strchr(btfs->all[i], '=') + 1;
	return NULL;
}

static bool read_state(const char *module, char state[16])
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), MODULES "%s/initstate", module_name(module).text);
	return text_read_line(path, state, 16);
}

static bool is_loadable(const char *module)
{
	auto_fclose FILE *list = fopen("/proc/modules", "re");
	auto_free char *line = NULL;
	size_t size = 0;

	while (list && getline(&line, &size, list) > 0) {
		line[strcspn(line, " ")] = '\0';
		if (!strcmp(line, module_name(module).text))
			return true;
	}
	return false;
}

uint64_t module_load_id(const char *module)
{
	char path[PATH_MAX];
	char state[16];
	struct stat folder;

	snprintf(path, sizeof(path), MODULES "%s", module_name(module).text);
	if (access(path, F_OK))
		return 0;
	/*
	 * A built-in module has no initstate. Nor has a loadable one while its sysfs folder is
	 * being created or removed, but /proc/modules lists that one.
	 */
	if (read_state(module, state) ? !strcmp(state, "going") : is_loadable(module))
		return 0;
	return stat(path, &folder) ? 0 : folder.st_ino;
}

bool module_is_built_in(const char *module)
{
	char state[16];

	return !read_state(module, state) && module_load_id(module);
}

bool module_is_of_another_build(const char *module, const char *file)
{
	char path[PATH_MAX];
	char note[128];
	struct stat status;

	snprintf(path, sizeof(path), MODULES "%s/notes/.note.gnu.build-id",
		 module_name(module).text);

	auto_close int notes = open(path, O_RDONLY | O_CLOEXEC);
	auto_close int image = open(file, O_RDONLY | O_CLOEXEC);
	ssize_t length = notes < 0 ? 0 : read(notes, note, sizeof(note));

	if (length <= 0 || image < 0 || fstat(image, &status) || status.st_size < SELFMAG)
		return false;

	void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, image, 0);

	if (bytes == MAP_FAILED)
		return true;

	bool differs =
		!memcmp(bytes, ELFMAG, SELFMAG) && !memmem(bytes, status.st_size, note, length);

	munmap(bytes, status.st_size);
	return differs;
}

/* Split BTF does not parse alone, so the second try has the kernel's BTF as its base. */
static int open_file(const char *module, const char *file, struct btf *kernel, struct btf **btf,
		     struct error *error)
{
	struct stat status;

	if (stat(file, &status) || access(file, R_OK))
		return error_set(error, "cannot read %s: %s", file, strerror(errno));
	if (!S_ISREG(status.st_mode))
		return error_set(error, "%s is no regular file", file);
	if (module_is_of_another_build(module, file))
		return error_set(error, "%s is of another build than the loaded %s", file, module);
	*btf = btf__parse(file, NULL) ?: kernel ? btf__parse_split(file, kernel) : NULL;
	if (!*btf)
		return error_set(error,
				 "%s holds no BTF that fits this kernel: add it with `pahole -J`",
				 file);
	return 0;
}

int module_open_btf(const char *module, const struct module_btfs *btfs, struct btf *kernel,
		    struct btf **btf, struct error *error)
{
	char path[PATH_MAX];

	*btf = NULL;
	if (module_btf_file(btfs, module))
		return open_file(module, module_btf_file(btfs, module), kernel, btf, error);
	if (!kernel)
		return error_set(error, "the kernel has no BTF: pass it with --btf FILE");
	if (!module || module_is_built_in(module)) {
		*btf = kernel;
		return 0;
	}
	snprintf(path, sizeof(path), "/sys/kernel/btf/%s", module_name(module).text);
	*btf = btf__parse_raw_split(path, kernel);
	if (*btf)
		return 0;
	return error_set(error, "module %s %s: pass its BTF with --module-btf %s=FILE", module,
			 module_load_id(module) ? "has no BTF" : "is not loaded", module);
}

void module_close_btf(struct btf *btf, const struct btf *kernel)
{
	if (btf != kernel)
		btf__free(btf);
}
