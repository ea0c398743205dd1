/* Counts by cause, with a few paths of each. */
#include "box/init/files/skipped.h"

#include "box/init/files/charset.h"

#define MAX_NAMED 3
#define MAX_PATH_BYTES 200

void skipped_clear(skipped *skipped) {
    for (size_t i = 0; i < SKIP_CAUSES; i++) {
        cubby_buffer_clear(&skipped->paths[i]);
    }
}

void skipped_add(skipped *skipped, skip_cause cause, const char *path) {
    cubby_buffer *paths = &skipped->paths[cause];
    if (++skipped->counts[cause] <= MAX_NAMED) {
        paths->max_bytes = (size_t)MAX_NAMED * 4 * MAX_PATH_BYTES;
        cubby_buffer_append_string(paths, paths->size > 0 ? ", " : "");
        cubby_buffer_append_utf8(paths, cubby_text_tail_bytes(cubby_text_of(path), MAX_PATH_BYTES));
    }
}

cubby_value *skipped_notice(const skipped *skipped) {
    static const char *const words[SKIP_CAUSES][2] = {
        [SKIP_ENCODING] = {"Not UTF-8, so matches may be missed", " " CHARSET_ADVICE "."},
        [SKIP_UNCONVERTED] = {"Could not be converted to its end, so matches may be missed", ""},
        [SKIP_BINARY] = {"Not searched, as binary or UTF-16 with no byte order mark", ""},
        [SKIP_UNREADABLE] = {"Could not be read", ""},
        [SKIP_LINK] = {"Links not followed", ""},
        [SKIP_CLUTTER] = {"Not entered unless given as the path", ""},
    };
    CUBBY_AUTO_BUFFER cubby_buffer notice = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < SKIP_CAUSES; i++) {
        if (skipped->counts[i] > 0) {
            cubby_buffer_printf(&notice, "%s%s: %s", notice.size > 0 ? " " : "", words[i][0],
                                cubby_buffer_text(&skipped->paths[i]).data);
            if (skipped->counts[i] > MAX_NAMED) {
                cubby_buffer_printf(&notice, " and %lld more",
                                    (long long)skipped->counts[i] - MAX_NAMED);
            }
            cubby_buffer_printf(&notice, ".%s", words[i][1]);
        }
    }
    return notice.size > 0 ? cubby_string_take(&notice) : NULL;
}
