// SPDX-License-Identifier: GPL-2.0
#include "alert/kmsg.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>

#include "alert/kmsg_text.h"
#include "base/log.h"
#include "base/text.h"
#include "base/util.h"

#define DEVICE	 "/dev/kmsg"
#define CRITICAL "<2>"
#define WARNING	 "<4>"

/* A fuzzer's fault injection makes the kernel's allocations fail at random. */
#define TRIES 200

#define NOTED_KINDS "start detach hand-over coverage-lost coverage-restored"

int kmsg_check(struct error *error)
{
	auto_close int device = open(DEVICE, O_WRONLY | O_CLOEXEC);
	int err = -errno;
	char setting[16];

	if (device >= 0)
		return 0;
	text_read_line("/proc/sys/kernel/printk_devkmsg", setting, sizeof(setting));
	return error_set(error, "cannot write to " DEVICE " (%s): %s", strerror(-err),
			 strcmp(setting, "off") ? "mount /dev, on a kernel with CONFIG_PRINTK" :
						  "set kernel.printk_devkmsg to on or ratelimit");
}

/*
 * /dev/kmsg lets ten writes through per open file and silently drops the rest, so each write opens
 * it again.
 */
static int write_once(const char *level, const char *lines, size_t length)
{
	const struct iovec parts[] = { { (void *)level, strlen(level) },
				       { (void *)lines, length } };
	auto_close int device = open(DEVICE, O_WRONLY | O_CLOEXEC);

	return device < 0 || writev(device, parts, ARRAY_SIZE(parts)) < 0 ? -errno : 0;
}

static int write_text(const char *level, const char *text)
{
	int err = text ? 0 : -ENOMEM;

	for (size_t length; !err && (length = kmsg_text_next_write(text)); text += length) {
		int tries = TRIES;

		do
			err = write_once(level, text, length);
		while ((err == -ENOMEM || err == -EFAULT) && --tries);
	}
	return err;
}

int kmsg_write_crash(const char *text)
{
	return write_text(CRITICAL, text);
}

/* Standard error may still reach the console, and a crash must not go unseen. */
static void write_crash_somewhere(const char *text)
{
	int err = kmsg_write_crash(text);

	if (!err)
		return;
	log_line("cannot write to " DEVICE " (%s)", strerror(-err));
	if (text)
		fputs(text, stderr);
}

void kmsg_note(const char *message)
{
	auto_free char *text = kmsg_text_of_note(message);

	write_text(WARNING, text);
}

void kmsg_failure(const char *title, const char *details)
{
	auto_free char *text = kmsg_text_of_failure(title, details);

	write_crash_somewhere(text);
}

void kmsg_report(json_object *record, enum severity threshold)
{
	if (text_has_word(NOTED_KINDS, " ", json_text_at(record, "dmguard.kind")))
		kmsg_note(json_text_at(record, "message"));
	if (strcmp(json_text_at(record, "event.kind"), "alert") != 0 ||
	    json_number_at(record, "event.severity") < threshold)
		return;

	auto_free char *text = kmsg_text_of_alert(record);

	write_crash_somewhere(text);
}
