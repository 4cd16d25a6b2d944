// SPDX-License-Identifier: GPL-2.0
#include "ship/batch.h"

#include <string.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/util.h"
#include "ship/dead_letter.h"
#include "ship/encode.h"

/* Of lines and wires together. The most sinks that there can be then fit into 32 MiB. */
#define FULL_BYTES (512 << 10)
/* A webhook for alerts alone may page somebody, so only so many rejections earn it a heartbeat. */
#define SUSPICIOUS_RUN 10
/* An unclear failure is first just retried. Then a record must fail so often to get the blame. */
#define PLAIN_RETRIES	2
#define DOUBTS_TO_BLAME 4

int batch_init(struct batch *batch, struct error *error)
{
	batch->parcels = calloc(batch->link->sink->batch_records, sizeof(*batch->parcels));
	return batch->parcels ? 0 : error_set(error, "out of memory");
}

void batch_clear(struct batch *batch)
{
	while (batch->count)
		parcel_free(&batch->parcels[--batch->count]);
	batch->bytes = 0;
}

void batch_free(struct batch *batch)
{
	batch_clear(batch);
	free(batch->parcels);
}

bool batch_is_full(const struct batch *batch)
{
	return batch->count == (size_t)batch->link->sink->batch_records ||
	       batch->bytes >= FULL_BYTES;
}

int batch_add(struct batch *batch, const struct log_entry *entry, struct error *error)
{
	struct parcel *parcel = &batch->parcels[batch->count];

	if (parcel_pack(parcel, batch->link->sink, entry->record, entry->line, entry->length))
		return error_set(error, "out of memory");
	batch->count++;
	batch->bytes += entry->length + parcel->length;
	return 0;
}

int batch_add_own(struct batch *batch, json_object *record, struct error *error)
{
	int err = batch_add(batch, &(struct log_entry){ .record = record }, error);

	json_object_put(record);
	return err;
}

/* A sink that rejects even a heartbeat is set up wrongly, and the records are not to blame. */
static bool takes_a_heartbeat(struct batch *batch, struct error *error)
{
	const struct sink_config *sink = batch->link->sink;
	auto_json json_object *heartbeat = notice_heartbeat(batch->noticer, false);
	struct parcel parcel;

	if (parcel_pack(&parcel, sink, heartbeat, NULL, 0))
		return false;

	bool is_taken =
		protocol_of(sink)->send(batch->link, &parcel, 1, error) == VERDICT_DELIVERED ||
		parcel.fate == FATE_DELIVERED;

	parcel_free(&parcel);
	if (!is_taken)
		error_set(error, "it takes no record at all: %s", error->text);
	return is_taken;
}

static void give_up_on(struct batch *batch, const struct parcel *parcel)
{
	const char *name = batch->link->sink->name;
	char path[PATH_MAX];

	if (parcel->is_own) {
		log_line("%s: a notice of the shipper's was rejected (%s)", name, parcel->reason);
		return;
	}
	dead_letter_path(batch->state_folder, name, path);

	int err = dead_letter_write(path, parcel->line);

	if (err)
		log_line(
			"%s: record %s was rejected (%s), and stays only in the alert log: cannot write %s: %s",
			name, parcel->id, parcel->reason, path, strerror(-err));
	else
		log_line("%s: record %s was rejected (%s), and is set aside in %s", name,
			 parcel->id, parcel->reason, path);
	batch->rejected_in_a_row++;
	batch->noticer->dead_letters++;
	if (!batch->unreported++)
		memcpy(batch->first_unreported, parcel->id, sizeof(parcel->id));
}

static bool needs_a_probe(const struct batch *batch, const struct parcel *parcel)
{
	const struct sink_config *sink = batch->link->sink;

	if (parcel->fate != FATE_REJECTED)
		return parcel->fate == FATE_DOUBTED;
	return sink->type != SINK_WEBHOOK || !sink->only_alerts ||
	       batch->rejected_in_a_row >= SUSPICIOUS_RUN;
}

static bool is_to_blame(struct parcel *parcel, bool sink_is_sound, struct error *error)
{
	parcel->doubts = sink_is_sound ? parcel->doubts + 1 : 0;
	if (sink_is_sound)
		error_set(error, "%s", parcel->reason);
	return parcel->doubts >= (parcel->fate == FATE_DOUBTED ? DOUBTS_TO_BLAME : 1);
}

/* Removes those of the first parcels that are done with. Returns whether all were. */
static bool settle(struct batch *batch, size_t sent, struct error *error)
{
	bool is_sound = false, was_asked = false;
	size_t kept = 0;

	for (size_t i = 0; i < sent; i++)
		is_sound |= batch->parcels[i].fate == FATE_DELIVERED;
	for (size_t i = 0; i < sent; i++) {
		struct parcel *parcel = &batch->parcels[i];
		bool is_suspicious = needs_a_probe(batch, parcel);

		if (is_suspicious && !is_sound && !was_asked) {
			was_asked = true;
			is_sound = takes_a_heartbeat(batch, error);
		}
		if (parcel->fate == FATE_PENDING ||
		    (is_suspicious && !is_to_blame(parcel, is_sound, error))) {
			parcel->fate = FATE_PENDING;
			batch->parcels[kept++] = *parcel;
			continue;
		}
		if (parcel->fate == FATE_DELIVERED || is_suspicious)
			batch->rejected_in_a_row = 0;
		if (parcel->fate != FATE_DELIVERED)
			give_up_on(batch, parcel);
		parcel_free(parcel);
	}
	memmove(batch->parcels + kept, batch->parcels + sent,
		(batch->count - sent) * sizeof(*batch->parcels));
	batch->count -= sent - kept;
	return !kept;
}

int batch_deliver(struct batch *batch, struct error *error)
{
	struct link *link = batch->link;

	/* Halving finds the record to blame, or the size that the sink takes. */
	for (size_t most = batch->count; batch->count;) {
		size_t count = MIN(most, batch->count);
		enum verdict verdict =
			protocol_of(link->sink)->send(link, batch->parcels, count, error);
		bool is_refused = verdict == VERDICT_TOO_LARGE || verdict == VERDICT_REJECTED ||
				  verdict == VERDICT_DOUBTED;

		if (verdict == VERDICT_RETRY ||
		    (verdict == VERDICT_DOUBTED && batch->doubted_attempts++ < PLAIN_RETRIES))
			return -EAGAIN;
		if (is_refused && count > 1) {
			most = count / 2;
			continue;
		}
		if (verdict == VERDICT_TOO_LARGE && parcel_halve(batch->parcels, link->sink))
			continue;
		if (is_refused) {
			parcel_reject(batch->parcels,
				      verdict == VERDICT_DOUBTED ? FATE_DOUBTED : FATE_REJECTED,
				      error->text);
			most = batch->count;
		}
		for (size_t i = 0; verdict == VERDICT_DELIVERED && i < count; i++)
			batch->parcels[i].fate = FATE_DELIVERED;
		if (!settle(batch, count, error))
			return -EAGAIN;
	}
	batch->bytes = batch->doubted_attempts = 0;
	return 0;
}
