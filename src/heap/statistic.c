// SPDX-License-Identifier: GPL-2.0
#include "heap/statistic.h"

#include "heap.h"

/* More are rarer still, and their chance would leave the range of a double. */
#define MAX_NEIGHBOURS_WEIGHED 40

uint32_t order_neighbours(const uint32_t *order, size_t length)
{
	struct heap_counter counter = {};

	for (size_t i = 0; i < length; i++)
		heap_counter_add(&counter, order[i]);
	return heap_counter_neighbours(&counter);
}

double neighbour_chance(uint32_t length)
{
	return length < 2 ? 0 : 2.0 / length;
}

static double choose(uint32_t from, uint32_t taken)
{
	double ways = taken <= from;

	for (uint32_t i = 0; i < taken && i < from; i++)
		ways = ways * (from - i) / (i + 1);
	return ways;
}

/*
 * The union bound over each set of k among the n - 1 pairs of neighbours. The sets that form c runs
 * number C(k-1, c-1) C(n-k, c). Each run stands in the ring either way round, so 2^c (n-k-1)! of
 * the (n-1)! rings hold all of such a set.
 */
double chance_of_neighbours(uint32_t length, uint32_t neighbours)
{
	uint32_t pairs = neighbours < MAX_NEIGHBOURS_WEIGHED ? neighbours : MAX_NEIGHBOURS_WEIGHED;
	double directions = 1;
	double chance = 0;

	if (!pairs || length < 3)
		return 1;
	if (pairs >= length)
		return 0;
	for (uint32_t runs = 1; runs <= pairs; runs++) {
		directions *= 2;
		chance += choose(pairs - 1, runs - 1) * choose(length - pairs, runs) * directions;
	}
	for (uint32_t i = 1; i <= pairs; i++)
		chance /= length - i;
	return chance < 1 ? chance : 1;
}

enum order_kind order_classify(uint32_t length, uint32_t neighbours)
{
	if (chance_of_neighbours(length, length - 1) > FALSE_ALARM_CHANCE)
		return ORDER_TOO_SMALL;
	if (chance_of_neighbours(length, neighbours) <= FALSE_ALARM_CHANCE)
		return ORDER_SEQUENTIAL;
	return 2 * neighbours < length ? ORDER_SHUFFLED : ORDER_UNDECIDED;
}

enum order_kind slabs_classify(uint32_t objects, uint32_t slabs, uint32_t neighbours)
{
	return slabs ? order_classify(objects, neighbours / slabs) : ORDER_UNDECIDED;
}

const char *order_kind_name(enum order_kind kind)
{
	static const char *const names[] = {
		[ORDER_TOO_SMALL] = "too_small",
		[ORDER_SHUFFLED] = "shuffled",
		[ORDER_UNDECIDED] = "inconclusive",
		[ORDER_SEQUENTIAL] = "sequential",
	};

	return names[kind];
}
