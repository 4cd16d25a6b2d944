// SPDX-License-Identifier: GPL-2.0
#include "profile/prototype.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

#define IGNORED_WORDS "const volatile restrict static extern noinline __user __iomem __must_check"

/* In the order in which the canonical form has them. */
static const char *const integer_words[] = { "unsigned", "char", "short", "long", "int", "signed" };

struct reading {
	struct prototype *prototype;
	char last_word[IDENTIFIER_TEXT];
	unsigned int words; /* of the declaration so far */
	unsigned int integer[ARRAY_SIZE(integer_words)];
	bool in_integer;
	bool opened;
	bool closed;
};

size_t identifier_length(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '_')
		length++;
	return length;
}

static void append(struct prototype *prototype, const char *token)
{
	size_t length = strlen(prototype->canonical);

	snprintf(prototype->canonical + length, sizeof(prototype->canonical) - length, "%s ",
		 token);
}

/* "long unsigned int" is "unsigned long": int and signed add nothing to the other words. */
static void end_integer(struct reading *reading)
{
	if (!reading->in_integer)
		return;
	for (size_t word = 0; strcmp(integer_words[word], "int") != 0; word++)
		for (unsigned int i = 0; i < reading->integer[word]; i++)
			append(reading->prototype, integer_words[word]);
	append(reading->prototype, "int");
	memset(reading->integer, 0, sizeof(reading->integer));
	reading->in_integer = false;
}

static void read_word(struct reading *reading, const char *word)
{
	if (text_has_word(IGNORED_WORDS, " ", word))
		return;
	reading->words++;
	reading->last_word[0] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(integer_words); i++) {
		if (!strcmp(word, integer_words[i])) {
			reading->integer[i]++;
			reading->in_integer = true;
			return;
		}
	}
	end_integer(reading);
	append(reading->prototype, word);
	snprintf(reading->last_word, sizeof(reading->last_word), "%s", word);
}

/* A declaration ends at a parenthesis or a comma. */
static int end_declaration(struct reading *reading, char mark, struct error *error)
{
	struct prototype *prototype = reading->prototype;
	bool is_void = mark == ')' && !prototype->count && reading->words == 1 &&
		       !strcmp(reading->last_word, "void");

	if (reading->opened == (mark == '('))
		return error_set(error, "unexpected \"%c\"", mark);
	if (!is_void && (reading->words < 2 || !reading->last_word[0]))
		return error_set(error, "a type and a name must come before \"%c\"", mark);
	if (prototype->count == PROTOTYPE_PARAMETERS)
		return error_set(error, "more than %d parameters", PROTOTYPE_PARAMETERS);
	if (!is_void)
		memcpy(mark == '(' ? prototype->name : prototype->parameters[prototype->count++],
		       reading->last_word, IDENTIFIER_TEXT);
	reading->opened = true;
	reading->closed = mark == ')';
	reading->words = 0;
	return 0;
}

static int read_mark(struct reading *reading, char mark, struct error *error)
{
	if (!strchr("*(,)", mark))
		return error_set(error, "unexpected \"%c\"", mark);
	end_integer(reading);
	append(reading->prototype, (char[]){ mark, '\0' });
	if (mark != '*')
		return end_declaration(reading, mark, error);
	reading->last_word[0] = '\0';
	return 0;
}

int prototype_parse(const char *text, struct prototype *prototype, struct error *error)
{
	struct reading reading = { .prototype = prototype };
	int err = 0;

	*prototype = (struct prototype){};
	if (strlen(text) >= PROTOTYPE_TEXT)
		return error_set(error, "longer than %d bytes", PROTOTYPE_TEXT - 1);
	for (size_t length; !err && *text; text += length ?: 1) {
		char word[IDENTIFIER_TEXT];

		length = identifier_length(text);
		if (isspace((unsigned char)*text) || (reading.closed && *text == ';'))
			continue;
		if (reading.closed)
			return error_set(error, "text after the parameters");
		if (snprintf(word, sizeof(word), "%.*s", (int)length, text) >= IDENTIFIER_TEXT)
			return error_set(error, "a name is longer than %d bytes",
					 IDENTIFIER_TEXT - 1);
		if (length)
			read_word(&reading, word);
		else
			err = read_mark(&reading, *text, error);
	}
	return err ?: reading.closed ? 0 : error_set(error, "it has no whole list of parameters");
}

static void print_function(FILE *stream, const struct btf *btf, const struct btf_type *function)
{
	const struct btf_type *signature = plain_type(btf, function->type);

	type_print(stream, btf, signature->type);
	fprintf(stream, "%s(%s", type_name(btf, function), btf_vlen(signature) ? "" : "void");
	for (int i = 0; i < btf_vlen(signature); i++) {
		const struct btf_param *parameter = &btf_params(signature)[i];

		fputs(i ? ", " : "", stream);
		type_print(stream, btf, parameter->type);
		fputs(btf__name_by_offset(btf, parameter->name_off) ?: "", stream);
	}
	fputc(')', stream);
}

/* Anything wider takes two registers or none, and moves the arguments after it. */
static bool fits_a_register(const struct btf *btf, __u32 type)
{
	return type_size(btf, type) <= sizeof(__u64) && !btf_is_float(plain_type(btf, type));
}

int prototype_check(const struct prototype *prototype, const struct btf *btf, __u32 function,
		    struct error *error)
{
	const struct btf_type *signature = plain_type(btf, btf__type_by_id(btf, function)->type);
	char text[PROTOTYPE_TEXT] = "";
	struct prototype real;
	FILE *stream = btf_is_func_proto(signature) ? fmemopen(text, sizeof(text) - 1, "w") : NULL;

	if (!stream)
		return error_set(error, "its prototype cannot be read");
	print_function(stream, btf, btf__type_by_id(btf, function));
	fclose(stream);
	if (prototype_parse(text, &real, error) ||
	    strcmp(real.canonical, prototype->canonical) != 0)
		return error_set(error, "the prototype differs: BTF has %s", text);

	bool fits = fits_a_register(btf, signature->type);

	for (int i = 0; i < btf_vlen(signature); i++)
		fits &= fits_a_register(btf, btf_params(signature)[i].type);
	return fits ? 0 :
		      error_set(error, "it takes or returns a value that is wider than a register");
}
