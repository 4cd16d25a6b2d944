/* SPDX-License-Identifier: GPL-2.0 */
/* Sends one marked alert to a sink, and touches no cursor. */
#ifndef DMG_SHIP_TEST_ALERT_H
#define DMG_SHIP_TEST_ALERT_H

#include "ship/config.h"

/* The answer is the sink's, or the reason for a failure. */
int test_alert_send(const struct sink_config *sink, json_object *alert, struct error *answer);

#endif
