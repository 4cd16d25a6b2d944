// SPDX-License-Identifier: GPL-2.0
#include "audit/domains.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "audit/progress.h"
#include "base/util.h"

/* How long the walk waits at an entry that is in flux. */
#define MAX_STALLS	   2000
#define STALL_MICROSECONDS 500

/* There may be more groups than a process can have open, so each call opens its own. */
static int run_in_group(const struct domains *domains, unsigned int group,
			enum dmg_audit_command command)
{
	char path[64];

	snprintf(path, sizeof(path), IOMMU_GROUPS "/%u", group);

	auto_close int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0)
		return errno == ENOENT ? DMG_AUDIT_GONE : -errno;
	domains->program->shared->domain.group_fd = folder;

	int result = audit_program_run(domains->program, command);

	/* If the kernel's structures have changed, the audit must fail rather than find nothing. */
	if (command == DMG_AUDIT_FIND_DOMAIN && result == DMG_AUDIT_GONE &&
	    !faccessat(folder, "devices", F_OK, 0))
		return -ENOTSUP;
	return result;
}

/* Runs the program through any group that still has the domain. */
static int run_in_domain(const struct domains *domains, struct domain *domain,
			 enum dmg_audit_command command)
{
	struct dmg_audit *shared = domains->program->shared;
	const struct dmg_audit_totals totals = shared->totals;
	const struct dmg_suspect suspect = shared->suspect;
	const uint64_t next = shared->next;

	shared->domain = domain->seen;
	for (size_t i = 0; i < domain->group_count && domain->fate != DOMAIN_ENDED; i++) {
		int result = run_in_group(domains, domain->groups[i], command);

		if (result != DMG_AUDIT_GONE)
			return result;
		shared->totals = totals;
		shared->suspect = suspect;
		shared->next = next;
	}
	domain->fate = DOMAIN_ENDED;
	return DMG_AUDIT_GONE;
}

static struct domain *find_or_add(struct domains *domains, const struct dmg_audit_domain *seen)
{
	for (size_t i = 0; i < domains->count; i++)
		if (domains->all[i].seen.id == seen->id)
			return &domains->all[i];

	struct domain *all =
		reallocarray(domains->all, power_of_two_from(domains->count + 1), sizeof(*all));

	if (!all)
		return NULL;
	domains->all = all;
	all[domains->count] = (struct domain){
		.seen = *seen,
		.fate = seen->format ? DOMAIN_WALKED : DOMAIN_UNREADABLE,
	};
	return &all[domains->count++];
}

static int list_domain(struct domains *domains, unsigned int group, bool is_default)
{
	struct dmg_audit_domain *seen = &domains->program->shared->domain;

	*seen = (struct dmg_audit_domain){ .is_default = is_default };

	int result = run_in_group(domains, group, DMG_AUDIT_FIND_DOMAIN);

	if (result != DMG_AUDIT_DONE || !seen->translates)
		return result < 0 ? result : 0;

	struct domain *domain = find_or_add(domains, seen);

	if (!domain)
		return -ENOMEM;
	if (domain->group_count && domain->groups[domain->group_count - 1] == group)
		return 0;

	unsigned int *groups =
		reallocarray(domain->groups, domain->group_count + 1, sizeof(*groups));

	if (!groups)
		return -ENOMEM;
	domain->groups = groups;
	groups[domain->group_count++] = group;
	domain->seen.pads |= seen->pads;
	return 0;
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static int list_domains(struct domains *domains)
{
	auto_free struct dirent **groups = NULL;
	int count = scandir(IOMMU_GROUPS, &groups, is_visible, versionsort);
	int err = count < 0 && errno != ENOENT ? -errno : 0;

	for (int i = 0; i < count; i++) {
		unsigned int group = strtoul(groups[i]->d_name, NULL, 10);

		err = err ?: list_domain(domains, group, false);
		err = err ?: list_domain(domains, group, true);
		free(groups[i]);
	}
	return err;
}

static int keep_suspects(struct domains *domains, struct domain *domain)
{
	const struct dmg_audit *shared = domains->program->shared;

	for (size_t i = 0; i < shared->count; i++) {
		if (domain->suspect_count == MAX_SUSPECTS_OF_SPACE)
			domains->suspects_over_limit++;
		else if (suspects_append(&domain->suspects, &domain->suspect_count,
					 (struct suspect){ .seen = shared->suspects[i] }))
			return -ENOMEM;
	}
	return 0;
}

static int walk_domain(struct domains *domains, struct domain *domain)
{
	struct dmg_audit *shared = domains->program->shared;
	int stalls = 0;

	for (shared->next = 0; domain->fate == DOMAIN_WALKED;) {
		const uint64_t from = shared->next;

		progress_show("Walking IOMMU domain %zu of %zu, %llu pages so far",
			      (size_t)(domain - domains->all) + 1, domains->count,
			      shared->totals.iommu_pages);

		int result = run_in_domain(domains, domain, DMG_AUDIT_WALK_DOMAIN);

		if (result < 0)
			return result;
		if (result != DMG_AUDIT_GONE && keep_suspects(domains, domain))
			return -ENOMEM;
		if (result != DMG_AUDIT_MORE)
			break;
		if (shared->next != from)
			stalls = 0;
		else if (++stalls == MAX_STALLS)
			domain->fate = DOMAIN_RESTLESS;
		else
			usleep(STALL_MICROSECONDS);
	}
	return 0;
}

/* Drops the suspects that are cleared. Returns how many are undecided, or a negative errno. */
static long recheck_suspects(struct domains *domains, struct domain *domain)
{
	struct dmg_audit *shared = domains->program->shared;
	size_t kept = 0;
	long undecided = 0;

	for (size_t i = 0; i < domain->suspect_count; i++) {
		struct suspect suspect = domain->suspects[i];

		if (!suspect_is_confirmed(&suspect)) {
			progress_show("Confirming %zu suspect pages", domain->suspect_count);
			shared->suspect = suspect.seen;

			int result = run_in_domain(domains, domain, DMG_AUDIT_RECHECK_DOMAIN);

			if (result < 0)
				return result;
			if (result == DMG_AUDIT_GONE && !suspect.clean_rounds) {
				domains->suspects_unconfirmed++;
				continue;
			}
			if (result == DMG_AUDIT_GONE ||
			    !suspect_note_round(&suspect, &shared->suspect)) {
				domains->suspects_dismissed++;
				continue;
			}
		}
		undecided += !suspect_is_confirmed(&suspect);
		domain->suspects[kept++] = suspect;
	}
	domain->suspect_count = kept;
	return undecided;
}

static int confirm_suspects(struct domains *domains)
{
	bool any_undecided = false;

	for (size_t i = 0; i < domains->count; i++)
		any_undecided |= domains->all[i].suspect_count != 0;
	while (any_undecided) {
		usleep(ROUND_PAUSE_MICROSECONDS);
		any_undecided = false;
		for (size_t i = 0; i < domains->count; i++) {
			long undecided = recheck_suspects(domains, &domains->all[i]);

			if (undecided < 0)
				return (int)undecided;
			any_undecided |= undecided != 0;
		}
	}
	return 0;
}

int domains_scan(struct domains *domains, const struct audit_program *program, struct error *error)
{
	*domains = (struct domains){ .program = program };

	int err = list_domains(domains);

	if (err == -ENOTSUP)
		return error_set(
			error,
			"this kernel keeps its IOMMU groups in a way that dmguard does not know: use a supported kernel or a newer dmguard");
	for (size_t i = 0; !err && i < domains->count; i++)
		err = walk_domain(domains, &domains->all[i]);
	err = err ?: confirm_suspects(domains);
	return err ? error_set(error, "cannot walk the IOMMU tables: %s", strerror(-err)) : 0;
}

void domains_free(struct domains *domains)
{
	for (size_t i = 0; i < domains->count; i++) {
		free(domains->all[i].groups);
		free(domains->all[i].suspects);
	}
	free(domains->all);
}
