// SPDX-License-Identifier: GPL-2.0
#include "ship/message.h"

#include <stdlib.h>
#include <string.h>

void parcel_reject(struct parcel *parcel, enum fate fate, const char *reason)
{
	free(parcel->reason);
	parcel->reason = strdup(reason);
	parcel->fate = parcel->reason ? fate : FATE_PENDING;
}

void parcel_free(struct parcel *parcel)
{
	free(parcel->line);
	free(parcel->wire);
	free(parcel->reason);
	*parcel = (struct parcel){};
}

char *parcels_join(const struct parcel *parcels, size_t count, size_t *length)
{
	*length = 0;
	for (size_t i = 0; i < count; i++)
		*length += parcels[i].length;

	char *joined = malloc(*length + 1), *end = joined;

	for (size_t i = 0; joined && i < count; i++)
		end = mempcpy(end, parcels[i].wire, parcels[i].length);
	return joined;
}
