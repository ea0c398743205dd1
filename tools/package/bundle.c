/* Finds a plugin's libraries where the dynamic loader does, and their notices where dpkg does. */
#include "tools/package/bundle.h"

#include "sdk/core/file.h"
#include "tools/package/archive.h"
#include "tools/package/library.h"
#include "tools/package/package.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define MAX_OUTPUT_BYTES ((size_t)1 << 20)
#define QUERY_TIMEOUT_MS 120000
#define COMMON_LICENSES "/usr/share/common-licenses/"

int bundle_file(const char *source, const char *path, cubby_value *files, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer content = cubby_buffer_init(ARCHIVE_MAX_FILE_BYTES);
    CUBBY_TRY(file_read(AT_FDCWD, source, &content, error));
    cubby_object_set_take(files, path, cubby_bytes_take(&content));
    return cubby_value_failed(files) ? cubby_fail_memory(error) : 0;
}

/* Runs `program` on `arguments`, and gives its lines. Its status is of no use: both programs
 * fail if one answer is missing, and the caller says which. */
static int query(const char *program, const cubby_value *arguments, cubby_value **lines,
                 cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer command = cubby_buffer_init(MAX_OUTPUT_BYTES);
    cubby_buffer_printf(&command, "LC_ALL=C %s 2>/dev/null", program);
    for (size_t i = 0; i < cubby_count(arguments); i++) {
        cubby_buffer_append_string(&command, " ");
        cubby_buffer_append_quoted(&command, cubby_as_text(cubby_at(arguments, i)));
    }
    CUBBY_TRY(cubby_buffer_check(&command, program, error));
    FILE *pipe = popen(command.data, "re"); /* NOLINT(cert-env33-c): every argument is quoted. */
    if (pipe == NULL) {
        return cubby_fail_errno(error, "cannot run %s", program);
    }
    CUBBY_AUTO_BUFFER cubby_buffer output = cubby_buffer_init(MAX_OUTPUT_BYTES);
    int status =
        fd_read_all(fileno(pipe), &output, cubby_wait_for(QUERY_TIMEOUT_MS), program, error);
    pclose(pipe);
    CUBBY_TRY(status);

    *lines = cubby_array();
    for (char *rest = output.data, *line; (line = strsep(&rest, "\n")) != NULL;) {
        cubby_array_push_take(*lines, cubby_string_text(cubby_text_trim(cubby_text_of(line))));
    }
    return 0;
}

/* Finds `name` among ldd's lines, which read "NAME => PATH (0xADDRESS)". */
static int locate(const cubby_value *lines, const char *name, char path[PATH_MAX],
                  cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *prefix = cubby_string_printf("%s => ", name);
    for (size_t i = 0; i < cubby_count(lines); i++) {
        cubby_text line = cubby_as_text(cubby_at(lines, i));
        const char *address = strrchr(line.data, '(');
        if (address != NULL && cubby_text_starts_with(line, cubby_as_text(prefix).data)) {
            const char *start = line.data + cubby_as_text(prefix).size;
            CUBBY_AUTO_VALUE cubby_value *found =
                cubby_string_printf("%.*s", (int)(address - 1 - start), start);
            if (realpath(cubby_as_text(found).data, path) != NULL) {
                return 0;
            }
        }
    }
    return cubby_fail(error, CUBBY_NOT_FOUND,
                      "ldd cannot find %s, which the plugin needs: pack on the architecture that "
                      "it is for, and install the library or name its folder in LD_LIBRARY_PATH",
                      name);
}

/* Adds what the packed library `path` needs, and notes each in `sources` ({name: real path}). */
static int add_needs(const char *path, const cubby_value *lines, cubby_value *files,
                     cubby_value *sources, cubby_error *error) {
    CUBBY_CLEANUP(library_clear) library found = {0};
    if (library_inspect(cubby_get_text(files, path), &found, error) < 0) {
        return cubby_error_prefix(error, "%s", path);
    }
    for (size_t i = 0; i < cubby_count(found.needs); i++) {
        const char *name = cubby_as_string(cubby_at(found.needs, i), "");
        char source[PATH_MAX];
        char packed[PATH_MAX];
        snprintf(packed, sizeof packed, PLUGIN_INSTALLED_FOLDER "%s", name);
        if (cubby_get(files, packed) == NULL) {
            CUBBY_TRY(locate(lines, name, source, error));
            CUBBY_TRY(bundle_file(source, packed, files, error));
            cubby_object_set_take(sources, name, cubby_string(source));
        }
    }
    return 0;
}

/* dpkg knows a file by /lib or by /usr/lib, whichever its package was built with. */
static const char *without_usr(const char *path) {
    return cubby_text_starts_with(cubby_text_of(path), "/usr/") ? path + strlen("/usr") : path;
}

/* Finds the owner of `source` among dpkg-query's lines, which read "PACKAGE:ARCH: PATH". */
static bool find_copyright(const cubby_value *lines, const char *source, char path[PATH_MAX]) {
    for (size_t i = 0; i < cubby_count(lines); i++) {
        const char *line = cubby_as_string(cubby_at(lines, i), "");
        const char *file = strstr(line, ": /");
        if (file != NULL && strcmp(without_usr(file + 2), without_usr(source)) == 0) {
            snprintf(path, PATH_MAX, "/usr/share/doc/%.*s/copyright", (int)strcspn(line, ":, "),
                     line);
            if (access(path, R_OK) == 0) {
                return true;
            }
        }
    }
    return false;
}

/* A Debian notice points at the full text of a common licence instead of holding it. */
static int add_cited_licenses(const char *notice, cubby_value *files, cubby_error *error) {
    for (const char *at = notice; (at = strstr(at, COMMON_LICENSES)) != NULL;) {
        at += strlen(COMMON_LICENSES);
        size_t size =
            strspn(at, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789.-");
        while (size > 0 && at[size - 1] == '.') {
            size--;
        }
        char source[PATH_MAX];
        char packed[PATH_MAX];
        snprintf(source, sizeof source, COMMON_LICENSES "%.*s", (int)size, at);
        snprintf(packed, sizeof packed, "licenses/common/%.*s", (int)size, at);
        if (size > 0 && access(source, R_OK) == 0) {
            CUBBY_TRY(bundle_file(source, packed, files, error));
        }
    }
    return 0;
}

static int add_notices(const cubby_value *sources, const cubby_value *notices, cubby_value *files,
                       cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *patterns = cubby_array();
    for (size_t i = 0; i < cubby_count(sources); i++) {
        const char *source = cubby_as_string(cubby_at(sources, i), "");
        cubby_array_push_take(patterns, cubby_string_printf("*%s", without_usr(source)));
    }
    CUBBY_AUTO_VALUE cubby_value *lines = NULL;
    CUBBY_TRY(query("dpkg-query --search", patterns, &lines, error));

    for (size_t i = 0; i < cubby_count(sources); i++) {
        const char *name = cubby_key_at(sources, i).data;
        const char *given = cubby_get_string(notices, name, NULL);
        char copyright[PATH_MAX];
        if (given == NULL &&
            !find_copyright(lines, cubby_get_string(sources, name, ""), copyright)) {
            return cubby_fail(error, CUBBY_NOT_FOUND,
                              "no Debian package has a licence notice for %s: give one with "
                              "--notice %s=FILE",
                              name, name);
        }
        char packed[PATH_MAX];
        snprintf(packed, sizeof packed, "licenses/%s.txt", name);
        CUBBY_TRY(bundle_file(given != NULL ? given : copyright, packed, files, error));
        CUBBY_TRY(add_cited_licenses(cubby_get_text(files, packed).data, files, error));
    }
    return 0;
}

int bundle_libraries(const char *path, const cubby_value *notices, cubby_value *files,
                     cubby_error *error) {
    CUBBY_AUTO_FREE char *plugin = realpath(path, NULL);
    if (plugin == NULL) {
        return cubby_fail_errno(error, "cannot find %s", path);
    }
    CUBBY_AUTO_VALUE cubby_value *arguments = CUBBY_ARRAY_OF(cubby_string(plugin));
    CUBBY_AUTO_VALUE cubby_value *lines = NULL;
    CUBBY_TRY(query("ldd", arguments, &lines, error));

    /* Libraries join `files` at its end, so this loop reaches their needs too. */
    CUBBY_AUTO_VALUE cubby_value *sources = cubby_object();
    for (size_t i = 0; i < cubby_count(files); i++) {
        CUBBY_AUTO_VALUE cubby_value *packed = cubby_string_text(cubby_key_at(files, i));
        if (cubby_text_starts_with(cubby_as_text(packed), PLUGIN_INSTALLED_FOLDER)) {
            CUBBY_TRY(add_needs(cubby_as_text(packed).data, lines, files, sources, error));
        }
    }
    for (size_t i = 0; i < cubby_count(notices); i++) {
        if (cubby_get_text_key(sources, cubby_key_at(notices, i)) == NULL) {
            return cubby_fail(error, CUBBY_INVALID,
                              "--notice names %s, which the plugin does not need",
                              cubby_key_at(notices, i).data);
        }
    }
    return add_notices(sources, notices, files, error);
}
