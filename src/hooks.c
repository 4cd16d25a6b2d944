// SPDX-License-Identifier: GPL-2.0
#include "hooks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "util.h"

/* Each CPU takes entries of an LRU map in batches of this size. */
#define LRU_BATCH  128
#define OPEN_CALLS 512

uint32_t room_for_open_calls(uint32_t cpus)
{
	return OPEN_CALLS + LRU_BATCH * cpus;
}

static struct bpf_program *program_named(const struct hooks *hooks, const char *name,
					 const char *suffix)
{
	char whole[64];

	snprintf(whole, sizeof(whole), "%s%s", name, suffix);
	return bpf_object__find_program_by_name(hooks->object, whole);
}

/* The hooks that are being loaded. libbpf gives a handler no context of one object's own. */
static const struct hooks *aimed;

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
		if (aimed->attachments[id].program == program ||
		    aimed->attachments[id].twin == program)
			options->attach_btf_id = aimed->plan.all[id].function_id;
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

static void aim(struct bpf_program *program, const struct hook *hook)
{
	if (program)
		bpf_program__set_autoload(program,
					  hook->state == HOOK_CHOSEN && hook->way != WAY_KPROBE);
}

static void aim_hook(struct hooks *hooks, enum dmg_hook id, bool kernel_has_btf)
{
	struct attachment *attachment = &hooks->attachments[id];
	const char *name = hook_specs[id].program;
	struct bpf_program *typed = program_named(hooks, name, "");
	struct bpf_program *raw = program_named(hooks, name, "_raw");

	if (raw)
		bpf_program__set_autoload(kernel_has_btf ? raw : typed, false);
	*attachment = (struct attachment){
		.program = raw && !kernel_has_btf ? raw : typed,
		.twin = program_named(hooks, name, "_twin"),
	};
	aim(attachment->program, &hooks->plan.all[id]);
	aim(attachment->twin, &hooks->plan.all[id]);
}

void hooks_aim(struct hooks *hooks, struct bpf_object *object, struct dmg_settings *settings)
{
	static const char *const kprobe_programs[] = { "probe_hit", "core_for_probes",
						       "watch_probe" };

	aimed = hooks;
	hooks->object = object;
	hooks->cpus = settings->cpus;
	for (int id = 0; id < DMG_HOOK_COUNT; id++) {
		const struct hook *hook = &hooks->plan.all[id];

		aim_hook(hooks, id, settings->kernel_has_btf);
		settings->forms[id] = hook->form;
		if (hook->state == HOOK_CHOSEN && hook->way == WAY_KPROBE)
			settings->probed |= HOOK_BIT(id);
	}
	for (size_t i = 0; i < ARRAY_SIZE(kprobe_programs); i++)
		bpf_program__set_autoload(program_named(hooks, kprobe_programs[i], ""),
					  settings->probed != 0);
	bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "open_calls"),
				 settings->probed ? room_for_open_calls(hooks->cpus) : 1);
}

/* A trampoline runs the program that came last first, so the twin is attached before it. */
static int attach_programs(struct attachment *attachment, const struct hook *hook)
{
	const struct bpf_program *programs[] = { attachment->twin, attachment->program };

	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		if (!programs[i])
			continue;
		if (bpf_program__type(programs[i]) == BPF_PROG_TYPE_RAW_TRACEPOINT_WRITABLE)
			attachment->links[i] =
				bpf_program__attach_raw_tracepoint(programs[i], hook->function);
		else if (bpf_program__type(programs[i]) == BPF_PROG_TYPE_TRACING)
			attachment->links[i] = bpf_program__attach_trace(programs[i]);
		else
			attachment->links[i] = bpf_program__attach(programs[i]);
		if (!attachment->links[i])
			return -errno;
	}
	return 0;
}

/* bpf/hooks_cpu.h says why the end of an address space is probed at entry. */
static bool runs_at_return(const struct hooks *hooks, enum dmg_hook id)
{
	return id != DMG_HOOK_SPACE_END &&
	       bpf_program__expected_attach_type(hooks->attachments[id].program) == BPF_TRACE_FEXIT;
}

int program_run(const struct bpf_program *program, uint64_t first, uint64_t second, uint64_t third)
{
	uint64_t arguments[] = { first, second, third };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));
	int error = bpf_prog_test_run_opts(bpf_program__fd(program), &run);

	return error ?: (int)run.retval;
}

int probe_attach(const struct bpf_object *object, const char *program, const char *function,
		 uint64_t cookie, struct bpf_link **link)
{
	uint32_t probe = cookie;
	LIBBPF_OPTS(bpf_kprobe_opts, options, .bpf_cookie = cookie, .retprobe = probe % 2);

	*link = bpf_program__attach_kprobe_opts(bpf_object__find_program_by_name(object, program),
						function, &options);
	if (!*link)
		return -errno;

	int result = program_run(bpf_object__find_program_by_name(object, "watch_probe"), probe,
				 bpf_link__fd(*link), 0);

	return result > 0 ? -EPROTO : result;
}

static int attach_probe(struct hooks *hooks, enum dmg_hook id, bool returning, uint64_t flags)
{
	return probe_attach(hooks->object, "probe_hit", hooks->plan.all[id].function,
			    DMG_PROBE(id, returning) | flags,
			    &hooks->attachments[id].links[returning]);
}

/* The entry comes first, so that every return finds its arguments. */
static int attach_probes(struct hooks *hooks, enum dmg_hook id)
{
	int core = bpf_program__fd(program_named(hooks, "core_for_probes", ""));
	uint32_t only = 0;
	int error =
		bpf_map_update_elem(bpf_object__find_map_fd_by_name(hooks->object, "probed_core"),
				    &only, &core, BPF_ANY);

	if (!runs_at_return(hooks, id))
		return error ?: attach_probe(hooks, id, false, 0);
	error = error ?: attach_probe(hooks, id, false, DMG_PROBE_AWAITS_RETURN);
	return error ?: attach_probe(hooks, id, true, 0);
}

uint64_t hooks_attach(struct hooks *hooks)
{
	uint64_t refused = 0;

	for (int id = 0; id < DMG_HOOK_COUNT; id++) {
		struct hook *hook = &hooks->plan.all[id];

		if (hook->state != HOOK_CHOSEN)
			continue;
		hook->state = HOOK_LIVE;
		hook->error = hook->way == WAY_KPROBE ?
				      attach_probes(hooks, id) :
				      attach_programs(&hooks->attachments[id], hook);
		if (!hook->error)
			continue;
		if (hook->way == WAY_TRAMPOLINE && hook_specs[id].group != GROUP_LSM)
			refused |= HOOK_BIT(id);
		hooks_lose(hooks, id, GAP_REFUSED);
	}
	return refused;
}

void hook_detach(struct hooks *hooks, enum dmg_hook id)
{
	struct bpf_link **links = hooks->attachments[id].links;

	for (size_t i = ARRAY_SIZE(hooks->attachments[id].links); i--;) {
		bpf_link__destroy(links[i]);
		links[i] = NULL;
	}
}

void hooks_lose(struct hooks *hooks, enum dmg_hook id, enum hook_gap gap)
{
	plan_lose_hook(&hooks->plan, id, gap);
	for (int other = 0; other < DMG_HOOK_COUNT; other++)
		if (hooks->plan.all[other].state == HOOK_MISSING)
			hook_detach(hooks, other);
}

struct bpf_prog_info program_info(int program)
{
	struct bpf_prog_info info = {};
	__u32 size = sizeof(info);

	return bpf_obj_get_info_by_fd(program, &info, &size) ? (struct bpf_prog_info){} : info;
}

uint64_t hook_skips(const struct hooks *hooks, enum dmg_hook id)
{
	if (hooks->plan.all[id].state != HOOK_LIVE)
		return 0;
	return program_info(bpf_program__fd(hooks->attachments[id].program)).recursion_misses;
}

uint64_t program_runs(int program)
{
	return program_info(program).run_cnt;
}

uint64_t hook_runs(const struct hooks *hooks, enum dmg_hook id)
{
	if (hooks->plan.all[id].state != HOOK_LIVE)
		return 0;
	if (hooks->plan.all[id].way != WAY_KPROBE)
		return program_runs(bpf_program__fd(hooks->attachments[id].program));

	auto_free struct dmg_probe_tally *tallies = calloc(hooks->cpus, sizeof(*tallies));
	uint32_t probe = DMG_PROBE(id, runs_at_return(hooks, id));
	uint64_t runs = 0;

	if (!tallies ||
	    bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(hooks->object, "probe_tallies"),
				&probe, tallies))
		return 0;
	for (uint32_t cpu = 0; cpu < hooks->cpus; cpu++)
		runs += tallies[cpu].runs;
	return runs;
}
