// SPDX-License-Identifier: GPL-2.0
/* dmguard-ship: the command line, and a thread for each sink. */
#include <curl/curl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "alert/output_settings.h"
#include "base/log.h"
#include "base/options.h"
#include "base/terminal.h"
#include "base/util.h"
#include "ship/notice.h"
#include "ship/sink.h"
#include "ship/stop.h"
#include "ship/test_alert.h"

#define DEFAULT_CONFIG "/etc/dmguard/ship.json"
#define DEFAULT_STATE  "/var/lib/dmguard-ship"

static struct {
	const char *config;
	const char *log;
	const char *state;
	const char *metrics;
	bool check;
	bool test;
	bool once;
} given = { .config = DEFAULT_CONFIG };

static const struct option_spec options[] = {
	{ "config", "FILE", .text = &given.config,
	  .help = "Read the sinks from FILE (default: " DEFAULT_CONFIG ")." },
	{ "log", "FILE", .text = &given.log,
	  .help = "Follow FILE. Overrides the configuration\n(default: " DEFAULT_ALERTS ")." },
	{ "state", "DIR", .text = &given.state,
	  .help = "Keep cursors and rejected records in DIR\n"
		  "(default: $STATE_DIRECTORY, or " DEFAULT_STATE ")." },
	{ "metrics", "FILE", .text = &given.metrics,
	  .help = "While following the log, keep Prometheus metrics in FILE." },
	{ "check", .given = &given.check,
	  .help = "Check the configuration and list the sinks. Sends nothing." },
	{ "test", .given = &given.test,
	  .help = "Send a marked test alert, and say what each sink answered." },
	{ "once", .given = &given.once,
	  .help = "Deliver what the log holds now, without retrying, and exit." },
	OPTION_VERSION,
	OPTION_HELP,
	{},
};

static int count_actions(void)
{
	return given.check + given.test + given.once;
}

static int check_actions(char **operands, struct error *error)
{
	/* The parser would quote it, and a stray URL may hold a token. */
	if (operands[0])
		return error_set(error, "unexpected argument; sinks go in the --config file");
	if (count_actions() > 1)
		return error_set(error, "give only one of --check, --test and --once");
	return 0;
}

static const struct command_line command_line = {
	.program = SHIPPER_NAME,
	.synopsis =
		"[--config FILE] [--log FILE] [--state DIR] [--metrics FILE] [--check | --test | --once]",
	.summary =
		"Follows the alert log and delivers it to syslog, Elasticsearch, OpenSearch, Splunk or a\n"
		"webhook. Runs in the foreground, without privileges, until SIGTERM or SIGINT.",
	.options = options,
	.max_operands = INT_MAX,
	.finish = check_actions,
};

struct worker {
	pthread_t thread;
	const struct sink_config *config;
	struct sink *sink;
	json_object *test_alert;
	struct error response; /* to the test alert */
	bool failed;
};

static void *run_worker(void *data)
{
	struct worker *worker = data;

	if (worker->sink)
		worker->failed = sink_run(worker->sink) != EXIT_SUCCESS;
	else
		worker->failed =
			test_alert_send(worker->config, worker->test_alert, &worker->response);
	return NULL;
}

static void start_workers(struct worker *workers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		int err = pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]);

		/* Returning would free what the threads already started are using. */
		if (err) {
			log_line("cannot start a thread: %s", strerror(err));
			_exit(EXIT_FAILURE);
		}
	}
}

static int join_workers(struct worker *workers, size_t count)
{
	int status = EXIT_SUCCESS;

	for (size_t i = 0; i < count; i++) {
		pthread_join(workers[i].thread, NULL);
		if (workers[i].failed)
			status = EXIT_FAILURE;
	}
	return status;
}

static int check(const struct config *config)
{
	print_line("The configuration is valid. %s goes to:", config->log);
	for (const struct sink_config *sink = config->sinks;
	     sink < config->sinks + config->sink_count; sink++)
		print_line("  %s: %s at %s, as %s%s%s", sink->name, sink_type_names[sink->type],
			   sink->endpoint.shown, format_names[sink->format],
			   sink->index ? ", into " : "", sink->index ?: "");
	return EXIT_SUCCESS;
}

static int test(const struct config *config)
{
	struct worker workers[MAX_SINKS] = {};
	struct notice_state notices;
	struct error error;

	if (notice_state_init(&notices, NULL, &error)) {
		log_line("%s", error.text);
		return EXIT_FAILURE;
	}
	for (size_t i = 0; i < config->sink_count; i++) {
		notices.sink_name = config->sinks[i].name;
		workers[i].config = &config->sinks[i];
		workers[i].test_alert = notice_test(&notices);
	}
	start_workers(workers, config->sink_count);

	int status = join_workers(workers, config->sink_count);

	for (struct worker *worker = workers; worker < workers + config->sink_count; worker++) {
		print_styled(worker->failed ? STYLE_BAD : STYLE_GOOD, "%-6s  %s (%s), alert %s: %s",
			     worker->failed ? "FAILED" : "ok", worker->config->name,
			     worker->config->endpoint.shown,
			     json_text_at(worker->test_alert, "event.id"), worker->response.text);
		json_object_put(worker->test_alert);
	}
	return status;
}

static int ship(const struct config *config, bool once)
{
	struct worker workers[MAX_SINKS] = {};
	struct sink_metrics metrics[MAX_SINKS] = {};
	struct error error;
	int err = stop_on_signals();

	if (err) {
		log_line("cannot catch signals: %s", strerror(-err));
		return EXIT_FAILURE;
	}
	/* If this fails, opening the first cursor reports why. */
	mkdir(config->state_folder, 0700);
	for (size_t i = 0; !err && i < config->sink_count; i++)
		err = sink_open(&workers[i].sink, config, i, once, &metrics[i], &error);
	if (err)
		log_line("%s", error.text);
	else
		start_workers(workers, config->sink_count);
	if (!err && !once && given.metrics)
		metrics_run(given.metrics, config, metrics);

	int status = err ? EXIT_FAILURE : join_workers(workers, config->sink_count);

	for (size_t i = 0; i < config->sink_count; i++)
		sink_close(workers[i].sink);
	return status;
}

static void warn_of_insecure_sinks(const struct config *config)
{
	for (const struct sink_config *sink = config->sinks;
	     sink < config->sinks + config->sink_count; sink++)
		if (sink->endpoint.has_tls && !sink->verify_certificate)
			log_line("warning: %s: the certificate is not verified", sink->name);
		else if (!sink->endpoint.has_tls && sink->secret_file)
			log_line("warning: %s: the secret is sent without TLS", sink->name);
}

int main(int argc, char **argv)
{
	__attribute__((cleanup(config_free))) struct config config = {};
	struct error error;
	int parsed = options_parse(&command_line, argc, argv, &error);

	if (parsed == OPTIONS_PRINTED)
		return EXIT_SUCCESS;
	if (parsed < 0) {
		log_line("%s", error.text);
		return EXIT_USAGE;
	}

	/* A core dump would hold the secrets. */
	prctl(PR_SET_DUMPABLE, 0);
	signal(SIGPIPE, SIG_IGN);
	if (curl_global_init(CURL_GLOBAL_DEFAULT)) {
		log_line("cannot start libcurl");
		return EXIT_FAILURE;
	}
	/* To the service, a missing secret is the failure of one sink, which keeps trying. */
	if (config_load(given.config, &config, &error) ||
	    (count_actions() && config_try_files(&config, &error))) {
		log_line("%s: %s", given.config, error.text);
		return EXIT_USAGE;
	}
	config.log = given.log ?: config.log;
	config.state_folder = given.state ?: getenv("STATE_DIRECTORY") ?: DEFAULT_STATE;
	warn_of_insecure_sinks(&config);
	if (given.check)
		return check(&config);
	return given.test ? test(&config) : ship(&config, given.once);
}
