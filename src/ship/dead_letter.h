/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps the records that a sink has rejected for good, as a small log of their own. */
#ifndef DMG_SHIP_DEAD_LETTER_H
#define DMG_SHIP_DEAD_LETTER_H

#include "ship/message.h"

/* Says so on standard error, and also if the record could not be kept. */
void dead_letter_write(const char *folder, const char *sink_name, const struct parcel *parcel);

#endif
