// SPDX-License-Identifier: GPL-2.0
#include "profile/expression.h"

#include <ctype.h>
#include <string.h>

#include "base/util.h"

#define MAX_NESTING 16

/* Precedence is as in C. Of two operators with the same prefix, the longer comes first. */
static const struct binary {
	const char *token;
	int precedence;
	enum dmg_operation operation;
} binaries[] = {
	{ "||", 1, DMG_OP_EITHER },	{ "&&", 2, DMG_OP_BOTH },
	{ "|", 3, DMG_OP_OR },		{ "&", 4, DMG_OP_AND },
	{ "==", 5, DMG_OP_EQUAL },	{ "!=", 5, DMG_OP_UNEQUAL },
	{ "<<", 7, DMG_OP_SHIFT_LEFT }, { ">>", 7, DMG_OP_SHIFT_RIGHT },
	{ "<=", 6, DMG_OP_AT_MOST },	{ ">=", 6, DMG_OP_AT_LEAST },
	{ "<", 6, DMG_OP_LESS },	{ ">", 6, DMG_OP_MORE },
	{ "+", 8, DMG_OP_ADD },		{ "-", 8, DMG_OP_SUBTRACT },
	{ "*", 9, DMG_OP_MULTIPLY },	{ "/", 9, DMG_OP_DIVIDE },
};

struct parser {
	struct scope *scope;
	struct emitter *emitter;
	const char *at;
	int nesting;
};

static bool peek(struct parser *parser, const char *token)
{
	while (isspace((unsigned char)*parser->at))
		parser->at++;
	return !strncmp(parser->at, token, strlen(token));
}

static bool consume(struct parser *parser, const char *token)
{
	bool is_word = identifier_length(token);

	if (!peek(parser, token) || (is_word && identifier_length(parser->at) != strlen(token)))
		return false;
	parser->at += strlen(token);
	return true;
}

static int expected(struct parser *parser, const char *what)
{
	if (!*parser->at)
		return error_set(parser->emitter->error, "%s is missing at the end", what);
	return error_set(parser->emitter->error, "%s is missing at \"%.20s\"", what, parser->at);
}

static int expect(struct parser *parser, const char *token)
{
	return consume(parser, token) ? 0 : expected(parser, token);
}

static int take_name(struct parser *parser, char name[IDENTIFIER_TEXT])
{
	peek(parser, "");

	size_t length = identifier_length(parser->at);

	snprintf(name, IDENTIFIER_TEXT, "%.*s", (int)length, parser->at);
	parser->at += length;
	return length ? 0 : expected(parser, "a name or a number");
}

static int compile_number(struct parser *parser, const char *text)
{
	char *end;

	errno = 0;
	code_number(&parser->emitter->code, strtoull(text, &end, 0));
	if (errno || end[strspn(end, "uUlL")])
		return error_set(parser->emitter->error, "\"%s\" is no number of 64 bits", text);
	return 0;
}

static int compile_name(struct parser *parser, const char *name, struct value *value)
{
	const struct prototype *prototype = parser->scope->prototype;
	const struct btf_type *signature = parser->scope->signature;
	struct emitter *emitter = parser->emitter;

	*value = (struct value){ .kind = VALUE_NUMBER };
	if (isdigit((unsigned char)*name))
		return compile_number(parser, name);
	for (unsigned int i = 0; i < prototype->count; i++) {
		if (strcmp(name, prototype->parameters[i]) != 0)
			continue;
		if (i >= DMG_RULE_ARGUMENTS)
			return error_set(emitter->error, "only the first %d parameters can be read",
					 DMG_RULE_ARGUMENTS);
		*value = value_of_variable(emitter, (int)i,
					   signature ? btf_params(signature)[i].type : 0);
		return 0;
	}
	if (!strcmp(name, "PAGE_SIZE"))
		code_number(&emitter->code, getpagesize());
	else if (!strcmp(name, "PAGE_SHIFT"))
		code_number(&emitter->code, __builtin_ctz(getpagesize()));
	else if (strcmp(name, "ret") != 0)
		return error_set(emitter->error, "\"%s\" is no parameter", name);
	else if (emitter->code.moment == DMG_AT_ENTRY)
		return error_set(emitter->error, "\"ret\" is not known at entry");
	else
		*value =
			value_of_variable(emitter, DMG_VAR_RESULT, signature ? signature->type : 0);
	return 0;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_NESTING bounds it */
static int compile_binary(struct parser *parser, int min_precedence, struct value *value);

static int compile_loaded(struct parser *parser, int min_precedence, struct value *value)
{
	return compile_binary(parser, min_precedence, value) ?: value_load(parser->emitter, value);
}

static int compile_before(struct parser *parser, struct value *value)
{
	struct scope *scope = parser->scope;
	struct code *code = &parser->emitter->code;
	int err = expect(parser, "(");
	const char *text = parser->at;

	if (err || code->moment == DMG_AT_ENTRY)
		return err ?: error_set(parser->emitter->error, "before() is of use only at exit");
	if (!scope->before_text) {
		code->moment = DMG_AT_ENTRY;
		err = compile_loaded(parser, 0, &scope->before) ?: expect(parser, ")");
		code_set(code, DMG_VAR_BEFORE);
		code->moment = DMG_AT_EXIT;
		scope->before_text = text;
		scope->before_length = parser->at - text;
	} else if (!strncmp(text, scope->before_text, scope->before_length)) {
		parser->at += scope->before_length;
	} else {
		return error_set(parser->emitter->error, "before() can keep only one expression");
	}
	code_get(code, DMG_VAR_BEFORE);
	*value = scope->before;
	return err;
}

static int compile_index(struct parser *parser, struct value *value)
{
	struct emitter *emitter = parser->emitter;
	struct value index;
	int err = value_load(emitter, value);

	err = err ?: compile_loaded(parser, 0, &index);
	err = err ?: expect(parser, "]");
	err = err ?: value_combine(emitter, value, DMG_OP_ADD, &index);
	return err ?: value_dereference(emitter, value);
}

static int compile_suffixes(struct parser *parser, struct value *value)
{
	char name[IDENTIFIER_TEXT];
	int err = 0;

	while (!err) {
		if (consume(parser, "[")) {
			err = compile_index(parser, value);
			continue;
		}
		if (consume(parser, "->"))
			err = value_dereference(parser->emitter, value);
		else if (!consume(parser, "."))
			break;
		err = err ?: take_name(parser, name);
		err = err ?: value_member(parser->emitter, value, name);
	}
	return err;
}

static int compile_unary(struct parser *parser, struct value *value);

static int compile_cast(struct parser *parser, struct value *value)
{
	char name[IDENTIFIER_TEXT];
	int err = take_name(parser, name);

	err = err ?: expect(parser, "*");
	err = err ?: expect(parser, ")");
	err = err ?: compile_unary(parser, value);
	return err ?: value_cast(parser->emitter, value, name);
}

/* Each is a binary operation with a number on the left: 0 - x, -1 - x and 0 == x. */
static int compile_prefix(struct parser *parser, int64_t left, enum dmg_operation operation,
			  struct value *value)
{
	code_number(&parser->emitter->code, left);

	int err = compile_unary(parser, value) ?: value_load(parser->emitter, value);

	code_operation(&parser->emitter->code, operation);
	*value = (struct value){ .kind = VALUE_NUMBER };
	return err;
}

static int compile_operand(struct parser *parser, struct value *value)
{
	char name[IDENTIFIER_TEXT];
	int err;

	if (consume(parser, "*"))
		return compile_unary(parser, value) ?: value_dereference(parser->emitter, value);
	if (consume(parser, "&"))
		return compile_unary(parser, value) ?: value_address(parser->emitter, value);
	if (consume(parser, "-"))
		return compile_prefix(parser, 0, DMG_OP_SUBTRACT, value);
	if (consume(parser, "~"))
		return compile_prefix(parser, -1, DMG_OP_SUBTRACT, value);
	if (consume(parser, "!"))
		return compile_prefix(parser, 0, DMG_OP_EQUAL, value);
	if (consume(parser, "before"))
		err = compile_before(parser, value);
	else if (!consume(parser, "("))
		err = take_name(parser, name) ?: compile_name(parser, name, value);
	else if (consume(parser, "struct"))
		return compile_cast(parser, value);
	else
		err = compile_binary(parser, 0, value) ?: expect(parser, ")");
	return err ?: compile_suffixes(parser, value);
}

static int compile_unary(struct parser *parser, struct value *value)
{
	*value = (struct value){};
	if (++parser->nesting > MAX_NESTING)
		return error_set(parser->emitter->error, "nested more than %d levels deep",
				 MAX_NESTING);

	int err = compile_operand(parser, value);

	parser->nesting--;
	return err;
}

static const struct binary *next_binary(struct parser *parser)
{
	for (size_t i = 0; i < ARRAY_SIZE(binaries); i++)
		if (peek(parser, binaries[i].token))
			return &binaries[i];
	return NULL;
}

static int compile_binary(struct parser *parser, int min_precedence, struct value *value)
{
	const struct binary *binary;
	int err = compile_unary(parser, value);

	while (!err && (binary = next_binary(parser)) && binary->precedence >= min_precedence) {
		struct value right;

		consume(parser, binary->token);
		err = value_load(parser->emitter, value);
		err = err ?: compile_loaded(parser, binary->precedence + 1, &right);
		err = err ?: value_combine(parser->emitter, value, binary->operation, &right);
	}
	return err;
}
/* NOLINTEND(misc-no-recursion) */

int expression_compile(struct scope *scope, const char *text, struct value *value)
{
	struct parser parser = { scope, &scope->emitter, text, 0 };
	int err = check_ascii(text, scope->emitter.error) ?: compile_loaded(&parser, 0, value);

	if (!err && *parser.at)
		return expected(&parser, "an operator");
	if (!err && scope->emitter.code.too_deep)
		return error_set(scope->emitter.error, "more than %d values are pending at once",
				 DMG_RULE_STACK);
	return err;
}
