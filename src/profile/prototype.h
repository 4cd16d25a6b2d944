/* SPDX-License-Identifier: GPL-2.0 */
/* The C prototype of a function in a profile, and its comparison with the module's. */
#ifndef DMG_PROFILE_PROTOTYPE_H
#define DMG_PROFILE_PROTOTYPE_H

#include "base/error.h"
#include "kernel/btf_types.h"

#define PROTOTYPE_TEXT	     1024
#define PROTOTYPE_PARAMETERS 24
#define IDENTIFIER_TEXT	     96

struct prototype {
	char name[IDENTIFIER_TEXT];
	char parameters[PROTOTYPE_PARAMETERS][IDENTIFIER_TEXT];
	unsigned int count;
	char canonical[2 * PROTOTYPE_TEXT]; /* the same however the C is spelled */
};

int prototype_parse(const char *text, struct prototype *prototype, struct error *error);

/* The function is a BTF type id. On a mismatch, the error shows the prototype from BTF. */
int prototype_check(const struct prototype *prototype, const struct btf *btf, __u32 function,
		    struct error *error);

void prototype_print(FILE *stream, const struct btf *btf, const struct btf_type *function);

/* C that was copied from a web page may hold a no-break space or a typographic minus. */
int check_ascii(const char *text, struct error *error);

/* The length of the word or number at the start of the text. */
size_t identifier_length(const char *text);

#endif
