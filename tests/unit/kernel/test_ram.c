// SPDX-License-Identifier: GPL-2.0
#include "../unit.h"

#include <errno.h>

#include "kernel/ram.h"

static struct ram ram;

static int read_text(const char *text)
{
	auto_fclose FILE *iomem = fmemopen((void *)text, strlen(text), "r");

	return ram_read(iomem, 12, &ram);
}

static void assert_range(struct pfn_range range, uint64_t start, uint64_t end)
{
	assert_int_equal(range.start, start);
	assert_int_equal(range.end, end);
}

static void the_whole_kernel_image_is_left_out(void **state)
{
	struct dmg_span spans[DMG_MAX_SPANS];

	assert_int_equal(read_text("00001000-0009fbff : System RAM\n"
				   "000f0000-000fffff : System ROM\n"
				   "00100000-7fffffff : System RAM\n"
				   "  01000000-01ffffff : Kernel code\n"
				   "  02200000-022fff7f : Kernel data\n"
				   "  02800000-02ffffff : Kernel bss\n"
				   "100000000-17fffffff : System RAM\n"),
			 0);
	assert_int_equal(ram.count, 4);
	assert_range(ram.ranges[0], 1, 0x9f);
	assert_range(ram.ranges[1], 0x100, 0x1000);
	assert_range(ram.ranges[2], 0x3000, 0x80000);
	assert_int_equal(ram_plan_spans(&ram, spans), 2 * 0x80000 / DMG_GROUP_PAGES);
	assert_int_equal(spans[1].first_group, 0x100000 / DMG_GROUP_PAGES);
	assert_range(ram_next_hole(&ram, &spans[0], 0x100), 0x1000, 0x3000);
	assert_range(ram_next_hole(&ram, &spans[0], 0x3000), 0x80000, 0x80000);
}

static void hidden_addresses_are_refused(void **state)
{
	assert_int_equal(read_text("00000000-00000000 : System RAM\n"), -EPERM);
}

static uint64_t pages_in_holes(const struct dmg_span *span)
{
	uint64_t pages = 0;

	for (struct pfn_range hole = ram_next_hole(&ram, span, 0); hole.start < hole.end;
	     hole = ram_next_hole(&ram, span, hole.end))
		pages += hole.end - hole.start;
	return pages;
}

static void spans_less_their_holes_are_exactly_the_ram(void **state)
{
	uint64_t seed = 2;

	for (int round = 0; round < 2000; round++) {
		struct dmg_span spans[DMG_MAX_SPANS];
		uint64_t pfn = 0, groups = 0, holes = 0;

		ram.count = next_random(&seed) % 20 + 1;
		ram.pages = 0;
		for (size_t i = 0; i < ram.count; i++) {
			pfn += 1 + (next_random(&seed) % 2 ? next_random(&seed) % 100 :
							     next_random(&seed) % 3 * 100000);
			ram.ranges[i].start = pfn;
			pfn += 1 + next_random(&seed) % 100000;
			ram.ranges[i].end = pfn;
			ram.pages += pfn - ram.ranges[i].start;
		}

		uint64_t planned = ram_plan_spans(&ram, spans);

		for (int i = 0; i < DMG_MAX_SPANS && spans[i].groups; i++) {
			assert_int_equal(spans[i].first_index, groups);
			groups += spans[i].groups;
			holes += pages_in_holes(&spans[i]);
		}
		assert_int_equal(planned, groups);
		assert_int_equal(groups * DMG_GROUP_PAGES - holes, ram.pages);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_whole_kernel_image_is_left_out),
		cmocka_unit_test(hidden_addresses_are_refused),
		cmocka_unit_test(spans_less_their_holes_are_exactly_the_ram),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
