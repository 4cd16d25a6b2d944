/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A model's switches and properties. The includer lists them in SWITCHES(X) and PROPERTIES(X).
 * Compiling pan.c takes longer than running it, so a switch is an environment variable of pan's.
 */
#define DECLARE(name) hidden byte name;
#define READ(name)    name = getenv(#name) != 0;

SWITCHES(DECLARE)
PROPERTIES(DECLARE)

#define read_switches() c_code { SWITCHES(READ) }

/* spin reports an assertion by its text, so each property has a variable of its own. */
#define assert_not(name, condition) name = (condition); assert(!name)

/* Fails with WITNESS, which shows that the search gets here. */
#define witness(name, condition) assert_not(name, WITNESS && (condition))

#define when(condition, steps) if :: condition -> steps :: else fi
#define maybe(condition, steps) if :: condition -> steps :: true fi
