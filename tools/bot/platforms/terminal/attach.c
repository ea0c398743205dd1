/* A file is only looked at here, so that a wrong name is told at once. It is read at import. */
#include "tools/bot/platforms/terminal/attach.h"

#include "tools/host/host.h"

#include <string.h>
#include <sys/stat.h>
#include <wordexp.h>

int attach_file(cubby_value *attachments, const char *path, cubby_error *error) {
    if (cubby_count(attachments) >= HOST_MAX_ATTACHMENTS) {
        return cubby_fail(error, CUBBY_LIMIT, "cannot attach %s: a message takes %d files at most",
                          path, HOST_MAX_ATTACHMENTS);
    }
    struct stat status;
    if (stat(path, &status) < 0 || access(path, R_OK) < 0) {
        return cubby_fail_errno(error, "cannot attach %s", path);
    }
    if (S_ISDIR(status.st_mode)) {
        return cubby_fail(error, CUBBY_INVALID, "cannot attach %s: it is a folder; zip it first",
                          path);
    }
    cubby_array_push_take(attachments, CUBBY_OBJECT_OF({"path", cubby_string(path)}));
    return 0;
}

/* A name as it is wins. Else it is read as a shell would, since that is how files are dropped. */
cubby_value *attach_paths(cubby_text typed) {
    CUBBY_AUTO_FREE char *path = strndup(typed.data, typed.size);
    wordexp_t words;
    if (!path || !path[0]) {
        return cubby_array();
    }
    if (access(path, F_OK) == 0 || strchr(path, '$') || wordexp(path, &words, WRDE_NOCMD) != 0) {
        return CUBBY_ARRAY_OF(cubby_string(path));
    }
    cubby_value *paths = cubby_array();
    for (size_t i = 0; i < words.we_wordc; i++) {
        cubby_array_push_take(paths, cubby_string(words.we_wordv[i]));
    }
    wordfree(&words);
    return paths;
}
