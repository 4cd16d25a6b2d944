/* SPDX-License-Identifier: GPL-2.0 */
/* Loads BPF programs of a few instructions, which are not worth an object and its BTF scan. */
#ifndef DMG_KERNEL_TINY_PROGRAM_H
#define DMG_KERNEL_TINY_PROGRAM_H

#include <stdbool.h>
#include <stdint.h>

/* Loads a tracepoint program that does nothing. Returns a descriptor or a negative errno. */
int tiny_idle_program(void);

/* Tries bpf_probe_read_kernel(), which lockdown can forbid. This needs no securityfs. */
bool tiny_may_read_kernel_memory(void);

/* The address of the per-CPU variable with this BTF id on x86-64, or 0. */
uint64_t tiny_variable_address(int id);

#endif
