/* SPDX-License-Identifier: GPL-2.0 */
/* The allocations that the heap audit makes so that its BPF programs can trace them. */
#ifndef DMG_HEAP_WORKLOAD_H
#define DMG_HEAP_WORKLOAD_H

#include "heap.h"

struct workload_tracer {
	int enrol; /* the program that makes its caller the traced task */
	volatile __u32 *phase;
	volatile struct heap_observations *observations;
};

/* Runs in a child on one CPU, whose exit frees all of it. */
int heap_run_workload(const struct workload_tracer *tracer);

#endif
