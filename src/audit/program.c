// SPDX-License-Identifier: GPL-2.0
#include "audit/program.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/mman.h>

#include "base/log.h"
#include "base/util.h"
#include "kernel/btf_excerpt.h"
#include "kernel/calibrate.h"
#include "kernel/preflight.h"
#include "kernel/virtio_iommu.h"

#include "audit.skel.h"

_Static_assert(RAM_MAX_RANGES <= DMG_AUDIT_RAM_RANGES, "the program has room for every range");

/* Includes the kernel image, since its init sections go to the page allocator after boot. */
static int read_all_ram(struct ram *ram)
{
	auto_fclose FILE *iomem = fopen("/proc/iomem", "re");
	auto_fclose FILE *filtered = fdopen(memfd_create("iomem", MFD_CLOEXEC), "w+");
	char line[256];

	if (!iomem || !filtered)
		return -errno;
	while (fgets(line, sizeof(line), iomem))
		if (!strstr(line, " : Kernel "))
			fputs(line, filtered);
	if (fseek(filtered, 0, SEEK_SET))
		return -errno;
	return ram_read(filtered, __builtin_ctz(getpagesize()), ram);
}

static int describe_machine(struct audit_program *program, const struct kernel *kernel,
			    struct error *error)
{
	struct dmg_settings *settings = (struct dmg_settings *)&program->bpf->rodata->settings;
	struct dmg_audit *shared = &program->bpf->bss->audit;
	struct ram ram = {};
	int err = read_all_ram(&ram);

	if (err)
		return error_set(
			error,
			"cannot learn where RAM is from /proc/iomem (%s): run dmguard as root on the host",
			strerror(-err));
	if (calibrate(kernel, &ram, &settings->layout, error)) {
		/* Standard error gets the cause, and the report says what is missing. */
		log_line("%s", error->text);
		return error_set(error, "the kernel's memory layout could not be measured");
	}
	for (size_t i = 0; i < ram.count; i++) {
		shared->ram[i].start = ram.ranges[i].start;
		shared->ram[i].end = ram.ranges[i].end;
	}
	shared->ram_ranges = ram.count;
	virtio_iommu_find_offsets(&program->bpf->bss->state.virtio_iommu, kernel->btf_path);
	return 0;
}

static int load(struct audit_bpf *bpf, const struct kernel *kernel, int excerpt_file)
{
	struct btf *excerpt = btf_excerpt(kernel->btf, bpf_object__btf(bpf->obj));
	__u32 size = 0;
	const void *bytes = excerpt ? btf__raw_data(excerpt, &size) : NULL;
	int err = bytes && write(excerpt_file, bytes, size) == size ? 0 : -ENOMEM;
	struct bpf_map *map;

	btf__free(excerpt);
	/* The headers shared with the monitor declare its maps, which the audit does not use. */
	bpf_object__for_each_map(map, bpf->obj)
		bpf_map__set_autocreate(map, bpf_map__is_internal(map));
	return err ?: audit_bpf__load(bpf);
}

static bool finds_this_process(const struct audit_program *program)
{
	volatile int on_anonymous_page = 1;

	program->shared->next = (uintptr_t)&on_anonymous_page;
	/* The kernel may be migrating that page just now. */
	for (int try = 0; try < 3; try += on_anonymous_page)
		if (audit_program_run(program, DMG_AUDIT_SELF_CHECK) == DMG_AUDIT_DONE)
			return true;
	return false;
}

int audit_program_open(struct audit_program *program, const char *btf_path, struct error *error)
{
	auto_kernel struct kernel kernel = {};
	auto_close int excerpt = memfd_create("dmguard-btf", MFD_CLOEXEC);
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", excerpt);

	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = path);

	*program = (struct audit_program){};
	if (kernel_open(&kernel, btf_path, error) || preflight_kernel(&kernel, error))
		return -ENOTSUP;
	program->bpf = excerpt < 0 ? NULL : audit_bpf__open_opts(&options);
	if (!program->bpf)
		return error_set(error, "cannot prepare the BPF program: %s", strerror(errno));
	if (describe_machine(program, &kernel, error))
		return -ENOTSUP;

	int err = load(program->bpf, &kernel, excerpt);

	if (err)
		return error_set(
			error,
			"the kernel refused the audit's BPF program (%s): it needs Linux 6.1 or later, and --verbose shows the details",
			strerror(-err));
	program->shared = &program->bpf->bss->audit;
	if (!finds_this_process(program))
		return error_set(
			error,
			"this kernel keeps its tasks or their areas in a way that dmguard does not know: use a supported kernel or a newer dmguard");
	return 0;
}

void audit_program_close(struct audit_program *program)
{
	audit_bpf__destroy(program->bpf);
	*program = (struct audit_program){};
}

int audit_program_run(const struct audit_program *program, enum dmg_audit_command command)
{
	uint64_t argument = command;
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &argument, .ctx_size_in = sizeof(argument));

	return bpf_prog_test_run_opts(bpf_program__fd(program->bpf->progs.audit_call), &run) ?:
		       (int)run.retval;
}
