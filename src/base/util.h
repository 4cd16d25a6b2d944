/* SPDX-License-Identifier: GPL-2.0 */
/* Small helpers for every source file. */
#ifndef DMG_BASE_UTIL_H
#define DMG_BASE_UTIL_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define DMG_VERSION "0.1.0"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define NS_PER_SECOND	  1000000000ULL
#define FNV_SEED	  0xcbf29ce484222325ULL

enum {
	EXIT_USAGE = 2
};

static inline void close_descriptor(const int *descriptor)
{
	if (*descriptor >= 0)
		close(*descriptor);
}

static inline void close_stream(FILE **stream)
{
	if (*stream)
		fclose(*stream);
}

static inline void free_memory(void *pointer)
{
	free(*(void **)pointer);
}

#define __maybe_unused __attribute__((unused))

#define auto_close  __attribute__((cleanup(close_descriptor)))
#define auto_fclose __attribute__((cleanup(close_stream)))
#define auto_free   __attribute__((cleanup(free_memory)))

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static inline uint64_t power_of_two_from(uint64_t number)
{
	return number <= 1 ? 1 : 1ULL << (64 - __builtin_clzll(number - 1));
}

/* FNV-1a over the text and its terminator. Fingerprints depend on it, so it never changes. */
static inline uint64_t hash_text(uint64_t hash, const char *text)
{
	do
		hash = (hash ^ (unsigned char)*text) * 0x100000001b3ULL;
	while (*text++);
	return hash;
}

#endif
