// SPDX-License-Identifier: GPL-2.0
/* RFC 5424 messages over UDP (RFC 5426), TCP (RFC 6587) or TLS (RFC 5425). */
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <syslog.h>

#include "base/names.h"
#include "base/util.h"
#include "ship/protocol.h"
#include "ship/stop.h"

#define MSGID_MAX_BYTES 32
/* UDP has no flow control, and a backlog sent at full speed overruns the receiver. */
#define DATAGRAM_PAUSE_MS 1

static int severity_of(json_object *record)
{
	int64_t severity = json_number_at(record, "event.severity");

	if (severity >= SEVERITY_HIGH)
		return LOG_CRIT;
	if (severity >= SEVERITY_MEDIUM)
		return LOG_WARNING;
	return field_is_alert(record) ? LOG_NOTICE : LOG_INFO;
}

/* Without the byte order mark, which keeps rsyslog from parsing the JSON. */
static int frame_message(char **wire, const struct sink_config *sink, json_object *record,
			 const char *document)
{
	char header[HOST_MAX_BYTES + 192];
	int length =
		snprintf(header, sizeof(header), "<%d>1 %s %s dmguard - %s - ",
			 sink->facility * 8 + severity_of(record), field_timestamp(record) ?: "-",
			 field_token(record, "host.name", HOST_MAX_BYTES) ?: "-",
			 field_token(record, "dmguard.kind", MSGID_MAX_BYTES) ?: "-");

	if (sink->endpoint.is_udp)
		return asprintf(wire, "%s%s", header, document);
	if (sink->framing == FRAMING_NEWLINE)
		return asprintf(wire, "%s%s\n", header, document);
	return asprintf(wire, "%zu %s%s", length + strlen(document), header, document);
}

/* A name may have several addresses, and each new attempt takes the next. */
static int connect_datagrams(struct connection *conn, struct error *error)
{
	const struct endpoint *endpoint = &conn->sink->endpoint;
	const struct addrinfo hints = { .ai_socktype = SOCK_DGRAM };
	const char *start = endpoint->host + (endpoint->host[0] == '[');
	struct addrinfo *addresses, *address;
	char host[NI_MAXHOST];

	snprintf(host, sizeof(host), "%.*s", (int)strcspn(start, "]"), start);

	int err = getaddrinfo(host, endpoint->port, &hints, &addresses);

	if (err) {
		error_set(error, "cannot resolve %s: %s", host, gai_strerror(err));
		return -EHOSTUNREACH;
	}
	address = addresses;
	for (unsigned int i = conn->connections++ % 16; i; i--)
		address = address->ai_next ?: addresses;
	conn->socket = socket(address->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (conn->socket < 0 || connect(conn->socket, address->ai_addr, address->ai_addrlen)) {
		error_set(error, "%s", strerror(errno));
		err = -EIO;
	}
	freeaddrinfo(addresses);
	return err;
}

static int connect_stream(struct connection *conn, struct error *error)
{
	unsigned int timeout_ms = conn->sink->timeout_seconds * 1000;

	if (connection_open(conn, error))
		return -EIO;
	curl_easy_setopt(conn->curl, CURLOPT_URL, conn->sink->endpoint.url);
	curl_easy_setopt(conn->curl, CURLOPT_CONNECT_ONLY, 1L);
	curl_easy_setopt(conn->curl, CURLOPT_SSL_ENABLE_ALPN, 0L);
	curl_easy_setopt(conn->curl, CURLOPT_PROXY, "");

	CURLcode code = curl_easy_perform(conn->curl);

	if (!code)
		code = curl_easy_getinfo(conn->curl, CURLINFO_ACTIVESOCKET, &conn->socket);
	if (code)
		return connection_failed(conn, code, error);
	setsockopt(conn->socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof(timeout_ms));
	return 0;
}

static int write_datagrams(struct connection *conn, const struct message *messages, size_t count,
			   struct error *error)
{
	for (size_t i = 0; i < count; i++) {
		if (send(conn->socket, messages[i].wire, messages[i].length, 0) < 0)
			return error_set(error, "%s", strerror(errno));
		conn->bytes_written += messages[i].length;
		poll(NULL, 0, DATAGRAM_PAUSE_MS);
	}
	return 0;
}

static int write_stream(struct connection *conn, const struct message *messages, size_t count,
			struct error *error)
{
	struct pollfd waits[] = { { conn->socket, POLLOUT, 0 }, { stop_descriptor(), POLLIN, 0 } };
	size_t length;
	auto_free char *bytes = messages_join(messages, count, &length);

	if (!bytes)
		return connection_failed(conn, CURLE_OUT_OF_MEMORY, error);
	for (size_t done = 0, sent = 0; done < length; done += sent, sent = 0) {
		CURLcode code = curl_easy_send(conn->curl, bytes + done, length - done, &sent);

		conn->bytes_written += sent;
		if (code && code != CURLE_AGAIN)
			return connection_failed(conn, code, error);
		if (code && (!poll(waits, ARRAY_SIZE(waits), conn->sink->timeout_seconds * 1000) ||
			     stop_is_requested()))
			return error_set(error, "the receiver has stopped reading");
	}
	return 0;
}

static enum send_result send_messages(struct connection *conn, struct message *messages,
				      size_t count, struct error *error)
{
	bool is_udp = conn->sink->endpoint.is_udp;

	if ((conn->socket < 0 && (is_udp ? connect_datagrams : connect_stream)(conn, error)) ||
	    (is_udp ? write_datagrams : write_stream)(conn, messages, count, error))
		return SEND_RETRY;
	error_set(error, "sent; syslog has no acknowledgement");
	return SEND_DELIVERED;
}

/* A receiver sends nothing, so a read only shows whether it has hung up or refused us. */
static int check_receiver(struct connection *conn, uint64_t *in_transit, struct error *error)
{
	char ignored[4096];
	size_t got = 0;
	int queued = 0;

	*in_transit = 0;
	if (conn->socket < 0)
		return 0;
	if (!conn->curl) {
		if (recv(conn->socket, ignored, sizeof(ignored), MSG_DONTWAIT) < 0 &&
		    errno != EAGAIN)
			return error_set(error, "%s", strerror(errno));
		return 0;
	}

	CURLcode code = curl_easy_recv(conn->curl, ignored, sizeof(ignored), &got);

	if (code && code != CURLE_AGAIN)
		return connection_failed(conn, code, error);
	if (!code && !got)
		return error_set(error, "the receiver closed the connection");
	if (ioctl(conn->socket, SIOCOUTQ, &queued))
		return error_set(error, "%s", strerror(errno));
	*in_transit = queued;
	return 0;
}

const struct protocol syslog_protocol = { .frame = frame_message,
					  .send = send_messages,
					  .check = check_receiver };
