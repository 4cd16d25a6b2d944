// SPDX-License-Identifier: GPL-2.0
#include "drivers/tracer.h"

#include <bpf/libbpf.h>
#include <string.h>
#include <sys/socket.h>

#include "base/names.h"
#include "base/util.h"

#define EVENTS_PER_TURN 256

/* A line is short enough that send() takes all of it or nothing. */
static bool send_line(int socket, json_object *object)
{
	char line[1024];
	int length = snprintf(line, sizeof(line), "%s\n",
			      json_object_to_json_string_ext(object, JSON_ONE_LINE) ?: "{}");

	return length < (int)sizeof(line) && send(socket, line, length, MSG_NOSIGNAL) == length;
}

static void report_drops(struct trace_client *client)
{
	if (!client->dropped)
		return;

	auto_json json_object *notice = json_object_new_object();

	json_set_number(notice, "dropped", client->dropped);
	if (send_line(client->socket, notice))
		client->dropped = 0;
}

static json_object *decode(const struct watch *watch, const struct dmg_trace *trace)
{
	const struct rule *rule = &watch->slot->rules.all[trace->rule % DMG_PROFILE_RULES];
	enum dmg_rule_event event = rule->compiled.event;
	json_object *line = json_object_new_object();

	json_set_number(line, "boot_time_ns", trace->boot_time_ns);
	json_set_text(line, "profile", watch->entry->profile.name);
	json_set_text(line, "event", rule_event_names[event]);
	json_set_text(line, "function", rule->function);
	json_set_number(line, "pid", trace->pid);
	json_set_format(line, "name", "%.*s", (int)sizeof(trace->name), trace->name);
	json_set_number(line, "pages", trace->pages);
	if (event >= DMG_RULE_MAP && event != DMG_RULE_MOVE)
		json_set_format(line, "space", "%08llx", trace->space);
	if (event == DMG_RULE_MAP || event == DMG_RULE_UNMAP)
		json_set_format(line, "address", "0x%llx", trace->address);
	/* Hide a pfn beyond RAM: it may be a kernel pointer that the profile misread. */
	if ((event <= DMG_RULE_MAP || event == DMG_RULE_MOVE) && (trace->pages || trace->refused) &&
	    !(trace->pfn >> DMG_PFN_BITS))
		json_set_format(line, "pfn", "0x%llx", trace->pfn);
	json_set_flag(line, "refused", trace->refused);
	return line;
}

static int take_trace(void *context, void *data, size_t size)
{
	struct tracer *tracer = context;
	const struct dmg_trace *trace = data;
	const struct watch *watch =
		drivers_in_slot(tracer->drivers, trace->rule / DMG_PROFILE_RULES);
	auto_json json_object *line = watch && size == sizeof(*trace) ? decode(watch, trace) : NULL;

	for (size_t i = 0; i < tracer->count; i++) {
		struct trace_client *client = &tracer->clients[i];

		report_drops(client);
		client->dropped += !line || client->dropped || !send_line(client->socket, line);
	}
	return --tracer->events_left ? 0 : -EAGAIN;
}

void tracer_accept(struct tracer *tracer, int server)
{
	int socket = accept4(server, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	auto_json json_object *greeting = json_object_new_object();
	bool has_room = tracer->count < TRACE_CLIENTS;

	if (socket < 0)
		return;
	monitor_state(tracer->drivers->monitor)->tracing = true;
	json_set_flag(greeting, "tracing", has_room);
	if (send_line(socket, greeting) && has_room)
		tracer->clients[tracer->count++] = (struct trace_client){ socket, 0 };
	else
		close(socket);
}

void tracer_prepare(struct tracer *tracer, struct pollfd sources[TRACER_SOURCES])
{
	int traces = tracer->count ? monitor_map(tracer->drivers->monitor, "traces") : -1;

	monitor_state(tracer->drivers->monitor)->tracing = tracer->count != 0;
	if (traces >= 0 && !tracer->ring)
		tracer->ring = ring_buffer__new(traces, take_trace, tracer, NULL);
	for (size_t i = 0; i < TRACE_CLIENTS; i++)
		sources[i] = (struct pollfd){
			.fd = i < tracer->count ? tracer->clients[i].socket : -1,
			.events = tracer->clients[i].dropped ? POLLOUT : 0,
		};
	sources[TRACE_CLIENTS] = (struct pollfd){
		.fd = tracer->ring ? ring_buffer__epoll_fd(tracer->ring) : -1,
		.events = POLLIN,
	};
}

void tracer_serve(struct tracer *tracer, const struct pollfd sources[TRACER_SOURCES])
{
	uint64_t dropped = __atomic_exchange_n(
		&monitor_state(tracer->drivers->monitor)->traces_dropped, 0, __ATOMIC_RELAXED);

	for (size_t i = tracer->count; i--;) {
		struct trace_client *client = &tracer->clients[i];

		client->dropped += dropped;
		report_drops(client);
		if (sources[i].revents & (POLLHUP | POLLERR)) {
			close(client->socket);
			*client = tracer->clients[--tracer->count];
		}
	}
	tracer->events_left = EVENTS_PER_TURN;
	if (sources[TRACE_CLIENTS].revents)
		ring_buffer__consume(tracer->ring);
}

void tracer_close(struct tracer *tracer)
{
	while (tracer->count)
		close(tracer->clients[--tracer->count].socket);
	tracer_drop_ring(tracer);
}

void tracer_drop_ring(struct tracer *tracer)
{
	ring_buffer__free(tracer->ring);
	tracer->ring = NULL;
}
