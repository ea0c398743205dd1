/* Listings, lines, edits and searches. Each result is built anew from the reply's checked parts. */
#include "box/files/link.h"
#include "box/init/files/wire.h"

#define DEFAULT_LINE_CHARS 65536
#define MAX_CHARSET_BYTES 64
#define MAX_NOTICE_BYTES 8192

_Static_assert(FILES_MAX_RESULTS == FILE_WIRE_MAX_RESULTS, "both ends have one limit");

static int64_t within(int64_t given, int64_t most) {
    return given > 0 && given < most ? given : most;
}

/* The word from `words` that `value` holds, or NULL. */
static cubby_value *one_of(const cubby_value *value, const char *const *words) {
    for (; *words; words++) {
        if (cubby_text_equals(cubby_as_text(value), *words)) {
            return cubby_string(*words);
        }
    }
    return NULL;
}

static cubby_value *truncation_of(const cubby_value *reply) {
    static const char *const reasons[] = {"lines", "bytes", "matches", "scan", "line", NULL};
    return one_of(cubby_get(reply, "truncated_by"), reasons);
}

static cubby_value *count_of(const cubby_value *record, const char *key) {
    int64_t count = cubby_get_int(record, key, 0);
    return cubby_int(count < 0 ? 0 : count);
}

static cubby_value *flag_of(const cubby_value *reply, const char *key) {
    return cubby_bool(cubby_get_bool(reply, key, false));
}

static cubby_value *words_of(const cubby_value *reply, const char *key, size_t max_bytes) {
    cubby_text text = cubby_text_head_bytes(cubby_get_text(reply, key), max_bytes);
    return cubby_value_is(cubby_get(reply, key), CUBBY_STRING) ? cubby_string_text(text) : NULL;
}

static bool is_entry_name(cubby_text name) {
    return name.size > 0 && !cubby_text_has_nul(name) && !memchr(name.data, '/', name.size) &&
           !cubby_text_equals(name, ".") && !cubby_text_equals(name, "..");
}

int files_list(files *files, const char *path, cubby_wait wait, cubby_value **listing,
               cubby_error *error) {
    return files_list_from(files, path, 0, wait, listing, error);
}

int files_list_from(files *files, const char *path, size_t skip, cubby_wait wait,
                    cubby_value **listing, cubby_error *error) {
    static const char *const types[] = {"file", "folder", "link", NULL};
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(files_ask_take(files, "list", path,
                             CUBBY_OBJECT_OF({"skip", cubby_int((int64_t)skip)}), wait, &reply,
                             error));
    const cubby_value *given = cubby_get(reply, "entries");
    CUBBY_AUTO_VALUE cubby_value *entries = cubby_array();
    for (size_t i = 0; i < cubby_count(given); i++) {
        const cubby_value *entry = cubby_at(given, i);
        cubby_text name = cubby_get_text(entry, "name");
        if (!is_entry_name(name) || i >= FILES_MAX_RESULTS) {
            return files_distrust(files, error);
        }
        cubby_value *type = one_of(cubby_get(entry, "type"), types);
        cubby_array_push_take(
            entries,
            CUBBY_OBJECT_OF(
                {"name", cubby_string_text(name)},
                {"raw_name", cubby_text_is_utf8(name) ? NULL : cubby_bytes(name.data, name.size)},
                {"type", type ? type : cubby_string("other")}, {"size", count_of(entry, "size")},
                {"mode", cubby_int(cubby_get_int(entry, "mode", 0) & 0777)},
                {"modified_ms", cubby_int(cubby_get_int(entry, "modified_ns", 0) / 1000000)}));
    }
    *listing =
        CUBBY_OBJECT_OF({"entries", CUBBY_MOVE(entries)}, {"total", count_of(reply, "total")});
    return 0;
}

int files_read_lines(files *files, const files_lines *request, cubby_wait wait, cubby_value **page,
                     cubby_error *error) {
    int64_t max_bytes = within(request->max_bytes, FILE_WIRE_MAX_TEXT_BYTES);
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(files_ask_take(files, "read_lines", request->path,
                             CUBBY_OBJECT_OF({"first_line", cubby_int(request->first_line)},
                                             {"max_lines", cubby_int(request->max_lines)},
                                             {"max_bytes", cubby_int(max_bytes)},
                                             {"skip_bytes", cubby_int(request->skip_bytes)},
                                             {"charset", cubby_string(request->charset)}),
                             wait, &reply, error));
    cubby_text content = cubby_get_text(reply, "content");
    int64_t lines = cubby_get_int(reply, "lines", -1);
    if ((int64_t)content.size > max_bytes || lines < 0 || lines > request->max_lines ||
        request->first_line > INT64_MAX - lines) {
        return files_distrust(files, error);
    }
    *page = CUBBY_OBJECT_OF({"content", cubby_string_text(content)}, {"lines", cubby_int(lines)},
                            {"partial", flag_of(reply, "partial")},
                            {"charset", words_of(reply, "charset", MAX_CHARSET_BYTES)},
                            {"truncated_by", truncation_of(reply)});
    return 0;
}

static cubby_value *exact(cubby_text text) {
    return cubby_bytes(text.data, text.size);
}

static cubby_value *report_of(const cubby_value *reply, const char *key) {
    return words_of(reply, key, FILE_WIRE_MAX_DIFF_BYTES);
}

int files_append(files *files, const files_change *change, cubby_wait wait, cubby_error *error) {
    return files_ask_take(files, "append", change->path,
                          CUBBY_OBJECT_OF({"new_text", exact(change->new_text)},
                                          {"charset", cubby_string(change->charset)}),
                          wait, NULL, error);
}

int files_apply(files *files, const files_change *change, cubby_wait wait, cubby_value **outcome,
                cubby_error *error) {
    cubby_value *request = CUBBY_OBJECT_OF(
        {"old_text", change->old_text.size ? exact(change->old_text) : NULL},
        {"new_text", exact(change->new_text)}, {"start_line", cubby_int(change->start_line)},
        {"end_line", cubby_int(change->end_line)}, {"whole", cubby_bool(change->whole)},
        {"lint", cubby_bool(change->lint)}, {"charset", cubby_string(change->charset)},
        {"raw", cubby_bool(change->raw)});
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(files_ask_take(files, "change", change->path, request, wait, &reply, error));
    *outcome = CUBBY_OBJECT_OF(
        {"applied", flag_of(reply, "applied")}, {"undoable", flag_of(reply, "undoable")},
        {"not_utf8", flag_of(reply, "not_utf8")}, {"diff", report_of(reply, "diff")},
        {"syntax_error", report_of(reply, "syntax_error")});
    return 0;
}

int files_undo(files *files, const char *path, cubby_wait wait, cubby_value **outcome,
               cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(files_ask_take(files, "undo", path, NULL, wait, &reply, error));
    *outcome = CUBBY_OBJECT_OF({"removed", flag_of(reply, "removed")},
                               {"not_utf8", flag_of(reply, "not_utf8")},
                               {"diff", report_of(reply, "diff")});
    return 0;
}

static cubby_value *glob_match(const cubby_value *given) {
    return CUBBY_OBJECT_OF({"path", cubby_string_text(cubby_get_text(given, "path"))},
                           {"is_folder", cubby_bool(cubby_get_bool(given, "is_folder", false))},
                           {"size", count_of(given, "size")},
                           {"modified_ms", cubby_int(cubby_get_int(given, "modified_ms", 0))});
}

static cubby_value *grep_match(const cubby_value *given) {
    return CUBBY_OBJECT_OF({"path", cubby_string_text(cubby_get_text(given, "path"))},
                           {"line", count_of(given, "line")},
                           {"text", cubby_string_text(cubby_get_text(given, "text"))});
}

static int run_search(files *files, const char *operation, const files_search *search,
                      cubby_value *(*rebuild)(const cubby_value *), cubby_wait wait,
                      cubby_value **found, cubby_error *error) {
    int64_t max_matches = within(search->max_matches, FILES_MAX_RESULTS);
    int64_t max_bytes = within(search->max_bytes, FILE_WIRE_MAX_TEXT_BYTES);
    cubby_value *request = CUBBY_OBJECT_OF(
        {"glob", exact(cubby_text_of(search->glob))}, {"anchored", cubby_bool(search->anchored)},
        {"skip_clutter", cubby_bool(search->skip_clutter)}, {"max_matches", cubby_int(max_matches)},
        {"max_bytes", cubby_int(max_bytes)}, {"newest_first", cubby_bool(search->newest_first)},
        {"pattern", exact(search->pattern)}, {"literal", cubby_bool(search->literal)},
        {"charset", cubby_string(search->charset)}, {"skip", cubby_int(search->skip)},
        {"max_line_chars", cubby_int(within(search->max_line_chars, DEFAULT_LINE_CHARS))});
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(files_ask_take(files, operation, search->path, request, wait, &reply, error));

    const cubby_value *given = cubby_get(reply, "matches");
    CUBBY_AUTO_VALUE cubby_value *matches = cubby_array();
    int64_t bytes = 0;
    for (size_t i = 0; i < cubby_count(given); i++) {
        const cubby_value *match = cubby_at(given, i);
        bytes += (int64_t)(cubby_get_text(match, "path").size + cubby_get_text(match, "text").size);

        /* Repairing broken UTF-8 on the way can triple the size that the service counted. */
        if (!cubby_get_string(match, "path", NULL) || (int64_t)i >= max_matches ||
            bytes > 3 * max_bytes) {
            return files_distrust(files, error);
        }
        cubby_array_push_take(matches, rebuild(match));
    }
    *found = CUBBY_OBJECT_OF({"matches", CUBBY_MOVE(matches)}, {"total", count_of(reply, "total")},
                             {"notice", words_of(reply, "notice", MAX_NOTICE_BYTES)},
                             {"truncated_by", truncation_of(reply)});
    return 0;
}

int files_glob(files *files, const files_search *search, cubby_wait wait, cubby_value **found,
               cubby_error *error) {
    return run_search(files, "glob", search, glob_match, wait, found, error);
}

int files_grep(files *files, const files_search *search, cubby_wait wait, cubby_value **found,
               cubby_error *error) {
    return run_search(files, "grep", search, grep_match, wait, found, error);
}
