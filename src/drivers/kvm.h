/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps the hooks on KVM's second-stage tables attached for as long as KVM is loaded. */
#ifndef DMG_DRIVERS_KVM_H
#define DMG_DRIVERS_KVM_H

#include "monitor/monitor.h"

/* Brings the two hooks of the plan up to date. Call it at the start, and when modules change. */
void kvm_update(struct monitor *monitor, const char *btf_path);

#endif
