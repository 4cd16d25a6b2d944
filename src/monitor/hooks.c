// SPDX-License-Identifier: GPL-2.0
#include "monitor/hooks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/util.h"
#include "kernel/kprobe.h"

/* Each CPU takes entries of an LRU map in batches of this size. */
#define LRU_BATCH  128
#define OPEN_CALLS 512

#define UNMAP_ENDS_WITHIN_US 50000

uint32_t room_for_open_calls(uint32_t cpus)
{
	return OPEN_CALLS + LRU_BATCH * cpus;
}

struct name {
	char text[48];
};

static struct name name_with(enum dmg_hook id, const char *suffix)
{
	struct name name;

	snprintf(name.text, sizeof(name.text), "%s%s", hook_specs[id].program, suffix);
	return name;
}

/* What is being loaded. libbpf gives a handler no context of one object's own. */
static struct {
	const struct bpf_program *programs[2];
	int function_id;
} aimed[DMG_HOOK_COUNT];

/* Source lines cost the kernel memory and time, and serve only the verifier's log. */
static bool log_is_shown(void)
{
	libbpf_print_fn_t print = libbpf_set_print(NULL);

	libbpf_set_print(print);
	return print;
}

static int prepare_load(struct bpf_program *program, struct bpf_prog_load_opts *options,
			long cookie)
{
	(void)cookie;
	if (!log_is_shown()) {
		options->line_info = NULL;
		options->line_info_cnt = 0;
	}
	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		if (bpf_program__type(program) == BPF_PROG_TYPE_TRACING &&
		    (aimed[id].programs[0] == program || aimed[id].programs[1] == program))
			options->attach_btf_id = aimed[id].function_id;
	return 0;
}

/* The plan has each function's id already, and libbpf would read every type to find it again. */
int hooks_claim_sections(void)
{
	static const struct {
		const char *name;
		enum bpf_prog_type type;
		enum bpf_attach_type attachment;
	} sections[] = {
		{ "fentry+", BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY },
		{ "fexit+", BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT },
		{ "raw_tp.w", BPF_PROG_TYPE_RAW_TRACEPOINT_WRITABLE, 0 },
	};
	LIBBPF_OPTS(libbpf_prog_handler_opts, handler, .prog_prepare_load_fn = prepare_load);
	static size_t claimed;

	for (; claimed < ARRAY_SIZE(sections); claimed++)
		if (libbpf_register_prog_handler(sections[claimed].name, sections[claimed].type,
						 sections[claimed].attachment, &handler) < 0)
			return -ENOMEM;
	return 0;
}

static void aim_hook(struct bpf_object *object, enum dmg_hook id, struct hook *hook,
		     bool kernel_has_btf)
{
	struct bpf_program *typed =
		bpf_object__find_program_by_name(object, name_with(id, "").text);
	struct bpf_program *raw =
		bpf_object__find_program_by_name(object, name_with(id, "_raw").text);
	struct bpf_program *programs[] = {
		raw && !kernel_has_btf ? raw : typed,
		bpf_object__find_program_by_name(object, name_with(id, "_twin").text),
	};

	if (raw)
		bpf_program__set_autoload(kernel_has_btf ? raw : typed, false);
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		aimed[id].programs[i] = programs[i];
		if (programs[i])
			bpf_program__set_autoload(programs[i], hook->state == HOOK_CHOSEN &&
								       hook->way != WAY_KPROBE);
	}
	aimed[id].function_id = hook->function_id;
	/* bpf/hooks/cpu.h says why the end of an address space is probed at entry. */
	hook->at_return = id != DMG_HOOK_SPACE_END &&
			  bpf_program__expected_attach_type(typed) == BPF_TRACE_FEXIT;
}

void hooks_aim(struct ledger *ledger, struct bpf_object *object)
{
	static const char *const kprobe_programs[] = { "probe_hit", "core_for_probes",
						       "watch_probe" };
	struct dmg_settings *settings = &ledger->settings;

	for (int id = 0; id < DMG_HOOK_COUNT; id++) {
		struct hook *hook = &ledger->plan.all[id];

		aim_hook(object, id, hook, settings->kernel_has_btf);
		settings->forms[id] = hook->form;
		if (hook->state == HOOK_CHOSEN && hook->way == WAY_KPROBE)
			settings->probed |= HOOK_BIT(id);
	}
	for (size_t i = 0; i < ARRAY_SIZE(kprobe_programs); i++)
		bpf_program__set_autoload(
			bpf_object__find_program_by_name(object, kprobe_programs[i]),
			settings->probed != 0);
	bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "open_calls"),
				 settings->probed ? room_for_open_calls(settings->cpus) : 1);
}

int hook_program(const struct generation *generation, enum dmg_hook id)
{
	int typed = generation_get(generation, PART_PROGRAM, name_with(id, "").text);

	return typed >= 0 ? typed :
			    generation_get(generation, PART_PROGRAM, name_with(id, "_raw").text);
}

/* A program with BTF knows its function already. */
static int link_program(struct generation *generation, int program, const char *function,
			const char *link)
{
	uint32_t type = program_info(program).type;
	bool is_typed = type == BPF_PROG_TYPE_TRACING || type == BPF_PROG_TYPE_LSM;

	return generation_put(generation, PART_LINK, link,
			      bpf_raw_tracepoint_open(is_typed ? NULL : function, program));
}

int tracepoint_attach(struct generation *generation, const char *program, const char *tracepoint)
{
	if (generation_get(generation, PART_LINK, tracepoint) >= 0)
		return 0;
	return link_program(generation, generation_get(generation, PART_PROGRAM, program),
			    tracepoint, tracepoint);
}

/* A trampoline runs the program that came last first, so the twin is attached before it. */
static int attach_programs(struct generation *generation, enum dmg_hook id)
{
	const char *function = generation->ledger->plan.all[id].function;
	int twin = generation_get(generation, PART_PROGRAM, name_with(id, "_twin").text);
	int error = twin < 0 ?
			    0 :
			    link_program(generation, twin, function, name_with(id, "_twin").text);

	return error ?:
		       link_program(generation, hook_program(generation, id), function,
				    name_with(id, "").text);
}

int program_run(const struct generation *generation, const char *program, uint64_t first,
		uint64_t second, uint64_t third)
{
	uint64_t arguments[] = { first, second, third };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));
	int error = bpf_prog_test_run_opts(generation_get(generation, PART_PROGRAM, program), &run);

	return error ?: (int)run.retval;
}

static struct name probe_name(uint32_t probe)
{
	struct name name;

	snprintf(name.text, sizeof(name.text), "probe_%u", probe);
	return name;
}

int probe_attach(struct generation *generation, const char *program, const char *function,
		 uint64_t cookie)
{
	uint32_t probe = cookie;
	int link = kprobe_link(generation_get(generation, PART_PROGRAM, program), function,
			       probe % 2, cookie);
	int result = generation_put(generation, PART_LINK, probe_name(probe).text, link) ?:
			     program_run(generation, "watch_probe", probe, link, 0);

	return result > 0 ? -EPROTO : result;
}

void probe_detach(struct generation *generation, uint32_t probe)
{
	generation_drop(generation, PART_LINK, probe_name(probe).text);
}

bool probe_is_attached(const struct generation *generation, uint32_t probe)
{
	return generation_get(generation, PART_LINK, probe_name(probe).text) >= 0;
}

/* The entry comes first, so that every return finds its arguments. */
static int attach_probes(struct generation *generation, enum dmg_hook id)
{
	const struct hook *hook = &generation->ledger->plan.all[id];
	int core = generation_get(generation, PART_PROGRAM, "core_for_probes");
	uint32_t only = 0;
	int error = bpf_map_update_elem(generation_get(generation, PART_MAP, "probed_core"), &only,
					&core, BPF_ANY);

	error = error ?:
			probe_attach(generation, "probe_hit", hook->function,
				     DMG_PROBE(id, false) |
					     (hook->at_return ? DMG_PROBE_AWAITS_RETURN : 0));
	if (error || !hook->at_return)
		return error;
	return probe_attach(generation, "probe_hit", hook->function, DMG_PROBE(id, true));
}

static int guard_unmaps(const struct generation *generation, const char *function)
{
	int program = generation_get(generation, PART_PROGRAM, "guard_unmap");
	int link = program < 0 ? program : kprobe_link(program, function, false, 0);

	/* The calls that began without it get the time to end. */
	if (link >= 0)
		usleep(UNMAP_ENDS_WITHIN_US);
	return link;
}

uint64_t hooks_attach(struct generation *generation, int *guard)
{
	uint64_t refused = 0;

	for (int id = 0; id < DMG_HOOK_COUNT; id++) {
		struct hook *hook = &generation->ledger->plan.all[id];

		if (hook->state != HOOK_CHOSEN)
			continue;
		if (id == DMG_HOOK_IOMMU_UNMAP)
			*guard = guard_unmaps(generation, hook->function);
		hook->state = HOOK_LIVE;
		hook->error = hook->way == WAY_KPROBE ? attach_probes(generation, id) :
							attach_programs(generation, id);
		if (!hook->error)
			continue;
		if (hook->way == WAY_TRAMPOLINE && hook_specs[id].group != GROUP_LSM)
			refused |= HOOK_BIT(id);
		hooks_lose(generation, id, GAP_REFUSED);
	}
	return refused;
}

static bool hook_is_whole(const struct generation *generation, enum dmg_hook id)
{
	const struct hook *hook = &generation->ledger->plan.all[id];

	if (hook->way != WAY_KPROBE)
		return hook_program(generation, id) >= 0 &&
		       generation_get(generation, PART_LINK, name_with(id, "").text) >= 0;
	return probe_is_attached(generation, DMG_PROBE(id, false)) &&
	       probe_is_attached(generation, DMG_PROBE(id, hook->at_return));
}

bool hooks_are_whole(const struct generation *generation)
{
	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		if (generation->ledger->plan.all[id].state == HOOK_LIVE &&
		    !hook_is_whole(generation, id))
			return false;
	return true;
}

void hooks_lose(struct generation *generation, enum dmg_hook id, enum hook_gap gap)
{
	struct hook_plan *plan = &generation->ledger->plan;

	plan_lose_hook(plan, id, gap);
	for (int other = 0; other < DMG_HOOK_COUNT; other++) {
		if (plan->all[other].state != HOOK_MISSING)
			continue;
		generation_drop(generation, PART_LINK, name_with(other, "").text);
		generation_drop(generation, PART_LINK, name_with(other, "_twin").text);
		probe_detach(generation, DMG_PROBE(other, true));
		probe_detach(generation, DMG_PROBE(other, false));
	}
}

struct bpf_prog_info program_info(int program)
{
	struct bpf_prog_info info = {};
	__u32 size = sizeof(info);

	return bpf_obj_get_info_by_fd(program, &info, &size) ? (struct bpf_prog_info){} : info;
}

struct bpf_map_info map_info(int map)
{
	struct bpf_map_info info = {};
	__u32 size = sizeof(info);

	return bpf_obj_get_info_by_fd(map, &info, &size) ? (struct bpf_map_info){} : info;
}

uint64_t hook_skips(const struct generation *generation, enum dmg_hook id)
{
	if (generation->ledger->plan.all[id].state != HOOK_LIVE)
		return 0;
	return program_info(hook_program(generation, id)).recursion_misses;
}

uint64_t program_runs(int program)
{
	return program_info(program).run_cnt;
}

uint64_t hook_runs(const struct generation *generation, enum dmg_hook id)
{
	const struct hook *hook = &generation->ledger->plan.all[id];
	uint32_t cpus = generation->ledger->settings.cpus;

	if (hook->state != HOOK_LIVE)
		return 0;
	if (hook->way != WAY_KPROBE)
		return program_runs(hook_program(generation, id));

	auto_free struct dmg_probe_tally *tallies = calloc(cpus, sizeof(*tallies));
	uint32_t probe = DMG_PROBE(id, hook->at_return);
	uint64_t runs = 0;

	if (!tallies || bpf_map_lookup_elem(generation_get(generation, PART_MAP, "probe_tallies"),
					    &probe, tallies))
		return 0;
	for (uint32_t cpu = 0; cpu < cpus; cpu++)
		runs += tallies[cpu].runs;
	return runs;
}
