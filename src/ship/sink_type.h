/* SPDX-License-Identifier: GPL-2.0 */
/* The kinds of receiver that the shipper can send to. */
#ifndef DMG_SHIP_SINK_TYPE_H
#define DMG_SHIP_SINK_TYPE_H

enum sink_type {
	SINK_SYSLOG,
	SINK_ELASTICSEARCH,
	SINK_OPENSEARCH,
	SINK_SPLUNK,
	SINK_WEBHOOK,
	SINK_TYPE_COUNT,
};

#endif
