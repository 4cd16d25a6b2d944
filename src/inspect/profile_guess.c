// SPDX-License-Identifier: GPL-2.0
#include "inspect/profile_guess.h"

#include <string.h>

#include "base/log.h"
#include "base/names.h"
#include "base/util.h"
#include "inspect/signature.h"
#include "profile/profile.h"

#define TAKE_WORDS   "alloc get take pop acquire remove"
#define RETURN_WORDS "free put give push release return recycle add"
#define MAP_WORDS    "map bind insert attach"
#define UNMAP_WORDS  "unmap unbind remove clear teardown detach"
#define END_WORDS    "destroy fini cleanup term free release"

#define CALL_DEPTH 3

/* The monitor sees these without a profile. */
static const char *const hooked_maps[] = {
	"dma_map_*",	"iommu_map*", "*remap_pfn_range", "vm_insert_*",
	"vmf_insert_*", "vmap",	      "vm_map_*",	  NULL,
};
static const char *const kernel_frees[] = {
	"*free_pages*", "*folio_put*", "*put_page*", "release_pages",
	"unpin_user_*", "dma_free_*",  NULL,
};

struct guesser {
	const struct module_file *module;
	json_object *entries[DMG_RULE_EVENT_COUNT];
	json_object *pools;  /* a set of struct names */
	json_object *spaces; /* by a struct's name, whether it has addresses */
};

static bool is_traceable(const struct module_code *code, const char *function)
{
	return !code->symbols || module_code_has_symbol(code, function);
}

static json_object *begin_entry(const struct btf *btf, __u32 id, enum dmg_rule_event event,
				const char *why)
{
	json_object *entry = json_object_new_object();
	char prototype[PROTOTYPE_TEXT] = "";
	FILE *stream = fmemopen(prototype, sizeof(prototype) - 1, "w");

	if (stream) {
		prototype_print(stream, btf, btf__type_by_id(btf, id));
		fclose(stream);
	}
	json_set_text(entry, "prototype", prototype);
	json_set_text(entry, "guess", why);
	json_set_text(entry, "event", rule_event_names[event]);
	return entry;
}

static void add_count(json_object *entry, const struct signature *signature)
{
	if (*signature->count)
		json_set_text(entry, "count", signature->count);
}

static void add_pages(json_object *entry, const struct signature *signature)
{
	json_object *pages;

	add_count(entry, signature);
	pages = json_set(entry, "pages", json_object_new_object());
	json_set_text(pages, signature->layout, signature->pages);
	if (signature->element)
		json_set_text(pages, "element", signature->element);
}

/* Keeps the entry only if it compiles. */
static bool propose(struct guesser *guesser, __u32 id, json_object *entry)
{
	const struct btf *btf = guesser->module->btf;
	struct prototype prototype;
	struct error error;
	struct rule rule;

	if (rule_read(entry, &prototype, &error) || prototype_check(&prototype, btf, id, &error) ||
	    rule_compile(entry, &prototype, btf, id, &rule, &error) ||
	    own_type_named(btf, prototype.name, BTF_KIND_FUNC) < 0) {
		json_object_put(entry);
		return false;
	}

	json_object **entries = &guesser->entries[rule.compiled.event];

	*entries = *entries ?: json_object_new_array();
	json_object_array_add(*entries, entry);
	return true;
}

static bool has_whole_pages(const struct signature *signature)
{
	return signature->layout && (*signature->count || !strcmp(signature->layout, "run"));
}

static bool is_in(json_object *set, struct object object)
{
	return object.name && json_object_object_get_ex(set, object.type, NULL);
}

static bool guess_free(struct guesser *guesser, __u32 id, const struct signature *signature)
{
	const struct module_code *code = &guesser->module->code;

	if (!has_whole_pages(signature) || !strcmp(signature->pages, "ret") ||
	    !name_has_any(signature->function, RETURN_WORDS))
		return false;
	if (!signature->has_pool &&
	    (signature->buffer.name || signature->table.name || !signature->other.name ||
	     !code->callees ||
	     module_code_calls(code, signature->function, kernel_frees, CALL_DEPTH)))
		return false;

	json_object *entry =
		begin_entry(guesser->module->btf, id, DMG_RULE_FREE,
			    signature->has_pool ?
				    "it is named like a free to a pool" :
				    "it is named like a free, but keeps the pages from the kernel");

	add_pages(entry, signature);
	if (!signature->returns_errno && !signature->returns_nothing)
		json_set_number(entry, "refusal", 0);
	if (signature->other.name)
		json_object_object_add(guesser->pools, signature->other.type, NULL);
	return propose(guesser, id, entry);
}

static bool guess_alloc(struct guesser *guesser, __u32 id, const struct signature *signature)
{
	if (!has_whole_pages(signature) || !name_has_any(signature->function, TAKE_WORDS) ||
	    (!signature->has_pool && !is_in(guesser->pools, signature->other)))
		return false;

	json_object *entry = begin_entry(guesser->module->btf, id, DMG_RULE_ALLOC,
					 "it is named like an allocation, and takes a pool");

	if (signature->returns_errno)
		json_set_text(entry, "if", "ret == 0");
	add_pages(entry, signature);
	return propose(guesser, id, entry);
}

static bool guess_map(struct guesser *guesser, __u32 id, const struct signature *signature)
{
	bool is_named_so = name_has_any(signature->function, MAP_WORDS);
	struct object table = signature->table.name ? signature->table : signature->other;
	bool has_addresses = *signature->address && table.name;

	if (!has_whole_pages(signature) || !strcmp(signature->pages, "ret") ||
	    signature->has_pool || signature->is_for_cpu ||
	    (!is_named_so && !signature->has_entries) ||
	    (!has_addresses && !signature->buffer.name) ||
	    module_code_calls(&guesser->module->code, signature->function, hooked_maps, CALL_DEPTH))
		return false;

	struct object space = has_addresses ? table : signature->buffer;
	json_object *entry = begin_entry(
		guesser->module->btf, id, DMG_RULE_MAP,
		has_addresses ?
			"it is named like a map, and takes pages and an address" :
			"it seems to hand a buffer's pages to the device, so each buffer is a table");

	if (!has_addresses)
		json_set_text(entry, "if", signature->pages);
	json_set_text(entry, "space", space.name);
	json_set_text(entry, "address", has_addresses ? signature->address : "0");
	add_pages(entry, signature);
	if (!signature->returns_errno && !signature->returns_nothing) {
		json_set_text(entry, "ok", "ret");
		json_set_number(entry, "refusal", 0);
	}
	if (!propose(guesser, id, entry))
		return false;
	json_object_object_add(guesser->spaces, space.type, json_object_new_boolean(has_addresses));
	return true;
}

static bool guess_unmap_or_end(struct guesser *guesser, __u32 id, const struct signature *signature)
{
	struct object space = is_in(guesser->spaces, signature->table) ? signature->table :
			      is_in(guesser->spaces, signature->other) ? signature->other :
									 signature->buffer;

	if (!is_in(guesser->spaces, space))
		return false;

	bool has_addresses =
		json_object_get_boolean(json_object_object_get(guesser->spaces, space.type));
	bool is_unmap = name_has_any(signature->function, UNMAP_WORDS);
	json_object *entry;

	if (has_addresses && is_unmap && *signature->address) {
		entry = begin_entry(guesser->module->btf, id, DMG_RULE_UNMAP,
				    "it is named like an unmap, and takes a table and an address");
		json_set_text(entry, "space", space.name);
		json_set_text(entry, "address", signature->address);
		add_count(entry, signature);
		return propose(guesser, id, entry);
	}
	/* What takes a table and pages ends the pages, not the table. */
	if (has_addresses ? signature->layout || *signature->address ||
				    !name_has_any(signature->function, END_WORDS) :
			    !is_unmap && !name_has_any(signature->function, END_WORDS))
		return false;
	entry = begin_entry(guesser->module->btf, id, DMG_RULE_END,
			    "it is named like the end of a table");
	json_set_text(entry, "space", space.name);
	return propose(guesser, id, entry);
}

/* Each pass uses what the earlier ones found. A function gets the first event that fits. */
static void guess_all(struct guesser *guesser)
{
	static bool (*const passes[])(struct guesser *, __u32, const struct signature *) = {
		guess_free,
		guess_alloc,
		guess_map,
		guess_unmap_or_end,
	};
	const struct btf *btf = guesser->module->btf;
	__u32 first = btf__base_btf(btf) ? btf__type_cnt(btf__base_btf(btf)) : 1;
	auto_free bool *is_taken = calloc(btf__type_cnt(btf), sizeof(*is_taken));

	for (size_t pass = 0; is_taken && pass < ARRAY_SIZE(passes); pass++) {
		for (__u32 id = first; id < btf__type_cnt(btf); id++) {
			const struct btf_type *type = btf__type_by_id(btf, id);

			if (is_taken[id] || !btf_is_func(type) ||
			    !is_traceable(&guesser->module->code, type_name(btf, type)))
				continue;

			struct signature signature = signature_read(btf, type);

			is_taken[id] = passes[pass](guesser, id, &signature);
		}
	}
}

/* Half of a pool or of a table would only give false alerts. */
static bool has_its_opposite(const struct guesser *guesser, enum dmg_rule_event event)
{
	if (event <= DMG_RULE_FREE)
		return guesser->entries[DMG_RULE_ALLOC] && guesser->entries[DMG_RULE_FREE];
	return guesser->entries[DMG_RULE_UNMAP] || guesser->entries[DMG_RULE_END];
}

/* If there are too many, each event gets its share. */
static void add_entries(json_object *profile, const struct guesser *guesser)
{
	size_t kept[DMG_RULE_EVENT_COUNT] = {};

	for (size_t round = 0, total = 0; round < DMG_PROFILE_RULES; round++) {
		for (int event = 0; event < DMG_RULE_EVENT_COUNT && total < DMG_PROFILE_RULES;
		     event++) {
			bool has_more = has_its_opposite(guesser, event) &&
					round < json_length(guesser->entries[event]);

			kept[event] += has_more;
			total += has_more;
		}
	}
	for (int event = 0; event < DMG_RULE_EVENT_COUNT; event++) {
		for (size_t i = 0; i < json_length(guesser->entries[event]); i++) {
			json_object *entry = json_object_array_get_idx(guesser->entries[event], i);

			if (i < kept[event])
				json_append(profile, "functions", json_object_get(entry));
			else
				log_line("left out, for want of %s: %s (%s)",
					 has_its_opposite(guesser, event) ? "room" :
									    "the opposite event",
					 json_text_at(entry, "prototype"), rule_event_names[event]);
		}
	}
}

json_object *profile_guess(const struct module_file *module)
{
	auto_json json_object *pools = json_object_new_object();
	auto_json json_object *spaces = json_object_new_object();
	auto_json json_object *profile = json_object_new_object();
	struct guesser guesser = { .module = module, .pools = pools, .spaces = spaces };

	json_set_number(profile, "version", PROFILE_VERSION);
	json_set_text(profile, "name", module->name.text);
	json_set_text(
		profile, "description",
		"Guessed from names, prototypes and callees. Check each function against the source.");
	json_set_text(profile, "module", module->name.text);
	json_set_text(profile, "proof", profile_proof_names[PROVED_BY_MATCHING]);
	guess_all(&guesser);
	add_entries(profile, &guesser);
	for (int event = 0; event < DMG_RULE_EVENT_COUNT; event++)
		json_object_put(guesser.entries[event]);
	return json_at(profile, "functions") ? json_object_get(profile) : NULL;
}
