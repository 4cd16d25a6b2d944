// SPDX-License-Identifier: GPL-2.0
/* A profile is read and then compiled against a made-up driver, or refused with a reason. */
#include "profile/profile.h"

#include "../../unit/made_up_btf.h"
#include "fuzz.h"
#include "base/json_file.h"

int LLVMFuzzerTestOneInput(const char *bytes, size_t length)
{
	static struct rules rules;
	static struct btf *btf;
	auto_json json_object *root = NULL;
	struct error error = {};
	struct profile profile;

	if (!btf)
		btf = made_up_btf();
	if (json_file_parse(bytes, length, &root, &error) || profile_read(root, &profile, &error) ||
	    profile_compile(&profile, btf, &rules, &error))
		assert(*error.text);
	else
		assert(rules.count > 0 && rules.count <= DMG_PROFILE_RULES);
	return 0;
}
