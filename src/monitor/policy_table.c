// SPDX-License-Identifier: GPL-2.0
#include "monitor/policy_table.h"

#include <fcntl.h>
#include <pwd.h>
#include <string.h>

#include "alert/stack.h"
#include "base/timestamp.h"
#include "base/util.h"
#include "gate.h"
#include "kernel/modules.h"

static uint64_t hash_name(const struct monitor *monitor, const char *name)
{
	uint64_t hash = monitor_settings(monitor)->seed;

	for (const char *next = name; *next; next++)
		hash = dmg_hash_byte(hash, *next);
	return *name ? hash : 0;
}

uint64_t rule_name(const struct monitor *monitor, const char *name)
{
	return hash_name(monitor, module_name(name).text);
}

/* Reads /etc/passwd and not NSS: the daemon has no network, and may be linked statically. */
static bool find_user(const char *user, __u32 *uid)
{
	char *end;

	*uid = strtoul(user, &end, 10);
	if (!*end)
		return true;

	auto_fclose FILE *users = fopen("/etc/passwd", "re");

	for (const struct passwd *entry; users && (entry = fgetpwent(users));) {
		if (!strcmp(entry->pw_name, user)) {
			*uid = entry->pw_uid;
			return true;
		}
	}
	return false;
}

/*
 * After a package upgrade, processes still run from the replaced file. They must keep their
 * exception, so the rule remembers the last few files that had the path.
 */
static bool find_executable(const struct monitor *monitor, const char *path,
			    struct dmg_policy_rule *rule)
{
	const struct dmg_policy *old = monitor_policy(monitor);
	auto_close int file = open(path, O_PATH | O_CLOEXEC);
	__u64 *versions = rule->executables;

	for (uint32_t i = 0; i < old->rule_count; i++)
		if (old->rules[i].identity == rule->identity)
			memcpy(versions, old->rules[i].executables, sizeof(rule->executables));
	if (file >= 0 && !monitor_command(monitor, DMG_COMMAND_IDENTIFY, file, 0) &&
	    versions[0] != monitor_state(monitor)->identified) {
		memmove(versions + 1, versions, (DMG_FILE_VERSIONS - 1) * sizeof(*versions));
		versions[0] = monitor_state(monitor)->identified;
	}
	return versions[0];
}

static uint64_t identity_of(const struct exception *exception)
{
	const char *const fields[] = { exception->module,     exception->function,
				       exception->executable, exception->user,
				       exception->cgroup,     exception->fingerprint };
	uint64_t hash = FNV_SEED;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		hash = hash_text(hash, fields[i]);
	return hash;
}

static bool has_expired(const struct exception *exception)
{
	struct timestamp now;

	return *exception->expires &&
	       !timestamp_parse("now", clock_ns(CLOCK_REALTIME), &now, &(struct error){}) &&
	       strncmp(now.text, exception->expires, strlen(exception->expires)) > 0;
}

static void compile_exception(const struct monitor *monitor, const struct exception *exception,
			      struct dmg_policy_rule *rule)
{
	_Static_assert(sizeof(exception->function) <= DMG_FUNCTION_BYTES, "no name is cut short");
	char function[sizeof(exception->function)];

	/* Suffixes like .isra.0 differ between builds, so functions are compared without them. */
	snprintf(function, sizeof(function), "%.*s", (int)strcspn(exception->function, "."),
		 exception->function);
	rule->function = hash_name(monitor, function);
	rule->module = rule_name(monitor, exception->module);
	rule->cgroup = hash_name(monitor, exception->cgroup);
	rule->identity = identity_of(exception);
	rule->domain = rule->kind = DMG_ANY;
	rule->mode = DMG_MODE_AUDIT;
	rule->fingerprint = strtoull(exception->fingerprint, NULL, 16);
	rule->conditions = (*exception->function || *exception->module || *exception->fingerprint ?
				    DMG_IF_CODE :
				    0) |
			   (*exception->cgroup ? DMG_IF_CGROUP : 0) |
			   (*exception->user ? DMG_IF_USER : 0) |
			   (*exception->executable ? DMG_IF_EXECUTABLE : 0);
	if (*exception->executable && !find_executable(monitor, exception->executable, rule))
		rule->inactive = DMG_NO_SUCH_FILE;
	if (*exception->user && !find_user(exception->user, &rule->uid))
		rule->inactive = DMG_NO_SUCH_USER;
	if (is_on_every_stack(function, exception->module))
		rule->inactive = DMG_NAMES_ALLOCATOR;
	if (has_expired(exception))
		rule->inactive = DMG_EXPIRED;
	/* A fingerprint of 0 would match any code. */
	if (rule->inactive || (*exception->fingerprint && !rule->fingerprint))
		rule->conditions |= DMG_IF_NEVER;
}

static void compile_mode(const struct monitor *monitor, const struct mode_rule *rule,
			 struct dmg_policy_rule *compiled)
{
	compiled->module = rule_name(monitor, rule->driver);
	compiled->conditions = *rule->driver ? DMG_IF_CODE : 0;
	compiled->domain = rule->domain == POLICY_ANY ? DMG_ANY : rule->domain;
	compiled->kind = rule->kind == POLICY_ANY ? DMG_ANY : rule->kind;
	compiled->mode = rule->mode;
}

static bool uses_counter(const struct dmg_policy *table, uint8_t counter)
{
	for (uint32_t i = 0; i < table->rule_count; i++)
		if (table->rules[i].counter == counter)
			return true;
	return false;
}

/* An exception keeps its hit counter from the old table. A new one gets an unused counter. */
static uint8_t choose_counter(struct dmg_state *state, const struct dmg_policy *old,
			      const struct dmg_policy *table, uint64_t identity)
{
	_Static_assert(DMG_POLICY_RULE_SLOTS >= 2 * DMG_MAX_EXCEPTIONS, "both tables have room");
	uint8_t counter = 1;

	for (uint32_t i = 0; i < old->rule_count; i++)
		if (old->rules[i].counter && old->rules[i].identity == identity &&
		    !uses_counter(table, old->rules[i].counter))
			return old->rules[i].counter;
	while (uses_counter(old, counter) || uses_counter(table, counter))
		counter++;
	state->hits[counter - 1] = 0;
	return counter;
}

static void compile_stopping_drivers(const struct monitor *monitor, const struct policy *policy,
				     struct dmg_policy *table)
{
	char names[sizeof(BUILT_IN_STOPPING_DRIVERS) + sizeof(policy->stopping_drivers)];
	char *rest = names;

	snprintf(names, sizeof(names), BUILT_IN_STOPPING_DRIVERS "%s", policy->stopping_drivers);
	for (size_t i = 0; rest && i < DMG_MAX_STOPPING_DRIVERS; i++)
		table->stopping_drivers[i] = rule_name(monitor, strsep(&rest, " "));
}

void policy_table_install(const struct monitor *monitor, const struct policy *policy)
{
	static const char *const tracers[DMG_TRACER_MODULES] = { "bpf", "__builtin__ftrace",
								 DMG_GATE_MODULE };
	struct dmg_state *state = monitor_state(monitor);
	const struct dmg_policy *old = monitor_policy(monitor);
	struct dmg_policy table;

	/* The memcmp() below compares the padding too. */
	memset(&table, 0, sizeof(table));
	table.quarantine_limit = policy->quarantine_pages;
	table.kills_per_minute = policy->kills_per_minute;
	table.alert_burst = policy->alert_burst;
	table.alerts_per_minute = policy->alerts_per_minute;
	table.fold_repeats = policy->fold_repeats;
	table.mode = policy->mode;
	table.kernel_name = rule_name(monitor, "kernel");
	for (int i = 0; i < DMG_TRACER_MODULES; i++)
		table.tracer_modules[i] = rule_name(monitor, tracers[i]);
	for (int kind = 0; kind < DMG_KIND_COUNT; kind++)
		for (int domain = 0; domain < DMG_DOMAIN_COUNT; domain++)
			table.fingerprint_seeds[kind][domain] =
				fingerprint_seed(kind_names[kind], domain_names[domain]);
	compile_stopping_drivers(monitor, policy, &table);
	for (size_t i = 0; i < policy->exception_count; i++) {
		struct dmg_policy_rule *rule = &table.rules[table.rule_count];

		compile_exception(monitor, &policy->exceptions[i], rule);
		rule->counter = choose_counter(state, old, &table, rule->identity);
		table.fingerprints += rule->inactive ? 0 : rule->fingerprint;
		table.rule_count++;
	}
	for (size_t i = 0; i < policy->mode_count; i++)
		compile_mode(monitor, &policy->modes[i], &table.rules[table.rule_count++]);
	for (uint32_t i = 0; i < table.rule_count; i++)
		table.conditions |= table.rules[i].conditions;

	/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison) */
	if (memcmp(&table, old, sizeof(table)) != 0) {
		uint64_t other = !state->policy_in_force;

		memcpy(&state->policies[other], &table, sizeof(table));
		__atomic_store_n(&state->policy_in_force, other, __ATOMIC_SEQ_CST);
	}
}

bool policy_table_can_go_stale(const struct policy *policy)
{
	for (size_t i = 0; i < policy->exception_count; i++)
		if (*policy->exceptions[i].executable || *policy->exceptions[i].user ||
		    *policy->exceptions[i].expires)
			return true;
	return false;
}

const char *policy_table_why_inactive(const struct monitor *monitor, size_t exception)
{
	static const char *const reasons[DMG_INACTIVE_COUNT] = {
		[DMG_EXPIRED] = "it has expired",
		[DMG_NAMES_ALLOCATOR] = "its function is in the stack of every free",
		[DMG_NO_SUCH_USER] = "/etc/passwd has no such user",
		[DMG_NO_SUCH_FILE] = "there is no such executable",
	};

	return reasons[monitor_policy(monitor)->rules[exception].inactive % DMG_INACTIVE_COUNT];
}

static __u64 *hits_of(const struct monitor *monitor, const struct dmg_policy_rule *rule)
{
	return &monitor_state(monitor)->hits[(rule->counter - 1U) % DMG_POLICY_RULE_SLOTS];
}

uint64_t policy_table_hits(const struct monitor *monitor, size_t exception)
{
	return *hits_of(monitor, &monitor_policy(monitor)->rules[exception]);
}

bool policy_table_excepts(const struct monitor *monitor, uint64_t fingerprint, uint64_t hits)
{
	const struct dmg_policy *table = monitor_policy(monitor);

	for (uint32_t i = 0; i < table->rule_count; i++) {
		const struct dmg_policy_rule *rule = &table->rules[i];

		if (rule->fingerprint != fingerprint || rule->inactive)
			continue;
		__atomic_fetch_add(hits_of(monitor, rule), hits, __ATOMIC_SEQ_CST);
		__atomic_fetch_add(&monitor_state(monitor)->excepted, hits, __ATOMIC_SEQ_CST);
		return true;
	}
	return false;
}

enum dmg_mode policy_strongest_mode(const struct policy *policy)
{
	enum dmg_mode strongest = policy->mode;

	for (size_t i = 0; i < policy->mode_count; i++)
		if (policy->modes[i].mode > strongest)
			strongest = policy->modes[i].mode;
	return strongest;
}
