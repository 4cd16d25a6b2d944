// SPDX-License-Identifier: GPL-2.0
#include "audit/inspector.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "kernel/btf_excerpt.h"
#include "kernel/calibrate.h"
#include "kernel/preflight.h"

#include "audit.skel.h"

_Static_assert(RAM_MAX_RANGES <= DMG_AUDIT_RAM_RANGES, "the program has room for every range");

/* With the kernel's image, since parts of it go to the allocator after boot. */
static int read_all_ram(struct ram *ram)
{
	auto_fclose FILE *iomem = fopen("/proc/iomem", "re");
	auto_fclose FILE *kept = fdopen(memfd_create("iomem", MFD_CLOEXEC), "w+");
	char line[256];

	if (!iomem || !kept)
		return -errno;
	while (fgets(line, sizeof(line), iomem))
		if (!strstr(line, " : Kernel "))
			fputs(line, kept);
	if (fseek(kept, 0, SEEK_SET))
		return -errno;
	return ram_read(kept, __builtin_ctz(getpagesize()), ram);
}

static int describe_machine(struct inspector *inspector, const struct kernel *kernel,
			    struct error *error)
{
	struct dmg_settings *settings = (struct dmg_settings *)&inspector->bpf->rodata->settings;
	struct dmg_audit *shared = &inspector->bpf->bss->audit;
	struct ram ram = {};
	int err = read_all_ram(&ram);

	if (err)
		return error_set(
			error,
			"cannot learn where RAM is from /proc/iomem (%s): run dmguard as root on the host",
			strerror(-err));
	if (calibrate(kernel, &ram, &settings->layout))
		return error_set(error, "the kernel's memory layout could not be measured");
	for (size_t i = 0; i < ram.count; i++) {
		shared->ram[i].start = ram.ranges[i].start;
		shared->ram[i].end = ram.ranges[i].end;
	}
	shared->ram_ranges = ram.count;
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
	/* The monitor's maps come with its headers. */
	bpf_object__for_each_map(map, bpf->obj)
		bpf_map__set_autocreate(map, bpf_map__is_internal(map));
	return err ?: audit_bpf__load(bpf);
}

static bool finds_this_process(const struct inspector *inspector)
{
	volatile int on_anonymous_page = 1;

	inspector->shared->next = (uintptr_t)&on_anonymous_page;
	/* The kernel may be moving that page just now. */
	for (int try = 0; try < 3; try += on_anonymous_page)
		if (inspector_call(inspector, DMG_AUDIT_PROVE) == DMG_AUDIT_DONE)
			return true;
	return false;
}

int inspector_open(struct inspector *inspector, const char *btf_path, struct error *error)
{
	auto_kernel struct kernel kernel = {};
	auto_close int excerpt = memfd_create("dmguard-btf", MFD_CLOEXEC);
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", excerpt);

	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = path);

	*inspector = (struct inspector){};
	if (kernel_open(&kernel, btf_path, error) || preflight_kernel(&kernel, error))
		return -ENOTSUP;
	inspector->bpf = excerpt < 0 ? NULL : audit_bpf__open_opts(&options);
	if (!inspector->bpf)
		return error_set(error, "cannot prepare the BPF program: %s", strerror(errno));
	if (describe_machine(inspector, &kernel, error))
		return -ENOTSUP;

	int err = load(inspector->bpf, &kernel, excerpt);

	if (err)
		return error_set(
			error,
			"the kernel refused the audit's BPF program (%s): it needs Linux 6.1 or later, and --verbose shows the details",
			strerror(-err));
	inspector->shared = &inspector->bpf->bss->audit;
	if (!finds_this_process(inspector))
		return error_set(
			error,
			"this kernel keeps its tasks or their areas in a way that dmguard does not know: use a supported kernel or a newer dmguard");
	return 0;
}

void inspector_close(struct inspector *inspector)
{
	audit_bpf__destroy(inspector->bpf);
	*inspector = (struct inspector){};
}

int inspector_call(const struct inspector *inspector, enum dmg_audit_command command)
{
	uint64_t argument = command;
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &argument, .ctx_size_in = sizeof(argument));

	return bpf_prog_test_run_opts(bpf_program__fd(inspector->bpf->progs.audit_call), &run) ?:
		       (int)run.retval;
}
