// SPDX-License-Identifier: GPL-2.0
#include "alert/record.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "base/util.h"

#define ECS_VERSION "9.0.0"

int record_source_init(struct record_source *source, const char *agent, struct error *error)
{
	*source = (struct record_source){ .agent = agent };
	if (getrandom(&source->run, sizeof(source->run), GRND_INSECURE) < 0)
		return error_set(error, "cannot get random bytes: %s", strerror(errno));
	text_read_line("/proc/sys/kernel/random/boot_id", source->boot_id, sizeof(source->boot_id));
	text_read_line("/etc/machine-id", source->machine_id, sizeof(source->machine_id));
	return 0;
}

static void set_timestamp(json_object *record, uint64_t boot_time_ns)
{
	uint64_t age = boot_time_ns ? clock_ns(CLOCK_BOOTTIME) - boot_time_ns : 0;
	uint64_t when = clock_ns(CLOCK_REALTIME) - age;
	time_t seconds = (time_t)(when / NS_PER_SECOND);
	struct tm parts;
	char text[32];

	strftime(text, sizeof(text), "%FT%T", gmtime_r(&seconds, &parts));
	json_set_format(record, "@timestamp", "%s.%06uZ", text,
			(unsigned int)(when % NS_PER_SECOND / 1000));
}

static void set_host(json_object *record, const struct record_source *source)
{
	struct utsname system = {};

	uname(&system);
	/* In a container, uname() gives the container's name and not the host's. */
	const char *name = getenv("DMGUARD_HOST_NAME");

	name = name && *name ? name : system.nodename;
	json_set_text(record, "host.name", name);
	json_set_text(record, "host.hostname", name);
	if (source->machine_id[0])
		json_set_text(record, "host.id", source->machine_id);
	json_set_text(record, "host.boot.id", source->boot_id);
	json_set_text(record, "host.architecture", system.machine);
	json_set_text(record, "host.os.type", "linux");
	json_set_text(record, "host.os.kernel", system.release);
}

json_object *record_begin(struct record_source *source, const char *kind, enum severity severity,
			  uint64_t boot_time_ns)
{
	json_object *record = json_object_new_object();

	set_timestamp(record, boot_time_ns);
	json_set_text(record, "message", kind);
	json_set_text(record, "ecs.version", ECS_VERSION);
	json_set_text(record, "event.kind", "event");
	json_set_format(record, "event.id", "%016" PRIx64 "-%" PRIu64, source->run,
			++source->sequence);
	json_set_number(record, "event.sequence", source->sequence);
	json_append(record, "event.category", json_text("intrusion_detection"));
	json_append(record, "event.type", json_text("info"));
	json_set_text(record, "event.action", kind);
	json_set_number(record, "event.severity", severity);
	json_set_text(record, "event.module", "dmguard");
	json_set_text(record, "agent.type", source->agent);
	json_set_text(record, "agent.version", DMG_VERSION);
	set_host(record, source);
	json_set_number(record, "dmguard.schema", RECORD_SCHEMA);
	json_set_text(record, "dmguard.kind", kind);
	json_set_text(record, "dmguard.severity", severity_name(severity));
	return record;
}
