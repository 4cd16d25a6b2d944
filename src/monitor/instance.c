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
#include "kernel/bpf_info.h"
#include "kernel/bpffs.h"

#define METADATA_PIN  "ledger" /* as released monitors are pinned */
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

static struct path pin_of(const struct instance *instance, const struct part *part)
{
	return path_of(instance->number, type_names[part->type], part->name);
}

static struct part *find_part(const struct instance *instance, enum part_type type,
			      const char *name)
{
	for (size_t i = 0; i < instance->count; i++)
		if (instance->parts[i].type == type && !strcmp(instance->parts[i].name, name))
			return &instance->parts[i];
	return NULL;
}

int instance_get(const struct instance *instance, enum part_type type, const char *name)
{
	const struct part *part = find_part(instance, type, name);

	return part ? part->descriptor : -ENOENT;
}

size_t instance_count(const struct instance *instance, enum part_type type)
{
	size_t count = 0;

	for (size_t i = 0; i < instance->count; i++)
		count += instance->parts[i].type == type;
	return count;
}

int instance_put(struct instance *instance, enum part_type type, const char *name, int descriptor)
{
	if (descriptor < 0)
		return descriptor;
	instance_drop(instance, type, name);

	struct part part = { .type = type, .descriptor = descriptor };
	struct part *parts = reallocarray(instance->parts, instance->count + 1, sizeof(part));
	int err = parts ? 0 : -ENOMEM;

	instance->parts = parts ?: instance->parts;
	snprintf(part.name, sizeof(part.name), "%s", name);
	if (!err && instance->pinned)
		err = bpf_obj_pin(descriptor, pin_of(instance, &part).text);
	if (err)
		close(descriptor);
	else
		instance->parts[instance->count++] = part;
	return err;
}

int instance_put_copy(struct instance *instance, enum part_type type, const char *name,
		      int descriptor)
{
	int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);

	return instance_put(instance, type, name, copy < 0 ? -errno : copy);
}

void instance_drop(struct instance *instance, enum part_type type, const char *name)
{
	struct part *part = find_part(instance, type, name);

	if (!part)
		return;
	if (instance->pinned)
		unlink(pin_of(instance, part).text);
	close(part->descriptor);
	memmove(part, part + 1, (instance->parts + --instance->count - part) * sizeof(*part));
}

void *instance_map_memory(const struct instance *instance, const char *name, size_t *bytes)
{
	int map = instance_get(instance, PART_MAP, name);

	if (map < 0)
		return NULL;
	*bytes = map_info(map).value_size;

	void *memory = mmap(NULL, *bytes, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static bool map_metadata(struct instance *instance)
{
	instance->metadata = instance_map_memory(instance, METADATA_PIN, &instance->metadata_bytes);
	return instance->metadata && instance->metadata_bytes >= sizeof(struct metadata_header);
}

struct instance *instance_new(uint64_t number)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	struct instance *instance = calloc(1, sizeof(*instance));

	if (!instance)
		return NULL;
	instance->number = number;
	if (!instance_put(instance, PART_MAP, METADATA_PIN,
			  bpf_map_create(BPF_MAP_TYPE_ARRAY, "dmguard_ledger", sizeof(uint32_t),
					 sizeof(struct pinned_metadata), 1, &options)) &&
	    map_metadata(instance))
		return instance;
	instance_close(instance);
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

int instance_pin(struct instance *instance)
{
	int err = mkdir(path_of(instance->number, "", "").text, 0700) ? -errno : 0;

	for (size_t i = 0; !err && i < instance->count; i++)
		err = bpf_obj_pin(instance->parts[i].descriptor,
				  pin_of(instance, &instance->parts[i]).text);
	if (err)
		remove_pins(instance->number);
	instance->pinned = !err;
	return err;
}

/* A pin that cannot be opened is as good as missing, and the monitor looks for those. */
static struct instance *open_pins(uint64_t number)
{
	struct instance *instance = calloc(1, sizeof(*instance));
	DIR *folder = instance ? opendir(path_of(number, "", "").text) : NULL;

	if (!folder) {
		free(instance);
		return NULL;
	}
	for (struct dirent *entry; (entry = readdir(folder));) {
		for (int type = 0; type < PART_TYPE_COUNT; type++) {
			size_t length = strlen(type_names[type]);

			if (!strncmp(entry->d_name, type_names[type], length))
				instance_put(instance, type, entry->d_name + length,
					     bpf_obj_get(path_of(number, "", entry->d_name).text));
		}
	}
	closedir(folder);
	instance->number = number;
	instance->pinned = true;
	return instance;
}

struct instance *instance_find(void)
{
	struct instance *newest = NULL;
	struct dirent **entries = NULL;
	int count = scandir(PIN_FOLDER, &entries, NULL, versionsort);

	while (count-- > 0) {
		auto_free struct dirent *entry = entries[count];
		uint64_t number = strtoull(entry->d_name, NULL, 10);
		struct instance *found = number ? open_pins(number) : NULL;

		if (found && !newest && map_metadata(found) && found->metadata->header.complete)
			newest = found;
		else
			instance_retire(found);
	}
	free((void *)entries);
	return newest;
}

void instance_close(struct instance *instance)
{
	if (!instance)
		return;
	if (instance->metadata)
		munmap(instance->metadata, instance->metadata_bytes);
	while (instance->count)
		close(instance->parts[--instance->count].descriptor);
	free(instance->parts);
	free(instance);
}

static bool program_exists(uint32_t id)
{
	uint32_t next = 0;

	return id && !bpf_prog_get_next_id(id - 1, &next) && next == id;
}

static void mark_as_retiring(const struct instance *instance)
{
	size_t bytes;
	struct dmg_own_state *own = instance_map_memory(instance, OWN_STATE_MAP, &bytes);

	if (!own)
		return;
	__atomic_store_n(&own->retiring, true, __ATOMIC_SEQ_CST);
	munmap(own, bytes);
}

/* The kernel lets go of what was pinned only after a grace period. */
void instance_retire(struct instance *instance)
{
	if (!instance)
		return;

	size_t count = instance->pinned ? instance->count : 0;
	auto_free uint32_t *programs = calloc(count + 1, sizeof(*programs));

	mark_as_retiring(instance);
	for (size_t i = 0; programs && i < count; i++)
		if (instance->parts[i].type == PART_PROGRAM)
			programs[i] = program_info(instance->parts[i].descriptor).id;
	if (instance->pinned) {
		if (instance->metadata &&
		    instance->metadata_bytes >= sizeof(struct metadata_header))
			instance->metadata->header.complete = false;
		remove_pins(instance->number);
	}
	instance_close(instance);

	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + RETIREMENT_NS;

	for (size_t i = 0; programs && i < count; i++)
		while (program_exists(programs[i]) && clock_ns(CLOCK_MONOTONIC) < deadline)
			usleep(POLL_US);
}
