/* SPDX-License-Identifier: GPL-2.0 */
/* What each type of sink implements. */
#ifndef DMG_SHIP_PROTOCOL_H
#define DMG_SHIP_PROTOCOL_H

#include "ship/link.h"
#include "ship/message.h"

enum verdict {
	VERDICT_DELIVERED,
	VERDICT_BY_PARCEL, /* each has its own fate */
	VERDICT_RETRY, /* the fault is not in the records: the network, load, a login or a setting
			*/
	VERDICT_TOO_LARGE,
	VERDICT_REJECTED, /* for at least one of the records */
	VERDICT_DOUBTED,  /* the fault may be the sink's or a record's */
};

struct protocol {
	/* Wraps the document as asprintf() would. Only tokens of the record may stand outside it.
	 */
	int (*frame)(char **wire, const struct sink_config *sink, json_object *record,
		     const char *document);

	/* After a success too, the error holds the sink's response, which --test shows. */
	enum verdict (*send)(struct link *link, struct parcel *parcels, size_t count,
			     struct error *error);

	/* Only where nothing is acknowledged: fails if the link has broken, or counts the bytes in
	 * transit. */
	int (*check)(struct link *link, uint64_t *in_transit, struct error *error);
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
