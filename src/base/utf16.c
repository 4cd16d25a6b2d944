// SPDX-License-Identifier: GPL-2.0
#include "base/utf16.h"

#include <stdint.h>

#define MARK	       0xfeff
#define HIGH_SURROGATE 0xd800
#define LOW_SURROGATE  0xdc00
#define SURROGATE_BITS 0x3ffU

static uint32_t unit_at(const char *bytes, bool big_endian)
{
	return (unsigned char)bytes[!big_endian] << 8 | (unsigned char)bytes[big_endian];
}

static bool starts_in_order(const char *bytes, bool big_endian)
{
	uint32_t first = unit_at(bytes, big_endian);

	return first == MARK || (first && first < 0x80);
}

bool is_utf16(const char *bytes, size_t length)
{
	return length >= 2 && (starts_in_order(bytes, false) || starts_in_order(bytes, true));
}

static size_t encode(uint32_t point, char *text)
{
	static const unsigned char lead[] = { 0, 0xc0, 0xe0, 0xf0 };
	size_t trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

	for (size_t i = trailing; i; i--, point >>= 6)
		text[i] = (char)(0x80 | (point & 0x3f));
	text[0] = (char)(lead[trailing] | point);
	return trailing + 1;
}

bool utf16_to_utf8(const char *bytes, size_t length, char *text, size_t *written)
{
	bool big_endian = starts_in_order(bytes, true);
	uint32_t high = 0;

	*written = 0;
	for (size_t i = 0; i + 1 < length; i += 2) {
		uint32_t point = unit_at(bytes + i, big_endian);
		uint32_t half = point & ~SURROGATE_BITS;

		if ((half == LOW_SURROGATE) != (high != 0))
			return false;
		if (high)
			point = 0x10000 +
				((high & SURROGATE_BITS) << 10 | (point & SURROGATE_BITS));
		high = half == HIGH_SURROGATE ? point : 0;
		if (!high)
			*written += encode(point, text + *written);
	}
	return !high && length % 2 == 0;
}
