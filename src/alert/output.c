// SPDX-License-Identifier: GPL-2.0
#include "alert/output.h"

#include <inttypes.h>
#include <string.h>

#include "alert/kmsg.h"
#include "base/crash_words.h"
#include "base/log.h"
#include "base/util.h"

int journal_init(struct journal *journal, struct delivery *delivery, bool log_alone)
{
	*journal = (struct journal){ .log.file = -1, .delivery = delivery, .log_alone = log_alone };
	journald_open(&journal->journald);
	return record_source_init(&journal->source, "dmguard");
}

void journal_close(struct journal *journal)
{
	log_writer_close(&journal->log);
	journald_close(&journal->journald);
	json_object_put(journal->last_found);
	journal->last_found = NULL;
}

json_object *journal_begin(struct journal *journal, const char *kind, enum severity severity,
			   uint64_t boot_time_ns)
{
	return record_begin(&journal->source, kind, severity, boot_time_ns);
}

static const char *line_of(json_object *record)
{
	return record ? json_object_to_json_string_ext(record, JSON_ONE_LINE) : NULL;
}

static void announce(struct journal *journal, json_object *record, const char *line,
		     struct mmsghdr *receipt)
{
	if (journal->log_alone || !line)
		return;
	if (journal->outputs.kmsg)
		kmsg_report(record, journal->outputs.kmsg_severity);

	bool in_journald =
		receipt->msg_len || (journal->outputs.journald &&
				     journald_send(&journal->journald, record, line, receipt));

	if (!in_journald || !journal->journald.has_standard_error)
		log_line("%s", json_text_at(record, "message"));
}

bool journal_report_losses(struct journal *journal)
{
	uint64_t lost = journal->delivery->unreported_losses;

	if (!lost)
		return false;

	auto_json json_object *record = journal_begin(journal, "log-loss", SEVERITY_HIGH, 0);

	json_set_number(record, "dmguard.count", lost);
	json_set_format(record, "message",
			"%" PRIu64
			" records could not be written to the alert log, which now has room again",
			lost);

	const char *line = line_of(record);

	if (!line || log_writer_append(&journal->log, line)) {
		journal->source.sequence--;
		return true;
	}
	journal->delivery->unreported_losses = 0;
	announce(journal, record, line, &(struct mmsghdr){});
	return false;
}

static void append(struct journal *journal, const char *line)
{
	/* Standard output may be the console that a fuzzer reads. */
	bool to_console = line && journal->outputs.kmsg && !strcmp(journal->log.path, "-");
	auto_free char *defused = to_console ? crash_words_defuse_json(line) : NULL;
	const char *text = to_console ? defused : line;
	int error = text ? log_writer_append(&journal->log, text) : -ENOMEM;

	if (!error)
		return;
	journal->unwritten++;
	if (!journal->delivery->unreported_losses++)
		log_line("cannot write to the alert log (%s): records go to standard error instead",
			 strerror(-error));

	/* log_line() would cut it short, and its escapes are not JSON's. */
	auto_free char *whole = line ? crash_words_defuse_json(line) : NULL;

	if (whole)
		fprintf(stderr, "%s\n", whole);
}

void journal_write(struct journal *journal, json_object *record)
{
	const char *line = line_of(record);

	append(journal, line);
	announce(journal, record, line, &(struct mmsghdr){});
	json_object_put(record);
}

/* Each store leaves the delivery true, since the daemon can be killed between any two. */
static void begin_delivery(struct delivery *delivery, const char *id)
{
	__atomic_store_n(&delivery->id[0], '-', __ATOMIC_SEQ_CST);
	delivery->logged = delivery->finished = false;
	delivery->journald_receipt.msg_len = 0;
	snprintf(delivery->id + 1, sizeof(delivery->id) - 1, "%s", id + 1);
	__atomic_store_n(&delivery->id[0], id[0], __ATOMIC_SEQ_CST);
}

void journal_write_once(struct journal *journal, json_object *record, const char *id)
{
	struct delivery *delivery = journal->delivery;

	json_set_text(record, "event.id", id);
	/* Built anew, it differs from the log's copy in its sequence number and its time. */
	if (!strcmp(json_text_at(journal->last_found, "event.id"), id)) {
		json_object_put(record);
		record = json_object_get(journal->last_found);
	}

	const char *line = line_of(record);

	if (strcmp(delivery->id, id) != 0)
		begin_delivery(delivery, id);
	if (delivery->logged)
		journal->source.sequence--;
	else
		append(journal, line);
	delivery->logged = true;
	if (!delivery->finished) {
		announce(journal, record, line, &delivery->journald_receipt);
		delivery->finished = true;
		delivery->alerts += !strcmp(json_text_at(record, "event.kind"), "alert");
	}
	json_object_put(record);
}

void journal_draft(struct journal *journal, json_object *record)
{
	log_writer_set_draft(&journal->log, line_of(record));
	journal->source.sequence -= record != NULL;
	json_object_put(record);
}

/* A daemon that was killed as it wrote has left its last record at the end of the log. */
static void look_for_last_event(struct delivery *delivery, const char *last_id)
{
	if (!delivery->id[0])
		snprintf(delivery->id, sizeof(delivery->id), "%s", last_id);
	delivery->logged |= !strcmp(delivery->id, last_id);
}

/* Within one boot the event is still in the kernel's ring. */
static void rescue_draft(struct journal *journal, const char *last_id)
{
	auto_json json_object *draft = log_writer_draft(&journal->log);

	if (!draft)
		return;
	if (strcmp(json_text_at(draft, "host.boot.id"), journal->source.boot_id) != 0 &&
	    strcmp(json_text_at(draft, "event.id"), last_id) != 0)
		journal_write(journal, json_object_get(draft));
	journal_draft(journal, NULL);
}

void journal_set_outputs(struct journal *journal, const struct log_writer *log,
			 const struct outputs *outputs)
{
	log_writer_close(&journal->log);
	journal->log = *log;
	journal->outputs = *outputs;
	json_object_put(journal->last_found);
	journal->last_found = log_writer_last_record(&journal->log);

	const char *last_id = json_text_at(journal->last_found, "event.id");

	look_for_last_event(journal->delivery, last_id);
	rescue_draft(journal, last_id);
}
