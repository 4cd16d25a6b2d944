// SPDX-License-Identifier: GPL-2.0
#include "../unit.h"

#include "heap/statistic.h"

#define LONGEST		32767
#define SHORTEST_JUDGED 14

static const uint32_t lengths[] = { SHORTEST_JUDGED, 16, 21, 64, 512, LONGEST };
static uint32_t order[LONGEST];

static void count_up(uint32_t length, uint32_t from)
{
	for (uint32_t i = 0; i < length; i++)
		order[i] = (from + i) % length;
}

static void exchange(uint32_t one, uint32_t other)
{
	uint32_t kept = order[one];

	order[one] = order[other];
	order[other] = kept;
}

static void reverse(uint32_t start, uint32_t end)
{
	for (; start + 1 < end; start++, end--)
		exchange(start, end - 1);
}

static void rotate(uint32_t length)
{
	reverse(1, length);
	reverse(0, length);
}

static void shuffle(uint32_t length, uint64_t *seed)
{
	count_up(length, 0);
	for (uint32_t i = length - 1; i; i--)
		exchange(i, next_random(seed) % (i + 1));
}

static enum order_kind judged(uint32_t length)
{
	return order_classify(length, order_neighbours(order, length));
}

static void a_sequence_is_found_from_any_start_and_either_way(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		for (uint32_t from = 0; from < lengths[i]; from += 1 + lengths[i] / 32) {
			count_up(lengths[i], from);
			assert_int_equal(order_neighbours(order, lengths[i]), lengths[i] - 1);
			assert_int_equal(judged(lengths[i]), ORDER_SEQUENTIAL);
			reverse(0, lengths[i]);
			assert_int_equal(judged(lengths[i]), ORDER_SEQUENTIAL);
		}
	}
}

static void a_sequence_is_found_through_sheaves(void **state)
{
	const uint32_t length = 170;
	const uint32_t sheaf = 12;

	count_up(length, 0);
	for (uint32_t start = 0; start < length; start += sheaf)
		reverse(start, start + sheaf < length ? start + sheaf : length);
	assert_int_equal(judged(length), ORDER_SEQUENTIAL);
}

static void a_half_hearted_shuffle_is_found(void **state)
{
	uint64_t seed = 1;

	count_up(512, 0);
	for (int i = 0; i < 256; i++)
		exchange(next_random(&seed) % 512, next_random(&seed) % 512);
	assert_int_equal(judged(512), ORDER_SEQUENTIAL);
}

static void shuffles_pass_and_meet_the_chance_level(void **state)
{
	const int trials = 5000;
	uint64_t seed = 2;

	for (size_t i = 0; lengths[i] < LONGEST; i++) {
		double neighbours = 0;
		int passed = 0;

		for (int trial = 0; trial < trials; trial++) {
			shuffle(lengths[i], &seed);
			neighbours += order_neighbours(order, lengths[i]);
			passed += judged(lengths[i]) == ORDER_SHUFFLED;
			assert_int_not_equal(judged(lengths[i]), ORDER_SEQUENTIAL);
		}
		assert_in_range(passed, trials * 99 / 100, trials);
		assert_float_equal(neighbours / trials / lengths[i] / neighbour_chance(lengths[i]),
				   1, 0.04);
	}
	shuffle(LONGEST, &seed);
	assert_int_equal(judged(LONGEST), ORDER_SHUFFLED);
}

static void a_short_order_is_not_judged(void **state)
{
	for (uint32_t length = 0; length < SHORTEST_JUDGED; length++) {
		count_up(length, 0);
		assert_int_equal(judged(length), ORDER_TOO_SMALL);
	}
}

/* Taken as independent, these slabs would be a hundred neighbours above chance. */
static void the_rotations_of_an_order_are_one_sample(void **state)
{
	const uint32_t length = 21;
	const uint32_t slabs = 40;
	uint32_t neighbours = 0;
	uint64_t seed = 3;

	do
		shuffle(length, &seed);
	while (order_neighbours(order, length) != 5);
	for (uint32_t slab = 0; slab < slabs; slab++) {
		rotate(length);
		neighbours += order_neighbours(order, length);
	}
	assert_int_equal(neighbours, 5 * slabs);
	assert_int_equal(slabs_classify(length, slabs, neighbours), ORDER_SHUFFLED);
	assert_int_equal(slabs_classify(length, slabs, (length - 1) * slabs), ORDER_SEQUENTIAL);
	assert_int_equal(slabs_classify(length, slabs, 11 * slabs), ORDER_UNDECIDED);
	assert_int_equal(slabs_classify(length, 0, 0), ORDER_UNDECIDED);
}

static void the_bound_holds_over_every_permutation(void **state)
{
	enum {
		LENGTH = 9,
		PERMUTATIONS = 362880
	};
	uint32_t counts[LENGTH] = {};
	double tail = 0;

	for (uint32_t number = 0; number < PERMUTATIONS; number++) {
		count_up(LENGTH, 0);
		for (uint32_t left = LENGTH, digits = number; left; digits /= left--)
			exchange(left - 1, digits % left);
		counts[order_neighbours(order, LENGTH)]++;
	}
	for (uint32_t neighbours = LENGTH - 1; neighbours; neighbours--) {
		double bound = chance_of_neighbours(LENGTH, neighbours) * PERMUTATIONS;

		tail += counts[neighbours];
		assert_true(tail <= bound + 1e-6 && bound <= 4 * tail);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sequence_is_found_from_any_start_and_either_way),
		cmocka_unit_test(a_sequence_is_found_through_sheaves),
		cmocka_unit_test(a_half_hearted_shuffle_is_found),
		cmocka_unit_test(shuffles_pass_and_meet_the_chance_level),
		cmocka_unit_test(a_short_order_is_not_judged),
		cmocka_unit_test(the_rotations_of_an_order_are_one_sample),
		cmocka_unit_test(the_bound_holds_over_every_permutation),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
