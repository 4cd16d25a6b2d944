// SPDX-License-Identifier: GPL-2.0
/*
 * For test guests only. Makes caches with defective orders, from which nothing is ever allocated.
 * struct kmem_cache is private to mm, so the offsets of its members come as parameters.
 */
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/stop_machine.h>

static unsigned int random_seq, oo, size, list, name;
static bool everywhere;

module_param(random_seq, uint, 0);
module_param(oo, uint, 0);
module_param(size, uint, 0);
module_param(list, uint, 0);
module_param(name, uint, 0);
module_param(everywhere, bool, 0);
MODULE_PARM_DESC(everywhere, "Sort the order of every cache of the kernel, until the next boot");

#define MEMBER(cache, type, offset) (*(type *)((char *)(cache) + (offset)))
#define ORDER(cache)		    MEMBER(cache, unsigned int *, random_seq)
#define OBJECTS(cache)		    (MEMBER(cache, unsigned int, oo) & 0xffff)
#define SIZE(cache)		    MEMBER(cache, unsigned int, size)

enum {
	SOUND,
	COPIED,
	SORTED,
	ROTATED,
	DOUBLED,
	OUTSIDE,
	MISALIGNED,
	MISSING,
	FEW,
	SINGLE,
	CACHES
};

static const char *const names[CACHES] = {
	"orders_sound",	  "orders_copied",     "orders_sorted",	 "orders_rotated", "orders_doubled",
	"orders_outside", "orders_misaligned", "orders_missing", "orders_few",	   "orders_single",
};

static struct kmem_cache *caches[CACHES];

static void count_up(struct kmem_cache *cache, unsigned int from)
{
	for (unsigned int i = 0; ORDER(cache) && i < OBJECTS(cache); i++)
		ORDER(cache)[i] = (from + i) % OBJECTS(cache) * SIZE(cache);
}

/* The newest cache leads the list, and kmem_cache ends it. */
static int sort_every_order(void *cache)
{
	for (;; cache = (char *)MEMBER(cache, struct list_head, list).next - list) {
		count_up(cache, 0);
		if (!strcmp(MEMBER(cache, const char *, name), "kmem_cache"))
			return 0;
	}
}

static void spoil_orders(void)
{
	unsigned int objects = OBJECTS(caches[SOUND]);

	for (unsigned int i = 0; i < objects; i++)
		ORDER(caches[COPIED])[i] = ORDER(caches[SOUND])[(i + 1) % objects];
	count_up(caches[SORTED], 0);
	count_up(caches[ROTATED], objects / 2);
	count_up(caches[FEW], 0);
	ORDER(caches[DOUBLED])[objects - 1] = ORDER(caches[DOUBLED])[0];
	ORDER(caches[OUTSIDE])[1] = objects * SIZE(caches[OUTSIDE]);
	ORDER(caches[MISALIGNED])[1] += 8;
	kfree(ORDER(caches[MISSING]));
	ORDER(caches[MISSING]) = NULL;
}

static void destroy_caches(void)
{
	for (int i = 0; i < CACHES; i++)
		kmem_cache_destroy(caches[i]);
}

static int __init orders_init(void)
{
	if (!random_seq || !oo || !size || !list || !name)
		return -EINVAL;
	for (int i = 0; i < CACHES; i++) {
		unsigned int bytes = i == SINGLE ? 16 * PAGE_SIZE : i == FEW ? PAGE_SIZE : 64;

		/* The flag keeps it from being merged with a cache that is in use. */
		caches[i] = kmem_cache_create(names[i], bytes, 0, SLAB_TYPESAFE_BY_RCU, NULL);
		if (!caches[i]) {
			destroy_caches();
			return -ENOMEM;
		}
	}
	if (everywhere)
		stop_machine(sort_every_order, caches[CACHES - 1], NULL);
	else
		spoil_orders();
	return 0;
}

module_init(orders_init);
module_exit(destroy_caches);
MODULE_DESCRIPTION("Defective slab orders for dmguard's tests");
MODULE_LICENSE("GPL");
