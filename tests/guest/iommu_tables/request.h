/* SPDX-License-Identifier: GPL-2.0 */
/* What read_tables and its BPF programs tell each other. */
#ifndef READ_TABLES_REQUEST_H
#define READ_TABLES_REQUEST_H

#include "types.h"

struct request {
	__u64 domain; /* the last one that the kernel was asked about */
	__u64 iova;
	__u64 pfn;
	__u64 start;
	__u64 last;
	__u32 levels;
	__s32 group_fd;

	/* The answers of read_often. */
	__u64 right;
	__u64 in_flux;
	__u64 wrong;
};

enum answer {
	ANSWER_HOLE,
	ANSWER_ENTRY,
	ANSWER_IN_FLUX,
};

#endif
