// SPDX-License-Identifier: GPL-2.0
/* Steps that get and give up memory. */
#include "steps.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>

/* An order that the per-CPU lists keep, and room for mapped pages between unmapped ones. */
#define DEFAULT_PAGES 4

static void note_failure(const char *step, const char *failure)
{
	if (run.failed_step)
		return;
	run.failed_step = step;
	run.failure = failure;
}

/* A kill is not the step's failure: the report tells how each process ended. */
bool check(const char *step, long result)
{
	if (result < 0 && result != ACTOR_DEAD)
		note_failure(step, actor_result_name(result));
	return result >= 0;
}

void require(bool condition, const char *what)
{
	if (!condition && !run.holder->has_ended)
		note_failure(what, "not so");
}

/* The supervisor's own calls, which never map. */
bool ask_driver(const char *step, unsigned long command, void *request)
{
	return check(step, ioctl(run.device, command, request) ? -errno : 0);
}

/* For a subcommand, which has no report. */
void must_ask(unsigned long command, void *request)
{
	if (ioctl(run.device, command, request))
		err(EXIT_BROKEN, "ioctl %lu failed", (unsigned long)_IOC_NR(command));
}

bool call_driver(struct actor *actor, const char *step, unsigned long command, void *request)
{
	return check(step, actor_ioctl(actor, step, run.device, command, request));
}

/* Inaccessible addresses that start where a huge page could. */
uintptr_t reserve_addresses(struct actor *actor, unsigned int pages)
{
	size_t alignment = page_bytes(pages_per_huge_page());
	long start = actor_syscall(actor, "reserve", SYS_mmap,
				   (long[6]){ 0, (long)(page_bytes(pages) + alignment), PROT_NONE,
					      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1 });

	return check("reserve", start) ? (start + alignment - 1) & ~(alignment - 1) : 0;
}

uintptr_t map_anonymous(struct actor *actor, unsigned int pages, bool huge)
{
	long start = (long)reserve_addresses(actor, pages);
	long size = (long)page_bytes(pages);

	if (huge && run.options.hugetlb) {
		check("mmap",
		      actor_syscall(actor, "mmap", SYS_mmap,
				    (long[6]){ start, size, PROT_READ | PROT_WRITE,
					       MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED | MAP_HUGETLB,
					       -1 }));
		return start;
	}
	check("mprotect", actor_syscall(actor, "mprotect", SYS_mprotect,
					(long[6]){ start, size, PROT_READ | PROT_WRITE }));
	/* A kernel without transparent huge pages knows neither advice. */
	if (!huge && madvise(NULL, 0, MADV_NOHUGEPAGE))
		return start;
	check("madvise",
	      actor_syscall(actor, "madvise", SYS_madvise,
			    (long[6]){ start, size, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE }));
	return start;
}

void unmap_range(struct actor *actor, uintptr_t address, unsigned int pages)
{
	check("munmap", actor_syscall(actor, "munmap", SYS_munmap,
				      (long[6]){ (long)address, (long)page_bytes(pages) }));
}

struct buggy_page_state page_state(uint32_t buffer, unsigned int page)
{
	struct buggy_page_state state = { .buffer = buffer, .page = page };

	if (buffer)
		ask_driver("page state", BUGGY_PAGE_STATE, &state);
	return state;
}

struct buffer allocate_as(enum form form, unsigned int pages, enum buggy_mobility mobility)
{
	const struct form_details *details = form_details(form);
	struct buggy_alloc request = { .memory = details->memory,
				       .mobility = mobility,
				       .pages = pages };

	if (details->memory == BUGGY_PINNED || details->memory == BUGGY_REFERENCED ||
	    details->memory == BUGGY_BORROWED || details->memory == BUGGY_WATCHED) {
		request.user_address = map_anonymous(run.holder, pages, details->is_huge);
		request.mobility = BUGGY_MOVABLE;
	}
	if (call_driver(run.holder, "allocate", BUGGY_ALLOC, &request) && details->is_huge) {
		uint64_t first = page_state(request.buffer, 0).pfn;

		require(!(first % pages) &&
				page_state(request.buffer, pages - 1).pfn == first + pages - 1,
			"the memory is one huge page");
	}
	return (struct buffer){ request.buffer, pages, request.user_address };
}

/* The scenario's own form of memory. */
struct buffer allocate(void)
{
	unsigned int pages = run.options.pages ? run.options.pages : DEFAULT_PAGES;

	if (form_details(run.scenario.form)->is_huge)
		pages = pages_per_huge_page();
	return allocate_as(run.scenario.form, pages, BUGGY_RECLAIMABLE);
}

void free_buffer(struct buffer buffer)
{
	struct buggy_free request = { .buffer = buffer.id, .site = run.scenario.script->site };

	pause_at(PAUSE_MAPPED);
	if (run.options.later_uid)
		check("setuid", actor_syscall(run.holder, "setuid", SYS_setuid,
					      (long[6]){ run.options.later_uid }));
	call_driver(run.freer, "free", BUGGY_FREE, &request);
}

void get_reference(struct buffer buffer)
{
	call_driver(run.holder, "get", BUGGY_GET, &buffer.id);
}

void put_reference(struct buffer buffer)
{
	call_driver(run.freer, "put", BUGGY_PUT, &buffer.id);
}

void unmap_user_memory(struct buffer buffer)
{
	if (!buffer.user_address)
		return;
	/* Flushes the CPU's batch of new LRU pages, whose references would put off the free. */
	check("madvise", actor_syscall(run.holder, "madvise", SYS_madvise,
				       (long[6]){ (long)reserve_addresses(run.holder, 1),
						  (long)page_bytes(1), MADV_COLD }));
	unmap_range(run.holder, buffer.user_address, buffer.pages);
}

struct buggy_span span_of(struct buffer buffer, unsigned int first, unsigned int pages)
{
	return (struct buggy_span){ .buffer = buffer.id, .first = first, .pages = pages };
}

struct buggy_span whole(struct buffer buffer)
{
	return span_of(buffer, 0, buffer.pages);
}

/* Leaves out both ends where it can, so that naming the head of a block is a wrong answer. */
struct buggy_span inner_pages(struct buffer buffer)
{
	if (form_details(run.scenario.form)->is_huge || buffer.pages < 3)
		return whole(buffer);
	/* The DMA API frees these backwards; with one page there is no doubt which comes first. */
	if (run.scenario.form == SCATTERED)
		return span_of(buffer, 1, 1);
	return span_of(buffer, 1, buffer.pages - 2);
}
