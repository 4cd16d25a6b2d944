// SPDX-License-Identifier: GPL-2.0
#include "mode_check.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "gate.h"
#include "text.h"
#include "util.h"

#define GATE_PARAMETERS "/sys/module/" DMG_GATE_MODULE "/parameters/"

#define PROOF(hook) (1U << ((hook) - DMG_HOOK_LSM_OPEN))
#define NEEDED_PROOFS \
	(PROOF(DMG_HOOK_LSM_OPEN) | PROOF(DMG_HOOK_LSM_MMAP) | PROOF(DMG_HOOK_LSM_IOCTL))

#define blocked_by(obstacle, ...) \
	(snprintf((obstacle)->text, sizeof((obstacle)->text), __VA_ARGS__), -ENOTSUP)

int mode_check_early(enum dmg_mode mode, struct obstacle *obstacle)
{
	char abi[16];

	if (mode != DMG_MODE_BLOCK)
		return 0;
	if (!text_read_line(GATE_PARAMETERS "abi", abi, sizeof(abi)))
		return blocked_by(
			obstacle,
			"the gate module is not loaded: build it with `make gate` and load " DMG_GATE_MODULE
			".ko");
	if (strtol(abi, NULL, 10) != DMG_GATE_ABI)
		return blocked_by(
			obstacle,
			"the gate module belongs to another version of dmguard: rebuild and reload it");
	return 0;
}

/* The hooks do nothing while nobody is denied, so the count is raised for the trial. */
static bool lsm_hooks_fire(struct dmg_state *state)
{
	int waiting;

	__atomic_add_fetch(&state->denials, 1, __ATOMIC_SEQ_CST);

	auto_close int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
	void *mapping = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ioctl(file, FIONREAD, &waiting);
	if (mapping != MAP_FAILED)
		munmap(mapping, 1);
	__atomic_sub_fetch(&state->denials, 1, __ATOMIC_SEQ_CST);
	return (__atomic_load_n(&state->lsm_proofs, __ATOMIC_SEQ_CST) & NEEDED_PROOFS) ==
	       NEEDED_PROOFS;
}

static int check_gate(const struct hooks *hooks, struct obstacle *obstacle)
{
	const struct hook *gate = &hooks->all[DMG_HOOK_GATE];
	char functions[1024];

	if (gate->error == -EBUSY) {
		text_read_line(GATE_PARAMETERS "conflict", functions, sizeof(functions));
		return blocked_by(
			obstacle,
			"a livepatch or another tracer already redirects %.100s, which the gate needs: remove it, or reboot into the patched kernel",
			functions);
	}
	if (gate->state != HOOK_LIVE)
		return blocked_by(
			obstacle,
			"the gate does not take questions (%s): reload the module, with kernel.ftrace_enabled=1",
			strerror(-gate->error));

	text_read_line(GATE_PARAMETERS "functions", functions, sizeof(functions));
	for (int id = 0; id < DMG_HOOK_COUNT; id++) {
		const struct hook *hook = &hooks->all[id];

		if (hook_specs[id].group == GROUP_PAGES || !hook_specs[id].gate_stands_in)
			continue;
		/* A claim that the gate opens is closed by the exit hook just before in the table.
		 */
		if (hook->state == HOOK_MISSING ||
		    (hook->state == HOOK_GATED && (hook[-1].state != HOOK_LIVE ||
						   !text_has_word(functions, " ", hook->function))))
			return blocked_by(
				obstacle,
				"%s cannot be gated on this kernel: use a supported kernel",
				hook->function);
	}
	return 0;
}

int mode_check_attached(enum dmg_mode mode, const struct hooks *hooks, struct dmg_state *state,
			struct obstacle *obstacle)
{
	if (mode == DMG_MODE_AUDIT)
		return 0;
	if (hooks_vital_gap(hooks, GROUP_LSM))
		return blocked_by(obstacle,
				  "this kernel has no BPF LSM: use one with CONFIG_BPF_LSM=y");
	if (!lsm_hooks_fire(state))
		return blocked_by(
			obstacle,
			"BPF LSM is not active: add bpf to the lsm= list on the kernel command line");
	return mode == DMG_MODE_BLOCK ? check_gate(hooks, obstacle) : 0;
}
