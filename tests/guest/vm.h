/* SPDX-License-Identifier: GPL-2.0 */
/* The smallest VM: one vCPU in flat 32-bit mode, which touches each page of a range. x86 only. */
#ifndef GUEST_VM_H
#define GUEST_VM_H

#include "../workloads/must.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>

#define VM_PAGE	  4096UL
#define VM_MEMORY (16UL << 20) /* where the guest sees its memory */

struct vm {
	int machine;
	int cpu;
	struct kvm_run *run;
};

/* A size of 0 takes the memory away. */
static inline void vm_set_slot(const struct vm *vm, __u32 slot, void *memory, size_t size,
			       __u32 flags)
{
	struct kvm_userspace_memory_region region = { slot, flags, slot * VM_MEMORY, size,
						      (__u64)memory };

	must(ioctl(vm->machine, KVM_SET_USER_MEMORY_REGION, &region), "set a slot");
}

static inline struct vm vm_create(void)
{
	/* Two loops over the pages from ebx to ecx, each ended by hlt. The second starts at 16. */
	static const char writes[] =
		"\x89\x03\x81\xc3\x00\x10\x00\x00\x39\xcb\x72\xf4\xf4"; /* mov eax, (ebx) */
	static const char reads[] =
		"\x03\x03\x81\xc3\x00\x10\x00\x00\x39\xcb\x72\xf4\xf4"; /* add (ebx), eax */
	struct kvm_segment flat = {
		.limit = ~0U, .selector = 8, .type = 11, .present = 1, .db = 1, .s = 1, .g = 1
	};
	int kvm = must(open("/dev/kvm", O_RDWR), "/dev/kvm");
	char *code = must_map_anonymous(VM_PAGE, MAP_PRIVATE);
	struct kvm_sregs registers;
	struct vm vm;

	vm.machine = must(ioctl(kvm, KVM_CREATE_VM, 0), "create a VM");
	vm.cpu = must(ioctl(vm.machine, KVM_CREATE_VCPU, 0), "create a vCPU");
	vm.run = (void *)must_map(ioctl(kvm, KVM_GET_VCPU_MMAP_SIZE, 0), MAP_SHARED, vm.cpu, 0);
	memcpy(code, writes, sizeof(writes));
	memcpy(code + 16, reads, sizeof(reads));
	vm_set_slot(&vm, 0, code, VM_PAGE, 0);
	must(ioctl(vm.cpu, KVM_GET_SREGS, &registers), "get registers");
	registers.cs = flat;
	flat.selector = 16;
	flat.type = 3;
	registers.ds = registers.es = registers.ss = flat;
	registers.cr0 |= 1;
	must(ioctl(vm.cpu, KVM_SET_SREGS, &registers), "set registers");
	return vm;
}

/* The guest writes the value to the first word of each page, or adds those words to it. */
static inline __u32 vm_touch(const struct vm *vm, size_t size, bool writes, __u32 value)
{
	struct kvm_regs registers = { .rax = value,
				      .rbx = VM_MEMORY,
				      .rcx = VM_MEMORY + size,
				      .rip = writes ? 0 : 16,
				      .rflags = 2 };

	must(ioctl(vm->cpu, KVM_SET_REGS, &registers), "set registers");
	while (ioctl(vm->cpu, KVM_RUN, 0))
		if (errno != EINTR && errno != EAGAIN)
			err(1, "run");
	if (vm->run->exit_reason != KVM_EXIT_HLT)
		errx(1, "the guest stopped for reason %u", vm->run->exit_reason);
	must(ioctl(vm->cpu, KVM_GET_REGS, &registers), "get registers");
	return registers.rax;
}

#endif
