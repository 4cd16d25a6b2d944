// SPDX-License-Identifier: GPL-2.0
/* Subcommands that keep their own address space locked or changing. */
#include "steps.h"

#include <pthread.h>
#include <stdatomic.h>

#define RACED_PAGES 16

static atomic_uint protections;
static atomic_bool is_over;

int sleep_locked(void)
{
	run.device = open_device();
	must_ask(BUGGY_SLEEP_LOCKED, NULL);
	return 0;
}

static void *keep_protecting(void *area)
{
	stay_on_cpu(0);
	while (!is_over)
		if (mprotect(area, page_bytes(RACED_PAGES),
			     protections++ % 2 ? PROT_READ : PROT_NONE))
			err(EXIT_BROKEN, "cannot change the protection");
	return NULL;
}

/* Returns how many of the pages are still out of the allocator's hands after their free. */
static unsigned int free_under_mprotect(void *area)
{
	struct buggy_alloc alloc = { .memory = BUGGY_SINGLE_PAGES, .pages = RACED_PAGES };
	struct buggy_area wanted = { .span.pages = RACED_PAGES, .api = BUGGY_REMAP_PFN_RANGE };
	unsigned int held = 0;

	must_ask(BUGGY_ALLOC, &alloc);
	wanted.span.buffer = alloc.buffer;
	must_ask(BUGGY_PREPARE_MMAP, &wanted);
	if (mmap(area, page_bytes(RACED_PAGES), PROT_READ, MAP_SHARED | MAP_FIXED, run.device,
		 (off_t)wanted.offset) == MAP_FAILED)
		err(EXIT_BROKEN, "cannot map the buffer");
	/* The other thread slept while mmap had the lock. */
	for (unsigned int before = protections; protections - before < 2;)
		;
	must_ask(BUGGY_FREE, &(struct buggy_free){ .buffer = alloc.buffer });
	for (unsigned int page = 0; page < RACED_PAGES; page++)
		held += page_state(alloc.buffer, page).refcount > 0;
	return held;
}

int race_mprotect(unsigned int rounds)
{
	void *area =
		mmap(NULL, page_bytes(RACED_PAGES), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned int held = 0;
	pthread_t protector;

	if (!last_cpu())
		errx(EXIT_BROKEN, "a race takes two CPUs");
	run.device = open_device();
	if (area == MAP_FAILED || pthread_create(&protector, NULL, keep_protecting, area))
		errx(EXIT_BROKEN, "cannot start the second thread");
	stay_on_cpu(last_cpu());
	for (unsigned int round = 0; round < rounds; round++)
		held += free_under_mprotect(area);
	is_over = true;
	pthread_join(protector, NULL);
	printf("{\"freed\":%u,\"held\":%u}\n", rounds * RACED_PAGES, held);
	return 0;
}
