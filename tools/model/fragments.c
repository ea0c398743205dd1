/* A block is a run of fragments of one type and index. Its signature ends it. */
#include "tools/model/fragments.h"

/* The member whose pieces are joined, or NULL if this type comes whole. */
static const char *text_member(const cubby_value *fragment) {
    static const struct {
        const char *type, *member;
    } kinds[] = {
        {"reasoning.text", "text"}, {"reasoning.summary", "summary"}, {"thinking", "thinking"}};
    for (size_t i = 0; i < CUBBY_COUNT(kinds); i++) {
        if (cubby_text_equals(cubby_get_text(fragment, "type"), kinds[i].type)) {
            return kinds[i].member;
        }
    }
    return NULL;
}

static bool says_nothing(const cubby_value *value) {
    return cubby_value_type(value) == CUBBY_NULL ||
           (cubby_value_is(value, CUBBY_STRING) && cubby_as_text(value).size == 0);
}

static bool continues(const cubby_value *block, const cubby_value *fragment, const char *member) {
    static const char *const marks[] = {"index", "id", "signature"};
    for (size_t i = 0; i < CUBBY_COUNT(marks); i++) {
        const cubby_value *had = cubby_get(block, marks[i]), *has = cubby_get(fragment, marks[i]);
        if (!says_nothing(had) && !says_nothing(has) && !cubby_value_equals(had, has)) {
            return false;
        }
    }
    return text_member(fragment) == member && (says_nothing(cubby_get(block, "signature")) ||
                                               says_nothing(cubby_get(fragment, member)));
}

cubby_value *fragments_join(const cubby_value *fragments) {
    cubby_value *blocks = cubby_array();
    for (size_t at = 0; at < cubby_count(fragments);) {
        const cubby_value *first = cubby_at(fragments, at++);
        const char *member = text_member(first);
        cubby_value *block = cubby_value_copy(first);
        CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        cubby_buffer_append_text(&text, cubby_get_text(first, member ? member : ""));
        while (member && continues(block, cubby_at(fragments, at), member)) {
            const cubby_value *next = cubby_at(fragments, at++);
            cubby_buffer_append_text(&text, cubby_get_text(next, member));
            for (size_t i = 0; i < cubby_count(next); i++) {
                if (!says_nothing(cubby_at(next, i))) {
                    cubby_object_set_text_take(block, cubby_key_at(next, i),
                                               cubby_value_ref(cubby_at(next, i)));
                }
            }
        }
        if (text.size > 0 || text.failure) {
            cubby_object_set_take(block, member, cubby_string_take(&text));
        }
        cubby_array_push_take(blocks, block);
    }
    return blocks;
}
