// SPDX-License-Identifier: GPL-2.0
/*
 * read_tables: change an IOMMU domain of the buggy driver and read its table from BPF, as each line
 * of standard input says. Every line is answered by one of JSON.
 *
 *   map IOVA PAGES    map a new contiguous buffer
 *   unmap IOVA PAGES
 *   open              open the table, for the reads that follow
 *   read IOVA         what the reader says, and what the kernel does
 *   walk              the entries of the whole table, found by skipping each hole
 *   race IOVA COUNT   read a mapped iova while another thread maps around it, and far above it
 *   group PATH        whether the folder is a group's, and whether that pads
 */
#include "../../driver/abi.h"
#include "../../workloads/must.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "kernel/calibrate.h"
#include "kernel/virtio_iommu.h"
#include "request.h"

/* The skeleton has a member of this type, which only BPF reads. */
struct iommu_table {
	__u64 words[9];
};

#include "read_tables.skel.h"

#define DOMAIN	   1
#define MAX_STEPS  100000
#define NEIGHBOURS 8
#define FAR_IOVA   (1ULL << 46)

static struct read_tables_bpf *bpf;
static struct request *request;
static int driver;

static void load(void)
{
	static struct ram ram;
	struct kernel kernel = {};
	struct error error;
	FILE *iomem = fopen("/proc/iomem", "re");

	bpf = read_tables_bpf__open();
	if (!bpf || !iomem || ram_read(iomem, __builtin_ctz(getpagesize()), &ram))
		errx(1, "cannot prepare the programs");
	fclose(iomem);
	if (kernel_open(&kernel, NULL, &error) ||
	    calibrate(&kernel, &ram, (struct dmg_layout *)&bpf->rodata->settings.layout, &error))
		errx(1, "%s", error.text);
	kernel_close(&kernel);
	virtio_iommu_find_offsets(&bpf->bss->state.virtio_iommu, NULL);
	if (read_tables_bpf__load(bpf) || read_tables_bpf__attach(bpf))
		errx(1, "cannot load the programs");
	request = &bpf->bss->request;
}

static int run(const struct bpf_program *program)
{
	LIBBPF_OPTS(bpf_test_run_opts, options);

	if (bpf_prog_test_run_opts(bpf_program__fd(program), &options))
		err(1, "%s", bpf_program__name(program));
	return (int)options.retval;
}

/* The pfn that iommu_iova_to_phys() gives, or 0. */
static __u64 ask_kernel(__u64 iova)
{
	struct buggy_device_read asked = { .iova = iova, .domain = DOMAIN };

	return ioctl(driver, BUGGY_DEVICE_READ, &asked) ? 0 : asked.pfn;
}

static struct buggy_span allocate(__u32 pages)
{
	struct buggy_alloc buffer = { .memory = pages > 1 ? BUGGY_COMPOUND : BUGGY_SINGLE_PAGES,
				      .pages = pages };

	must(ioctl(driver, BUGGY_ALLOC, &buffer), "allocate");
	return (struct buggy_span){ .buffer = buffer.buffer, .pages = pages };
}

static void map(__u64 iova, struct buggy_span span)
{
	struct buggy_device_map mapping = { span, iova, BUGGY_IOMMU_MAP, .domain = DOMAIN };

	must(ioctl(driver, BUGGY_DEVICE_MAP, &mapping), "map");
}

static void unmap(__u64 iova, __u64 pages)
{
	struct buggy_device_unmap range = { iova, pages * getpagesize(), .domain = DOMAIN };

	must(ioctl(driver, BUGGY_DEVICE_UNMAP, &range), "unmap");
}

static void open_table(void)
{
	ask_kernel(0);

	int has_table = run(bpf->progs.open_table);

	printf("{\"has_table\":%d,\"levels\":%u}\n", has_table, request->levels);
}

static void read_table(__u64 iova)
{
	static const char *const names[] = { "hole", "entry", "in flux" };

	request->iova = iova;

	int answer = run(bpf->progs.read_table);

	printf("{\"is\":\"%s\",\"pfn\":%llu,\"start\":%llu,\"last\":%llu,\"kernel\":%llu}\n",
	       names[answer], request->pfn, request->start, request->last, ask_kernel(iova));
}

static void walk(void)
{
	const char *comma = "";

	request->iova = 0;
	putchar('[');
	for (int steps = 0; !steps || request->iova; steps++) {
		int answer = run(bpf->progs.read_table);

		if (answer == ANSWER_IN_FLUX || steps == MAX_STEPS)
			errx(1, "the walk is stuck at %#llx", request->iova);
		if (answer == ANSWER_ENTRY) {
			printf("%s[%llu,%llu]", comma, request->start, request->last);
			comma = ",";
		}
		request->iova = request->last + 1;
	}
	puts("]");
}

/* Neighbours on both sides, in a changing order, keep a tree rotating. */
static void *change_table(void *rounds)
{
	const struct buggy_span page = allocate(1);
	const __u64 size = getpagesize();
	const __u64 first = request->iova - (NEIGHBOURS - 1) * size;

	for (__u64 *left = rounds; *left; __atomic_sub_fetch(left, 1, __ATOMIC_RELAXED)) {
		for (__u64 i = 0; i < NEIGHBOURS; i++)
			map(first + 2 * size * ((i ^ *left) % NEIGHBOURS), page);
		map(FAR_IOVA, page);
		unmap(FAR_IOVA, 1);
		for (__u64 i = 0; i < NEIGHBOURS; i++)
			unmap(first + 2 * size * i, 1);
	}
	return NULL;
}

static void race(__u64 iova, __u64 rounds)
{
	pthread_t thread;

	request->iova = iova;
	request->pfn = ask_kernel(iova);
	if (pthread_create(&thread, NULL, change_table, &rounds))
		errx(1, "cannot start a thread");
	while (__atomic_load_n(&rounds, __ATOMIC_RELAXED))
		run(bpf->progs.read_often);
	pthread_join(thread, NULL);
	printf("{\"right\":%llu,\"in_flux\":%llu,\"wrong\":%llu}\n", request->right,
	       request->in_flux, request->wrong);
}

static void read_group(const char *path)
{
	request->group_fd = (int)must(open(path, O_RDONLY), path);

	int pads = run(bpf->progs.read_group);

	printf("{\"is_group\":%d,\"pads\":%d}\n", pads >= 0, pads > 0);
	close(request->group_fd);
}

static void obey(char *line)
{
	const char *verb = strsep(&line, " \n");
	const char *first = strsep(&line, " \n") ?: "";
	__u64 iova = strtoull(first, NULL, 0);
	__u64 count = strtoull(line ?: "", NULL, 0);

	if (!strcmp(verb, "map")) {
		map(iova, allocate(count));
		puts("{}");
	} else if (!strcmp(verb, "unmap")) {
		unmap(iova, count);
		puts("{}");
	} else if (!strcmp(verb, "open")) {
		open_table();
	} else if (!strcmp(verb, "read")) {
		read_table(iova);
	} else if (!strcmp(verb, "walk")) {
		walk();
	} else if (!strcmp(verb, "race")) {
		race(iova, count);
	} else if (!strcmp(verb, "group")) {
		read_group(first);
	} else {
		errx(2, "what is %s?", verb);
	}
}

int main(void)
{
	char line[256];

	driver = (int)must(open("/dev/" BUGGY_DEVICE_NAME, O_RDWR), "open");
	load();
	while (fgets(line, sizeof(line), stdin))
		obey(line);
	return 0;
}
