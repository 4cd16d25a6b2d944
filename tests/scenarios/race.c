// SPDX-License-Identifier: GPL-2.0
/* Has the driver race maps against frees, and prints how the rounds went. */
#include "steps.h"

int race(bool through_iommu, unsigned int rounds)
{
	struct buggy_race request = {
		.batches = (rounds + BUGGY_RACE_BATCH - 1) / BUGGY_RACE_BATCH,
		.freeing_cpu = last_cpu(),
	};

	if (!request.freeing_cpu)
		errx(EXIT_BROKEN, "a race takes two CPUs");
	stay_on_cpu(0);
	run.device = open_device();
	run.holder = actor_spawn("holder", &run.options.identity);
	if (!through_iommu)
		request.address =
			map_nothing((struct buggy_span){ .pages = BUGGY_RACE_BATCH }).address;
	if (!call_driver(run.holder, "race", BUGGY_RACE, &request) || run.refusal)
		errx(EXIT_BROKEN, "the race failed: %s", run.failure ? run.failure : "killed");
	actor_exit(run.holder);

	printf("{\"rounds\":%llu,\"map_first\":%llu,\"free_first\":%llu,\"overlapped\":%llu,"
	       "\"in_window\":%llu,\"live_buddy\":%llu,\"mapped\":%llu,\"refused\":%llu,"
	       "\"mapped_and_free\":%llu}\n",
	       request.rounds, request.map_first, request.free_first, request.overlapped,
	       request.in_window, request.live_buddy, request.mapped, request.refused,
	       request.mapped_and_free);
	return 0;
}
