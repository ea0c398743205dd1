/* Where libarchive's functions are found, and its errors. */
#include "box/tree/libarchive.h"

#include "system/library.h"

#include <errno.h>
#include <string.h>

#define NAME(name) "archive_" #name,

libarchive_functions libarchive;

int libarchive_load(cubby_error *error) {
    static const char *const names[] = {LIBARCHIVE_FUNCTIONS(NAME) "archive_errno", NULL};
    static library self = {"libarchive.so.13", "libarchive13", names, &libarchive};
    return library_load(&self, error);
}

int libarchive_fail(struct archive *archive, const char *what, cubby_error *error) {
    const char *cause = libarchive.error_string(archive);
    int number = libarchive.error_number(archive);
    bool is_system = number > 0 && number != EILSEQ && number != EINVAL;
    return cubby_fail(error, is_system ? CUBBY_SYSTEM : CUBBY_INVALID, "%s: %s%s%s", what,
                      cause ? cause : "it ends early", is_system ? ": " : "",
                      is_system ? strerror(number) : "");
}

void libarchive_clear(struct archive **archive) {
    if (*archive) {
        libarchive.free(*archive);
        *archive = NULL;
    }
}

void libarchive_entry_clear(struct archive_entry **entry) {
    if (*entry) {
        libarchive.entry_free(*entry);
        *entry = NULL;
    }
}
