// SPDX-License-Identifier: GPL-2.0
#include "alert/output.h"

#include <inttypes.h>
#include <string.h>

#include "alert/kmsg.h"
#include "base/crash_words.h"
#include "base/log.h"
#include "base/util.h"

int output_init(struct output *output, struct delivery *delivery, bool log_alone,
		struct error *error)
{
	*output = (struct output){ .log.file = -1, .delivery = delivery, .log_alone = log_alone };
	journald_open(&output->journald);
	return record_source_init(&output->source, "dmguard", error);
}

void output_close(struct output *output)
{
	log_writer_close(&output->log);
	journald_close(&output->journald);
	json_object_put(output->last_found);
	output->last_found = NULL;
}

json_object *output_begin(struct output *output, const char *kind, enum severity severity,
			  uint64_t boot_time_ns)
{
	return record_begin(&output->source, kind, severity, boot_time_ns);
}

static const char *line_of(json_object *record)
{
	return record ? json_object_to_json_string_ext(record, JSON_ONE_LINE) : NULL;
}

static void forward(struct output *output, json_object *record, const char *line,
		    struct mmsghdr *receipt)
{
	if (output->log_alone || !line)
		return;
	if (output->outputs.kmsg)
		kmsg_report(record, output->outputs.kmsg_severity);

	bool in_journald =
		receipt->msg_len || (output->outputs.journald &&
				     journald_send(&output->journald, record, line, receipt));

	if (!in_journald || !output->journald.has_standard_error)
		log_line("%s", json_text_at(record, "message"));
}

bool output_report_losses(struct output *output)
{
	uint64_t lost = output->delivery->unreported_losses;

	if (!lost)
		return false;

	auto_json json_object *record = output_begin(output, "log-loss", SEVERITY_HIGH, 0);

	json_set_number(record, "dmguard.count", lost);
	json_set_format(record, "message",
			"%" PRIu64
			" records could not be written to the alert log, which now has room again",
			lost);

	const char *line = line_of(record);

	if (!line || log_writer_append(&output->log, line)) {
		output->source.sequence--;
		return true;
	}
	output->delivery->unreported_losses = 0;
	forward(output, record, line, &(struct mmsghdr){});
	return false;
}

static void append(struct output *output, const char *line)
{
	/* Standard output may be the console that a fuzzer reads. */
	bool to_console = line && output->outputs.kmsg && !strcmp(output->log.path, "-");
	auto_free char *defused = to_console ? crash_words_defuse_json(line) : NULL;
	const char *text = to_console ? defused : line;
	int err = text ? log_writer_append(&output->log, text) : -ENOMEM;

	if (!err)
		return;
	output->unwritten++;
	if (!output->delivery->unreported_losses++)
		log_line("cannot write to the alert log (%s): records go to standard error instead",
			 strerror(-err));

	/* log_line() would cut it short, and its escapes are not JSON's. */
	auto_free char *whole = line ? crash_words_defuse_json(line) : NULL;

	if (whole)
		fprintf(stderr, "%s\n", whole);
}

void output_write(struct output *output, json_object *record)
{
	const char *line = line_of(record);

	append(output, line);
	forward(output, record, line, &(struct mmsghdr){});
	json_object_put(record);
}

/* The daemon can be killed between any two stores, so the id is invalid until the last one. */
static void begin_delivery(struct delivery *delivery, const char *id)
{
	__atomic_store_n(&delivery->id[0], '-', __ATOMIC_SEQ_CST);
	delivery->logged = delivery->finished = false;
	delivery->journald_receipt.msg_len = 0;
	snprintf(delivery->id + 1, sizeof(delivery->id) - 1, "%s", id + 1);
	__atomic_store_n(&delivery->id[0], id[0], __ATOMIC_SEQ_CST);
}

void output_write_once(struct output *output, json_object *record, const char *id)
{
	struct delivery *delivery = output->delivery;

	json_set_text(record, "event.id", id);
	/* Prefer the log's copy: a record built again has another sequence number and time. */
	if (!strcmp(json_text_at(output->last_found, "event.id"), id)) {
		json_object_put(record);
		record = json_object_get(output->last_found);
	}

	const char *line = line_of(record);

	if (strcmp(delivery->id, id) != 0)
		begin_delivery(delivery, id);
	if (delivery->logged)
		output->source.sequence--;
	else
		append(output, line);
	delivery->logged = true;
	if (!delivery->finished) {
		forward(output, record, line, &delivery->journald_receipt);
		delivery->finished = true;
		if (!strcmp(json_text_at(record, "event.kind"), "alert") &&
		    !rule_is_habit(json_text_at(record, "dmguard.rule"))) {
			delivery->alerts++;
			delivery->last_alert_time = time(NULL);
		}
	}
	json_object_put(record);
}

void output_draft(struct output *output, json_object *record)
{
	log_writer_set_draft(&output->log, line_of(record));
	output->source.sequence -= record != NULL;
	json_object_put(record);
}

/* A daemon may have been killed after it logged a record, but before it noted that. */
static void look_for_last_event(struct delivery *delivery, const char *last_id)
{
	if (!delivery->id[0])
		snprintf(delivery->id, sizeof(delivery->id), "%s", last_id);
	delivery->logged |= !strcmp(delivery->id, last_id);
}

/* Only a draft from an earlier boot is logged. In this boot, its event is still in the ring. */
static void recover_draft(struct output *output, const char *last_id)
{
	auto_json json_object *draft = log_writer_draft(&output->log);

	if (!draft)
		return;
	if (strcmp(json_text_at(draft, "host.boot.id"), output->source.boot_id) != 0 &&
	    strcmp(json_text_at(draft, "event.id"), last_id) != 0)
		output_write(output, json_object_get(draft));
	output_draft(output, NULL);
}

void output_set_outputs(struct output *output, const struct log_writer *log,
			const struct output_settings *outputs)
{
	log_writer_close(&output->log);
	output->log = *log;
	output->outputs = *outputs;
	json_object_put(output->last_found);
	output->last_found = log_writer_last_record(&output->log);

	const char *last_id = json_text_at(output->last_found, "event.id");

	look_for_last_event(output->delivery, last_id);
	recover_draft(output, last_id);
}
