// SPDX-License-Identifier: GPL-2.0
#include "../unit.h"

#include "../made_up_btf.h"
#include "profile/expression.h"

static struct btf *btf;
static struct pool second = { .bias = 9, .sizes = { 5, 6, 7, 8 } };
static struct pool first = { -3, 5, 29, { 1, 2, 3, 4 }, &second, { 0xfedcba9876543210 } };

/* The arguments of WORK, and its result. */
static struct pool *const pool = &first;
static const int small = -7;
static const unsigned long large = 1UL << 40;
static const struct tagged tag = { 0x1234000 };
static const int ret = -12;

static uint64_t narrowed(uint64_t value, struct dmg_step step)
{
	int unused = 64 - 8 * step.bytes;

	return step.is_signed ? (uint64_t)((int64_t)(value << unused) >> unused) :
				value << unused >> unused;
}

static uint64_t combine(enum dmg_operation operation, uint64_t a, uint64_t b)
{
	int64_t left = (int64_t)a;
	int64_t right = (int64_t)b;
	const uint64_t results[] = {
		a + b,		a - b,		a * b,		b ? left / right : 0,
		a << b % 64,	left >> b % 64, a & b,		a | b,
		a == b,		a != b,		(left < right), left <= right,
		(left > right), left >= right,	a && b,		a || b,
	};

	return results[operation - DMG_OP_ADD];
}

/* The machine of include/rules.h. Returns what is left on its stack. */
static uint64_t run(const struct dmg_step *code, uint64_t *variables)
{
	uint64_t stack[DMG_RULE_STACK + 1] = {};
	uint64_t *top = stack;

	for (const struct dmg_step *step = code; step < code + DMG_RULE_STEPS && step->operation;
	     step++) {
		uint64_t loaded = 0;

		if (step->operation == DMG_OP_NUMBER) {
			*++top = (int64_t)step->operand;
		} else if (step->operation == DMG_OP_GET) {
			*++top = narrowed(variables[step->operand], *step);
		} else if (step->operation == DMG_OP_SET) {
			variables[step->operand] = *top--;
		} else if (step->operation == DMG_OP_LOAD) {
			/* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker) */
			memcpy(&loaded, (char *)*top + step->operand, step->bytes);
			*top = narrowed(loaded, *step);
		} else {
			top--;
			*top = combine(step->operation, top[0], top[1]);
		}
	}
	return *top;
}

static int compile(const char *text, struct dmg_rule *rule, struct error *error)
{
	__u32 function = own_type_named(btf, "work", BTF_KIND_FUNC);
	struct prototype prototype;
	struct scope scope = {
		.emitter = { btf, { .rule = rule, .moment = DMG_AT_EXIT }, error },
		.prototype = &prototype,
		.signature = plain_type(btf, btf__type_by_id(btf, function)->type),
	};
	struct value value;

	*rule = (struct dmg_rule){};
	assert_int_equal(prototype_parse(WORK, &prototype, error), 0);
	return expression_compile(&scope, text, &value);
}

/* The upper halves of narrow arguments hold anything. The call adds 10 to the last size. */
static uint64_t evaluate(const char *text)
{
	uint64_t variables[DMG_VARIABLE_COUNT] = {
		(uint64_t)pool, 0x5555555500000000 | (uint32_t)small, large,
		tag.word,	[DMG_VAR_RESULT] = (uint32_t)ret,
	};
	struct error error;
	struct dmg_rule rule;

	if (compile(text, &rule, &error))
		fail_msg("%s: %s", text, error.text);
	first.sizes[3] -= 10;
	run(rule.code[DMG_AT_ENTRY], variables);
	first.sizes[3] += 10;
	return run(rule.code[DMG_AT_EXIT], variables);
}

#define AS_IN_C(expression) assert_int_equal(evaluate(#expression), (uint64_t)(expression))

static void memory_is_read_as_in_c(void **state)
{
	AS_IN_C(pool->bias);
	AS_IN_C(pool->low);
	AS_IN_C(pool->wide);
	AS_IN_C(pool->next->sizes[pool->sizes[1]]);
	AS_IN_C(*pool->sizes);
	AS_IN_C(*(pool->sizes + 2));
	AS_IN_C((*pool).tag.word);
	AS_IN_C(&pool->next->tag);
	AS_IN_C(&pool[1]);
	AS_IN_C(((struct tagged *)&pool->tag)->word);
	AS_IN_C(tag.word >> 12);
}

static void operators_bind_as_in_c(void **state)
{
	AS_IN_C(small);
	AS_IN_C(ret < 0 && small <= -7);
	AS_IN_C(large - 4 - 3 * 2);
	AS_IN_C((large + 1) / 2 / 4);
	AS_IN_C(~large & 0xffffffffff000UL);
	AS_IN_C(!small + !!ret);
	AS_IN_C(ret > small || ret >= 0);
	assert_int_equal(evaluate("1 << 2 + 3"), 32);
	assert_int_equal(evaluate("6 | 1 & 2 == 2"), 7);
	assert_int_equal(evaluate("1 || 0 && 0 != 0"), 1);
	assert_int_equal(evaluate("-PAGE_SIZE >> PAGE_SHIFT"), -1);
	AS_IN_C(ret / 5);
}

static void before_keeps_the_value_from_the_entry(void **state)
{
	assert_int_equal(evaluate("(pool->sizes[3] - before(pool->sizes[3])) & 255"), 10);
	assert_int_equal(evaluate("before(pool->next)->bias + before(pool->next)->bias"), 18);
}

static void every_number_comes_out_whole(void **state)
{
	uint64_t seed = 1;
	char text[32];

	for (int i = 0; i < 1000; i++) {
		uint64_t number = (uint64_t)next_random(&seed) << 33 ^ next_random(&seed);

		number = (i % 2 ? number : ~number) >> next_random(&seed) % 64;
		snprintf(text, sizeof(text), "%#lx", number);
		assert_int_equal(evaluate(text), number);
	}
}

static void errors_are_named(void **state)
{
	static const char *const cases[][2] = {
		{ "", "missing at the end" },
		{ "pool->size", "\"pool\" has no member \"size\"" },
		{ "pool.bias", "no structure" },
		{ "small->x", "used as a pointer" },
		{ "pool->tag", "neither a number nor a pointer" },
		{ "&small", "in memory" },
		{ "1 + pool", "on the left" },
		{ "count", "\"count\" is no parameter" },
		{ "1 % 2", "an operator is missing at \"% 2\"" },
		{ "(1", ") is missing" },
		{ "0x10000000000000000", "no number of 64 bits" },
		{ "12abc", "no number of 64 bits" },
		{ "(struct absent *)pool", "no struct absent" },
		{ "before(ret)", "not known at entry" },
		{ "before(small) + before(large)", "only one" },
		{ "((((((((((((((((1))))))))))))))))", "16 levels" },
		{ "1+(1+(1+(1+(1+(1+(1+(1+1)))))))", "8 values" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error error = {};
		struct dmg_rule rule;

		if (!compile(cases[i][0], &rule, &error) || !strstr(error.text, cases[i][1]))
			fail_msg("%s gives \"%s\"", cases[i][0], error.text);
	}
}

static void any_text_is_compiled_or_refused_with_a_reason(void **state)
{
	static const char *const pieces[] = { "pool",
					      "->",
					      "next",
					      "sizes",
					      "tag",
					      ".",
					      "[",
					      "]",
					      "(",
					      ")",
					      "*",
					      "&",
					      "-",
					      "1",
					      "<<",
					      "before(",
					      "(struct pool *)",
					      "ret",
					      " ",
					      "\xff" };
	uint64_t seed = 2;
	int compiled = 0;

	for (int i = 0; i < 20000; i++) {
		struct error error = {};
		struct dmg_rule rule;
		char text[256] = "";

		for (uint32_t n = next_random(&seed) % 8, length = 0; n; n--)
			length += snprintf(text + length, sizeof(text) - length, "%s",
					   pieces[next_random(&seed) % ARRAY_SIZE(pieces)]);

		int err = compile(text, &rule, &error);

		assert_int_equal(!err, !error.text[0]);
		compiled += !err;
	}
	assert_true(compiled > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(memory_is_read_as_in_c),
		cmocka_unit_test(operators_bind_as_in_c),
		cmocka_unit_test(before_keeps_the_value_from_the_entry),
		cmocka_unit_test(every_number_comes_out_whole),
		cmocka_unit_test(errors_are_named),
		cmocka_unit_test(any_text_is_compiled_or_refused_with_a_reason),
	};

	btf = made_up_btf();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
