// SPDX-License-Identifier: GPL-2.0
#include "inspect/image.h"

#include <bpf/btf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/util.h"
#include "inspect/tool.h"

/* From Documentation/arch/x86/boot.rst, and from the header of EFI's zboot. */
enum {
	BZIMAGE_SETUP_SECTORS = 0x1f1,
	BZIMAGE_MAGIC = 0x202,
	BZIMAGE_PAYLOAD = 0x248,
	ZBOOT_MAGIC = 4,
	ZBOOT_PAYLOAD = 8,
	SECTOR_BYTES = 512,
};

struct bytes {
	const unsigned char *start;
	size_t size;
};

static struct bytes map_file(int file)
{
	struct stat status;
	void *start = fstat(file, &status) ?
			      MAP_FAILED :
			      mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);

	return start == MAP_FAILED ? (struct bytes){} : (struct bytes){ start, status.st_size };
}

static void unmap_file(const struct bytes *bytes)
{
	if (bytes->start)
		munmap((void *)bytes->start, bytes->size);
}

#define auto_unmap __attribute__((cleanup(unmap_file)))

static bool has_at(struct bytes bytes, size_t offset, const char *magic)
{
	return offset + strlen(magic) <= bytes.size &&
	       !memcmp(bytes.start + offset, magic, strlen(magic));
}

/* The header has an offset from `base` and a size at `field`. Empty if they lead outside. */
static struct bytes part_named_at(struct bytes file, size_t field, size_t base)
{
	uint32_t place[2];

	if (field + sizeof(place) > file.size)
		return (struct bytes){};
	memcpy(place, file.start + field, sizeof(place));
	if (base + place[0] + place[1] > file.size)
		return (struct bytes){};
	return (struct bytes){ file.start + base + place[0], place[1] };
}

static struct bytes payload_of(struct bytes file)
{
	if (has_at(file, ZBOOT_MAGIC, "zimg"))
		return part_named_at(file, ZBOOT_PAYLOAD, 0);
	if (!has_at(file, BZIMAGE_MAGIC, "HdrS"))
		return file;

	struct bytes payload = part_named_at(
		file, BZIMAGE_PAYLOAD, (file.start[BZIMAGE_SETUP_SECTORS] + 1UL) * SECTOR_BYTES);

	/* It ends with its unpacked size, which only gzip takes for its own. */
	if (payload.size >= sizeof(uint32_t) && !has_at(payload, 0, "\x1f\x8b"))
		payload.size -= sizeof(uint32_t);
	return payload;
}

int image_unpack(const char *path, struct error *error)
{
	static const char *const formats[][2] = {
		{ "\x1f\x8b", "gzip" },
		{ "\xfd\x37zXZ", "xz" },
		{ "\x28\xb5\x2f\xfd", "zstd" },
		{ "\x02\x21\x4c\x18", "lz4" },
	};
	auto_close int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;

	if (file < 0 || fstat(file, &status))
		return error_set(error, "cannot read %s: %s", path, strerror(errno));
	if (!S_ISREG(status.st_mode))
		return error_set(error, "%s is no regular file", path);

	auto_unmap struct bytes whole = map_file(file);
	struct bytes payload = payload_of(whole);

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (!has_at(payload, 0, formats[i][0]))
			continue;

		auto_close int packed = file_of_bytes(payload.start, payload.size);
		int plain = packed < 0 ? error_set(error, "out of memory") :
					 tool_run((const char *[]){ formats[i][1], "-dc", NULL },
						  packed, error);

		return plain < 0 ? error_set(error, "cannot unpack %s: %s", path, error->text) :
				   plain;
	}
	return fcntl(file, F_DUPFD_CLOEXEC, 0);
}

/* arm64's Image has no sections, so its BTF is known by the start of its header. */
static struct btf *find_btf(struct bytes image)
{
	const struct btf_header start = { BTF_MAGIC, BTF_VERSION, .hdr_len = sizeof(start) };
	const unsigned char *end = image.start + image.size;
	struct btf *largest = NULL;

	for (const unsigned char *at = image.start;
	     at && (at = memmem(at, end - at, &start, offsetof(struct btf_header, type_off)));
	     at++) {
		struct btf_header header = {};

		if ((size_t)(end - at) >= sizeof(header))
			memcpy(&header, at, sizeof(header));

		size_t size = (size_t)header.hdr_len + header.str_off + header.str_len;
		struct btf *btf = size <= (size_t)(end - at) ? btf__new(at, size) : NULL;

		/* The kernel also carries the BTF of BPF programs that it preloads. */
		if (btf && (!largest || btf__type_cnt(btf) > btf__type_cnt(largest))) {
			btf__free(largest);
			largest = btf;
		} else {
			btf__free(btf);
		}
	}
	return largest;
}

int image_read_btf(const char *path, struct btf **btf, struct error *error)
{
	auto_close int file = image_unpack(path, error);

	if (file < 0)
		return file;

	auto_unmap struct bytes image = map_file(file);

	*btf = btf__parse(path_of_file(file).text, NULL) ?: find_btf(image);
	return *btf ? 0 :
		      error_set(
			      error,
			      "cannot read BTF from %s: it is no kernel that was built with CONFIG_DEBUG_INFO_BTF=y",
			      path);
}
