/* Finding files by name and lines by pattern, in the order of their paths. */
#include "box/init/files/lines.h"
#include "box/init/files/operations.h"
#include "box/init/files/pattern.h"
#include "box/init/files/skipped.h"
#include "box/init/files/wire.h"

#include <sys/param.h>

#define MAX_ENTRIES 200000
#define MAX_DEPTH 256
#define MAX_SCAN_MS 20000

typedef struct search search;

/* Is given each path that the glob matches. */
typedef int search_visit(search *search, const struct stat *status, cubby_error *error);

typedef struct hit {
    cubby_value *match;
    struct timespec modified;
    size_t order;
} hit;

struct search {
    const cubby_value *data;
    search_visit *visit;
    const char *glob_text;
    pattern *glob;
    pattern *regex;
    size_t max_depth;
    int64_t deadline_ms;

    cubby_buffer path;
    size_t base_size; /* Of the starting folder in `path`, with its slash. */
    size_t entries;
    bool stopped;
    const char *truncated_by;

    cubby_buffer hits; /* For glob, all of them, to be sorted. */
    cubby_value *matches;
    int64_t bytes;
    size_t found; /* With those before the first one that is wanted. */
    charset stated;
    skipped skipped;
};

static hit *hits_of(const search *search, size_t *count) {
    *count = search->hits.size / sizeof(hit);
    return (hit *)(void *)search->hits.data;
}

static void search_clear(search *search) {
    size_t count = 0;
    hit *hits = hits_of(search, &count);
    for (size_t i = 0; i < count; i++) {
        cubby_value_free(hits[i].match);
    }
    cubby_buffer_clear(&search->hits);
    cubby_buffer_clear(&search->path);
    cubby_value_clear(&search->matches);
    skipped_clear(&search->skipped);
    pattern_clear(&search->glob);
    pattern_clear(&search->regex);
}

static void stop(search *search, const char *reason) {
    search->stopped = true;
    search->truncated_by = reason;
}

static void keep_match(search *search, const cubby_value *match) {
    if ((int64_t)search->found++ < cubby_get_int(search->data, "skip", 0)) {
        return;
    }
    search->bytes +=
        (int64_t)(cubby_get_text(match, "path").size + cubby_get_text(match, "text").size + 1);
    if ((int64_t)cubby_count(search->matches) >= cubby_get_int(search->data, "max_matches", 0)) {
        stop(search, "matches");
    } else if (search->bytes > cubby_get_int(search->data, "max_bytes", 0)) {
        stop(search, "bytes");
    } else {
        cubby_array_push_take(search->matches, cubby_value_ref(match));
    }
}

static bool has_part(const char *path, const char *part) {
    size_t size = strlen(part);
    for (const char *at = path; (at = strstr(at, part)); at++) {
        if ((at == path || at[-1] == '/') && (at[size] == '/' || at[size] == '\0')) {
            return true;
        }
    }
    return false;
}

static void skip(search *search, skip_cause cause) {
    skipped_add(&search->skipped, cause, search->path.data);
}

static bool is_shunned(search *search, const char *name) {
    static const char *const kernel[] = {"/proc", "/sys", "/dev"};
    static const char *const clutter[] = {".git", "__pycache__", "node_modules", ".venv",
                                          "venv", ".tox",        "dist",         "build"};
    const size_t first_told = 2; /* The others never hold what somebody looks for. */
    for (size_t i = 0; i < CUBBY_COUNT(kernel); i++) {
        if (strcmp(search->path.data, kernel[i]) == 0) {
            return true;
        }
    }
    for (size_t i = 0; i < CUBBY_COUNT(clutter); i++) {
        if (strcmp(name, clutter[i]) == 0 && cubby_get_bool(search->data, "skip_clutter", false) &&
            !has_part(search->glob_text, name)) {
            if (i >= first_told) {
                skip(search, SKIP_CLUTTER);
            }
            return true;
        }
    }
    return false;
}

static int offer(search *search, const struct stat *status, cubby_error *error) {
    if (!search->glob) {
        return search->visit(search, status, error);
    }
    CUBBY_AUTO_BUFFER cubby_buffer relative = cubby_buffer_init((size_t)4 * PATH_MAX);
    cubby_buffer_append_utf8(&relative, cubby_text_of(search->path.data + search->base_size));
    size_t start = 0;
    int found = pattern_find(search->glob, cubby_buffer_text(&relative), &start, error);
    return found > 0 ? search->visit(search, status, error) : found;
}

/* `path` ends with a slash. A folder below the first that cannot be read is passed over. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH.
static int search_folder(search *search, size_t depth, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *names = NULL;
    if (place_list(search->path.data, MAX_ENTRIES - search->entries + 1, &names) < 0) {
        int failure = depth == 1 ? place_fail(search->path.data, error) : 0;
        skip(search, SKIP_UNREADABLE);
        return failure;
    }
    size_t folder_size = search->path.size;
    for (size_t i = 0; i < cubby_count(names) && !search->stopped; i++) {
        if (++search->entries > MAX_ENTRIES || cubby_now_ms() > search->deadline_ms) {
            stop(search, "scan");
            break;
        }
        const char *name = cubby_as_text(cubby_at(names, i)).data;
        cubby_buffer_truncate(&search->path, folder_size);
        cubby_buffer_append_string(&search->path, name);
        CUBBY_TRY(cubby_buffer_check(&search->path, "a path", error));
        struct stat status;
        if (lstat(search->path.data, &status) < 0) {
            search->truncated_by = errno == ENAMETOOLONG ? "scan" : search->truncated_by;
            if (errno == EACCES) {
                skip(search, SKIP_UNREADABLE);
            }
            continue;
        }
        CUBBY_TRY(offer(search, &status, error));
        struct stat target;
        if (S_ISLNK(status.st_mode) && depth < search->max_depth &&
            stat(search->path.data, &target) == 0 && S_ISDIR(target.st_mode)) {
            skip(search, SKIP_LINK);
        }
        if (!S_ISDIR(status.st_mode) || depth >= search->max_depth || is_shunned(search, name)) {
            continue;
        }
        if (depth == MAX_DEPTH) {
            search->truncated_by = "scan";
        } else if (!search->stopped) {
            cubby_buffer_append_string(&search->path, "/");
            CUBBY_TRY(search_folder(search, depth + 1, error));
        }
    }
    return 0;
}

static int take_glob(search *search, cubby_error *error) {
    const char *glob = cubby_get_text(search->data, "glob").data;
    bool anchored = cubby_get_bool(search->data, "anchored", false);
    for (; strncmp(glob, "./", 2) == 0; glob += 2) {
        anchored = true;
    }
    search->glob_text = glob;
    search->max_depth = SIZE_MAX;
    if (has_part(glob, "..")) {
        return cubby_fail(error, CUBBY_INVALID,
                          "a glob cannot hold \"..\": give the folder to search as the path");
    }
    if (*glob == '\0') {
        return 0;
    }
    if (anchored && !strstr(glob, "**")) {
        search->max_depth = 1;
        for (const char *at = glob; (at = strchr(at, '/')); at++) {
            search->max_depth++;
        }
    }
    return pattern_new_glob(cubby_text_of(glob), anchored, &search->glob, error);
}

/* Sets the search up, and looks at what its path names. */
static int search_init(search *search, const file_request *request, struct stat *status,
                       cubby_error *error) {
    search->data = request->data;
    search->deadline_ms = cubby_now_ms() + MAX_SCAN_MS;
    search->path = cubby_buffer_init((size_t)2 * PATH_MAX);
    search->hits = cubby_buffer_init(MAX_ENTRIES * sizeof(hit));
    search->matches = cubby_array();
    CUBBY_TRY(take_glob(search, error));
    if (stat(request->path, status) < 0) {
        return place_fail(request->path, error);
    }
    char start[PATH_MAX];
    if (*request->path != '/' && getcwd(start, sizeof start)) {
        cubby_buffer_printf(&search->path, "%s/", start);
    }
    cubby_buffer_append_string(&search->path, strcmp(request->path, ".") == 0 ? "" : request->path);
    if (S_ISDIR(status->st_mode) && !cubby_text_ends_with(cubby_buffer_text(&search->path), "/")) {
        cubby_buffer_append_string(&search->path, "/");
    }
    search->base_size = search->path.size;
    return cubby_buffer_check(&search->path, "the path", error);
}

static void fill_reply(search *search, size_t total, cubby_value *reply) {
    cubby_object_set_take(reply, "matches", CUBBY_MOVE(search->matches));
    cubby_object_set_take(reply, "total", cubby_int((int64_t)total));
    cubby_object_set_take(reply, "notice", skipped_notice(&search->skipped));
    cubby_object_set_take(reply, "truncated_by", cubby_string(search->truncated_by));
}

static int note_hit(search *search, const struct stat *status, cubby_error *error) {
    int64_t seconds = status->st_mtim.tv_sec % (INT64_MAX / 2000);
    hit hit = {CUBBY_OBJECT_OF(
                   {"path", cubby_string(search->path.data)},
                   {"is_folder", cubby_bool(S_ISDIR(status->st_mode))},
                   {"size", cubby_int(status->st_size)},
                   {"modified_ms", cubby_int(seconds * 1000 + status->st_mtim.tv_nsec / 1000000)}),
               status->st_mtim, search->entries};
    if (cubby_buffer_append(&search->hits, &hit, sizeof hit) < 0) {
        cubby_value_free(hit.match);
    }
    return cubby_buffer_check(&search->hits, "the list of matches", error);
}

static int newest_first(const void *first, const void *second) {
    const hit *left = first;
    const hit *right = second;
    if (left->modified.tv_sec != right->modified.tv_sec) {
        return left->modified.tv_sec > right->modified.tv_sec ? -1 : 1;
    }
    if (left->modified.tv_nsec != right->modified.tv_nsec) {
        return left->modified.tv_nsec > right->modified.tv_nsec ? -1 : 1;
    }
    return left->order < right->order ? -1 : 1;
}

int serve_glob(const file_request *request, cubby_value *reply, cubby_error *error) {
    CUBBY_CLEANUP(search_clear) search search = {.visit = note_hit};
    struct stat status;
    CUBBY_TRY(search_init(&search, request, &status, error));
    if (!S_ISDIR(status.st_mode)) {
        return cubby_fail(error, CUBBY_INVALID, "%s is not a directory", request->path);
    }
    CUBBY_TRY(search_folder(&search, 1, error));
    size_t count = 0;
    hit *hits = hits_of(&search, &count);
    if (count > 1 && cubby_get_bool(request->data, "newest_first", false)) {
        qsort(hits, count, sizeof *hits, newest_first);
    }
    const char *scan_cut = search.truncated_by;
    search.stopped = false;
    for (size_t i = 0; i < count && !search.stopped; i++) {
        keep_match(&search, hits[i].match);
    }
    search.truncated_by = scan_cut ? scan_cut : search.truncated_by;
    fill_reply(&search, count, reply);
    return 0;
}

/* The line, or as much as is allowed from a little before the match. */
static cubby_value *excerpt(search *search, cubby_text line, size_t match_start) {
    size_t max_chars = (size_t)cubby_get_int(search->data, "max_line_chars", 0);
    if (cubby_text_head_chars(line, max_chars).size == line.size) {
        return cubby_string_text(line);
    }
    search->truncated_by = search->truncated_by ? search->truncated_by : "line";
    const char *from =
        cubby_text_tail_bytes((cubby_text){line.data, match_start}, max_chars / 5).data;
    cubby_text rest = {from, line.size - (size_t)(from - line.data)};
    cubby_text shown = cubby_text_head_chars(rest, max_chars);
    return cubby_string_printf("%s%.*s%s", from > line.data ? "..." : "", (int)shown.size, from,
                               shown.size < rest.size ? "..." : "");
}

#define SEARCHED SKIP_CAUSES

/* Gives SEARCHED, or why matches may have been missed. */
static int grep_as(search *search, int fd, charset stated, cubby_error *error) {
    AUTO_LINE_READER line_reader reader = LINE_READER_NONE;
    int more = line_reader_init(&reader, fd, stated, NULL);
    if (cubby_text_has_nul(cubby_buffer_text(&reader.held))) {
        return SKIP_BINARY;
    }
    bool utf8 = true;
    int64_t matched = 0;
    cubby_text line;
    while (more >= 0 && !search->stopped && (more = line_reader_next(&reader, &line, NULL)) > 0) {
        utf8 = utf8 && (text_is_ascii(line) || cubby_text_is_utf8(line));
        size_t start = 0;
        int found = matched == reader.number ? 0 : pattern_find(search->regex, line, &start, error);
        CUBBY_TRY(found);
        if (found) {
            CUBBY_AUTO_VALUE cubby_value *match = CUBBY_OBJECT_OF(
                {"path", cubby_string(search->path.data)}, {"line", cubby_int(reader.number)},
                {"text", excerpt(search, line, start)});
            keep_match(search, match);
            matched = reader.number;
        }
        if (reader.cut && !search->truncated_by) {
            search->truncated_by = "line";
        }
        if ((reader.cut || reader.number % 256 == 0) && cubby_now_ms() > search->deadline_ms) {
            stop(search, "scan");
        }
    }
    if (more < 0) {
        return reader.charset.name ? SKIP_UNCONVERTED : SKIP_UNREADABLE;
    }
    return utf8 ? SEARCHED : SKIP_ENCODING;
}

/* A folder may hold UTF-8 beside the stated charset, and a short file can be valid in both. */
static int grep_open_file(search *search, int fd, cubby_error *error) {
    int kind = search->stated.name ? lines_kind(fd, (charset){0}, NULL) : TEXT_ASCII;
    size_t earlier = search->found;
    int outcome = kind == TEXT_OTHER ? SKIP_ENCODING : grep_as(search, fd, (charset){0}, error);
    CUBBY_TRY(outcome);
    if (search->stated.name && search->found == earlier &&
        (outcome != SEARCHED || kind == TEXT_UTF8)) {
        int converted = grep_as(search, fd, search->stated, error);
        CUBBY_TRY(converted);
        outcome = outcome == SEARCHED ? SEARCHED : converted;
    }
    if (outcome != SEARCHED) {
        skip(search, (skip_cause)outcome);
    }
    return 0;
}

static int grep_found_file(search *search, const struct stat *status, cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd = -1;
    struct stat target = *status;
    if (S_ISLNK(status->st_mode) && stat(search->path.data, &target) == 0 &&
        S_ISREG(target.st_mode)) {
        skip(search, SKIP_LINK);
    } else if (S_ISREG(status->st_mode) &&
               place_open_file(search->path.data, 0, &fd, &target, NULL) < 0) {
        skip(search, SKIP_UNREADABLE);
    }
    return fd < 0 ? 0 : grep_open_file(search, fd, error);
}

int serve_grep(const file_request *request, cubby_value *reply, cubby_error *error) {
    CUBBY_CLEANUP(search_clear) search search = {.visit = grep_found_file};
    struct stat status;
    CUBBY_TRY(search_init(&search, request, &status, error));
    CUBBY_TRY(pattern_new_regex(cubby_get_text(request->data, "pattern"),
                                cubby_get_bool(request->data, "literal", false), &search.regex,
                                error));
    CUBBY_TRY(charset_named(cubby_get_string(request->data, "charset", ""), &search.stated, error));
    if (S_ISDIR(status.st_mode)) {
        CUBBY_TRY(search_folder(&search, 1, error));
    } else {
        CUBBY_AUTO_CLOSE int fd = -1;
        CUBBY_TRY(place_open_file(request->path, 0, &fd, &status, error));
        CUBBY_TRY(grep_open_file(&search, fd, error));
    }
    fill_reply(&search,
               MIN(search.found,
                   (size_t)cubby_get_int(request->data, "skip", 0) + cubby_count(search.matches)),
               reply);
    return 0;
}
