// SPDX-License-Identifier: GPL-2.0
#include "inspect/debug_file.h"

#include <fcntl.h>
#include <fts.h>
#include <gelf.h>
#include <limits.h>
#include <string.h>

#include "alert/frame.h"
#include "base/util.h"
#include "kernel/modules.h"

Elf_Scn *elf_section_named(Elf *elf, const char *name)
{
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) &&
		    !strcmp(elf_strptr(elf, names, header.sh_name) ?: "", name))
			return section;
	return NULL;
}

/* libdw silently leaves out a section that libelf cannot unpack, as zstd before 0.189. */
static bool has_unknown_compression(Elf *elf)
{
	GElf_Chdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getchdr(section, &header) && header.ch_type != ELFCOMPRESS_ZLIB)
			return elf_compress(section, 0, 0) < 0;
	return false;
}

static bool is_build(Elf *elf, const struct build_id *id)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		bool is_note = gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE;
		const Elf_Data *notes = is_note ? elf_rawdata(section, NULL) : NULL;

		if (notes && notes->d_buf &&
		    !strcmp(build_id_in_notes(notes->d_buf, notes->d_size).text, id->text))
			return true;
	}
	return false;
}

/* Leaves the error as it is for a file that is missing or not ELF, so that a near miss stays. */
static int check_file(const char *path, const struct build_id *id, struct error *error)
{
	auto_close int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	Elf *elf = elf_begin(file, ELF_C_READ, NULL);
	int err = 0;

	if (elf_kind(elf) != ELF_K_ELF)
		err = -ENOEXEC;
	else if (!is_build(elf, id))
		err = error_set(error, "%s is of another build", path);
	else if (!elf_section_named(elf, ".debug_line"))
		err = error_set(error, "%s has no debug info", path);
	else if (has_unknown_compression(elf))
		err = error_set(error,
				"cannot unpack %s; run objcopy --decompress-debug-sections on it",
				path);
	elf_end(elf);
	return err;
}

static bool is_named_for(const char *file_name, const char *module)
{
	char stem[NAME_MAX + 1];
	size_t length = strcspn(file_name, ".");

	if (!strcmp(module, KERNEL_MODULE))
		return !strncmp(file_name, "vmlinux", strlen("vmlinux"));
	snprintf(stem, sizeof(stem), "%.*s", (int)length, file_name);
	return !strncmp(file_name + length, ".ko", 3) &&
	       !strcmp(module_name(stem).text, module_name(module).text);
}

static int search_tree(const char *root, const char *module, const struct build_id *id,
		       char path[PATH_MAX], struct error *error)
{
	FTS *tree = fts_open((char *[]){ (char *)root, NULL },
			     FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
	int err = -ENOENT;

	for (FTSENT *entry; tree && err && (entry = fts_read(tree));) {
		if (entry->fts_info != FTS_F && entry->fts_info != FTS_SL)
			continue;
		if (is_named_for(entry->fts_name, module))
			err = check_file(entry->fts_path, id, error);
		else if (entry->fts_level == FTS_ROOTLEVEL)
			err = check_file(entry->fts_path, id, &(struct error){});
		if (!err)
			snprintf(path, PATH_MAX, "%s", entry->fts_path);
	}
	if (tree)
		fts_close(tree);
	return err;
}

static int find_file(const char *const *roots, const char *module, const struct build_id *id,
		     char path[PATH_MAX], struct error *error)
{
	int err = error_set(error, "no debug info was found; name its folder with --debug-info");

	for (; *roots; roots++) {
		snprintf(path, PATH_MAX, "%s/.build-id/%.2s/%s.debug", *roots, id->text,
			 id->text + 2);
		if (!check_file(path, id, error) || !search_tree(*roots, module, id, path, error))
			return 0;
	}
	return err;
}

#define UNUSED __attribute__((unused))

/* libdwfl's own search for further files would ask the servers in $DEBUGINFOD_URLS. */
static int find_no_other_file(Dwfl_Module *module UNUSED, void **data UNUSED,
			      const char *name UNUSED, Dwarf_Addr base UNUSED,
			      const char *file UNUSED, const char *link UNUSED,
			      GElf_Word crc UNUSED, char **found UNUSED)
{
	return -1;
}

int debug_file_read(struct debug_file *file, const char *path, struct error *error)
{
	/* Each section of a .ko starts at 0. libdwfl lays them out and relocates the DWARF. */
	static const Dwfl_Callbacks callbacks = {
		.find_debuginfo = find_no_other_file,
		.section_address = dwfl_offline_section_address,
	};
	Dwarf_Addr bias;

	file->session = dwfl_begin(&callbacks);
	file->module = dwfl_report_offline(file->session, "", path, -1);
	if (!file->module || dwfl_report_end(file->session, NULL, NULL) ||
	    !dwfl_module_getdwarf(file->module, &bias))
		return error_set(error, "cannot read %s: %s", path, dwfl_errmsg(-1));
	return 0;
}

int debug_file_open(struct debug_file *file, const char *const *roots, const char *module,
		    const struct build_id *id, struct error *error)
{
	char path[PATH_MAX];

	elf_version(EV_CURRENT);
	return find_file(roots, module, id, path, error) ?: debug_file_read(file, path, error);
}

void debug_file_close(struct debug_file *file)
{
	dwfl_end(file->session);
}
