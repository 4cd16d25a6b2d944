// SPDX-License-Identifier: GPL-2.0
#include "inspect/module_code.h"

#include <dwarf.h>
#include <fnmatch.h>
#include <gelf.h>
#include <string.h>

#include "base/json_list.h"
#include "base/util.h"
#include "inspect/debug_file.h"
#include "kernel/symbols.h"

#define MAX_NESTING 64

enum {
	X86_CALL = 0xe8,
	X86_JUMP = 0xe9,
	X86_BRANCH_BYTES = 5,
	ARM64_BRANCH_MASK = 0x7c000000, /* B and BL */
	ARM64_BRANCH = 0x14000000,
};

struct function {
	const char *name;
	size_t section;
	uint64_t start;
	uint64_t size;
};

struct functions {
	struct function *all; /* by section and address */
	size_t count;
};

static void add_under(json_object *lists, const char *symbol, const char *item, size_t length)
{
	auto_free char *function = strndup(symbol, strcspn(symbol, "."));

	if (!function || !lists)
		return;
	if (!json_object_object_get(lists, function))
		json_object_object_add(lists, function, json_object_new_array());
	json_object_array_add(json_object_object_get(lists, function),
			      json_object_new_string_len(item, (int)length));
}

static void add_call(struct module_code *code, const struct function *caller, const char *callee)
{
	if (caller && callee && *callee)
		add_under(code->callees, caller->name, callee, strcspn(callee, "."));
}

static int compare_places(const void *first, const void *second)
{
	const struct function *one = first;
	const struct function *other = second;

	if (one->section != other->section)
		return one->section < other->section ? -1 : 1;
	return (one->start > other->start) - (one->start < other->start);
}

static int compare_with_extent(const void *place, const void *member)
{
	const struct function *wanted = place;
	const struct function *function = member;

	return wanted->section == function->section &&
			       wanted->start - function->start < function->size ?
		       0 :
		       compare_places(place, member);
}

static const struct function *function_at(const struct functions *functions, size_t section,
					  uint64_t address)
{
	return bsearch(&(struct function){ .section = section, .start = address }, functions->all,
		       functions->count, sizeof(*functions->all), compare_with_extent);
}

static const char *symbol_at(Elf *elf, Elf_Scn *table, size_t index, GElf_Sym *symbol)
{
	GElf_Shdr header;

	if (!gelf_getshdr(table, &header) ||
	    !gelf_getsym(elf_getdata(table, NULL), (int)index, symbol))
		return NULL;
	return elf_strptr(elf, header.sh_link, symbol->st_name);
}

static void read_symbols(struct module_code *code, Elf *elf, Elf_Scn *table, size_t count,
			 struct functions *functions)
{
	functions->all = calloc(count + 1, sizeof(*functions->all));
	for (size_t i = 0; functions->all && i < count; i++) {
		GElf_Sym symbol;
		const char *name = symbol_at(elf, table, i, &symbol);

		if (!name || GELF_ST_TYPE(symbol.st_info) != STT_FUNC ||
		    symbol.st_shndx == SHN_UNDEF)
			continue;
		functions->all[functions->count++] =
			(struct function){ name, symbol.st_shndx, symbol.st_value, symbol.st_size };
		add_under(code->symbols, name, name, strlen(name));
	}
	if (functions->all)
		qsort(functions->all, functions->count, sizeof(*functions->all), compare_places);
}

static void read_relocated_calls(struct module_code *code, Elf *elf, Elf_Scn *section,
				 const GElf_Shdr *header, const struct functions *functions)
{
	GElf_Rela relocation;
	GElf_Sym symbol;

	for (int i = 0; gelf_getrela(elf_getdata(section, NULL), i, &relocation); i++)
		add_call(code, function_at(functions, header->sh_info, relocation.r_offset),
			 symbol_at(elf, elf_getscn(elf, header->sh_link),
				   GELF_R_SYM(relocation.r_info), &symbol));
}

/* Where a branch at this place would lead, or the place itself. */
static uint64_t branch_target(const Elf_Data *text, uint64_t at, bool is_x86)
{
	const unsigned char *bytes = (const unsigned char *)text->d_buf + at;
	int32_t word;

	if (at + (is_x86 ? X86_BRANCH_BYTES : sizeof(word)) > text->d_size)
		return at;
	memcpy(&word, bytes + is_x86, sizeof(word));
	if (is_x86)
		return *bytes == X86_CALL || *bytes == X86_JUMP ? at + X86_BRANCH_BYTES + word : at;
	return (word & ARM64_BRANCH_MASK) == ARM64_BRANCH ?
		       at + ((int32_t)((uint32_t)word << 6) >> 4) :
		       at;
}

/* A static function is called without a relocation. Stray bytes seldom lead just to its start. */
static void read_direct_calls(struct module_code *code, Elf *elf, const struct function *caller,
			      const struct functions *functions)
{
	const Elf_Data *text = elf_getdata(elf_getscn(elf, caller->section), NULL);
	GElf_Ehdr header;
	bool is_x86 = gelf_getehdr(elf, &header) && header.e_machine == EM_X86_64;

	for (uint64_t at = caller->start;
	     text && text->d_buf && at < text->d_size && at - caller->start < caller->size;
	     at += is_x86 ? 1 : sizeof(uint32_t)) {
		uint64_t target = branch_target(text, at, is_x86);
		const struct function *callee =
			target == at ? NULL : function_at(functions, caller->section, target);

		if (callee && callee != caller && callee->start == target)
			add_call(code, caller, callee->name);
	}
}

void module_code_read_elf(struct module_code *code, Elf *elf)
{
	struct functions functions = {};
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; !functions.all && (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_SYMTAB)
			continue;
		code->symbols = code->symbols ?: json_object_new_object();
		read_symbols(code, elf, section, header.sh_size / sizeof(Elf64_Sym), &functions);
	}
	if (!functions.all)
		return;
	code->callees = json_object_new_object();
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA)
			read_relocated_calls(code, elf, section, &header, &functions);
	for (size_t i = 0; i < functions.count; i++)
		read_direct_calls(code, elf, &functions.all[i], &functions);
	free(functions.all);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as scopes nest */
static void find_copies(struct module_code *code, Dwarf_Die *parent, const char *host, int depth)
{
	Dwarf_Die scope;

	for (int done = depth == MAX_NESTING || dwarf_child(parent, &scope); !done;
	     done = dwarf_siblingof(&scope, &scope)) {
		int tag = dwarf_tag(&scope);
		bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
		const char *name = is_function ? dwarf_diename(&scope) : NULL;

		/* gcc describes a function that it split and joined again as inlined into itself.
		 */
		if (tag == DW_TAG_inlined_subroutine && name && host && strcmp(name, host) != 0)
			json_object_object_add(code->inlined, name, json_text(host));
		if (is_function || tag == DW_TAG_lexical_block)
			find_copies(code, &scope, name ?: host, depth + 1);
	}
}

void module_code_read_dwarf(struct module_code *code, const char *path)
{
	auto_debug_file struct debug_file file = {};
	Dwarf_Addr bias;

	if (debug_file_read(&file, path, &(struct error){}))
		return;
	code->inlined = json_object_new_object();
	for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(file.module, unit, &bias));)
		find_copies(code, unit, NULL, 0);
}

void module_code_read_loaded(struct module_code *code, const char *module)
{
	auto_symbols struct symbols symbols = {};
	char name[256];

	if (symbols_open(&symbols))
		return;
	for (const struct symbol *symbol; (symbol = symbols_next_function(&symbols));) {
		if (strcmp(symbol->module, module) != 0)
			continue;
		code->symbols = code->symbols ?: json_object_new_object();
		snprintf(name, sizeof(name), "%s%s%s", symbol->function, *symbol->suffix ? "." : "",
			 symbol->suffix);
		add_under(code->symbols, name, name, strlen(name));
	}
}

void module_code_free(struct module_code *code)
{
	json_object_put(code->symbols);
	json_object_put(code->callees);
	json_object_put(code->inlined);
}

bool module_code_has_symbol(const struct module_code *code, const char *function)
{
	json_object *symbols = json_at(code->symbols, function);

	for (size_t i = 0; i < json_length(symbols); i++)
		if (!strcmp(json_text_in(symbols, i), function))
			return true;
	return false;
}

/* A function's cold part is only ever reached from that function. */
const char *module_code_clone(const struct module_code *code, const char *function)
{
	json_object *symbols = json_at(code->symbols, function);

	for (size_t i = 0; i < json_length(symbols); i++)
		if (strchr(json_text_in(symbols, i), '.') &&
		    !strstr(json_text_in(symbols, i), ".cold"))
			return json_text_in(symbols, i);
	return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
bool module_code_calls(const struct module_code *code, const char *function,
		       const char *const *patterns, int depth)
{
	json_object *callees = depth ? json_at(code->callees, function) : NULL;

	for (size_t i = 0; i < json_length(callees); i++) {
		for (const char *const *pattern = patterns; *pattern; pattern++)
			if (!fnmatch(*pattern, json_text_in(callees, i), 0))
				return true;
		if (module_code_calls(code, json_text_in(callees, i), patterns, depth - 1))
			return true;
	}
	return false;
}
