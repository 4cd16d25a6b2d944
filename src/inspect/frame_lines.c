// SPDX-License-Identifier: GPL-2.0
#include "inspect/frame_lines.h"

#include <dwarf.h>
#include <errno.h>
#include <string.h>

#define MAX_INLINED 64

/* The function that contains an address, and then each function inlined there, from outside in. */
struct call_chain {
	Dwarf_Addr address;
	Dwarf_Die functions[1 + MAX_INLINED];
	size_t count;
};

/* The size in a frame comes from kallsyms, and so includes the padding up to the next symbol. */
static bool fits(const GElf_Sym *symbol, const struct frame *frame)
{
	return GELF_ST_TYPE(symbol->st_info) == STT_FUNC && frame->offset &&
	       frame->offset <= symbol->st_size && symbol->st_size <= frame->size;
}

static int find_call(Dwfl_Module *module, const struct frame *frame, Dwarf_Addr *call)
{
	size_t matches = 0;

	for (int i = 0, count = dwfl_module_getsymtab(module); i < count; i++) {
		GElf_Sym symbol;
		GElf_Addr start;
		const char *name =
			dwfl_module_getsym_info(module, i, &symbol, &start, NULL, NULL, NULL);

		if (!name || !fits(&symbol, frame) || strcmp(name, frame->symbol) != 0)
			continue;
		/* The byte before a return address belongs to the call. */
		*call = start + frame->offset - 1;
		matches++;
	}
	return matches == 1 ? 0 : -ENOENT;
}

/* dwfl_module_addrdie() goes by .debug_aranges, which clang does not write. */
static Dwarf_Die *find_unit(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Addr *bias)
{
	for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
		if (dwarf_haspc(unit, address - *bias) == 1)
			return unit;
	return NULL;
}

static int start_chain(Dwarf_Die *function, void *data)
{
	struct call_chain *chain = data;

	if (dwarf_haspc(function, chain->address) != 1)
		return DWARF_CB_OK;
	chain->functions[chain->count++] = *function;
	return DWARF_CB_ABORT;
}

/* dwarf_getscopes() would fail under LTO, where a function is inlined from another unit. */
static void find_chain(Dwarf_Die *unit, struct call_chain *chain)
{
	Dwarf_Die scope;

	dwarf_getfuncs(unit, start_chain, chain, 0);

	bool has_scope = chain->count && !dwarf_child(&chain->functions[0], &scope);

	while (has_scope && chain->count <= MAX_INLINED) {
		if (dwarf_haspc(&scope, chain->address) != 1) {
			has_scope = !dwarf_siblingof(&scope, &scope);
			continue;
		}
		if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
			chain->functions[chain->count++] = scope;
		has_scope = !dwarf_child(&scope, &scope);
	}
}

static const char *text_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static int number_of(Dwarf_Die *die, unsigned int name, Dwarf_Word *number)
{
	Dwarf_Attribute attribute;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), number) ? -ENOENT : 0;
}

/* The linkage name, which Rust has, is the one that kallsyms shows. */
static const char *name_of(Dwarf_Die *function)
{
	return text_of(function, DW_AT_linkage_name) ?: text_of(function, DW_AT_name) ?: "??";
}

/* libdw puts the compiler's working folder before a file only if the file lies directly in it. */
static bool lacks_folder(const char *file, const char *folder)
{
	size_t length = strlen(folder);

	return file[0] != '/' && (strncmp(file, folder, length) != 0 || file[length] != '/');
}

static void add_line(json_object *lines, Dwarf_Die *unit, const char *function, const char *file,
		     Dwarf_Word line)
{
	/* Line 0 marks code that belongs to no line. */
	if (!file || !line)
		return;

	const char *folder = text_of(unit, DW_AT_comp_dir);
	json_object *entry = json_object_new_object();

	json_set_text(entry, "function", function);
	if (folder && lacks_folder(file, folder))
		json_set_format(entry, "file", "%s/%s", folder, file);
	else
		json_set_text(entry, "file", file);
	json_set_number(entry, "line", line);
	json_object_array_add(lines, entry);
}

/* An inlined function holds the file and line at which its caller called it. */
static void add_caller(json_object *lines, Dwarf_Die *unit, Dwarf_Die *caller, Dwarf_Die *inlined)
{
	Dwarf_Files *files;
	Dwarf_Word file;
	Dwarf_Word line;

	if (!dwarf_getsrcfiles(unit, &files, NULL) && !number_of(inlined, DW_AT_call_file, &file) &&
	    !number_of(inlined, DW_AT_call_line, &line))
		add_line(lines, unit, name_of(caller), dwarf_filesrc(files, file, NULL, NULL),
			 line);
}

json_object *frame_lines(Dwfl_Module *module, const struct frame *frame)
{
	Dwarf_Addr call = 0;
	Dwarf_Addr bias;
	int line;

	if (find_call(module, frame, &call))
		return NULL;

	json_object *lines = json_object_new_array();
	Dwarf_Die *unit = find_unit(module, call, &bias);

	if (!lines || !unit)
		return lines;

	struct call_chain chain = { .address = call - bias };
	Dwarf_Line *row = dwarf_getsrc_die(unit, chain.address);

	find_chain(unit, &chain);
	/* Assembly has lines, but may have no functions. */
	if (row && !dwarf_lineno(row, &line))
		add_line(lines, unit,
			 chain.count ? name_of(&chain.functions[chain.count - 1]) : frame->symbol,
			 dwarf_linesrc(row, NULL, NULL), line);
	for (size_t depth = chain.count; depth > 1; depth--)
		add_caller(lines, unit, &chain.functions[depth - 2], &chain.functions[depth - 1]);
	return lines;
}
