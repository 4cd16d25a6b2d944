// SPDX-License-Identifier: GPL-2.0
#include "profile/rule.h"

#include <string.h>

#include "base/json_keys.h"
#include "base/names.h"
#include "base/text.h"
#include "base/util.h"
#include "profile/expression.h"

#define COMMON_KEYS "prototype optional guess event at if"

static const char *const moment_names[DMG_MOMENT_COUNT] = { "entry", "exit" };
static const char *const element_names[DMG_ELEMENT_COUNT] = { "page", "pfn", "address" };

/* The other values of an entry are compiled straight from its JSON. */
struct choices {
	int event;
	int moment; /* -1 for the event's default */
	int element;
};

static int read_expression(const struct json_key *key __maybe_unused, json_object *value,
			   void *field __maybe_unused, struct error *error)
{
	if (!json_string_of(value) && !json_object_is_type(value, json_type_int))
		return json_wrong_type(value, "an expression in a string", error);
	return 0;
}

static const struct key_type key_expression = { .read = read_expression };

#define CHOICE(member, names) &key_choice, KEY_FIELD(struct choices, member), KEY_CHOICES(names)

static const struct json_key entry_keys[] = {
	{ "prototype", &key_string, .required = true },
	{ "optional", .type = &key_flag },
	{ "guess", .type = &key_string },
	{ "event", CHOICE(event, rule_event_names), .required = true },
	{ "at", CHOICE(moment, moment_names) },
	{ "if", .type = &key_expression },
	{ "space", .type = &key_expression },
	{ "address", .type = &key_expression },
	{ "count", .type = &key_expression },
	{ "pages", .type = &key_object },
	{ "ok", .type = &key_expression },
	{ "mapped", .type = &key_expression },
	{ "refusal", .type = &key_number },
	{ "hole", .type = &key_expression },
	{ "hole_if", .type = &key_expression },
	{ "to", .type = &key_expression },
	{},
};

/* The layouts come first, in the order of enum dmg_page_layout. */
static const struct json_key pages_keys[] = {
	{ "run", .type = &key_string },		{ "repeated", .type = &key_string },
	{ "compound", .type = &key_string },	{ "array", .type = &key_string },
	{ "scatterlist", .type = &key_string }, { "skip", .type = &key_expression },
	{ "field", .type = &key_string },	{ "element", CHOICE(element, element_names) },
	{ "mask", .type = &key_string },	{},
};

static const struct event {
	const char *required;
	const char *optional;
	enum dmg_moment moment;
	bool moment_is_fixed;
} events[DMG_RULE_EVENT_COUNT] = {
	[DMG_RULE_ALLOC] = { "pages", "count", DMG_AT_EXIT, false },
	[DMG_RULE_FREE] = { "pages", "count refusal hole hole_if", DMG_AT_ENTRY, true },
	[DMG_RULE_MAP] = { "space address pages", "count ok mapped refusal", DMG_AT_ENTRY, true },
	[DMG_RULE_UNMAP] = { "space address", "count", DMG_AT_EXIT, false },
	[DMG_RULE_END] = { "space", "", DMG_AT_ENTRY, false },
	[DMG_RULE_CLOSING] = { "space", "", DMG_AT_ENTRY, false },
	[DMG_RULE_MOVE] = { "pages to", "", DMG_AT_EXIT, false },
};

struct compiler {
	json_object *entry;
	struct scope scope;
	struct dmg_rule *rule;
	struct code *code;
	const struct btf *btf;
	struct error *error;
};

static int check_keys_of_event(json_object *entry, enum dmg_rule_event event, struct error *error)
{
	for (const struct json_key *key = entry_keys; key->path; key++)
		if (json_at(entry, key->path) && !text_has_word(COMMON_KEYS, " ", key->path) &&
		    !text_has_word(events[event].required, " ", key->path) &&
		    !text_has_word(events[event].optional, " ", key->path))
			return error_set(error, "\"%s\" has no meaning for the event %s", key->path,
					 rule_event_names[event]);
	for (const struct json_key *key = entry_keys; key->path; key++)
		if (text_has_word(events[event].required, " ", key->path) &&
		    json_key_require(entry, key->path, error))
			return -EINVAL;
	return 0;
}

int rule_read(json_object *entry, struct prototype *prototype, struct error *error)
{
	struct choices choices = {};

	if (json_keys_read(entry_keys, entry, &choices, error))
		return -EINVAL;
	if (prototype_parse(json_text_at(entry, "prototype"), prototype, error))
		return error_set(error, "\"prototype\": %s", error->text);
	return check_keys_of_event(entry, choices.event, error);
}

static int evaluate(struct compiler *compiler, const char *path, const char *otherwise,
		    struct value *value)
{
	const char *text = json_object_get_string(json_at(compiler->entry, path)) ?: otherwise;

	if (expression_compile(&compiler->scope, text, value))
		return error_set(compiler->error, "\"%s\": %s", path, compiler->error->text);
	return 0;
}

/* A key that is absent, and has no default, leaves the variable alone. */
static int assign(struct compiler *compiler, enum dmg_variable variable, const char *path,
		  const char *otherwise)
{
	struct value value = {};
	bool is_quantity = variable == DMG_VAR_COUNT || variable == DMG_VAR_MAPPED;

	if (!otherwise && !json_at(compiler->entry, path))
		return 0;

	int err = evaluate(compiler, path, otherwise, &value);

	if (!err && is_quantity && compiler->btf && value.kind == VALUE_POINTER)
		return error_set(compiler->error, "\"%s\" is a pointer", path);
	code_set(compiler->code, variable);
	return err;
}

/* The value is one element, already loaded. */
static int check_element(const struct compiler *compiler, const struct value *value)
{
	bool is_page = compiler->rule->form.element == DMG_ELEMENT_PAGE;

	if (!compiler->btf)
		return 0;
	if (!is_page && value->kind != VALUE_NUMBER)
		return error_set(compiler->error, "a pfn or an address must be a number");
	if (is_page && (value->kind != VALUE_POINTER ||
			!type_is_struct(compiler->btf, value->member.type, "page")))
		return error_set(
			compiler->error,
			"a page must be a struct page *, unless \"element\" says what it is");
	return 0;
}

/* Follows the types from an array to its element. The code emitted on the way is discarded. */
static int measure_array(struct compiler *compiler, struct value value)
{
	struct dmg_page_form *form = &compiler->rule->form;
	struct dmg_rule unused;
	struct emitter emitter = { compiler->btf, { .rule = &unused }, compiler->error };
	auto_free char *path = strdup(json_text_at(compiler->entry, "pages.field"));
	int err = path ? value_dereference(&emitter, &value) : -ENOMEM;

	if (err || !compiler->btf)
		return err;
	form->stride = type_size(compiler->btf, value.member.type);
	form->indirect = *path && btf_is_ptr(plain_type(compiler->btf, value.member.type));
	if (form->indirect)
		err = value_dereference(&emitter, &value);
	for (char *rest = *path ? path : NULL; !err && rest;)
		err = value_member(&emitter, &value, strsep(&rest, "."));
	if (!err && (!form->stride || value.member.bits ||
		     btf_is_array(plain_type(compiler->btf, value.member.type))))
		return error_set(compiler->error,
				 "the items must be of known size, and hold one page");
	form->offset = value.member.bit_offset / 8;
	form->bytes = type_size(compiler->btf, value.member.type);
	err = err ?: value_load(&emitter, &value);
	return err ?: check_element(compiler, &value);
}

static int read_form(json_object *pages, struct dmg_page_form *form, struct error *error)
{
	struct choices choices = { .element = DMG_ELEMENT_PAGE };
	int layouts = 0;
	char *end = NULL;

	if (json_keys_read(pages_keys, pages, &choices, error))
		return -EINVAL;
	*form = (struct dmg_page_form){ .element = choices.element, .mask = ~0ULL };
	for (int layout = 0; layout < DMG_PAGE_LAYOUT_COUNT; layout++) {
		if (json_at(pages, pages_keys[layout].path)) {
			form->layout = layout;
			layouts++;
		}
	}
	if (layouts != 1)
		return error_set(error,
				 "it needs one of run, repeated, compound, array and scatterlist");
	if (json_at(pages, "field") && form->layout != DMG_PAGES_ARRAY)
		return error_set(error, "only an array has a \"field\"");
	if (form->layout == DMG_PAGES_SCATTERLIST ? form->element || json_at(pages, "mask") :
						    !!json_at(pages, "skip"))
		return error_set(error,
				 "only a scatterlist has \"skip\", and it has no element or mask");
	errno = 0;
	if (json_at(pages, "mask"))
		form->mask = strtoull(json_text_at(pages, "mask"), &end, 0);
	if (errno || !form->mask || (end && *end))
		return error_set(error, "\"mask\" must be a number of 64 bits, and not 0");
	return 0;
}

static int check_pages(struct compiler *compiler, const struct value *value)
{
	enum dmg_page_layout layout = compiler->rule->form.layout;

	if (layout == DMG_PAGES_ARRAY)
		return measure_array(compiler, *value);
	if (layout != DMG_PAGES_SCATTERLIST)
		return check_element(compiler, value);
	if (compiler->btf && (value->kind != VALUE_POINTER ||
			      !type_is_struct(compiler->btf, value->member.type, "scatterlist")))
		return error_set(compiler->error, "it is no struct scatterlist *");
	return 0;
}

static int compile_pages(struct compiler *compiler)
{
	struct dmg_page_form *form = &compiler->rule->form;
	json_object *pages = json_at(compiler->entry, "pages");
	struct value value;
	char path[32];

	if (!pages)
		return 0;
	if (read_form(pages, form, compiler->error))
		return error_set(compiler->error, "\"pages\": %s", compiler->error->text);
	if (form->layout == DMG_PAGES_COMPOUND && json_at(compiler->entry, "count"))
		return error_set(compiler->error, "a compound page takes no \"count\"");
	snprintf(path, sizeof(path), "pages.%s", pages_keys[form->layout].path);
	if (evaluate(compiler, path, NULL, &value))
		return -EINVAL;
	if (check_pages(compiler, &value))
		return error_set(compiler->error, "\"%s\": %s", path, compiler->error->text);
	code_set(compiler->code, DMG_VAR_PAGES);
	return assign(compiler, DMG_VAR_SKIP, "pages.skip", NULL);
}

static int compile_move(struct compiler *compiler)
{
	struct value value;

	if (compiler->rule->form.layout != DMG_PAGES_RUN)
		return error_set(compiler->error, "a move takes its page as a \"run\"");

	int err = evaluate(compiler, "to", NULL, &value) ?: check_element(compiler, &value);

	code_set(compiler->code, DMG_VAR_TO);
	return err;
}

static int compile_hole(struct compiler *compiler)
{
	const struct dmg_page_form *form = &compiler->rule->form;

	if (!json_at(compiler->entry, "hole"))
		return json_at(compiler->entry, "hole_if") ?
			       error_set(compiler->error, "\"hole_if\" needs \"hole\"") :
			       0;
	if (form->layout != DMG_PAGES_ARRAY || (compiler->btf && form->bytes != sizeof(__u64)))
		return error_set(compiler->error, "\"hole\" needs an array of elements of 8 bytes");
	return assign(compiler, DMG_VAR_HOLE, "hole", NULL) ?:
		       assign(compiler, DMG_VAR_HOLE_FITS, "hole_if", "1");
}

static bool returns_nothing(const struct compiler *compiler)
{
	return !compiler->btf ||
	       btf_is_void(plain_type(compiler->btf, compiler->scope.signature->type));
}

static bool returns_an_errno(const struct compiler *compiler)
{
	return compiler->btf && type_is_signed(compiler->btf, compiler->scope.signature->type);
}

static int compile_outcome(struct compiler *compiler)
{
	bool has_ok = json_at(compiler->entry, "ok");
	bool has_mapped = json_at(compiler->entry, "mapped");
	struct value value;

	if (!has_ok && !has_mapped && returns_nothing(compiler))
		return 0;
	if (has_ok == has_mapped && (has_ok || !returns_an_errno(compiler)))
		return error_set(compiler->error, "it needs either \"ok\" or \"mapped\"");
	if (!has_mapped && compiler->rule->form.layout == DMG_PAGES_COMPOUND)
		return error_set(compiler->error, "the map of a compound page needs \"mapped\"");
	compiler->rule->returns = true;
	compiler->code->moment = DMG_AT_EXIT;
	if (has_mapped)
		return assign(compiler, DMG_VAR_MAPPED, "mapped", NULL);

	int err = evaluate(compiler, "ok", "ret == 0", &value);

	code_apply(compiler->code, DMG_OP_UNEQUAL, 0);
	code_get(compiler->code, DMG_VAR_COUNT);
	code_operation(compiler->code, DMG_OP_MULTIPLY);
	code_set(compiler->code, DMG_VAR_MAPPED);
	return err;
}

static int choose_refusal(const struct compiler *compiler, long *refusal)
{
	*refusal = json_at(compiler->entry, "refusal") ?
			   json_number_at(compiler->entry, "refusal") :
			   -EFAULT;
	if (json_at(compiler->entry, "refusal") || returns_nothing(compiler) ||
	    returns_an_errno(compiler))
		return 0;
	return error_set(compiler->error,
			 "it needs a \"refusal\", since it returns no signed number");
}

static int choose_moment(struct compiler *compiler, int moment)
{
	const struct event *event = &events[compiler->rule->event];

	if (moment < 0)
		moment = event->moment;
	if (event->moment_is_fixed && moment != (int)event->moment)
		return error_set(compiler->error, "a free or a map is always at entry");
	compiler->code->moment = moment;
	compiler->rule->moment = moment;
	compiler->rule->returns = moment == DMG_AT_EXIT;
	return 0;
}

int rule_compile(json_object *entry, const struct prototype *prototype, const struct btf *btf,
		 __u32 function, struct rule *rule, struct error *error)
{
	struct choices choices = { .moment = -1 };

	if (json_keys_read(entry_keys, entry, &choices, error))
		return -EINVAL;

	enum dmg_rule_event event = choices.event;
	struct compiler compiler = {
		.entry = entry,
		.scope = { .emitter = { btf, { .rule = &rule->compiled }, error },
			   .prototype = prototype },
		.rule = &rule->compiled,
		.code = &compiler.scope.emitter.code,
		.btf = btf,
		.error = error,
	};

	if (btf)
		compiler.scope.signature = plain_type(btf, btf__type_by_id(btf, function)->type);
	*rule = (struct rule){ .compiled.event = event };
	memcpy(rule->function, prototype->name, sizeof(rule->function));

	int err = choose_moment(&compiler, choices.moment);

	err = err ?: assign(&compiler, DMG_VAR_APPLIES, "if", NULL);
	err = err ?: assign(&compiler, DMG_VAR_SPACE, "space", NULL);
	err = err ?: assign(&compiler, DMG_VAR_ADDRESS, "address", NULL);
	err = err ?: assign(&compiler, DMG_VAR_COUNT, "count", "1");
	err = err ?: compile_pages(&compiler);
	if (event == DMG_RULE_MOVE)
		err = err ?: compile_move(&compiler);
	if (event == DMG_RULE_FREE)
		err = err ?: compile_hole(&compiler);
	if (event == DMG_RULE_MAP)
		err = err ?: compile_outcome(&compiler);
	if (rule_can_be_refused(rule))
		err = err ?: choose_refusal(&compiler, &rule->refusal);
	if (!err && compiler.code->too_long)
		return error_set(error, "its expressions take more than %d steps", DMG_RULE_STEPS);
	return err;
}
