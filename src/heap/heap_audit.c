// SPDX-License-Identifier: GPL-2.0
/* Runs the heap audit's BPF programs, and gathers the facts. */
#include "heap/heap_audit.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/util.h"
#include "heap/facts.h"
#include "heap/system.h"
#include "heap/workload.h"
#include "kernel/preflight.h"

/* The skeleton needs the types above. */
#include "heap.skel.h"

#define MAX_WALKS 16

static int run(const struct bpf_program *program)
{
	LIBBPF_OPTS(bpf_test_run_opts, options);

	return bpf_prog_test_run_opts(bpf_program__fd(program), &options) ?: (int)options.retval;
}

static int observe(struct heap_bpf *bpf, struct heap_facts *facts, struct error *error)
{
	const struct workload_tracer tracer = { bpf_program__fd(bpf->progs.heap_enrol),
						&bpf->data->phase, &bpf->bss->observations };
	int err = heap_bpf__attach(bpf);

	if (err)
		return error_set(
			error,
			"cannot attach to the allocators' tracepoints (%s): use Linux 6.1 or later with CONFIG_BPF_EVENTS",
			strerror(-err));
	err = heap_run_workload(&tracer);
	heap_bpf__detach(bpf);
	if (err)
		return error_set(
			error,
			"the heap audit's load failed (%s): let dmguard have a second process, 64 MiB and a few open files",
			strerror(-err));
	facts->observations = bpf->bss->observations;
	return 0;
}

static bool walk_once(struct heap_bpf *bpf, struct heap_facts *facts)
{
	int step = run(bpf->progs.heap_rewind);

	facts->cache_count = 0;
	while (step == HEAP_STEP_TAKEN && facts->cache_count < HEAP_MAX_CACHES) {
		step = run(bpf->progs.heap_next_cache);
		if (step == HEAP_STEP_TAKEN)
			facts->caches[facts->cache_count++] = bpf->bss->examined;
	}
	return step == HEAP_STEP_END;
}

static uint64_t hash_of_defects(const struct heap_facts *facts)
{
	uint64_t hash = FNV_SEED;

	for (size_t i = 0; facts->has_orders && i < facts->cache_count; i++)
		if (cache_is_defective(&facts->caches[i]))
			hash = hash_text(hash, facts->caches[i].name);
	return hash;
}

/* Caches come and go while they are read without a lock, so a defect must show in two walks. */
static int walk(struct heap_bpf *bpf, struct heap_facts *facts, struct error *error)
{
	uint64_t before = FNV_SEED;

	for (int i = 0; i < MAX_WALKS; i++) {
		if (!walk_once(bpf, facts))
			continue;

		uint64_t defects = hash_of_defects(facts);

		if (defects == FNV_SEED || defects == before)
			return 0;
		before = defects;
	}
	return error_set(
		error,
		"cannot read the list of slab caches, which keeps changing, has more than %d, or is not as the BTF describes it: try again, with the BTF of this very build",
		HEAP_MAX_CACHES);
}

static struct heap_switch read_key(struct heap_bpf *bpf, const char *name, enum heap_key when_on)
{
	snprintf(bpf->bss->key_name, sizeof(bpf->bss->key_name), "%s", name);

	int state = run(bpf->progs.heap_read_key);

	if (state <= HEAP_KEY_UNKNOWN)
		return (struct heap_switch){};
	return (struct heap_switch){ state == (int)when_on ? HEAP_KEY_ON : HEAP_KEY_OFF,
				     "static_key" };
}

static int measure(struct heap_bpf *bpf, struct heap_facts *facts, struct error *error)
{
	bpf->rodata->page_shift = __builtin_ctz(getpagesize());

	int err = heap_bpf__load(bpf);

	if (err)
		return error_set(
			error,
			"the kernel refuses the heap audit's programs (%s): use Linux 6.1 or later, or a newer dmguard",
			strerror(-err));
	facts->init_on_alloc = read_key(bpf, "init_on_alloc", HEAP_KEY_ON);
	facts->init_on_free = read_key(bpf, "init_on_free", HEAP_KEY_ON);
	if (facts->has_page_table_check)
		facts->page_table_check = read_key(bpf, "page_table_check_disabled", HEAP_KEY_OFF);
	/* The workload also finds the cache that the walk starts from. */
	return observe(bpf, facts, error) ?: walk(bpf, facts, error);
}

static int gather(const char *btf_path, struct heap_facts *facts, struct error *error)
{
	auto_kernel struct kernel kernel = {};
	int err = preflight_machine(error);

	if (!err && !is_administrator())
		err = error_set(error, "not root: run dmguard as root, for example with sudo");
	err = err ?: kernel_open(&kernel, btf_path, error);
	err = err ?: preflight_kernel(&kernel, error);
	err = err ?: heap_read_btf(&kernel, facts, error);
	if (err)
		return err;

	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = kernel.btf_path);
	struct heap_bpf *bpf = heap_bpf__open_opts(&options);

	if (!bpf)
		return error_set(error, "cannot open the heap audit's programs (%s)",
				 strerror(errno));
	err = measure(bpf, facts, error);
	heap_bpf__destroy(bpf);
	return err;
}

int heap_audit(const char *btf_path, json_object *heap, struct error *error)
{
	auto_free struct heap_cache *caches = calloc(HEAP_MAX_CACHES, sizeof(*caches));
	struct heap_facts facts = { .caches = caches };
	int err = caches ? gather(btf_path, &facts, error) : error_set(error, "out of memory");

	if (err)
		return err;
	heap_read_sysfs(&facts);
	heap_read_kernel_log(&facts);

	bool has_findings = heap_add_verdict(heap, &facts);

	heap_add_settings(heap, &facts);
	return has_findings;
}
