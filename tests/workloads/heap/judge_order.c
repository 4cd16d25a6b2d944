// SPDX-License-Identifier: GPL-2.0
/* Judges the permutation in its arguments with the heap audit's statistic. */
#include "heap/statistic.h"
#include "base/util.h"

int main(int argc, char **argv)
{
	uint32_t length = argc - 1;
	auto_free uint32_t *order = calloc(argc, sizeof(*order));

	if (!order)
		return EXIT_FAILURE;
	for (uint32_t i = 0; i < length; i++)
		order[i] = strtoul(argv[i + 1], NULL, 10);

	uint32_t neighbours = order_neighbours(order, length);

	printf("%s %u\n", order_kind_name(order_classify(length, neighbours)), neighbours);
	return EXIT_SUCCESS;
}
