/* SPDX-License-Identifier: GPL-2.0 */
/* Tells a shuffled order from a sequential one, by its steps to a neighbour. */
#ifndef DMG_HEAP_STATISTIC_H
#define DMG_HEAP_STATISTIC_H

#include <stddef.h>
#include <stdint.h>

/* The most that a fair shuffle risks being called sequential. */
#define FALSE_ALARM_CHANCE 1e-9

enum order_kind {
	ORDER_TOO_SMALL, /* even a sequential one could be chance */
	ORDER_SHUFFLED,
	ORDER_UNDECIDED,
	ORDER_SEQUENTIAL,
};

/* For a permutation of the numbers below its length. */
uint32_t order_neighbours(const uint32_t *order, size_t length);

/* The share of a fair shuffle's steps that go to a neighbour. */
double neighbour_chance(uint32_t length);

/* An upper bound on the chance that a fair shuffle has this many such steps, or more. */
double chance_of_neighbours(uint32_t length, uint32_t neighbours);

enum order_kind order_classify(uint32_t length, uint32_t neighbours);

/* The slabs of a cache are rotations of one order, so all of them weigh as much as one. */
enum order_kind slabs_classify(uint32_t objects, uint32_t slabs, uint32_t neighbours);

const char *order_kind_name(enum order_kind kind);

#endif
