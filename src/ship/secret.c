// SPDX-License-Identifier: GPL-2.0
#include "ship/secret.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* Where LoadCredential= looks. Outside the service this lets root run --check and --test. */
#define CREDENTIAL_STORE "/etc/credstore"

int secret_path(const char *key, const char *name, char path[PATH_MAX], struct error *error)
{
	const char *store = getenv("CREDENTIALS_DIRECTORY") ?: CREDENTIAL_STORE;
	struct stat status;

	if (*name == '/')
		snprintf(path, PATH_MAX, "%s", name);
	else if (*name && !strchr(name, '/'))
		snprintf(path, PATH_MAX, "%s/%s", store, name);
	else
		return error_set(
			error,
			"\"%s\" must be an absolute path or the name of a systemd credential", key);
	if (stat(path, &status) || access(path, R_OK))
		return *name == '/' ?
			       error_set(error, "cannot read \"%s\": %s", key, strerror(errno)) :
			       error_set(error, "cannot read \"%s\" as a credential in %s: %s", key,
					 store, strerror(errno));
	return S_ISREG(status.st_mode) ? 0 : error_set(error, "\"%s\" is not a regular file", key);
}

int secret_read(const char *key, const char *name, char **secret, struct error *error)
{
	char path[PATH_MAX], text[SECRET_MAX_BYTES + 1];

	if (secret_path(key, name, path, error))
		return -EINVAL;

	auto_fclose FILE *file = fopen(path, "re");
	size_t length = file ? fread(text, 1, sizeof(text), file) : 0;
	size_t start = strlen(BYTE_ORDER_MARK);

	if (!file || ferror(file))
		return error_set(error, "cannot read \"%s\": %s", key, strerror(errno));
	if (length > SECRET_MAX_BYTES)
		return error_set(error, "\"%s\" is larger than %d bytes", key, SECRET_MAX_BYTES);
	if (length < start || memcmp(text, BYTE_ORDER_MARK, start) != 0)
		start = 0;
	while (length > start && (text[length - 1] == '\n' || text[length - 1] == '\r'))
		length--;
	if (length == start)
		return error_set(error, "\"%s\" is empty", key);
	for (size_t i = start; i < length; i++)
		if (iscntrl((unsigned char)text[i]))
			return error_set(error, "\"%s\" must hold one line of text", key);
	*secret = strndup(text + start, length - start);
	return *secret ? 0 : error_set(error, "out of memory");
}
