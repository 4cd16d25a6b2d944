// SPDX-License-Identifier: GPL-2.0
#include "ship/ocsf.h"

#include <string.h>

#include "base/names.h"
#include "base/util.h"
#include "ship/fields.h"

#define OCSF_VERSION "1.8.0"

enum {
	CATEGORY_FINDINGS = 2,
	CLASS_DETECTION_FINDING = 2004,
	ACTIVITY_CREATE = 1,
	ACTIVITY_OTHER = 99,
	OS_LINUX = 200,
};

/* An enumerated attribute, with the sibling that spells it out. */
static void set_enumerated(json_object *event, const char *path, int id, const char *caption)
{
	char id_path[64];

	snprintf(id_path, sizeof(id_path), "%s_id", path);
	json_set_number(event, id_path, id);
	json_set_text(event, path, caption);
}

static void set_class(json_object *event, int category, int class, int activity)
{
	json_set_number(event, "category_uid", category);
	json_set_number(event, "class_uid", class);
	json_set_number(event, "activity_id", activity);
	json_set_number(event, "type_uid", class * 100 + activity);
}

static void set_severity(json_object *event, json_object *record)
{
	int64_t severity = json_number_at(record, "event.severity");

	if (severity >= SEVERITY_HIGH)
		set_enumerated(event, "severity", 4, "High");
	else if (severity >= SEVERITY_MEDIUM)
		set_enumerated(event, "severity", 3, "Medium");
	else if (field_is_alert(record))
		set_enumerated(event, "severity", 2, "Low");
	else
		set_enumerated(event, "severity", 1, "Informational");
}

static void set_metadata(json_object *event, json_object *record)
{
	json_set_text(event, "metadata.version", OCSF_VERSION);
	json_set_text(event, "metadata.product.name", "dmguard");
	field_copy(event, "metadata.product.version", record, "agent.version");
	field_copy(event, "metadata.uid", record, "event.id");
	field_copy(event, "metadata.sequence", record, "event.sequence");
	field_copy(event, "metadata.is_truncated", record, "dmguard.truncated");
	json_append_texts(event, "metadata.labels", json_at(record, "tags"));
}

static void set_device(json_object *event, json_object *record)
{
	if (!json_at(record, "host.name"))
		return;
	json_append(event, "metadata.profiles", json_text("host"));
	json_set_number(event, "device.type_id", 0);
	field_copy(event, "device.hostname", record, "host.name");
	field_copy(event, "device.uid", record, "host.id");
	field_copy(event, "device.boot_uid", record, "host.boot.id");
	json_set_text(event, "device.os.name", "Linux");
	json_set_number(event, "device.os.type_id", OS_LINUX);
	field_copy(event, "device.os.kernel_release", record, "host.os.kernel");
}

static void set_response(json_object *event, const char *response)
{
	if (!*response)
		return;
	json_append(event, "metadata.profiles", json_text("security_control"));
	if (!strcmp(response, response_names[DMG_REPORTED])) {
		set_enumerated(event, "action", 3, "Observed");
		set_enumerated(event, "disposition", 15, "Detected");
		return;
	}
	set_enumerated(event, "action", 2, "Denied");
	if (!strcmp(response, response_names[DMG_BLOCKED]))
		set_enumerated(event, "disposition", 2, "Blocked");
	else
		set_enumerated(event, "disposition", 99, "Contained");
}

static void set_evidence(json_object *event, json_object *record)
{
	if (!json_at(record, "process.pid"))
		return;

	json_object *evidence = json_object_new_object();

	field_copy(evidence, "process.pid", record, "process.pid");
	field_copy(evidence, "process.name", record, "process.name");
	field_copy(evidence, "process.user.uid", record, "user.id");
	field_copy(evidence, "container.uid", record, "container.id");
	/* A static pod's uid is a hash, without a UUID's dashes. */
	if (json_at(evidence, "container") &&
	    strchr(json_text_at(record, "kubernetes.pod.uid"), '-'))
		field_copy(evidence, "container.pod_uuid", record, "kubernetes.pod.uid");
	json_append(event, "evidences", evidence);
}

static void set_finding(json_object *event, json_object *record)
{
	set_class(event, CATEGORY_FINDINGS, CLASS_DETECTION_FINDING, ACTIVITY_CREATE);
	json_set_flag(event, "is_alert", true);
	field_copy(event, "finding_info.uid", record, "event.id");
	field_copy(event, "finding_info.title", record, "dmguard.kind");
	field_copy(event, "metadata.correlation_uid", record, "dmguard.fingerprint");
	if (json_flag_at(record, "dmguard.confirmed"))
		set_enumerated(event, "confidence", 3, "High");
	else if (json_at(record, "dmguard.confirmed"))
		set_enumerated(event, "confidence", 2, "Medium");
	set_response(event, json_text_at(record, "dmguard.response"));
	set_evidence(event, record);
}

json_object *ocsf_from_record(json_object *record)
{
	json_object *event = json_object_new_object();

	json_set_number(event, "time", field_milliseconds(record));
	field_copy(event, "message", record, "message");
	set_severity(event, record);
	set_metadata(event, record);
	set_device(event, record);
	if (field_is_alert(record)) {
		set_finding(event, record);
	} else {
		set_class(event, 0, 0, ACTIVITY_OTHER);
		field_copy(event, "activity_name", record, "dmguard.kind");
	}
	if (json_at(record, "dmguard"))
		json_set(event, "unmapped.dmguard", json_object_get(json_at(record, "dmguard")));
	return event;
}
