/* SPDX-License-Identifier: GPL-2.0 */
/* What each type of sink implements. */
#ifndef DMG_SHIP_PROTOCOL_H
#define DMG_SHIP_PROTOCOL_H

#include "ship/connection.h"
#include "ship/message.h"

enum send_result {
	SEND_DELIVERED,
	SEND_PER_MESSAGE,    /* the protocol has set each message's state */
	SEND_UP_TO_REJECTED, /* the same up to a rejected one, where the sink stopped reading */
	SEND_RETRY,	     /* caused by the network, load, a login or a setting */
	SEND_TOO_LARGE,
	SEND_REJECTED,	/* for at least one of the records */
	SEND_AMBIGUOUS, /* the cause may be the sink or a record */
};

struct protocol {
	/*
	 * Frames the document, and returns as asprintf() does. Outside the document, use only
	 * fields that pass field_token().
	 */
	int (*frame)(char **wire, const struct sink_config *sink, json_object *record,
		     const char *document);

	/* After a success too, the error holds the sink's response, which --test shows. */
	enum send_result (*send)(struct connection *conn, struct message *messages, size_t count,
				 struct error *error);

	/*
	 * For protocols without acknowledgements. Fails if the connection has broken, and
	 * otherwise counts the bytes that the receiver has not got yet.
	 */
	int (*check)(struct connection *conn, uint64_t *in_transit, struct error *error);

	/* Whether an ECS record gets event.ingested. Other receivers keep such a time themselves.
	 */
	bool sets_ingested;
};

extern const struct protocol syslog_protocol, bulk_protocol, splunk_protocol, webhook_protocol;

static inline const struct protocol *protocol_of(const struct sink_config *sink)
{
	static const struct protocol *const protocols[SINK_TYPE_COUNT] = {
		[SINK_SYSLOG] = &syslog_protocol,   [SINK_ELASTICSEARCH] = &bulk_protocol,
		[SINK_OPENSEARCH] = &bulk_protocol, [SINK_SPLUNK] = &splunk_protocol,
		[SINK_WEBHOOK] = &webhook_protocol,
	};

	return protocols[sink->type];
}

#endif
