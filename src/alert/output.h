/* SPDX-License-Identifier: GPL-2.0 */
/* Takes each record to the alert log, and then to the other outputs. */
#ifndef DMG_ALERT_OUTPUT_H
#define DMG_ALERT_OUTPUT_H

#include "alert/alert_memory.h"
#include "alert/journald.h"
#include "alert/log_writer.h"
#include "alert/record.h"

/* Outlives the daemon. The next one reads the kernel's last event again, and must not double it. */
struct delivery {
	char id[EVENT_ID_TEXT];
	bool logged;
	bool finished;
	struct mmsghdr journald_receipt;
	uint64_t alerts;
	uint64_t unreported_losses;
};

struct output {
	struct record_source source;
	struct log_writer log;
	struct journald journald;
	struct output_settings outputs;
	struct delivery *delivery;
	json_object *last_found; /* the record that the log ended in when it was opened */
	bool log_alone;
	uint64_t unwritten;
};

/* Records go nowhere until there are outputs. With log_alone they go to no other. */
int output_init(struct output *output, struct delivery *delivery, bool log_alone);
void output_close(struct output *output);

/* Takes over the log, which is open. */
void output_set_outputs(struct output *output, const struct log_writer *log,
			const struct output_settings *outputs);

/* Begins a record with the fields that all have. The time is of CLOCK_BOOTTIME; 0 means now. */
json_object *output_begin(struct output *output, const char *kind, enum severity severity,
			  uint64_t boot_time_ns);

/* Both release the record. The second is for an event of the kernel, and gives it that id. */
void output_write(struct output *output, json_object *record);
void output_write_once(struct output *output, json_object *record, const char *id);

/*
 * For an alert that takes time to complete. If the machine dies first, the next boot's daemon
 * writes the draft. Releases the record. NULL withdraws the draft.
 */
void output_draft(struct output *output, json_object *record);

/* Writes how many records the log lacks, if any. Returns whether that is still to be said. */
bool output_report_losses(struct output *output);

#endif
