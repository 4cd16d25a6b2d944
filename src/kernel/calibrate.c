// SPDX-License-Identifier: GPL-2.0
#include "kernel/calibrate.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "base/util.h"
#include "calibrate.skel.h"
#include "kernel/tiny_program.h"

#define PAGEMAP_PFN_MASK ((1ULL << 55) - 1)

/* Before 6.10 the page types were macros, which BTF does not carry. */
#define OLD_TYPE_BASE  0xf0000000U
#define OLD_TYPE_BUDDY 0x80U
#define OLD_TYPE_TABLE 0x200U

/*
 * The bits of preempt_count for an NMI, a hardirq and a softirq being served. 7.x put another count
 * below the first two, which moved them up.
 */
#define INTERRUPT_BITS	     0x00ff0100U
#define MOVED_INTERRUPT_BITS 0x7f000100U

#ifdef __x86_64__
#define PER_CPU_PREEMPT_COUNT true
#else
#define PER_CPU_PREEMPT_COUNT false
#endif

static uint32_t page_type_constant(const struct btf *kernel, int id, const char *name)
{
	if (id < 0)
		return 0;

	const struct btf_type *type = btf__type_by_id(kernel, id);

	for (int i = 0; i < btf_vlen(type); i++)
		if (!strcmp(btf__name_by_offset(kernel, btf_enum(type)[i].name_off), name))
			return btf_enum(type)[i].val;
	return 0;
}

/*
 * Since 6.12 a page type is a number in the top byte of page_type. Before that it was one cleared
 * bit, below the bits of PAGE_TYPE_BASE.
 */
static struct dmg_page_type page_type(const struct btf *kernel, int types, const char *name,
				      uint32_t old_bit)
{
	char constant[32];

	snprintf(constant, sizeof(constant), "PGTY_%s", name);

	uint32_t number = page_type_constant(kernel, types, constant);

	if (number)
		return (struct dmg_page_type){ 0xff000000U, number << 24 };
	snprintf(constant, sizeof(constant), "PG_%s", name);

	uint32_t bit = page_type_constant(kernel, types, constant) ?: old_bit;
	uint32_t base = page_type_constant(kernel, types, "PAGE_TYPE_BASE") ?: OLD_TYPE_BASE;

	return (struct dmg_page_type){ bit ? base | bit : 0, base };
}

/*
 * While x86-64 had fixed_percpu_data, its per-CPU section began at 0. BTF then has a variable's
 * address, which the kernel itself knows only with KALLSYMS_ALL.
 */
static uint64_t address_in_btf(const struct kernel *kernel, int variable)
{
	int id = btf__find_by_name_kind(kernel->btf, ".data..percpu", BTF_KIND_DATASEC);

	if (id <= 0 ||
	    btf__find_by_name_kind(kernel->btf, "fixed_percpu_data", BTF_KIND_STRUCT) <= 0)
		return 0;

	const struct btf_type *section = btf__type_by_id(kernel->btf, id);

	for (int i = 0; i < btf_vlen(section); i++)
		if (btf_var_secinfos(section)[i].type == (__u32)variable)
			return btf_var_secinfos(section)[i].offset;
	return 0;
}

/* 6.2 moved the per-CPU preempt_count into pcpu_hot, and 6.15 moved it back out. */
static uint64_t preempt_count_address(const struct kernel *kernel)
{
	const char *name = kernel_symbol(kernel, "pcpu_hot") ? "pcpu_hot" : "__preempt_count";
	int variable = kernel_symbol(kernel, name);
	unsigned long long address = 0;

	if (!variable)
		return 0;
	if (kernel->btf_path)
		kernel_lists_symbol(name, &address);
	else
		address = address_in_btf(kernel, variable) ?: tiny_variable_address(variable);

	int offset = kernel_member_offset(kernel, (int)btf__type_by_id(kernel->btf, variable)->type,
					  "preempt_count");

	return address && offset > 0 ? address + offset : address;
}

static void find_smmu_domains(const struct kernel *kernel, struct dmg_layout *layout)
{
	__u32 types = btf__type_cnt(kernel->btf);
	int found = 0;

	if (!kernel_symbol(kernel, "arm_smmu_iova_to_phys"))
		return;
	for (int id = 1; (__u32)id < types && found < DMG_SMMU_DRIVERS; id++) {
		const struct btf_type *type = btf__type_by_id(kernel->btf, id);

		if (!btf_is_struct(type) ||
		    strcmp(btf__name_by_offset(kernel->btf, type->name_off) ?: "",
			   "arm_smmu_domain") != 0)
			continue;

		int domain = kernel_member_offset(kernel, id, "domain");
		int table_ops = kernel_member_offset(kernel, id, "pgtbl_ops");

		if (domain >= 0 && table_ops >= 0)
			layout->smmu[found++] = (struct dmg_smmu_domain){ domain, table_ops };
	}
}

static uint64_t pfn_of(const void *address, unsigned int page_shift)
{
	auto_close int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	off_t offset = (off_t)(((uintptr_t)address >> page_shift) * sizeof(uint64_t));
	uint64_t entry;

	return pread(pagemap, &entry, sizeof(entry), offset) == sizeof(entry) ?
		       entry & PAGEMAP_PFN_MASK :
		       0;
}

static int run_program(const struct kernel *kernel, struct dmg_calibration *calibration)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = kernel->btf_path);
	struct calibrate_bpf *program = calibrate_bpf__open_opts(&options);

	if (!program)
		return -errno;
	program->bss->calibration = *calibration;

	int err = calibrate_bpf__load(program);

	err = err ?: bpf_prog_test_run_opts(bpf_program__fd(program->progs.calibrate), &run);

	*calibration = program->bss->calibration;
	calibrate_bpf__destroy(program);
	return err;
}

/*
 * Splicing the page into a pipe lets the BPF program find its struct page, and keeps it from being
 * migrated. The page comes from a file, because CRI-O and Podman forbid vmsplice.
 */
static int measure_on(const struct kernel *kernel, int file, void *page,
		      struct dmg_calibration *calibration)
{
	const size_t size = sizeof(calibration->magic);
	int ends[2];

	if (ftruncate(file, (off_t)size) || getrandom(page, size, GRND_INSECURE) < 0 ||
	    pipe2(ends, O_CLOEXEC))
		return -errno;

	auto_close int reader = ends[0];
	auto_close int writer = ends[1];

	if (splice(file, NULL, writer, NULL, size, 0) < 0)
		return -errno;
	calibration->magic = *(uint64_t *)page;
	calibration->address = (uintptr_t)page;
	calibration->pipe_fd = reader;
	calibration->pfn = pfn_of(page, calibration->layout.page_shift);
	if (!calibration->pfn)
		return -EPERM;
	/* Lets the program see how the kernel marks a PROT_NONE PTE. */
	if (mprotect(page, 1, PROT_NONE))
		return -errno;
	return run_program(kernel, calibration);
}

int calibrate(const struct kernel *kernel, const struct ram *ram, struct dmg_layout *layout,
	      struct error *error)
{
	size_t page_size = getpagesize();
	struct dmg_calibration calibration = { .layout.page_shift = __builtin_ctzl(page_size) };
	auto_close int file = memfd_create("dmguard-calibration", MFD_CLOEXEC);
	void *page = file < 0 ? MAP_FAILED :
				mmap(NULL, page_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

	if (page == MAP_FAILED)
		return error_set(error, "cannot map a page to measure on: %s", strerror(errno));
	calibration.ram_end = ram->ranges[ram->count - 1].end * page_size;

	int err = measure_on(kernel, file, page, &calibration);

	munmap(page, page_size);
	if (err)
		return error_set(
			error,
			"cannot measure the kernel's memory layout (%s): dmguardd needs Linux 6.1 or later, and --verbose shows the details",
			strerror(-err));

	int types = btf__find_by_name_kind(kernel->btf, "pagetype", BTF_KIND_ENUM);

	*layout = calibration.layout;
	layout->buddy = page_type(kernel->btf, types, "buddy", OLD_TYPE_BUDDY);
	layout->table = page_type(kernel->btf, types, "table", OLD_TYPE_TABLE);
	layout->hugetlb = page_type(kernel->btf, types, "hugetlb", 0);
	layout->slab = page_type(kernel->btf, types, "slab", 0);
	layout->preempt_count = preempt_count_address(kernel);
	layout->interrupt_bits = kernel_symbol(kernel, "local_interrupt_disable_state") ?
					 MOVED_INTERRUPT_BITS :
					 INTERRUPT_BITS;
	find_smmu_domains(kernel, layout);
	if (!layout->table_levels && kernel->btf_path)
		return error_set(
			error,
			"%.400s does not describe the running kernel: pass the BTF of this very build",
			kernel->btf_path);
	if (!kernel->btf_path && !layout->preempt_count && PER_CPU_PREEMPT_COUNT)
		return error_set(
			error,
			"cannot find the kernel's preemption count: use a kernel with CONFIG_KALLSYMS_ALL");
	if (!layout->table_levels ||
	    (calibration.table_type & layout->table.mask) != layout->table.value)
		return error_set(
			error,
			"this kernel lays out its %s in a way that dmguardd does not know: use a supported kernel or a newer dmguard",
			layout->table_levels ? "page types" : "page tables");
	return 0;
}
