/* SPDX-License-Identifier: GPL-2.0 */
/* The guest's basics. Every file includes this first, for _GNU_SOURCE. */
#ifndef SCENARIO_SYSTEM_H
#define SCENARIO_SYSTEM_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../driver/abi.h"

#define DEVICE_PATH "/dev/" BUGGY_DEVICE_NAME

/* The program could not do its job. What a scenario found is in its report instead. */
#define EXIT_BROKEN 2

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* Those that can fail end the program. */
size_t page_bytes(size_t pages);
unsigned int pages_per_huge_page(void);
int open_device(void);
void write_number(const char *path, long number);
int last_cpu(void);
void stay_on_cpu(int cpu);

#endif
