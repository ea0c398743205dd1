/* Reads a tool's name as words. One must say that it looks, and none that it may change something:
 * `todo_list_add` must not overlap, and it does no harm that `get_post` then runs alone. */
#include "plugin/tools/order.h"

#include <ctype.h>
#include <cubby/text.h>
#include <string.h>
#include <strings.h>

static const char LOOKING[] = "describe fetch find get glob grep list lookup read retrieve search "
                              "show view websearch";

static const char CHANGING[] =
    "add append archive build cancel clear close copy create delete "
    "drop edit exec execute import index insert make mark modify move new "
    "post push put remove rename replace reset run save send set start stop "
    "subscribe sync toggle update upload upsert write";

/* As in `get_or_create` and `search_and_replace`. */
static const char JOINING[] = "and or then";

static bool is_among(cubby_text word, const char *words) {
    for (; *words; words += *words == ' ') {
        size_t size = strcspn(words, " ");
        if (size == word.size && strncasecmp(words, word.data, size) == 0) {
            return true;
        }
        words += size;
    }
    return false;
}

/* A word ends at anything but a letter, and before a capital that follows a small letter. */
static cubby_text next_word(const char **cursor) {
    const unsigned char *start = (const unsigned char *)*cursor, *end = start + 1;
    while (isalpha(*start) && isalpha(*end) && !(isupper(*end) && islower(end[-1]))) {
        end++;
    }
    *cursor = (const char *)end;
    return (cubby_text){(const char *)start, (size_t)(end - start)};
}

bool tool_only_looks(const char *name) {
    bool looks = false;
    while (*name) {
        cubby_text word = next_word(&name);
        if (is_among(word, CHANGING) || is_among(word, JOINING)) {
            return false;
        }
        looks |= is_among(word, LOOKING);
    }
    return looks;
}
