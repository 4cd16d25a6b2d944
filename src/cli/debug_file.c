// SPDX-License-Identifier: GPL-2.0
#include "cli/debug_file.h"

#include <fcntl.h>
#include <fts.h>
#include <gelf.h>
#include <string.h>

#include "base/util.h"
#include "kernel/modules.h"

static const char *section_name(Elf *elf, const GElf_Shdr *header)
{
	size_t names;

	return elf_getshdrstrndx(elf, &names) ? "" : elf_strptr(elf, names, header->sh_name) ?: "";
}

static Elf_Scn *find_section(Elf *elf, const char *name, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, header) && !strcmp(section_name(elf, header), name))
			return section;
	return NULL;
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

void debug_file_close(struct debug_file *file)
{
	elf_end(file->elf);
	close_descriptor(&file->descriptor);
	*file = (struct debug_file){ .descriptor = -1 };
}

/* Names a near miss in the obstacle. */
static bool try_file(struct debug_file *file, const char *path, const struct build_id *id,
		     struct error *error)
{
	GElf_Shdr header;

	snprintf(file->path, sizeof(file->path), "%s", path);
	file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	file->elf = elf_begin(file->descriptor, ELF_C_READ, NULL);
	if (elf_kind(file->elf) == ELF_K_ELF) {
		if (!is_build(file->elf, id))
			error_set(error, "%s is of another build", path);
		else if (!find_section(file->elf, ".debug_line", &header))
			error_set(error, "%s has no debug info", path);
		else
			return true;
	}
	debug_file_close(file);
	return false;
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

static bool search_tree(struct debug_file *file, char *root, const char *module,
			const struct build_id *id, struct error *error)
{
	FTS *tree = fts_open((char *[]){ root, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			     NULL);
	bool found = false;

	for (FTSENT *entry; tree && !found && (entry = fts_read(tree));) {
		if (entry->fts_info != FTS_F && entry->fts_info != FTS_SL)
			continue;
		if (is_named_for(entry->fts_name, module))
			found = try_file(file, entry->fts_path, id, error);
		else if (entry->fts_level == FTS_ROOTLEVEL)
			found = try_file(file, entry->fts_path, id, &(struct error){});
	}
	if (tree)
		fts_close(tree);
	return found;
}

int debug_file_find(struct debug_file *file, char *const *roots, const char *module,
		    const struct build_id *id, struct error *error)
{
	int err = error_set(error, "no debug info was found; name its folder with --debug-info");

	elf_version(EV_CURRENT);
	for (; *roots; roots++) {
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%s/.build-id/%.2s/%s.debug", *roots, id->text,
			 id->text + 2);
		if (try_file(file, path, id, error) || search_tree(file, *roots, module, id, error))
			return 0;
	}
	return err;
}

const char *debug_file_triplet(const struct debug_file *file)
{
	GElf_Ehdr header;

	if (!gelf_getehdr(file->elf, &header))
		return NULL;
	if (header.e_machine == EM_AARCH64)
		return "aarch64-linux-gnu";
	return header.e_machine == EM_X86_64 ? "x86_64-linux-gnu" : NULL;
}

/* The kernel's size of a function runs on to the next symbol. */
static bool fits(const GElf_Sym *symbol, const struct frame *frame)
{
	return GELF_ST_TYPE(symbol->st_info) == STT_FUNC && frame->offset &&
	       frame->offset <= symbol->st_size && symbol->st_size <= frame->size;
}

bool debug_file_locate(const struct debug_file *file, const struct frame *frame,
		       struct code_place *place)
{
	GElf_Shdr table = {};
	GElf_Shdr section;
	GElf_Ehdr header;
	GElf_Sym symbol;
	GElf_Sym found = {};
	size_t count = 0;
	Elf_Data *symbols = elf_getdata(find_section(file->elf, ".symtab", &table), NULL);

	for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
		if (fits(&symbol, frame) &&
		    !strcmp(elf_strptr(file->elf, table.sh_link, symbol.st_name) ?: "",
			    frame->symbol)) {
			found = symbol;
			count++;
		}
	}
	if (count != 1 || !gelf_getehdr(file->elf, &header) ||
	    !gelf_getshdr(elf_getscn(file->elf, found.st_shndx), &section))
		return false;
	place->section = section_name(file->elf, &section);
	/* The byte before a return address belongs to the call. */
	place->offset = found.st_value + frame->offset - 1;
	if (header.e_type != ET_REL)
		place->offset -= section.sh_addr;
	return true;
}
