/* SPDX-License-Identifier: GPL-2.0 */
/* Writes each record to the alert log, and then to the other outputs. */
#ifndef DMG_ALERT_OUTPUT_H
#define DMG_ALERT_OUTPUT_H

#include "alert/alert_memory.h"
#include "alert/journald.h"
#include "alert/log_writer.h"
#include "alert/record.h"

/*
 * How far the record of the last event got. This outlives the daemon, because the next daemon may
 * read that event from the ring buffer again, and must not write it twice.
 */
struct delivery {
	char id[EVENT_ID_TEXT];
	bool logged;
	bool finished;
	struct mmsghdr journald_receipt;
	uint64_t alerts;
	int64_t last_alert_time;
	uint64_t unreported_losses;
};

struct output {
	struct record_source source;
	struct log_writer log;
	struct journald journald;
	struct output_settings outputs;
	struct delivery *delivery;
	json_object *last_found; /* the log's last record when it was opened */
	bool log_alone;
	uint64_t unwritten;
};

/* Records go nowhere until output_set_outputs(). With `log_alone` they go only to the log. */
int output_init(struct output *output, struct delivery *delivery, bool log_alone,
		struct error *error);
void output_close(struct output *output);

/* Takes ownership of the log, which must be open. */
void output_set_outputs(struct output *output, const struct log_writer *log,
			const struct output_settings *outputs);

/* Begins a record with the common fields. The time is CLOCK_BOOTTIME, or 0 for now. */
json_object *output_begin(struct output *output, const char *kind, enum severity severity,
			  uint64_t boot_time_ns);

/*
 * Both release the record. The second is for an event from the ring buffer, which may be read
 * twice: it gives the record that id, and skips the outputs that already have it.
 */
void output_write(struct output *output, json_object *record);
void output_write_once(struct output *output, json_object *record, const char *id);

/*
 * Saves a draft of an alert that takes time to complete. If the machine crashes first, the next
 * boot's daemon logs the draft. Releases the record. NULL removes the draft.
 */
void output_draft(struct output *output, json_object *record);

/* Logs how many records could not be written, if any. Returns true if that failed too. */
bool output_report_losses(struct output *output);

#endif
