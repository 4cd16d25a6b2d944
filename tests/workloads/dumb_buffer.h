/* SPDX-License-Identifier: GPL-2.0 */
/* The kind of buffer that every DRM driver offers. */
#ifndef GUEST_DUMB_BUFFER_H
#define GUEST_DUMB_BUFFER_H

#include "must.h"

#include <libdrm/drm.h>
#include <sys/ioctl.h>

/* Returns its handle, and the offset at which to map it. */
static inline struct drm_mode_map_dumb dumb_buffer_create(int card, size_t size)
{
	struct drm_mode_create_dumb buffer = { .width = 256, .height = size / 1024, .bpp = 32 };
	struct drm_mode_map_dumb mapping = { 0 };

	must(ioctl(card, DRM_IOCTL_MODE_CREATE_DUMB, &buffer), "create a buffer");
	mapping.handle = buffer.handle;
	must(ioctl(card, DRM_IOCTL_MODE_MAP_DUMB, &mapping), "get a buffer's offset");
	return mapping;
}

#endif
