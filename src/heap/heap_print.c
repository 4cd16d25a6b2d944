// SPDX-License-Identifier: GPL-2.0
/* The heap audit as tables. */
#include <string.h>

#include "base/terminal.h"
#include "base/text.h"
#include "heap/heap_audit.h"

static double percent_at(json_object *object, const char *path)
{
	return 100 * json_object_get_double(json_at(object, path));
}

static enum style style_of(const char *word)
{
	if (text_has_word("effective shuffled", " ", word))
		return STYLE_GOOD;
	return strcmp(word, "inconclusive") ? STYLE_BAD : STYLE_WARNING;
}

static void print_title(const char *title)
{
	print_line("%s", "");
	print_styled(STYLE_TITLE, "%s", title);
}

static void print_findings(json_object *findings)
{
	if (json_length(findings))
		print_title("Findings");
	for (size_t i = 0; i < json_length(findings); i++) {
		json_object *finding = json_object_array_get_idx(findings, i);

		print_part(STYLE_BAD, "  %s", json_text_at(finding, "message"));
		print_line(": %s", json_text_at(finding, "remedy"));
	}
}

static void print_orders(json_object *orders)
{
	print_title("Stored orders");
	print_line("  %zu caches, %lld of them from early boot",
		   json_length(json_at(orders, "caches")),
		   (long long)json_number_at(orders, "early_boot"));
	json_object_object_foreach(json_at(orders, "counts"), state, count)
		if (json_object_get_int(count))
			print_line("  %5d %s", json_object_get_int(count), state);
}

static void print_allocations(json_object *allocations)
{
	json_object *caches = json_at(allocations, "caches");

	print_title("Allocations from fresh slabs");
	if (!json_length(caches)) {
		print_line("  none seen in %lld rounds",
			   (long long)json_number_at(allocations, "rounds"));
		return;
	}
	print_line("  %-24s %7s %6s %10s %7s  %s", "CACHE", "OBJECTS", "SLABS", "NEIGHBOURS",
		   "CHANCE", "ORDER");
	for (size_t i = 0; i < json_length(caches); i++) {
		json_object *cache = json_object_array_get_idx(caches, i);
		const char *order = json_text_at(cache, "order");

		print_part(STYLE_PLAIN, "  %-24s %7lld %6lld %9.1f%% %6.1f%%  ",
			   json_text_at(cache, "name"),
			   (long long)json_number_at(cache, "objects_per_slab"),
			   (long long)json_number_at(cache, "fresh_slabs"),
			   percent_at(cache, "neighbour_rate"), percent_at(cache, "chance"));
		print_styled(style_of(order), "%s", order);
	}
	print_line("  %-39s %9.1f%% %6.1f%%", "mean, with each cache as one sample",
		   percent_at(allocations, "neighbour_rate"), percent_at(allocations, "chance"));
}

static void print_pages(json_object *pages)
{
	print_title("A freed page is the next one handed out");
	json_object_object_foreach(pages, kind, reuse)
		if (json_at(reuse, "rate"))
			print_line("  %-6s pages %6.1f%% of %lld trials", kind,
				   percent_at(reuse, "rate"),
				   (long long)json_number_at(reuse, "trials"));
		else
			print_line("  %-6s pages inconclusive: none was freed at once", kind);
}

static void print_settings(json_object *settings)
{
	print_title("Related settings");
	json_object_object_foreach(settings, name, setting) {
		const char *state = json_text_at(setting, "state");

		print_part(STYLE_PLAIN, "  %-21s ", name);
		if (json_at(setting, "remedy")) {
			print_part(STYLE_WARNING, "%-12s", state);
			print_line("%s", json_text_at(setting, "remedy"));
		} else {
			print_styled(STYLE_GOOD, "%s", state);
		}
	}
}

void heap_print(json_object *heap)
{
	const char *verdict = json_text_at(heap, "freelist_randomization");

	print_part(STYLE_TITLE, "Slab freelist randomization: ");
	print_styled(style_of(verdict), "%s", verdict);
	print_line("  %s", json_text_at(heap, "reason"));
	print_findings(json_at(heap, "findings"));
	print_orders(json_at(heap, "orders"));
	print_allocations(json_at(heap, "allocations"));
	print_pages(json_at(heap, "pages"));
	print_settings(json_at(heap, "settings"));
}
