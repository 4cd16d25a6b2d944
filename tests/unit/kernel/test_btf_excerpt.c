// SPDX-License-Identifier: GPL-2.0
#include "../unit.h"

#include "../made_up_btf.h"
#include "kernel/btf_excerpt.h"
#include "kernel/btf_types.h"

static void it_has_the_named_types_with_their_parts_and_no_more(void **state)
{
	struct btf *kernel = made_up_btf();
	struct btf *programs = btf__new_empty();

	btf__add_struct(programs, "pool___old", 0);

	struct btf *excerpt = btf_excerpt(kernel, programs);
	int pool = own_type_named(excerpt, "pool", BTF_KIND_STRUCT);
	struct member member;

	assert_int_equal(type_size(excerpt, pool), sizeof(struct pool));
	assert_true(type_member(excerpt, pool, "sizes", &member));
	assert_int_equal(type_size(excerpt, member.type), 4 * sizeof(unsigned int));
	assert_true(type_member(excerpt, pool, "tag", &member));
	assert_int_equal(member.bit_offset, BIT_OFFSET(tag));
	assert_true(type_member(excerpt, member.type, "word", &member));
	assert_int_equal(own_type_named(excerpt, "page", BTF_KIND_STRUCT), 0);
	assert_int_equal(own_type_named(excerpt, "get", BTF_KIND_FUNC), 0);
	btf__free(excerpt);
	btf__free(programs);
	btf__free(kernel);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_has_the_named_types_with_their_parts_and_no_more),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
