// SPDX-License-Identifier: GPL-2.0
#include "calibrate.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/uio.h>

#include "calibrate.skel.h"
#include "log.h"
#include "util.h"

#define PAGEMAP_PFN_MASK ((1ULL << 55) - 1)

/* Before 6.10 the types were macros, which BTF does not carry. */
#define OLD_TYPE_BASE  0xf0000000U
#define OLD_TYPE_BUDDY 0x80U
#define OLD_TYPE_TABLE 0x200U

static uint32_t page_type_constant(const struct btf *kernel, const char *name)
{
	int id = btf__find_by_name_kind(kernel, "pagetype", BTF_KIND_ENUM);

	if (id < 0)
		return 0;

	const struct btf_type *type = btf__type_by_id(kernel, id);

	for (int i = 0; i < btf_vlen(type); i++)
		if (!strcmp(btf__name_by_offset(kernel, btf_enum(type)[i].name_off), name))
			return btf_enum(type)[i].val;
	return 0;
}

/* From 6.12 a type is a number in the top byte. Before, it is one cleared bit under a base. */
static struct dmg_page_type page_type(const struct btf *kernel, const char *name, uint32_t old_bit)
{
	char constant[32];

	snprintf(constant, sizeof(constant), "PGTY_%s", name);

	uint32_t number = page_type_constant(kernel, constant);

	if (number)
		return (struct dmg_page_type){ 0xff000000U, number << 24 };
	snprintf(constant, sizeof(constant), "PG_%s", name);

	uint32_t bit = page_type_constant(kernel, constant) ?: old_bit;
	uint32_t base = page_type_constant(kernel, "PAGE_TYPE_BASE") ?: OLD_TYPE_BASE;

	return (struct dmg_page_type){ bit ? base | bit : 0, base };
}

static uint64_t frame_of(const void *address, unsigned int page_shift)
{
	auto_close int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	off_t offset = (off_t)(((uintptr_t)address >> page_shift) * sizeof(uint64_t));
	uint64_t entry;

	return pread(pagemap, &entry, sizeof(entry), offset) == sizeof(entry) ?
		       entry & PAGEMAP_PFN_MASK :
		       0;
}

static int run_program(struct dmg_calibration *calibration)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);
	struct calibrate_bpf *program = calibrate_bpf__open_and_load();

	if (!program)
		return -errno;
	program->bss->calibration = *calibration;

	int error = bpf_prog_test_run_opts(bpf_program__fd(program->progs.calibrate), &run);

	*calibration = program->bss->calibration;
	calibrate_bpf__destroy(program);
	return error;
}

/* The pipe gives the program a way to the page, and keeps the page from being migrated. */
static int measure_on(void *page, struct dmg_calibration *calibration)
{
	struct iovec content = { page, sizeof(calibration->magic) };
	int ends[2];

	if (getrandom(page, content.iov_len, GRND_INSECURE) < 0 || pipe2(ends, O_CLOEXEC))
		return -errno;

	auto_close int reader = ends[0];
	auto_close int writer = ends[1];

	if (vmsplice(writer, &content, 1, 0) < 0)
		return -errno;
	calibration->magic = *(uint64_t *)page;
	calibration->address = (uintptr_t)page;
	calibration->pipe_fd = reader;
	calibration->pfn = frame_of(page, calibration->layout.page_shift);

	return calibration->pfn ? run_program(calibration) : -EPERM;
}

int calibrate(const struct btf *kernel, const struct ram *ram, struct dmg_layout *layout)
{
	size_t page_size = getpagesize();
	struct dmg_calibration calibration = { .layout.page_shift = __builtin_ctzl(page_size) };
	void *page =
		mmap(NULL, page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return fail(-ENOMEM, "out of memory");
	calibration.ram_end = ram->ranges[ram->count - 1].end * page_size;

	int error = measure_on(page, &calibration);

	munmap(page, page_size);
	if (error)
		return fail(
			error,
			"cannot measure the kernel's memory layout (%s): dmguardd needs Linux 6.1 or later, and --verbose shows the details",
			strerror(-error));

	*layout = calibration.layout;
	layout->buddy = page_type(kernel, "buddy", OLD_TYPE_BUDDY);
	layout->table = page_type(kernel, "table", OLD_TYPE_TABLE);
	layout->hugetlb = page_type(kernel, "hugetlb", 0);
	if (!layout->table_levels ||
	    (calibration.table_type & layout->table.mask) != layout->table.value)
		return fail(
			-ENOTSUP,
			"this kernel lays out its %s in a way that dmguardd does not know: use a supported kernel or a newer dmguard",
			layout->table_levels ? "page types" : "page tables");
	return 0;
}
