/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A driver profile as the BPF programs get it. The daemon compiles each function that the profile
 * names into one rule: the event that a call stands for, and code that finds the call's pages.
 */
#ifndef DMG_RULES_H
#define DMG_RULES_H

#include "types.h"

#define DMG_PROFILE_SLOTS  8
#define DMG_PROFILE_RULES  24
#define DMG_RULE_SLOTS	   (DMG_PROFILE_SLOTS * DMG_PROFILE_RULES)
#define DMG_RULE_ARGUMENTS 8
#define DMG_RULE_STEPS	   64
#define DMG_RULE_STACK	   8

/* The id of a GPU table is its address, with its profile's slot plus one as the top byte. */
#define DMG_SPACE_PROFILE_SHIFT 56
#define DMG_SPACE_PROFILE(id)	((__u32)((id) >> DMG_SPACE_PROFILE_SHIFT) - 1)

enum dmg_rule_event {
	DMG_RULE_ALLOC,
	DMG_RULE_FREE,
	DMG_RULE_MAP,
	DMG_RULE_UNMAP,
	DMG_RULE_END,
	DMG_RULE_CLOSING,
	DMG_RULE_MOVE,
	DMG_RULE_EVENT_COUNT,
};

/* The variables of a rule's code. Numbers below DMG_VAR_RESULT are the function's arguments. */
enum dmg_variable {
	DMG_VAR_RESULT = DMG_RULE_ARGUMENTS,
	DMG_VAR_BEFORE,
	DMG_VAR_APPLIES,
	DMG_VAR_SPACE,
	DMG_VAR_ADDRESS,
	DMG_VAR_PAGES, /* the first element, or where the elements are */
	DMG_VAR_COUNT,
	DMG_VAR_SKIP,
	DMG_VAR_MAPPED,
	DMG_VAR_HOLE,
	DMG_VAR_HOLE_FITS,
	DMG_VAR_TO,
	DMG_VARIABLE_COUNT,
};

/* A stack machine. Each operation from DMG_OP_ADD on takes two values and leaves one. */
enum dmg_operation {
	DMG_OP_END,
	DMG_OP_NUMBER,
	DMG_OP_GET,
	DMG_OP_SET,
	DMG_OP_LOAD, /* the operand is an offset */
	DMG_OP_ADD,
	DMG_OP_SUBTRACT,
	DMG_OP_MULTIPLY,
	DMG_OP_DIVIDE,
	DMG_OP_SHIFT_LEFT,
	DMG_OP_SHIFT_RIGHT,
	DMG_OP_AND,
	DMG_OP_OR,
	DMG_OP_EQUAL,
	DMG_OP_UNEQUAL,
	DMG_OP_LESS,
	DMG_OP_AT_MOST,
	DMG_OP_MORE,
	DMG_OP_AT_LEAST,
	DMG_OP_BOTH,
	DMG_OP_EITHER,
};

struct dmg_step {
	__u8 operation;
	__u8 bytes; /* width of the value for GET and LOAD */
	__u8 is_signed;
	__s32 operand;
};

enum dmg_moment {
	DMG_AT_ENTRY,
	DMG_AT_EXIT,
	DMG_MOMENT_COUNT,
};

enum dmg_page_layout {
	DMG_PAGES_RUN,
	DMG_PAGES_REPEATED,
	DMG_PAGES_COMPOUND,
	DMG_PAGES_ARRAY,
	DMG_PAGES_SCATTERLIST,
	DMG_PAGE_LAYOUT_COUNT,
};

enum dmg_element {
	DMG_ELEMENT_PAGE,
	DMG_ELEMENT_PFN,
	DMG_ELEMENT_ADDRESS,
	DMG_ELEMENT_COUNT,
};

/* How a call passes its pages. An element is the value that identifies one page. */
struct dmg_page_form {
	__u64 mask;
	__u32 stride;
	__u32 offset; /* of the element in an item */
	__u8 layout;
	__u8 element;
	__u8 bytes;
	__u8 indirect; /* the array holds pointers to its items */
};

struct dmg_rule {
	struct dmg_step code[DMG_MOMENT_COUNT][DMG_RULE_STEPS];
	struct dmg_page_form form;
	__u8 event;
	__u8 moment;  /* when the event takes effect; a map begins at entry */
	__u8 returns; /* the function has a kretprobe */
};

enum dmg_profile_flag {
	DMG_PROFILE_ENFORCES = 1 << 0,
	DMG_PROFILE_KEEPS_DMA = 1 << 1,
	DMG_PROFILE_PRIVATE = 1 << 2,
	DMG_PROFILE_PLAIN_PAGES = 1 << 3,
};

struct dmg_profile_state {
	__u32 live;
	__u32 flags;
	__u64 epoch; /* keeps a probe that is slow to detach from serving the next profile */
	__u64 name;  /* this and `module` are hashes, for the policy rules */
	__u64 module;
	__u64 is_late; /* a file of the driver that is older than the profile is still open */
	__u64 incomplete_tables; /* its live GPU tables that may have entries which are not tracked
				  */
};

/* One instance's kprobes for a profile. */
struct dmg_profile_probes {
	__u64 epoch;
	__u64 rules;
	__u64 losses_seen;
	__u64 losses_handled; /* losses up to the last reset of its mappings and tags */
};

/* One CPU's count for a rule. */
struct dmg_rule_counter {
	__u64 calls;
	__u64 pages;
};

struct dmg_trace {
	__u64 boot_time_ns;
	__u64 space; /* hashed, to hide the kernel address */
	__u64 address;
	__u64 pfn;
	__u64 pages;
	__u32 rule;
	__u32 pid;
	__u32 refused;
	char name[16];
};

enum dmg_rule_command {
	DMG_RULES_COUNT_LOSSES, /* profile */
	DMG_RULES_FORGET_TAGS,	/* profile; comes before its spaces are forgotten */
	DMG_RULES_FORGET_SPACE, /* id */
	DMG_RULES_EMPTY_SPACE,	/* id; the table lives on, with unknown entries */
};

#endif
