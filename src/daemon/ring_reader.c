// SPDX-License-Identifier: GPL-2.0
#include "daemon/ring_reader.h"

#include <bpf/libbpf.h>

#include "daemon/notify.h"

static void take_violation(struct intake *intake, struct dmg_violation violation)
{
	bool needs_search = violation.finding.search.pages && intake->enforcer;

	if (needs_search) {
		report_draft(&intake->reporter, &violation);
		enforcer_find_holders(intake->enforcer, &violation);
	}
	report_violation(&intake->reporter, &violation);
	if (needs_search)
		journal_draft(intake->reporter.journal, NULL);
}

static int take_event(void *context, void *data, size_t size)
{
	struct intake *intake = context;
	uint32_t type = *(const uint32_t *)data;

	if (type == DMG_EVENT_VIOLATION && size == sizeof(struct dmg_violation))
		take_violation(intake, *(const struct dmg_violation *)data);
	else if (type == DMG_EVENT_TALLY && size == sizeof(struct dmg_tally))
		report_tally(&intake->reporter, data);
	notify_alive();
	return --intake->events_left ? 0 : -EAGAIN;
}

int intake_open(struct intake *intake, const struct generation *generation)
{
	intake->reporter.event_prefix = generation->ledger->header.event_prefix;
	intake->ring = ring_buffer__new(generation_get(generation, PART_MAP, "events"), take_event,
					intake, NULL);
	return intake->ring ? 0 : -errno;
}

void intake_close(struct intake *intake)
{
	ring_buffer__free(intake->ring);
	intake->ring = NULL;
}

int intake_descriptor(const struct intake *intake)
{
	return ring_buffer__epoll_fd(intake->ring);
}

void intake_drain(struct intake *intake, unsigned int most)
{
	intake->events_left = most;
	if (intake->ring)
		ring_buffer__consume(intake->ring);
}
