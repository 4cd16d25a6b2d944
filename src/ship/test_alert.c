// SPDX-License-Identifier: GPL-2.0
#include "ship/test_alert.h"

#include "ship/encode.h"
#include "ship/protocol.h"
#include "ship/stop.h"

/* A closed UDP port, or a client certificate that TLS 1.3 refuses, shows only after sending. */
#define REFUSAL_MS 1000

static int await_refusal(struct connection *conn, struct error *error)
{
	int64_t deadline = monotonic_ms() + conn->sink->timeout_seconds * 1000L;
	uint64_t in_transit;

	do {
		stop_or_sleep(REFUSAL_MS);
		if (protocol_of(conn->sink)->check(conn, &in_transit, error))
			return -EIO;
	} while (in_transit && monotonic_ms() < deadline);
	return in_transit ? error_set(error, "the receiver has stopped reading") : 0;
}

int test_alert_send(const struct sink_config *sink, json_object *alert, struct error *error)
{
	const struct protocol *protocol = protocol_of(sink);
	struct message message;
	struct connection conn;
	int err = -EIO;

	if (message_encode(&message, sink, alert, NULL, 0))
		return error_set(error, "out of memory");
	connection_init(&conn, sink);
	if (protocol->send(&conn, &message, 1, error) == SEND_DELIVERED ||
	    message.state == MESSAGE_DELIVERED)
		err = protocol->check ? await_refusal(&conn, error) : 0;
	connection_close(&conn);
	message_free(&message);
	return err;
}
