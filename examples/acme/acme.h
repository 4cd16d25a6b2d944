/* SPDX-License-Identifier: GPL-2.0 */
/* The interface of /dev/acme, a made-up accelerator. */
#ifndef ACME_H
#define ACME_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define ACME_BUFFERS	  8
#define ACME_BUFFER_PAGES 4

/* A buffer's offset for mmap() is its number times its size. */
struct acme_request {
	__u64 buffer;
	__u64 address; /* for ACME_BIND: where the device is to see it */
};

#define ACME_CREATE  _IOW('a', 1, struct acme_request)
#define ACME_BIND    _IOW('a', 2, struct acme_request)
#define ACME_PURGE   _IOW('a', 3, struct acme_request) /* gives up the pages of a buffer */
#define ACME_DESTROY _IOW('a', 4, struct acme_request)

#endif
