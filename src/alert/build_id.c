// SPDX-License-Identifier: GPL-2.0
#include "alert/build_id.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>

#include "alert/frame.h"
#include "base/json_list.h"
#include "base/util.h"

#define BUILD_IDS "dmguard.build_ids"

static size_t padded(size_t size)
{
	return (size + 3) & ~(size_t)3;
}

struct build_id build_id_in_notes(const void *notes, size_t size)
{
	const unsigned char *bytes = notes;
	struct build_id id = {};
	Elf64_Nhdr note;

	for (size_t at = 0; at + sizeof(note) <= size;) {
		memcpy(&note, bytes + at, sizeof(note));

		size_t name = at + sizeof(note);
		size_t value = name + padded(note.n_namesz);

		at = value + padded(note.n_descsz);
		if (at > size || note.n_type != NT_GNU_BUILD_ID ||
		    note.n_descsz > BUILD_ID_MAX_BYTES || note.n_namesz != sizeof(ELF_NOTE_GNU) ||
		    memcmp(bytes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) != 0)
			continue;
		for (size_t i = 0; i < note.n_descsz; i++)
			snprintf(id.text + 2 * i, 3, "%02x", bytes[value + i]);
		break;
	}
	return id;
}

static struct build_id loaded_build_id(const char *module)
{
	unsigned char notes[4096];
	char path[128] = "/sys/kernel/notes";

	if (strcmp(module, KERNEL_MODULE) != 0)
		snprintf(path, sizeof(path), "/sys/module/%s/notes/.note.gnu.build-id", module);

	auto_close int file = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = file < 0 ? 0 : read(file, notes, sizeof(notes));

	return build_id_in_notes(notes, size > 0 ? size : 0);
}

struct build_id build_id_in_alert(json_object *alert, const char *module)
{
	json_object *entries = json_at(alert, BUILD_IDS);
	size_t length = strlen(module);
	struct build_id id = {};

	for (size_t i = 0; i < json_length(entries); i++) {
		const char *entry = json_text_in(entries, i);

		if (strncmp(entry, module, length) != 0 || entry[length] != '=')
			continue;
		entry += length + 1;
		if (!entry[strspn(entry, "0123456789abcdef")])
			snprintf(id.text, sizeof(id.text), "%s", entry);
	}
	return id;
}

static void add_module(json_object *alert, const char *module)
{
	char entry[sizeof(struct frame) + sizeof(struct build_id)];

	if (build_id_in_alert(alert, module).text[0])
		return;

	struct build_id id = loaded_build_id(module);

	snprintf(entry, sizeof(entry), "%s=%s", module, id.text);
	if (id.text[0])
		json_append(alert, BUILD_IDS, json_text(entry));
}

void build_ids_add(json_object *alert)
{
	add_module(alert, KERNEL_MODULE);
	for (size_t stack = 0; stack < STACK_COUNT; stack++) {
		json_object *frames = json_at(alert, stack_paths[stack]);
		struct frame frame;

		for (size_t i = 0; i < json_length(frames); i++)
			if (frame_parse(json_text_in(frames, i), &frame))
				add_module(alert, frame.module);
	}
}
