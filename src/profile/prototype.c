// SPDX-License-Identifier: GPL-2.0
#include "profile/prototype.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

#define IGNORED_WORDS                                                                                  \
	"const volatile restrict static extern inline noinline noinline_for_stack notrace asmlinkage " \
	"__user __iomem __rcu __must_check __cold __used __visible __weak __sched __noclone "          \
	"__maybe_unused __always_unused __always_inline __malloc __pure"

/* These have arguments in parentheses, and may follow the parameters. */
#define ATTRIBUTES \
	"__attribute__ __attribute __must_hold __acquires __releases __section __aligned __alloc_size"

/* In the order in which the canonical form has them. */
static const char *const integer_words[] = { "unsigned", "char", "short", "long", "int", "signed" };

struct parser {
	struct prototype *prototype;
	char last_word[IDENTIFIER_TEXT];
	unsigned int words; /* of the declaration so far */
	unsigned int integer[ARRAY_SIZE(integer_words)];
	bool in_integer;
	bool opened;
	bool closed;
};

int check_ascii(const char *text, struct error *error)
{
	while (*text && isascii(*text))
		text++;
	if (*text)
		return error_set(
			error, "a character outside ASCII, such as a no-break space, at \"%.20s\"",
			text);
	return 0;
}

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
static void end_integer(struct parser *parser)
{
	if (!parser->in_integer)
		return;
	for (size_t word = 0; strcmp(integer_words[word], "int") != 0; word++)
		for (unsigned int i = 0; i < parser->integer[word]; i++)
			append(parser->prototype, integer_words[word]);
	append(parser->prototype, "int");
	memset(parser->integer, 0, sizeof(parser->integer));
	parser->in_integer = false;
}

static void read_word(struct parser *parser, const char *word)
{
	parser->words++;
	parser->last_word[0] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(integer_words); i++) {
		if (!strcmp(word, integer_words[i])) {
			parser->integer[i]++;
			parser->in_integer = true;
			return;
		}
	}
	end_integer(parser);
	append(parser->prototype, word);
	snprintf(parser->last_word, sizeof(parser->last_word), "%s", word);
}

/* A declaration ends at a parenthesis or a comma. */
static int end_declaration(struct parser *parser, char punctuator, struct error *error)
{
	struct prototype *prototype = parser->prototype;
	bool is_void = punctuator == ')' && !prototype->count && parser->words == 1 &&
		       !strcmp(parser->last_word, "void");

	if (parser->opened == (punctuator == '('))
		return error_set(error, "unexpected \"%c\"", punctuator);
	if (!is_void && (parser->words < 2 || !parser->last_word[0]))
		return error_set(error, "a type and a name must come before \"%c\"", punctuator);
	if (prototype->count == PROTOTYPE_PARAMETERS)
		return error_set(error, "more than %d parameters", PROTOTYPE_PARAMETERS);
	if (!is_void)
		memcpy(punctuator == '(' ? prototype->name :
					   prototype->parameters[prototype->count++],
		       parser->last_word, IDENTIFIER_TEXT);
	parser->opened = true;
	parser->closed = punctuator == ')';
	parser->words = 0;
	return 0;
}

static int read_punctuator(struct parser *parser, char punctuator, struct error *error)
{
	if (!strchr("*(,)", punctuator))
		return error_set(error, "unexpected \"%c\"", punctuator);
	end_integer(parser);
	append(parser->prototype, (char[]){ punctuator, '\0' });
	if (punctuator != '*')
		return end_declaration(parser, punctuator, error);
	parser->last_word[0] = '\0';
	return 0;
}

/* The length of the attribute with which the text starts, or 0. */
static size_t attribute_length(const char *text)
{
	char word[IDENTIFIER_TEXT];
	size_t length = identifier_length(text);
	int depth = 0;

	snprintf(word, sizeof(word), "%.*s", (int)length, text);
	if (!length || !text_has_word(ATTRIBUTES, " ", word))
		return length && text_has_word(IGNORED_WORDS, " ", word) ? length : 0;
	for (; text[length]; length++) {
		depth += (text[length] == '(') - (text[length] == ')');
		if (text[length] == ')' && !depth)
			return length + 1;
	}
	return 0;
}

int prototype_parse(const char *text, struct prototype *prototype, struct error *error)
{
	struct parser parser = { .prototype = prototype };
	int err = check_ascii(text, error);

	*prototype = (struct prototype){};
	if (strlen(text) >= PROTOTYPE_TEXT)
		return error_set(error, "longer than %d bytes", PROTOTYPE_TEXT - 1);
	for (size_t length; !err && *text; text += length ?: 1) {
		char word[IDENTIFIER_TEXT];

		length = attribute_length(text);
		if (length)
			continue;
		length = identifier_length(text);
		if (isspace((unsigned char)*text) || (parser.closed && *text == ';'))
			continue;
		if (parser.closed)
			return error_set(error, "text after the parameters");
		if (snprintf(word, sizeof(word), "%.*s", (int)length, text) >= IDENTIFIER_TEXT)
			return error_set(error, "a name is longer than %d bytes",
					 IDENTIFIER_TEXT - 1);
		if (length)
			read_word(&parser, word);
		else
			err = read_punctuator(&parser, *text, error);
	}
	return err ?: parser.closed ? 0 : error_set(error, "it has no whole list of parameters");
}

void prototype_print(FILE *stream, const struct btf *btf, const struct btf_type *function)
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
	prototype_print(stream, btf, btf__type_by_id(btf, function));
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
