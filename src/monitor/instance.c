// SPDX-License-Identifier: GPL-2.0
#include "monitor/instance.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/util.h"
#include "kernel/bpffs.h"
#include "monitor/hooks.h"
#include "monitor/loader.h"

#define LEDGER	      "ledger"
#define POLL_US	      2000
#define RETIREMENT_NS (10 * NS_PER_SECOND)

/* A pin is PIN_FOLDER/NUMBER/TYPE-NAME, in every build. */
static const char *const type_names[PART_TYPE_COUNT] = { "map-", "program-", "link-" };

struct path {
	char text[sizeof(PIN_FOLDER) + 32 + NAME_MAX];
};

static struct path path_of(uint64_t number, const char *type, const char *name)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), PIN_FOLDER "/%" PRIu64 "/%s%s", number, type, name);
	return path;
}

static struct path pin_of(const struct generation *generation, const struct part *part)
{
	return path_of(generation->number, type_names[part->type], part->name);
}

static struct part *find_part(const struct generation *generation, enum part_type type,
			      const char *name)
{
	for (size_t i = 0; i < generation->count; i++)
		if (generation->parts[i].type == type && !strcmp(generation->parts[i].name, name))
			return &generation->parts[i];
	return NULL;
}

int generation_get(const struct generation *generation, enum part_type type, const char *name)
{
	const struct part *part = find_part(generation, type, name);

	return part ? part->descriptor : -ENOENT;
}

size_t generation_count(const struct generation *generation, enum part_type type)
{
	size_t count = 0;

	for (size_t i = 0; i < generation->count; i++)
		count += generation->parts[i].type == type;
	return count;
}

int generation_put(struct generation *generation, enum part_type type, const char *name,
		   int descriptor)
{
	if (descriptor < 0)
		return descriptor;
	generation_drop(generation, type, name);

	struct part part = { .type = type, .descriptor = descriptor };
	struct part *parts = reallocarray(generation->parts, generation->count + 1, sizeof(part));
	int error = parts ? 0 : -ENOMEM;

	generation->parts = parts ?: generation->parts;
	snprintf(part.name, sizeof(part.name), "%s", name);
	if (!error && generation->pinned)
		error = bpf_obj_pin(descriptor, pin_of(generation, &part).text);
	if (error)
		close(descriptor);
	else
		generation->parts[generation->count++] = part;
	return error;
}

int generation_put_copy(struct generation *generation, enum part_type type, const char *name,
			int descriptor)
{
	int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);

	return generation_put(generation, type, name, copy < 0 ? -errno : copy);
}

void generation_drop(struct generation *generation, enum part_type type, const char *name)
{
	struct part *part = find_part(generation, type, name);

	if (!part)
		return;
	if (generation->pinned)
		unlink(pin_of(generation, part).text);
	close(part->descriptor);
	memmove(part, part + 1, (generation->parts + --generation->count - part) * sizeof(*part));
}

void *generation_map_memory(const struct generation *generation, const char *name, size_t *bytes)
{
	int map = generation_get(generation, PART_MAP, name);

	if (map < 0)
		return NULL;
	*bytes = map_info(map).value_size;

	void *memory = mmap(NULL, *bytes, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static bool map_ledger(struct generation *generation)
{
	generation->ledger = generation_map_memory(generation, LEDGER, &generation->ledger_bytes);
	return generation->ledger && generation->ledger_bytes >= sizeof(struct ledger_header);
}

struct generation *generation_new(uint64_t number)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	struct generation *generation = calloc(1, sizeof(*generation));

	if (!generation)
		return NULL;
	generation->number = number;
	if (!generation_put(generation, PART_MAP, LEDGER,
			    bpf_map_create(BPF_MAP_TYPE_ARRAY, "dmguard_ledger", sizeof(uint32_t),
					   sizeof(struct ledger), 1, &options)) &&
	    map_ledger(generation))
		return generation;
	generation_close(generation);
	return NULL;
}

static void remove_pins(uint64_t number)
{
	DIR *folder = opendir(path_of(number, "", "").text);

	for (struct dirent *entry; folder && (entry = readdir(folder));)
		unlink(path_of(number, "", entry->d_name).text);
	if (folder)
		closedir(folder);
	rmdir(path_of(number, "", "").text);
}

int generation_pin(struct generation *generation)
{
	int error = mkdir(path_of(generation->number, "", "").text, 0700) ? -errno : 0;

	for (size_t i = 0; !error && i < generation->count; i++)
		error = bpf_obj_pin(generation->parts[i].descriptor,
				    pin_of(generation, &generation->parts[i]).text);
	if (error)
		remove_pins(generation->number);
	generation->pinned = !error;
	return error;
}

/* A pin that cannot be opened is as good as missing, and the monitor looks for those. */
static struct generation *open_pins(uint64_t number)
{
	struct generation *generation = calloc(1, sizeof(*generation));
	DIR *folder = generation ? opendir(path_of(number, "", "").text) : NULL;

	if (!folder) {
		free(generation);
		return NULL;
	}
	for (struct dirent *entry; (entry = readdir(folder));) {
		for (int type = 0; type < PART_TYPE_COUNT; type++) {
			size_t length = strlen(type_names[type]);

			if (!strncmp(entry->d_name, type_names[type], length))
				generation_put(
					generation, type, entry->d_name + length,
					bpf_obj_get(path_of(number, "", entry->d_name).text));
		}
	}
	closedir(folder);
	generation->number = number;
	generation->pinned = true;
	return generation;
}

struct generation *generation_find(void)
{
	struct generation *newest = NULL;
	struct dirent **entries = NULL;
	int count = scandir(PIN_FOLDER, &entries, NULL, versionsort);

	while (count-- > 0) {
		auto_free struct dirent *entry = entries[count];
		uint64_t number = strtoull(entry->d_name, NULL, 10);
		struct generation *found = number ? open_pins(number) : NULL;

		if (found && !newest && map_ledger(found) && found->ledger->header.complete)
			newest = found;
		else
			generation_retire(found);
	}
	free((void *)entries);
	return newest;
}

void generation_close(struct generation *generation)
{
	if (!generation)
		return;
	if (generation->ledger)
		munmap(generation->ledger, generation->ledger_bytes);
	while (generation->count)
		close(generation->parts[--generation->count].descriptor);
	free(generation->parts);
	free(generation);
}

static bool program_exists(uint32_t id)
{
	uint32_t next = 0;

	return id && !bpf_prog_get_next_id(id - 1, &next) && next == id;
}

static void mark_as_retiring(const struct generation *generation)
{
	size_t bytes;
	struct dmg_own_state *own = generation_map_memory(generation, OWN_STATE_MAP, &bytes);

	if (!own)
		return;
	__atomic_store_n(&own->retiring, true, __ATOMIC_SEQ_CST);
	munmap(own, bytes);
}

/* The kernel lets go of what was pinned only after a grace period. */
void generation_retire(struct generation *generation)
{
	if (!generation)
		return;

	size_t count = generation->pinned ? generation->count : 0;
	auto_free uint32_t *programs = calloc(count + 1, sizeof(*programs));

	mark_as_retiring(generation);
	for (size_t i = 0; programs && i < count; i++)
		if (generation->parts[i].type == PART_PROGRAM)
			programs[i] = program_info(generation->parts[i].descriptor).id;
	if (generation->pinned) {
		if (generation->ledger && generation->ledger_bytes >= sizeof(struct ledger_header))
			generation->ledger->header.complete = false;
		remove_pins(generation->number);
	}
	generation_close(generation);

	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + RETIREMENT_NS;

	for (size_t i = 0; programs && i < count; i++)
		while (program_exists(programs[i]) && clock_ns(CLOCK_MONOTONIC) < deadline)
			usleep(POLL_US);
}
