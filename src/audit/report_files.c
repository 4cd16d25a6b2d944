// SPDX-License-Identifier: GPL-2.0
#include "audit/report_files.h"

#include <string.h>

#include "audit/results.h"
#include "base/util.h"

int report_files_open(struct report_files *files, struct error *error)
{
	int err = 0;

	for (int format = 0; format < REPORT_FORMAT_COUNT; format++) {
		const char *path = files->paths[format];

		files->streams[format] = path ? fopen(path, "we") : NULL;
		if (path && !files->streams[format])
			err = error_set(error, "cannot write %s: %s", path, strerror(errno));
	}
	return err;
}

int report_files_write(struct report_files *files, json_object *report, struct error *error)
{
	const char *given = files->source_root ?: ".";
	auto_free char *root = *given == '/' ? strdup(given) : realpath(given, NULL);
	auto_json json_object *results = results_of(report, root ?: "");
	int err = 0;

	for (int format = 0; format < REPORT_FORMAT_COUNT; format++) {
		FILE *stream = files->streams[format];

		if (!stream)
			continue;
		if (format == REPORT_JUNIT)
			junit_write(stream, report, results);
		else if (format == REPORT_SARIF)
			sarif_write(stream, report, results);
		else
			fprintf(stream, "%s\n",
				json_object_to_json_string_ext(report, JSON_INDENTED));

		bool has_failed = ferror(stream);

		if (fclose(stream) || has_failed)
			err = error_set(error, "cannot write %s: %s", files->paths[format],
					strerror(errno));
	}
	return err;
}
