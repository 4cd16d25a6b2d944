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
static int connect_datagrams(struct link *link, struct error *error)
{
	const struct endpoint *endpoint = &link->sink->endpoint;
	const struct addrinfo hints = { .ai_socktype = SOCK_DGRAM };
	const char *start = endpoint->host + (endpoint->host[0] == '[');
	struct addrinfo *addresses, *address;
	char host[NI_MAXHOST];

	snprintf(host, sizeof(host), "%.*s", (int)strcspn(start, "]"), start);

	int err = getaddrinfo(host, endpoint->port, &hints, &addresses);

	if (err)
		return error_set(error, "cannot resolve %s: %s", host, gai_strerror(err));
	address = addresses;
	for (unsigned int i = link->connections++ % 16; i; i--)
		address = address->ai_next ?: addresses;
	link->socket = socket(address->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (link->socket < 0 || connect(link->socket, address->ai_addr, address->ai_addrlen))
		err = error_set(error, "%s", strerror(errno));
	freeaddrinfo(addresses);
	return err;
}

static int connect_stream(struct link *link, struct error *error)
{
	unsigned int patience_ms = link->sink->timeout_seconds * 1000;

	if (link_open(link, error))
		return -EIO;
	curl_easy_setopt(link->curl, CURLOPT_URL, link->sink->endpoint.url);
	curl_easy_setopt(link->curl, CURLOPT_CONNECT_ONLY, 1L);
	curl_easy_setopt(link->curl, CURLOPT_SSL_ENABLE_ALPN, 0L);
	curl_easy_setopt(link->curl, CURLOPT_PROXY, "");

	CURLcode code = curl_easy_perform(link->curl);

	if (!code)
		code = curl_easy_getinfo(link->curl, CURLINFO_ACTIVESOCKET, &link->socket);
	if (code)
		return link_failed(link, code, error);
	setsockopt(link->socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &patience_ms, sizeof(patience_ms));
	return 0;
}

static int write_datagrams(struct link *link, const struct parcel *parcels, size_t count,
			   struct error *error)
{
	for (size_t i = 0; i < count; i++) {
		if (send(link->socket, parcels[i].wire, parcels[i].length, 0) < 0)
			return error_set(error, "%s", strerror(errno));
		link->bytes_written += parcels[i].length;
		poll(NULL, 0, DATAGRAM_PAUSE_MS);
	}
	return 0;
}

static int write_stream(struct link *link, const struct parcel *parcels, size_t count,
			struct error *error)
{
	struct pollfd waits[] = { { link->socket, POLLOUT, 0 }, { stop_descriptor(), POLLIN, 0 } };
	size_t length;
	auto_free char *bytes = parcels_join(parcels, count, &length);

	if (!bytes)
		return link_failed(link, CURLE_OUT_OF_MEMORY, error);
	for (size_t done = 0, sent = 0; done < length; done += sent, sent = 0) {
		CURLcode code = curl_easy_send(link->curl, bytes + done, length - done, &sent);

		link->bytes_written += sent;
		if (code && code != CURLE_AGAIN)
			return link_failed(link, code, error);
		if (code && (!poll(waits, ARRAY_SIZE(waits), link->sink->timeout_seconds * 1000) ||
			     stop_is_requested()))
			return error_set(error, "the receiver has stopped reading");
	}
	return 0;
}

static enum verdict send_messages(struct link *link, struct parcel *parcels, size_t count,
				  struct error *error)
{
	bool is_udp = link->sink->endpoint.is_udp;

	if ((link->socket < 0 && (is_udp ? connect_datagrams : connect_stream)(link, error)) ||
	    (is_udp ? write_datagrams : write_stream)(link, parcels, count, error))
		return VERDICT_RETRY;
	error_set(error, "sent; syslog has no acknowledgement");
	return VERDICT_DELIVERED;
}

/* A receiver says nothing, so reading only shows whether it has hung up or refused us. */
static int check_receiver(struct link *link, uint64_t *in_transit, struct error *error)
{
	char ignored[4096];
	size_t got = 0;
	int queued = 0;

	*in_transit = 0;
	if (link->socket < 0)
		return 0;
	if (!link->curl) {
		if (recv(link->socket, ignored, sizeof(ignored), MSG_DONTWAIT) < 0 &&
		    errno != EAGAIN)
			return error_set(error, "%s", strerror(errno));
		return 0;
	}

	CURLcode code = curl_easy_recv(link->curl, ignored, sizeof(ignored), &got);

	if (code && code != CURLE_AGAIN)
		return link_failed(link, code, error);
	if (!code && !got)
		return error_set(error, "the receiver closed the connection");
	if (ioctl(link->socket, SIOCOUTQ, &queued))
		return error_set(error, "%s", strerror(errno));
	*in_transit = queued;
	return 0;
}

const struct protocol syslog_protocol = { .frame = frame_message,
					  .send = send_messages,
					  .check = check_receiver };
