// SPDX-License-Identifier: GPL-2.0
#include "ship/metrics.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/util.h"
#include "ship/stop.h"

#define WRITE_EVERY_MS 5000

enum metric {
	FAILING,
	FAILURES,
	SET_ASIDE,
	LAG,
	METRIC_COUNT
};

static const struct {
	const char *name, *type, *help;
} metrics[METRIC_COUNT] = {
	[FAILING] = { "failing", "gauge", "Whether the last attempt at delivery failed." },
	[FAILURES] = { "failures_total", "counter", "Attempts at delivery that failed." },
	[SET_ASIDE] = { "set_aside_total", "counter", "Records that the sink rejected." },
	[LAG] = { "lag_seconds", "gauge", "The age of the oldest record that waits, or 0." },
};

static long long value_of(enum metric metric, const struct sink_metrics *sink, long long now_ms)
{
	long long since = sink->waiting_since_ms;
	const long long values[METRIC_COUNT] = {
		[FAILING] = sink->is_failing,
		[FAILURES] = sink->failures,
		[SET_ASIDE] = sink->set_aside,
		[LAG] = since ? MAX(now_ms - since, 0) / 1000 : 0,
	};

	return values[metric];
}

/* A sink's name has nothing that a label would have to escape. */
static void print_metrics(FILE *file, const struct config *config, const struct sink_metrics *sinks)
{
	long long now_ms = (long long)(clock_ns(CLOCK_REALTIME) / 1000000);

	for (int metric = 0; metric < METRIC_COUNT; metric++) {
		const char *name = metrics[metric].name;

		fprintf(file, "# HELP dmguard_ship_%s %s\n# TYPE dmguard_ship_%s %s\n", name,
			metrics[metric].help, name, metrics[metric].type);
		for (size_t i = 0; i < config->sink_count; i++)
			fprintf(file, "dmguard_ship_%s{sink=\"%s\"} %lld\n", name,
				config->sinks[i].name, value_of(metric, &sinks[i], now_ms));
	}
	fprintf(file,
		"# HELP dmguard_ship_timestamp_seconds When these figures were taken.\n"
		"# TYPE dmguard_ship_timestamp_seconds gauge\n"
		"dmguard_ship_timestamp_seconds %lld\n",
		now_ms / 1000);
}

static int write_metrics(const char *path, const struct config *config,
			 const struct sink_metrics *sinks)
{
	char draft[PATH_MAX];

	if (snprintf(draft, sizeof(draft), "%s.XXXXXX", path) >= (int)sizeof(draft))
		return -ENAMETOOLONG;

	int descriptor = mkstemp(draft);

	if (descriptor < 0)
		return -errno;

	FILE *file = fchmod(descriptor, 0644) ? NULL : fdopen(descriptor, "w");

	if (file)
		print_metrics(file, config, sinks);
	else
		close(descriptor);

	int err = !file || fclose(file) || rename(draft, path) ? -errno : 0;

	if (err)
		unlink(draft);
	return err;
}

void metrics_run(const char *path, const struct config *config, const struct sink_metrics *sinks)
{
	int last_err = 0;

	do {
		int err = write_metrics(path, config, sinks);

		if (err && err != last_err)
			log_line("cannot write the metrics to %s: %s", path, strerror(-err));
		last_err = err;
	} while (!stop_or_sleep(WRITE_EVERY_MS));
}
