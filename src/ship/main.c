// SPDX-License-Identifier: GPL-2.0
/* dmguard-ship: the command line, and a thread for each sink. */
#include <curl/curl.h>
#include <getopt.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/control_socket.h"
#include "base/log.h"
#include "base/terminal.h"
#include "base/util.h"
#include "ship/notice.h"
#include "ship/sink.h"
#include "ship/stop.h"
#include "ship/test_alert.h"

#define DEFAULT_CONFIG "/etc/dmguard/ship.json"
#define DEFAULT_STATE  "/var/lib/dmguard-ship"

static const char usage[] =
	"Usage: dmguard-ship [--config FILE] [--log FILE] [--state DIR] [--check | --test | --once]\n"
	"\n"
	"Follows the alert log and delivers it to syslog, Elasticsearch, OpenSearch, Splunk or a\n"
	"webhook. Runs in the foreground, without privileges, until SIGTERM or SIGINT.\n"
	"\n"
	"  --config FILE  read the sinks from FILE (default: " DEFAULT_CONFIG ")\n"
	"  --log FILE     follow FILE; overrides the configuration\n"
	"                 (default: " DEFAULT_ALERTS ")\n"
	"  --state DIR    keep cursors and rejected records in DIR\n"
	"                 (default: $STATE_DIRECTORY, or " DEFAULT_STATE ")\n"
	"  --check        check the configuration and list the sinks; sends nothing\n"
	"  --test         send a marked test alert, and say what each sink answered\n"
	"  --once         deliver what the log holds now, without retrying, and exit\n"
	"  --version, --help\n";

static const struct option options[] = {
	{ "config", required_argument, NULL, 'c' },
	{ "log", required_argument, NULL, 'l' },
	{ "state", required_argument, NULL, 's' },
	{ "check", no_argument, NULL, 'C' },
	{ "test", no_argument, NULL, 'T' },
	{ "once", no_argument, NULL, 'O' },
	{ "version", no_argument, NULL, 'V' },
	{ "help", no_argument, NULL, 'h' },
	{},
};

struct worker {
	pthread_t thread;
	const struct sink_config *config;
	struct sink *sink;
	json_object *test_alert;
	struct error answer;
	int error;
};

static void *work(void *data)
{
	struct worker *worker = data;

	worker->error =
		worker->sink ? sink_run(worker->sink) :
			       test_alert_send(worker->config, worker->test_alert, &worker->answer);
	return NULL;
}

static int run_workers(struct worker *workers, size_t count)
{
	int status = EXIT_SUCCESS;

	for (size_t i = 0; i < count; i++) {
		int err = pthread_create(&workers[i].thread, NULL, work, &workers[i]);

		if (err)
			_exit(fail(EXIT_FAILURE, "cannot start a thread: %s", strerror(err)));
	}
	for (size_t i = 0; i < count; i++) {
		pthread_join(workers[i].thread, NULL);
		if (workers[i].error)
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
	struct worker workers[MOST_SINKS] = {};
	struct noticer noticer;

	if (noticer_init(&noticer, NULL))
		return EXIT_FAILURE;
	for (size_t i = 0; i < config->sink_count; i++) {
		noticer.sink_name = config->sinks[i].name;
		workers[i].config = &config->sinks[i];
		workers[i].test_alert = notice_test(&noticer);
	}

	int status = run_workers(workers, config->sink_count);

	for (struct worker *worker = workers; worker < workers + config->sink_count; worker++) {
		print_styled(worker->error ? STYLE_BAD : STYLE_GOOD, "%-6s  %s (%s), alert %s: %s",
			     worker->error ? "FAILED" : "ok", worker->config->name,
			     worker->config->endpoint.shown,
			     json_text_at(worker->test_alert, "event.id"), worker->answer.text);
		json_object_put(worker->test_alert);
	}
	return status;
}

static int ship(const struct config *config, bool once)
{
	struct worker workers[MOST_SINKS] = {};
	int err = stop_on_signals();

	if (err)
		return fail(EXIT_FAILURE, "cannot catch signals: %s", strerror(-err));
	/* Opening a cursor says what is wrong with the folder. */
	mkdir(config->state_folder, 0700);
	for (size_t i = 0; !err && i < config->sink_count; i++)
		err = sink_open(&workers[i].sink, config, i, once);

	int status = err ? EXIT_FAILURE : run_workers(workers, config->sink_count);

	for (size_t i = 0; i < config->sink_count; i++)
		sink_close(workers[i].sink);
	return status;
}

static void warn_of_weak_links(const struct config *config)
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
	const char *path = DEFAULT_CONFIG, *log = NULL;
	const char *state = getenv("STATE_DIRECTORY") ?: DEFAULT_STATE;
	struct error error;
	int action = 0;

	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
		if (option == 'h' || option == 'V')
			return fputs(option == 'h' ? usage : SHIPPER_NAME " " DMG_VERSION "\n",
				     stdout) < 0;
		if (option == '?')
			return fail(EXIT_USAGE, "see dmguard-ship --help");
		if (option == 'c')
			path = optarg;
		else if (option == 'l')
			log = optarg;
		else if (option == 's')
			state = optarg;
		else if (action && action != option)
			return fail(EXIT_USAGE, "give only one of --check, --test and --once");
		else
			action = option;
	}
	if (optind < argc)
		return fail(EXIT_USAGE, "unexpected argument: see dmguard-ship --help");

	/* A core dump would hold the secrets. */
	prctl(PR_SET_DUMPABLE, 0);
	signal(SIGPIPE, SIG_IGN);
	if (curl_global_init(CURL_GLOBAL_DEFAULT))
		return fail(EXIT_FAILURE, "cannot start libcurl");
	/* To the service, a missing secret is the failure of one sink, which keeps trying. */
	if (config_load(path, &config, &error) || (action && config_try_files(&config, &error)))
		return fail(EXIT_USAGE, "%s: %s", path, error.text);
	config.log = log ?: config.log;
	config.state_folder = state;
	warn_of_weak_links(&config);
	if (action == 'C')
		return check(&config);
	return action == 'T' ? test(&config) : ship(&config, action == 'O');
}
