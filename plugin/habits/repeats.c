/* Keeps a digest of every call, so that a cycle of several is a loop too. */
#include "plugin/habits/repeats.h"

#include <cubby/encoding.h>
#include <string.h>

/* These name a new file each time. */
static const char *const PASSING_KEYS[] = {"notice", "files"};

void repeats_clear(struct repeats *repeats) {
    cubby_value_clear(&repeats->seen);
    cubby_value_clear(&repeats->stale);
}

static void digest_of(char *digest, const cubby_value *function, const cubby_value *result) {
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    cubby_json_parse(cubby_as_text(result), &parsed, NULL);
    for (size_t i = 0; cubby_value_is(parsed, CUBBY_OBJECT) && i < CUBBY_COUNT(PASSING_KEYS); i++) {
        cubby_object_remove(parsed, PASSING_KEYS[i]);
    }
    CUBBY_AUTO_VALUE cubby_value *facts =
        CUBBY_ARRAY_OF(cubby_value_ref(function), cubby_value_ref(parsed ? parsed : result));
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(facts);
    cubby_sha256_hex(digest, cubby_as_text(json));
}

static bool waits(const cubby_value *function, const cubby_value *result) {
    const char *arguments = cubby_get_string(function, "arguments", "");
    bool failed = cubby_text_starts_with(cubby_as_text(result), "Error: ");
    return !failed && (strstr(arguments, "sleep ") || strstr(arguments, "sleep(") ||
                       strstr(arguments, "noop(") ||
                       strstr(cubby_as_string(result, ""), "\"status\":\"running\""));
}

int repeats_note(struct repeats *repeats, const cubby_value *round, bool waited) {
    const cubby_value *calls = cubby_get(cubby_at(round, 0), "tool_calls");
    repeats->seen = repeats->seen ? repeats->seen : cubby_object();
    repeats->stale = repeats->stale ? repeats->stale : cubby_object();
    CUBBY_AUTO_VALUE cubby_value *counts = cubby_object();
    int64_t most = 0;
    for (size_t i = 0; i < cubby_count(calls); i++) {
        const cubby_value *function = cubby_get(cubby_at(calls, i), "function");
        const cubby_value *result = cubby_get(cubby_at(round, i + 1), "content");
        char digest[CUBBY_SHA256_HEX_SIZE];
        digest_of(digest, function, result);
        waited |= waits(function, result) || !cubby_get(repeats->seen, digest);
        cubby_object_set_take(repeats->seen, digest, cubby_bool(true));
        int64_t count = cubby_get_int(repeats->stale, digest, 0) + 1;
        cubby_object_set_take(counts, digest, cubby_int(count));
        most = count > most ? count : most;
    }
    cubby_object_merge(repeats->stale, counts);
    if (waited) {
        cubby_value_clear(&repeats->stale);
    }
    return waited ? 0 : (int)most;
}
