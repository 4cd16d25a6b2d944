/* SPDX-License-Identifier: GPL-2.0 */
/* Adds the profiles, and the coverage of each GPU, to the status. */
#ifndef DMG_DRIVERS_GPU_STATUS_H
#define DMG_DRIVERS_GPU_STATUS_H

#include "drivers/drivers.h"

void status_add_profiles(json_object *status, const struct drivers *drivers);
void status_add_gpus(json_object *status, const struct drivers *drivers);

#endif
