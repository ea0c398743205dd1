/* A message names keys, and never a value: a secret may have been pasted on the wrong line. */
#include "tools/cli/bot/section.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#define MAX_WORD 32
#define WORD_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_-"

static char folded(char letter) {
    return (char)(letter == '-' ? '_' : tolower((unsigned char)letter));
}

static bool same_word(const char *left, const char *right) {
    while (*left && folded(*left) == folded(*right)) {
        left++, right++;
    }
    return !*left && !*right;
}

/* The edits that make one word the other. Swapping two letters is one. */
static size_t distance(const char *left, const char *right) {
    size_t rows = strnlen(left, MAX_WORD), columns = strnlen(right, MAX_WORD);
    size_t cost[MAX_WORD + 1][MAX_WORD + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0) {
                best = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
                           cost[i - 1][j - 1] + (folded(left[i - 1]) != folded(right[j - 1])));
            }
            if (i > 1 && j > 1 && left[i - 1] == right[j - 2] && left[i - 2] == right[j - 1]) {
                best = MIN(best, cost[i - 2][j - 2] + 1);
            }
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

static const char *match(const cubby_value *names, const char *typed) {
    for (size_t i = 0; i < cubby_count(names); i++) {
        if (same_word(cubby_as_string(cubby_at(names, i), ""), typed)) {
            return cubby_as_string(cubby_at(names, i), "");
        }
    }
    return NULL;
}

cubby_value *section_suggest(const cubby_value *names, const char *typed) {
    CUBBY_AUTO_BUFFER cubby_buffer all = cubby_buffer_init(2048);
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < cubby_count(names); i++) {
        const char *name = cubby_as_string(cubby_at(names, i), "");
        size_t edits = distance(typed, name);
        bool is_part = strlen(typed) > 2 && (strcasestr(typed, name) || strcasestr(name, typed));
        if (edits < least && (is_part || edits <= 1 + strlen(name) / 5)) {
            least = edits;
            nearest = name;
        }
        cubby_buffer_printf(&all, "%s%s", i ? ", " : "", name);
    }
    return nearest ? cubby_string_printf("Did you mean %s?", nearest)
                   : cubby_string_printf("Choose from: %s.", cubby_buffer_text(&all).data);
}

static void fault_key(document *file, const cubby_value *node, const char *title,
                      const cubby_value *names, const char *key) {
    size_t size = strspn(key, WORD_LETTERS);
    CUBBY_AUTO_VALUE cubby_value *advice = section_suggest(names, key);
    if (key[size] == ':') {
        document_fault(file, node, "put a space after the colon that follows a key");
    } else if (key[size] || size > MAX_WORD) {
        document_fault(file, node, "%s has no such key. %s", title, cubby_as_string(advice, ""));
    } else {
        document_fault(file, node, "%s has no key \"%s\". %s", title, key,
                       cubby_as_string(advice, ""));
    }
}

const cubby_value *section_get(const cubby_value *node, const char *key) {
    const cubby_value *members = node_value(node);
    for (size_t i = 0; cubby_value_is(members, CUBBY_OBJECT) && i < cubby_count(members); i++) {
        if (same_word(cubby_key_at(members, i).data, key)) {
            return cubby_at(members, i);
        }
    }
    return NULL;
}

const cubby_value *section_members(document *file, const cubby_value *node, const char *title) {
    const cubby_value *members = node_value(node);
    if (members && !cubby_value_is(members, CUBBY_OBJECT)) {
        document_fault(file, node, "%s takes lines of the form \"key: value\"", title);
        return NULL;
    }
    return members;
}

cubby_value *section_items(const cubby_value *node) {
    const cubby_value *value = node_value(node);
    return cubby_value_is(value, CUBBY_ARRAY) ? cubby_value_ref(value)
           : value                            ? CUBBY_ARRAY_OF(cubby_value_ref(node))
                                              : cubby_array();
}

static const char *key_of(const flag *which) {
    return which->name + (strncmp(which->name, "box-", 4) == 0 ? 4 : 0);
}

static cubby_value *keys_of(const section *shape) {
    cubby_value *keys = cubby_array();
    for (size_t i = 0; i < shape->group_count; i++) {
        for (const flag *which = shape->groups[i].flags; which->name; which++) {
            char key[MAX_WORD + 1] = "";
            for (size_t at = 0; at < MAX_WORD && key_of(which)[at]; at++) {
                key[at] = folded(key_of(which)[at]);
            }
            cubby_array_push_take(keys, cubby_string(key));
        }
    }
    for (const char *const *other = shape->others; other && *other; other++) {
        cubby_array_push_take(keys, cubby_string(*other));
    }
    return keys;
}

cubby_value *section_list(document *file, const cubby_value *node, const char *key) {
    CUBBY_AUTO_VALUE cubby_value *items = section_items(node);
    cubby_value *list = cubby_array();
    for (size_t i = 0; i < cubby_count(items); i++) {
        const cubby_value *item = cubby_at(items, i);
        cubby_text text = cubby_text_trim(cubby_as_text(node_value(item)));
        if (text.size > 0) {
            cubby_array_push_take(list, cubby_string_text(text));
        } else {
            document_fault(file, item, "each item of %s must be one value, and not empty", key);
        }
    }
    return list;
}

static void read_flag(document *file, const cubby_value *node, const char *key, const flag *which,
                      void *target, cubby_value *kept) {
    const char *text = cubby_as_string(node_value(node), NULL);
    if (which->type == FLAG_LIST) {
        cubby_array_push_take(kept, section_list(file, node, key));
        *(const cubby_value **)(void *)((char *)target + which->offset) =
            cubby_at(kept, cubby_count(kept) - 1);
        return;
    }
    const char *wanted = text ? flag_parse(which, target, text) : "one value, not a list or keys";
    if (wanted) {
        document_fault(file, node, "%s takes %s", key, wanted);
    }
}

const char *section_key_at(document *file, const cubby_value *node, size_t index, const char *title,
                           const cubby_value *keys) {
    if (cubby_count(file->mistakes) == DOCUMENT_MAX_MISTAKES) {
        return NULL;
    }
    const cubby_value *member = cubby_at(node_value(node), index);
    const char *typed = cubby_key_at(node_value(node), index).data, *key = match(keys, typed);
    if (!key) {
        fault_key(file, member, title, keys, typed);
        return NULL;
    }
    const cubby_value *first = section_get(node, key);
    if (first != member) {
        document_fault(file, member, "%s is given twice; it is also on line %d", key,
                       (int)cubby_get_int(first, "line", 0));
    }
    return first == member && node_value(member) ? key : NULL;
}

void section_read(document *file, const cubby_value *node, const section *shape,
                  cubby_value *kept) {
    const cubby_value *members = section_members(file, node, shape->title);
    CUBBY_AUTO_VALUE cubby_value *keys = keys_of(shape);
    for (size_t i = 0; i < cubby_count(members); i++) {
        const char *key = section_key_at(file, node, i, shape->title, keys);
        for (size_t at = 0; key && at < shape->group_count; at++) {
            const flag_group *group = &shape->groups[at];
            for (const flag *which = group->flags; which->name; which++) {
                if (same_word(key_of(which), key)) {
                    read_flag(file, cubby_at(members, i), key, which, group->target, kept);
                }
            }
        }
    }
}
