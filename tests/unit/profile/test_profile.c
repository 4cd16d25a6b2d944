// SPDX-License-Identifier: GPL-2.0
#include "../unit.h"

#include "../made_up_btf.h"
#include "base/json_file.h"
#include "profile/profile.h"

/* json-c also takes single quotes. */
#define HEAD	       "{'version': 1, 'name': 'acme', 'functions': ["
#define ALLOC	       "{'prototype': '" GET "', 'event': 'alloc', 'pages': {'run': 'ret'}}"
#define FREE(keys)     HEAD ALLOC ", {'prototype': '" PUT "', 'event': 'free', " keys "}]}"
#define END(prototype) "{'prototype': '" prototype "', 'event': 'end', 'space': 'pool'}"
#define ONLY(entry)    HEAD entry "]}"
#define MAP(keys)      HEAD END(GET) ", {'event': 'map', 'space': 'pool', 'address': 0, " keys "}]}"

static struct btf *btf;
static struct rules rules;

static int compile(const char *text, struct error *error)
{
	auto_json json_object *root = NULL;
	struct profile profile;
	int err = json_file_parse(text, strlen(text), &root, error);

	err = err ?: profile_read(root, &profile, error);
	return err ?: profile_compile(&profile, btf, &rules, error);
}

static const struct rule *last_rule(const char *text)
{
	struct error error;

	if (compile(text, &error))
		fail_msg("%s: %s", text, error.text);
	return &rules.all[rules.count - 1];
}

static void assert_refused(const char *text, const char *reason)
{
	struct error error = {};

	if (!compile(text, &error) || !strstr(error.text, reason))
		fail_msg("%s gives \"%s\", not \"%s\"", text, error.text, reason);
}

static void a_prototype_may_be_spelled_in_any_way(void **state)
{
	last_rule(ONLY(END("static signed work ( const struct pool*pool,signed int small, "
			   "long unsigned int large,\\n struct tagged tag );")));
}

static void any_change_of_a_prototype_is_refused(void **state)
{
	static const char *const changed[] = {
		ONLY(END(
			"long work(struct pool *pool, int small, unsigned long large, struct tagged tag)")),
		ONLY(END("int work(struct pool *pool, int small, unsigned long large)")),
		ONLY(END(
			"int work(struct pool *pool, int large, unsigned long small, struct tagged tag)")),
		ONLY(END("int work(struct pool *pool, int small, long large, struct tagged tag)")),
		ONLY(END(
			"int work(struct pool *pool, int small, unsigned long long large, struct tagged tag)")),
		ONLY(END(
			"int work(struct pool **pool, int small, unsigned long large, struct tagged tag)")),
		ONLY(END(
			"int work(struct page *pool, int small, unsigned long large, struct tagged tag)")),
	};

	for (size_t i = 0; i < ARRAY_SIZE(changed); i++)
		assert_refused(
			changed[i],
			"work: the prototype differs: BTF has int work(struct pool *pool, int small, long unsigned int large, struct tagged tag)");
	assert_refused(ONLY(END(WIDE)), "wider than a register");
}

static void the_first_alternative_that_fits_is_taken(void **state)
{
	const struct rule *rule =
		last_rule(ONLY(END("void get(struct pool *pool)") ", " ALLOC ", " ALLOC));

	assert_int_equal(rules.count, 1);
	assert_int_equal(rule->compiled.event, DMG_RULE_ALLOC);
}

static void an_optional_function_may_be_absent_but_not_different(void **state)
{
#define OPTIONAL(prototype) \
	"{'optional': true, 'prototype': '" prototype "', 'event': 'end', 'space': 1}"
	assert_string_equal(last_rule(ONLY(ALLOC ", " OPTIONAL("void gone(void)")))->function,
			    "get");
	assert_refused(ONLY(ALLOC ", " OPTIONAL("void put(void)")), "the prototype differs");
	assert_refused(ONLY(END("void gone(int pool)")), "gone: BTF has no such function");
	assert_refused(
		HEAD OPTIONAL(
			"void gone(void)") ", {'prototype': '" PUT "', 'event': 'map', "
					   "'space': 1, 'address': 0, 'pages': {'array': 'pages'}}]}",
		"neither an unmap nor an end");
}

static void the_layout_of_an_array_comes_from_its_type(void **state)
{
	const struct dmg_page_form *form =
		&last_rule(
			 FREE("'pages': {'array': 'pool', 'field': 'tag.word', 'element': 'address', "
			      "'mask': '0xfff000'}"))
			 ->compiled.form;

	assert_int_equal(form->stride, sizeof(struct pool));
	assert_int_equal(form->offset, offsetof(struct pool, tag));
	assert_int_equal(form->mask, 0xfff000);
	assert_false(form->indirect);

	form = &last_rule(
			FREE("'pages': {'array': '&pool->next', 'field': 'tag.word', 'element': 'pfn'}"))
			->compiled.form;
	assert_int_equal(form->stride, sizeof(void *));
	assert_true(form->indirect);

	form = &last_rule(FREE("'pages': {'array': 'pool->sizes', 'element': 'pfn'}"))
			->compiled.form;
	assert_int_equal(form->bytes, sizeof(unsigned int));
}

static void a_map_waits_for_its_result_if_it_has_one(void **state)
{
	const struct rule *rule = last_rule(
		MAP("'prototype': '" WORK "', 'pages': {'run': 'large', 'element': 'pfn'}"));

	assert_true(rule->compiled.returns);
	assert_int_equal(rule->refusal, -EFAULT);
	assert_false(last_rule(MAP("'prototype': '" PUT "', 'pages': {'array': 'pages'}"))
			     ->compiled.returns);
}

static void a_refusal_keeps_all_its_bits(void **state)
{
	const struct rule *rule =
		last_rule(FREE("'pages': {'array': 'pages'}, 'refusal': -9007199254740993"));

	assert_int_equal(rule->refusal, -9007199254740993);
}

static void a_choice_may_be_in_any_case(void **state)
{
	const struct rule *rule = last_rule(ONLY(
		ALLOC ", {'prototype': '" GET "', 'event': 'Alloc', 'pages': {'run': 'ret'}}"));

	assert_int_equal(rule->compiled.event, DMG_RULE_ALLOC);
}

static void the_nearest_name_is_suggested(void **state)
{
	assert_refused(HEAD "], 'modul': 'acme'}", "did you mean \"module\"?");
	assert_refused(HEAD "], 'proof': 'mached'}", "did you mean \"matched\"?");
	assert_refused(FREE("'pages': {'aray': 'pages'}"), "did you mean \"array\"?");
}

static void errors_are_named(void **state)
{
	assert_refused("[]", "not a JSON object");
	assert_refused("{'version': 2, 'new': 1}", "newer dmguard");
	assert_refused("{'version': 1, 'functions': []}", "\"name\" is missing");
	assert_refused("{'version': 1, 'name': '../x', 'functions': []}",
		       "\"name\" must be a name");
	assert_refused(HEAD "]}", "no function");
	assert_refused(ONLY(ALLOC ", " END(GET)), "only one event");
	assert_refused(HEAD "null]}", "function 1: not a JSON object");
	assert_refused(HEAD "], 'proof': 'yes'}", "must be \"source\", \"matched\" or \"run\"");
	assert_refused(HEAD "], 'pool': {'privat': true}}", "unknown key \"pool.privat\"");
	assert_refused(HEAD "], 'private': true}", "belongs in the object \"pool\"");
	assert_refused(HEAD "], 'drivers': ['a', 'b c']}", "item 2 of \"drivers\": must be a name");
	assert_refused(FREE("'count': 1.5"), "\"count\" must be an expression");
	assert_refused(FREE("'refusal': -1.5"), "\"refusal\" must be a whole number, not -1.5");
	assert_refused(ONLY(END("void get(struct pool *)")), "a type and a name");
	assert_refused(ONLY(END("void\u00a0get(int pool)")), "outside ASCII");
	assert_refused(FREE("'pages': {'array': 'pag\u00e9s'}"), "outside ASCII");
	assert_refused(ONLY(END("void get(int pool")), "no whole list");
	assert_refused(
		ONLY("{'prototype': '" PUT "', 'event': 'free', 'pages': {'array': 'pages'}}"),
		"no alloc");
	assert_refused(FREE("'count': 1"), "\"pages\" is missing");
	assert_refused(FREE("'pages': {}"), "needs one of");
	assert_refused(FREE("'space': 'pool'"), "no meaning for the event free");
	assert_refused(FREE("'pages': {'run': 'pages'}"), "must be a struct page *");
	assert_refused(FREE("'pages': {'array': 'pages', 'element': 'pfn'}"), "must be a number");
	assert_refused(FREE("'pages': {'scatterlist': 'pages'}"), "no struct scatterlist");
	assert_refused(FREE("'pages': {'array': 'pages'}, 'count': 'pool'"), "is a pointer");
	assert_refused(FREE("'pages': {'array': 'pages'}, 'count': 'ret'"), "not known at entry");
	assert_refused(FREE("'pages': {'array': 'pages'}, 'at': 'exit'"), "always at entry");
	assert_refused(FREE("'pages': {'array': 'pages', 'mask': 'ff'}"), "\"mask\" must be");
	assert_refused(FREE("'pages': {'array': 'pool->sizes', 'element': 'pfn'}, 'hole': 0"),
		       "8 bytes");
	assert_refused(FREE("'pages': {'array': 'pages'}, 'count': "
			    "'1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1'"),
		       "64 steps");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_prototype_may_be_spelled_in_any_way),
		cmocka_unit_test(any_change_of_a_prototype_is_refused),
		cmocka_unit_test(the_first_alternative_that_fits_is_taken),
		cmocka_unit_test(an_optional_function_may_be_absent_but_not_different),
		cmocka_unit_test(the_layout_of_an_array_comes_from_its_type),
		cmocka_unit_test(a_map_waits_for_its_result_if_it_has_one),
		cmocka_unit_test(a_refusal_keeps_all_its_bits),
		cmocka_unit_test(a_choice_may_be_in_any_case),
		cmocka_unit_test(the_nearest_name_is_suggested),
		cmocka_unit_test(errors_are_named),
	};

	btf = made_up_btf();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
