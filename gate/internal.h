/* SPDX-License-Identifier: GPL-2.0 */
/* What the parts of the gate share, and the differences between kernels. */
#ifndef DMG_GATE_INTERNAL_H
#define DMG_GATE_INTERNAL_H

#include <linux/ftrace.h>
#include <linux/mm.h>

#include "gate.h"

#ifndef HAVE_REGS_ACCESSORS
#define ftrace_regs_get_argument(fregs, n)	       regs_get_kernel_argument(&(fregs)->regs, n)
#define ftrace_regs_set_instruction_pointer(fregs, ip) instruction_pointer_set(&(fregs)->regs, ip)
#define ftrace_regs_set_return_value(fregs, value)     regs_set_return_value(&(fregs)->regs, value)
#endif

/* Where ftrace does not pass the arguments by itself, it has to save every register. */
#ifdef CONFIG_HAVE_DYNAMIC_FTRACE_WITH_ARGS
#define ARGUMENT_FLAGS 0
#else
#define ARGUMENT_FLAGS FTRACE_OPS_FL_SAVE_REGS
#endif

#define GATE_FLAGS  (FTRACE_OPS_FL_IPMODIFY | FTRACE_OPS_FL_PERMANENT | ARGUMENT_FLAGS)
#define ARGUMENT(n) ftrace_regs_get_argument(fregs, n)

/* A kernel function that the gate intercepts. It is skipped if this kernel lacks it. */
struct gated {
	const char *name;
	bool (*allows)(struct ftrace_regs *fregs, unsigned long ip);
	void *refusal;		/* runs in place of the function */
	const char *also_needs; /* gate it only if the kernel has this function too */
	bool is_fallback; /* gate it only if the kernel lacks the one before it, which it would call
			   */
	bool armed;
	bool fired;
	struct ftrace_ops ops;
};

extern struct gated gated_frees[];
extern struct gated gated_maps[];

/* The tracepoint's callbacks: its first program has been attached, or its last detached. */
int gate_open(void);
void gate_close(void);
void gate_exit_arming(void);

/* These serialize by the lock in arming.c. */
int functions_arm(void);
void functions_disarm(void);
int allocations_arm(void);
void allocations_disarm(void);
bool gate_is_open(void);

void skip_function(void);

/* The name is [MODULE:]FUNCTION. Fails with -ENOENT where there is none. */
int find_function(const char *name, unsigned long *address);

/* The tracepoint's name if it is being passed on, and has fired if that is asked; otherwise NULL.
 */
const char *allocations_listed(bool only_fired);

int drivers_init(void);
void drivers_exit(void);
int drivers_open(void);
void drivers_close(void);

/*
 * A request is filled in, sent and read back with interrupts off. The kernel would skip the program
 * for a request that interrupts another, and that call would go through unchecked.
 */
DECLARE_PER_CPU(struct dmg_request, requests);
DECLARE_PER_CPU(bool, asking);

/* Interrupts come first: with them on the task may move, and read another CPU's flag. */
static __always_inline bool is_inside_request(void)
{
	return irqs_disabled() && raw_cpu_read(asking);
}

static inline struct dmg_request *begin_request(enum dmg_request_type type, unsigned long ip,
						unsigned long *flags)
{
	struct dmg_request *request;

	local_irq_save(*flags);
	__this_cpu_write(asking, true);
	barrier();
	request = this_cpu_ptr(&requests);
	request->type = type;
	request->gated = ip;
	return request;
}

static inline void end_request(unsigned long flags)
{
	barrier();
	__this_cpu_write(asking, false);
	local_irq_restore(flags);
}

enum dmg_verdict ask(struct dmg_request *request);
enum dmg_verdict ask_about_driver(struct dmg_request *request);
enum dmg_verdict ask_about_block(enum dmg_request_type type, struct page *page, unsigned int order,
				 unsigned long ip);

/* `references` is how many references of the page pass from the caller to the quarantine. */
void quarantine_add(struct page *page, unsigned int order, int references,
		    enum dmg_verdict verdict);
void quarantine_exit(void);

/* For the block's RELEASABLE request, which got DMG_VERDICT_DIVERT. Returns whether it was done. */
bool divert_entry(const struct dmg_request *proposal);
void divert_exit(void);

#endif
