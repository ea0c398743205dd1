/* Paths to folders and files, and the search for a near match when one is missing. */
#include "box/init/files/place.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

#define NEAR_MAX_NAMES 20000
#define NEAR_MAX_SHOWN 3

void place_clear(place *place) {
    cubby_fd_clear(&place->folder_fd);
}

static int refuse_link(const char *path, const char *part, cubby_error *error) {
    return cubby_fail(error, CUBBY_INVALID, "%s: \"%s\" is a symbolic link, which is not allowed",
                      path, part);
}

static int enter_part(const char *path, int flags, place *place, cubby_error *error) {
    int open_flags = O_PATH | O_CLOEXEC | (flags & PLACE_NO_LINKS ? O_NOFOLLOW : 0);
    CUBBY_AUTO_CLOSE int fd = openat(place->folder_fd, place->name, open_flags);
    if (fd < 0 && errno == ENOENT && (flags & PLACE_MAKE)) {
        if (mkdirat(place->folder_fd, place->name, 0755) < 0 && errno != EEXIST) {
            return cubby_fail_errno(error, "cannot make the folders of %s", path);
        }
        fd = openat(place->folder_fd, place->name, open_flags);
    }
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        return place_fail(path, error);
    }
    if (S_ISLNK(status.st_mode)) {
        return refuse_link(path, place->name, error);
    }
    if (!S_ISDIR(status.st_mode)) {
        return cubby_fail(error, CUBBY_INVALID, "%s: \"%s\" is not a directory", path, place->name);
    }
    place_clear(place);
    place->folder_fd = cubby_fd_move(&fd);
    return 0;
}

int place_find(const char *path, int flags, place *place, cubby_error *error) {
    place->folder_fd = open(*path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    if (place->folder_fd < 0) {
        return place_fail(path, error);
    }
    for (const char *rest = path;;) {
        rest += strspn(rest, "/");
        size_t size = strcspn(rest, "/");
        if (size > NAME_MAX) {
            errno = ENAMETOOLONG;
            return place_fail(path, error);
        }
        (void)snprintf(place->name, sizeof place->name, "%.*s", size ? (int)size : 1,
                       size ? rest : ".");
        rest += size;
        if (*rest == '\0') {
            return 0;
        }
        CUBBY_TRY(enter_part(path, flags, place, error));
    }
}

int place_check_regular(const char *path, const struct stat *status, cubby_error *error) {
    if (S_ISLNK(status->st_mode)) {
        return refuse_link(path, basename(path), error);
    }
    if (S_ISDIR(status->st_mode)) {
        return cubby_fail(error, CUBBY_INVALID, "%s is a directory, not a regular file", path);
    }
    if (!S_ISREG(status->st_mode)) {
        return cubby_fail(error, CUBBY_INVALID, "%s is a %s, not a regular file", path,
                          S_ISFIFO(status->st_mode)   ? "named pipe (FIFO)"
                          : S_ISSOCK(status->st_mode) ? "socket"
                                                      : "device");
    }
    return 0;
}

int place_open_file(const char *path, int flags, int *fd, struct stat *status, cubby_error *error) {
    AUTO_PLACE place place = {-1};
    CUBBY_TRY(place_find(path, flags, &place, error));
    bool no_links = flags & PLACE_NO_LINKS;

    /* Looking first spares a pipe's writer, whom an open would wake. */
    if (fstatat(place.folder_fd, place.name, status, no_links ? AT_SYMLINK_NOFOLLOW : 0) < 0) {
        return place_fail(path, error);
    }
    CUBBY_TRY(place_check_regular(path, status, error));
    CUBBY_AUTO_CLOSE int opened =
        openat(place.folder_fd, place.name,
               O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | (no_links ? O_NOFOLLOW : 0));
    if (opened < 0 || fstat(opened, status) < 0) {
        return place_fail(path, error);
    }
    CUBBY_TRY(place_check_regular(path, status, error));
    *fd = cubby_fd_move(&opened);
    return 0;
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

int place_list(const char *path, size_t max_count, cubby_value **names) {
    DIR *listing = opendir(path);
    if (!listing) {
        return -1;
    }
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(max_count * (NAME_MAX + 1));
    size_t count = 0;
    for (const struct dirent *entry; count < max_count && (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            cubby_buffer_append(&text, entry->d_name, strlen(entry->d_name) + 1);
            count++;
        }
    }
    closedir(listing);
    CUBBY_AUTO_FREE const char **sorted = (const char **)calloc(count + 1, sizeof *sorted);
    if (!sorted || text.failure) {
        errno = ENOMEM;
        return -1;
    }
    for (size_t i = 0, at = 0; i < count; at += strlen(sorted[i++]) + 1) {
        sorted[i] = text.data + at;
    }
    qsort((void *)sorted, count, sizeof *sorted, compare_names);
    *names = cubby_array();
    for (size_t i = 0; i < count; i++) {
        cubby_array_push_take(*names, cubby_bytes(sorted[i], strlen(sorted[i])));
    }
    return 0;
}

static void append_bash_word(cubby_buffer *out, cubby_text name) {
    cubby_buffer_append_string(out, " $'");
    for (size_t i = 0; i < name.size; i++) {
        unsigned char byte = (unsigned char)name.data[i];
        bool plain = byte >= ' ' && byte < 0x7F && byte != '\\' && byte != '\'';
        cubby_buffer_printf(out, plain ? "%c" : "\\x%02x", byte);
    }
    cubby_buffer_append_string(out, "'");
}

/* `meant` holds the folder. */
static int resolve_part(cubby_text part, cubby_buffer *meant, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *names = NULL;
    (void)place_list(meant->size > 0 ? meant->data : ".", NEAR_MAX_NAMES, &names);
    CUBBY_AUTO_BUFFER cubby_buffer words = cubby_buffer_init(sizeof error->message);
    cubby_text found = part;
    size_t count = 0;
    for (size_t i = 0; i < cubby_count(names); i++) {
        cubby_text name = cubby_as_text(cubby_at(names, i));
        CUBBY_AUTO_BUFFER cubby_buffer shown = cubby_buffer_init((size_t)3 * NAME_MAX);
        cubby_buffer_append_utf8(&shown, name);
        if (shown.size == part.size && memcmp(shown.data, part.data, part.size) == 0) {
            if (cubby_text_is_utf8(name)) {
                return cubby_buffer_append_text(meant, part);
            }
            found = name;
            count++;
            append_bash_word(&words, name);
        }
    }
    if (count > 1) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%zu names that are not UTF-8 are shown as %s%.*s. Rename them with a "
                          "command; in bash they are%s",
                          count, cubby_buffer_text(meant).data, (int)part.size, part.data,
                          cubby_buffer_text(&words).data);
    }
    return cubby_buffer_append_text(meant, found);
}

/* Appends the first form of `part` that is there, or else the part as it is. */
static void resolve_form(cubby_text part, cubby_buffer *meant) {
    CUBBY_AUTO_FREE char *typed = strndup(part.data, part.size);
    CUBBY_AUTO_FREE char *composed = typed ? (char *)utf8proc_NFC((utf8proc_uint8_t *)typed) : NULL;
    CUBBY_AUTO_FREE char *decomposed =
        typed ? (char *)utf8proc_NFD((utf8proc_uint8_t *)typed) : NULL;
    const char *forms[] = {typed, composed, decomposed};
    bool differ = composed && decomposed && strcmp(composed, decomposed) != 0;
    size_t start = meant->size;
    for (size_t i = 0; differ && i < CUBBY_COUNT(forms); i++) {
        struct stat status;
        cubby_buffer_append_string(meant, forms[i]);
        if (lstat(cubby_buffer_text(meant).data, &status) == 0) {
            return;
        }
        cubby_buffer_truncate(meant, start);
    }
    cubby_buffer_append_text(meant, part);
}

int place_resolve(cubby_text path, bool any_form, cubby_buffer *meant, cubby_error *error) {
    while (path.size > 0) {
        cubby_text part = {path.data, *path.data == '/' ? 1 : strcspn(path.data, "/")};
        if (memmem(part.data, part.size, "\xEF\xBF\xBD", 3)) {
            CUBBY_TRY(resolve_part(part, meant, error));
        } else if (any_form) {
            resolve_form(part, meant);
        } else {
            cubby_buffer_append_text(meant, part);
        }
        path = (cubby_text){path.data + part.size, part.size > 0 ? path.size - part.size : 0};
    }
    return cubby_buffer_check(meant, "the path", error);
}

static bool is_blank(uint32_t c) {
    return c <= ' ' || c == 0xA0 || (c >= 0x2000 && c <= 0x200F) || c == 0x202F || c == 0x205F ||
           c == 0x2060 || c == 0x3000 || c == 0xFE0F || c == 0xFEFF;
}

/* The next character as a reader would retype it, past blanks; 0 at the end. */
static uint32_t next_folded(cubby_text *text) {
    while (text->size > 0) {
        uint32_t c = cubby_text_next(text);
        if (c >= 0xFF01 && c <= 0xFF5E) {
            c -= 0xFF01 - '!';
        } else if (c >= 0x2010 && c <= 0x2015) {
            c = '-';
        } else if (c >= 0x2018 && c <= 0x201F) {
            c = c < 0x201C ? '\'' : '"';
        }
        if (!is_blank(c)) {
            return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
        }
    }
    return 0;
}

static bool look_alike(cubby_text left, cubby_text right) {
    for (;;) {
        uint32_t c = next_folded(&left);
        if (c != next_folded(&right)) {
            return false;
        }
        if (c == 0) {
            return true;
        }
    }
}

/* Says what in a name cannot be seen, since that is what makes it hard to retype. */
static void explain_name(cubby_buffer *out, cubby_text name) {
    if (!cubby_text_is_utf8(name)) {
        cubby_buffer_append_string(out, " (its name is not UTF-8)");
        return;
    }
    while (name.size > 0) {
        uint32_t c = cubby_text_next(&name);
        if (c != ' ' && is_blank(c)) {
            cubby_buffer_printf(out, " (its name has the blank character U+%04X)", c);
            return;
        }
    }
}

static void suggest_near_matches(cubby_buffer *out, const char *path) {
    char folder[PATH_MAX];
    cubby_text missing = {path, 0};
    struct stat status;
    do {
        missing.data += missing.size + strspn(missing.data + missing.size, "/");
        missing.size = strcspn(missing.data, "/");
        (void)snprintf(folder, sizeof folder, "%.*s", (int)(missing.data + missing.size - path),
                       path);
    } while (missing.size > 0 && lstat(folder, &status) == 0);
    if (missing.size == 0) {
        cubby_buffer_append_string(out, ". It is a symbolic link to nothing in this box");
        return;
    }
    (void)snprintf(folder, sizeof folder, "%.*s", (int)(missing.data - path), path);
    CUBBY_AUTO_VALUE cubby_value *names = NULL;
    (void)place_list(*folder ? folder : ".", NEAR_MAX_NAMES, &names);
    for (size_t i = 0, shown = 0; i < cubby_count(names) && shown < NEAR_MAX_SHOWN; i++) {
        cubby_text name = cubby_as_text(cubby_at(names, i));
        if (look_alike(name, missing)) {
            cubby_buffer_printf(out, "%s \"%s%s%s\"", shown++ ? ", or" : ". A near match is",
                                folder, name.data, missing.data + missing.size);
            explain_name(out, name);
        }
    }
}

int place_fail(const char *path, cubby_error *error) {
    if (errno != ENOENT || *path == '\0') {
        return cubby_fail_errno(error, "cannot open %s", path);
    }
    CUBBY_AUTO_BUFFER cubby_buffer hint = cubby_buffer_init((size_t)4 * PATH_MAX);
    suggest_near_matches(&hint, path);
    return cubby_fail(error, CUBBY_NOT_FOUND, "File not found: %s%s", path,
                      cubby_buffer_text(&hint).data);
}
