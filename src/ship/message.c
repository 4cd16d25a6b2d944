// SPDX-License-Identifier: GPL-2.0
#include "ship/message.h"

#include <stdlib.h>
#include <string.h>

void message_reject(struct message *message, enum message_state state, const char *reason)
{
	free(message->reason);
	message->reason = strdup(reason);
	message->state = message->reason ? state : MESSAGE_PENDING;
}

void message_free(struct message *message)
{
	free(message->line);
	free(message->wire);
	free(message->reason);
	*message = (struct message){};
}

char *messages_join(const struct message *messages, size_t count, size_t *length)
{
	*length = 0;
	for (size_t i = 0; i < count; i++)
		*length += messages[i].length;

	char *joined = malloc(*length + 1), *end = joined;

	for (size_t i = 0; joined && i < count; i++)
		end = mempcpy(end, messages[i].wire, messages[i].length);
	return joined;
}
