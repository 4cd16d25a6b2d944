// SPDX-License-Identifier: GPL-2.0
#include "monitor/selftest_triggers.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/mman.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/text.h"
#include "base/util.h"
#include "kernel/bpf_info.h"
#include "kernel/footprint.h"
#include "kernel/tiny_program.h"
#include "monitor/hooks.h"

#define CHILD_MILLISECONDS  5000
#define MAX_HUGE_PAGE_BYTES (32UL << 20)

/* The pipe_buffer array of such a pipe takes a block too large for any per-CPU list. */
#define LARGE_PIPE_PAGES 4096

struct vma {
	char *start; /* NULL if it could not be mapped */
	size_t size;
};

static struct vma map_vma(size_t size, int protection, int flags, int file)
{
	void *start = mmap(NULL, size, protection, flags, file, 0);

	return (struct vma){ start == MAP_FAILED ? NULL : start, size };
}

static void unmap_vma(const struct vma *vma)
{
	if (vma->start)
		munmap(vma->start, vma->size);
}

#define auto_unmap __attribute__((cleanup(unmap_vma)))

static struct vma map_populated(size_t size, int flags)
{
	return map_vma(size, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE | flags, -1);
}

/*
 * A child may hang, as on a dead disk, and be left behind. So it first closes the monitor's
 * descriptors.
 */
static bool in_child(bool (*work)(void))
{
	pid_t child = fork();
	int status = 1;

	if (!child) {
		close_range(0, ~0U, 0);
		_exit(!work());
	}
	if (child < 0)
		return false;

	auto_close int handle = pidfd_open(child, 0);
	struct pollfd ending = { .fd = handle, .events = POLLIN };

	if (poll(&ending, 1, CHILD_MILLISECONDS) != 1)
		kill(child, SIGKILL);
	return waitpid(child, &status, ending.revents ? 0 : WNOHANG) == child && !status;
}

bool trigger_pages(void)
{
	auto_unmap struct vma vma = map_populated(64UL * getpagesize(), 0);
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return false;

	auto_close int reader = ends[0];
	auto_close int writer = ends[1];

	return vma.start && write(writer, "", 1) == 1 &&
	       fcntl(reader, F_SETPIPE_SZ, LARGE_PIPE_PAGES * getpagesize()) > 0;
}

static bool do_nothing(void)
{
	return true;
}

bool trigger_fork(void)
{
	return in_child(do_nothing);
}

bool trigger_discard(void)
{
	auto_unmap struct vma vma = map_populated(getpagesize(), 0);

	return vma.start && !madvise(vma.start, vma.size, MADV_DONTNEED);
}

/* Truncation calls unmap_mapping_range(), which is how a driver revokes its mappings. */
bool trigger_truncate(void)
{
	auto_close int file = memfd_create("dmguard-selftest", MFD_CLOEXEC);

	if (file < 0 || ftruncate(file, getpagesize()))
		return false;

	auto_unmap struct vma vma =
		map_vma(getpagesize(), PROT_READ, MAP_SHARED | MAP_POPULATE, file);

	return vma.start && !ftruncate(file, 0);
}

bool trigger_move(void)
{
	size_t page = getpagesize();
	auto_unmap struct vma vma = map_populated(3 * page, 0);

	return vma.start && mremap(vma.start + page, page, page, MREMAP_MAYMOVE | MREMAP_FIXED,
				   vma.start + 2 * page) != MAP_FAILED;
}

/* MADV_COLLAPSE overrides the system's THP setting, but not the daemon's PR_SET_THP_DISABLE. */
static bool split_huge_page(void)
{
	size_t page = getpagesize();
	size_t huge = page * (page / sizeof(uint64_t));

	if (huge > MAX_HUGE_PAGE_BYTES)
		return false;
	footprint_allow_huge_pages(true);

	auto_unmap struct vma vma =
		map_vma(2 * huge, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	if (!vma.start)
		return false;

	char *aligned = vma.start + -(uintptr_t)vma.start % huge;

	*aligned = 1;
	return !madvise(aligned, huge, MADV_COLLAPSE) && !mprotect(aligned, page, PROT_READ);
}

bool trigger_split(void)
{
	return in_child(split_huge_page);
}

/* The child's exit frees the page, so there is no need to know its size for munmap(). */
static bool take_huge_page(void)
{
	return map_populated(1, MAP_HUGETLB).start;
}

bool trigger_hugetlb(void)
{
	return in_child(take_huge_page);
}

/* Whether the vma whose first line in smaps contains `text` is VM_PFNMAP. */
static bool vma_is_raw(const char *text)
{
	auto_fclose FILE *vmas = fopen("/proc/self/smaps", "re");
	bool found = false;
	char line[PATH_MAX];

	while (vmas && fgets(line, sizeof(line), vmas)) {
		found |= strstr(line, text) != NULL;
		if (found && !strncmp(line, "VmFlags:", strlen("VmFlags:")))
			return text_has_word(line, " ", "pf");
	}
	return false;
}

/* Joining a time namespace zaps the vDSO's data pages, and reading the clock faults them in. */
static bool fault_clock_data(void)
{
	if (unshare(CLONE_NEWTIME))
		return false;

	auto_close int namespace = open("/proc/self/ns/time_for_children", O_RDONLY | O_CLOEXEC);

	return !setns(namespace, CLONE_NEWTIME) && clock_ns(CLOCK_MONOTONIC) &&
	       vma_is_raw("[vvar]");
}

bool trigger_raw_fault(void)
{
	return in_child(fault_clock_data);
}

/* Whether mmap() of the file gives a raw mapping. The memory is never accessed. */
static bool maps_raw_at_once(const char *path)
{
	auto_close int file = open(path, O_RDONLY | O_CLOEXEC);
	auto_unmap struct vma vma = map_vma(getpagesize(), PROT_READ, MAP_PRIVATE, file);

	return vma.start && vma_is_raw(path);
}

/* The first page of /dev/mem is the firmware's on x86. Elsewhere it must not be RAM. */
static bool first_page_is_no_ram(void)
{
	char line[128];

	return text_read_line("/proc/iomem", line, sizeof(line)) &&
	       (strtoull(line, NULL, 16) || !strstr(line, "System RAM"));
}

bool trigger_remap_btf(void)
{
	return maps_raw_at_once(KERNEL_BTF);
}

/* Under lockdown, opening /dev/mem would put a complaint in the kernel's log. */
bool trigger_remap_memory(void)
{
	return first_page_is_no_ram() && !kernel_is_locked_down() && maps_raw_at_once("/dev/mem");
}

/* The kernel maps a BPF ring buffer page by page, as a driver does its buffers. */
bool trigger_insert_page(void)
{
	auto_close int ring = bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, getpagesize(), NULL);
	auto_unmap struct vma vma = map_vma(getpagesize(), PROT_READ, MAP_SHARED, ring);

	return vma.start;
}

static bool does_translated_dma(const char *disk)
{
	char device[PATH_MAX];
	char path[PATH_MAX + 32];
	char type[32];

	snprintf(path, sizeof(path), "%s/removable", disk);
	if (!text_read_line(path, type, sizeof(type)) || type[0] != '0' || !realpath(disk, device))
		return false;
	for (char *slash; (slash = strrchr(device, '/'));) {
		*slash = '\0';
		snprintf(path, sizeof(path), "%s/iommu_group/type", device);
		if (text_read_line(path, type, sizeof(type)))
			return !strncmp(type, "DMA", strlen("DMA"));
	}
	return false;
}

static bool find_disk_behind_iommu(char *node, size_t size)
{
	glob_t disks = {};
	bool found = false;

	glob("/sys/block/*", 0, NULL, &disks);
	for (size_t i = 0; !found && i < disks.gl_pathc; i++) {
		found = does_translated_dma(disks.gl_pathv[i]);
		snprintf(node, size, "/dev%s", strrchr(disks.gl_pathv[i], '/'));
	}
	globfree(&disks);
	return found;
}

/* A disk may bypass its IOMMU, so the IOMMU's tracepoints have to confirm that it did not. */
static bool read_first_block(void)
{
	char node[NAME_MAX + 8];

	if (!find_disk_behind_iommu(node, sizeof(node)))
		return false;

	auto_close int maps = tiny_idle_program();
	auto_close int unmaps = tiny_idle_program();
	auto_close int map_link = bpf_raw_tracepoint_open("map", maps);
	auto_close int unmap_link = bpf_raw_tracepoint_open("unmap", unmaps);
	auto_close int disk = open(node, O_RDONLY | O_DIRECT | O_CLOEXEC);
	auto_unmap struct vma buffer = map_populated(getpagesize(), 0);

	return map_link >= 0 && unmap_link >= 0 && read(disk, buffer.start, buffer.size) > 0 &&
	       program_runs(maps) && program_runs(unmaps);
}

bool trigger_dma(void)
{
	return in_child(read_first_block);
}

bool trigger_files(void)
{
	auto_close int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
	auto_unmap struct vma vma = map_populated(1, 0);
	int waiting;

	ioctl(file, FIONREAD, &waiting);
	return file >= 0 && vma.start;
}
