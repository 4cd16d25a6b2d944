// SPDX-License-Identifier: GPL-2.0
#include "ship/test_alert.h"

#include "ship/encode.h"
#include "ship/protocol.h"
#include "ship/stop.h"

/* With TLS 1.3 a refused client certificate shows only after the handshake, as does a closed UDP
 * port. */
#define REFUSAL_MS 1000

static int await_refusal(struct link *link, struct error *error)
{
	int64_t deadline = monotonic_ms() + link->sink->timeout_seconds * 1000L;
	uint64_t in_transit;

	do {
		stop_or_sleep(REFUSAL_MS);
		if (protocol_of(link->sink)->check(link, &in_transit, error))
			return -EIO;
	} while (in_transit && monotonic_ms() < deadline);
	return in_transit ? error_set(error, "the receiver has stopped reading") : 0;
}

int test_alert_send(const struct sink_config *sink, json_object *alert, struct error *error)
{
	const struct protocol *protocol = protocol_of(sink);
	struct parcel parcel;
	struct link link;
	int err = -EIO;

	if (parcel_pack(&parcel, sink, alert, NULL, 0))
		return error_set(error, "out of memory");
	link_init(&link, sink);
	if (protocol->send(&link, &parcel, 1, error) == VERDICT_DELIVERED ||
	    parcel.fate == FATE_DELIVERED)
		err = protocol->check ? await_refusal(&link, error) : 0;
	link_close(&link);
	parcel_free(&parcel);
	return err;
}
