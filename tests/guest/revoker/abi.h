/* SPDX-License-Identifier: GPL-2.0 */
/* What /dev/dmguard_revoker offers: an mmap of its pages, and ways to take them back. */
#ifndef REVOKER_ABI_H
#define REVOKER_ABI_H

#include <linux/ioctl.h>

#define REVOKER_PAGES 4

/* Each takes the address of the mapping, and frees the pages. */
#define REVOKE_PROPERLY		 _IO('R', 1)
#define REVOKE_WITHOUT_NOTIFIERS _IO('R', 2)
#define REVOKE_NOTHING		 _IO('R', 3)

#endif
