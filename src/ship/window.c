// SPDX-License-Identifier: GPL-2.0
#include "ship/window.h"

void window_reset(struct window *window, const struct checkpoint *safe)
{
	window->safe = window->waiting = *safe;
	window->arrived_ms = -1;
}

void window_wait_for(struct window *window, const struct checkpoint *latest)
{
	if (latest->bytes != window->waiting.bytes)
		window->arrived_ms = -1;
	window->waiting = *latest;
}

bool window_advance(struct window *window, const struct checkpoint *latest, uint64_t in_transit,
		    int64_t now_ms)
{
	if (latest->bytes == window->safe.bytes) {
		window_reset(window, latest);
		return false;
	}
	if (window->waiting.bytes == window->safe.bytes)
		window_wait_for(window, latest);
	if (window->arrived_ms < 0 && in_transit <= latest->bytes - window->waiting.bytes)
		window->arrived_ms = now_ms;
	if (window->arrived_ms < 0 || now_ms - window->arrived_ms < window->length_ms)
		return false;
	window_reset(window, &window->waiting);
	return true;
}
