/* Key templates. Any doubt is an error, since a wrong key puts two chats in one box. */
#include "plugin/box/reuse_key.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_KEY_CHARS 1024

/* Each name takes the first of its paths in the context that has a value. */
static const struct {
    const char *name, *paths[3];
} FACTS[] = {
    {"run_id", {"run_id"}},
    {"query_id", {"variables.query_id", "run_id"}},
    {"event_id", {"event.event_id"}},
    {"event_type", {"event.event_type"}},
    {"launcher_type", {"conversation.launcher_type", "delivery.reply_target.target_type"}},
    {"launcher_id", {"conversation.launcher_id", "delivery.reply_target.target_id"}},
    {"sender_id", {"conversation.sender_id", "actor.actor_id"}},
    {"conversation_id", {"variables.conversation_id", "conversation.conversation_id"}},
    {"bot_id", {"conversation.bot_id", "event.data.bot_uuid"}},
};

static bool has_value(const cubby_value *value) {
    return cubby_value_is(value, CUBBY_STRING) ? cubby_as_text(value).size > 0
                                               : cubby_value_type(value) != CUBBY_NULL;
}

cubby_value *reuse_key_names(const cubby_value *context) {
    const cubby_value *variables = cubby_get(context, "variables");
    cubby_value *names =
        cubby_value_is(variables, CUBBY_OBJECT) ? cubby_value_copy(variables) : cubby_object();
    cubby_object_set_take(names, "global", cubby_string("global"));
    for (size_t i = 0; i < CUBBY_COUNT(FACTS); i++) {
        for (const char *const *path = FACTS[i].paths; *path; path++) {
            const cubby_value *value = cubby_get_path(context, *path);
            if (has_value(value)) {
                cubby_object_set_take(names, FACTS[i].name, cubby_value_ref(value));
                break;
            }
        }
    }
    return names;
}

/* Appends the value of the `{name}` at `*cursor`, and moves past it. */
static int fill_name(cubby_buffer *out, const char **cursor, const cubby_value *names,
                     cubby_error *error) {
    cubby_text name = {*cursor + 1, strcspn(*cursor + 1, "{}")};
    if (**cursor != '{' || name.data[name.size] != '}') {
        return cubby_fail(error, CUBBY_INVALID, "a brace has no partner; write {{ or }} for one");
    }
    if (strcspn(name.data, ".[:!") < name.size) {
        return cubby_fail(error, CUBBY_INVALID, "{%.*s} is not a plain name", (int)name.size,
                          name.data);
    }
    const cubby_value *value = cubby_get_text_key(names, name);
    if (cubby_value_type(value) == CUBBY_NULL) {
        return cubby_fail(error, CUBBY_INVALID, "{%.*s} has no value in this run", (int)name.size,
                          name.data);
    }
    CUBBY_AUTO_VALUE cubby_value *text =
        cubby_value_is(value, CUBBY_STRING) ? cubby_value_ref(value) : cubby_json_string(value);
    cubby_buffer_append_text(out, cubby_as_text(text));
    *cursor = name.data + name.size + 1;
    return 0;
}

int reuse_key_fill(const cubby_value *template, const cubby_value *names, cubby_value **key,
                   cubby_error *error) {
    const char *cursor = cubby_as_string(template, "");
    if (cubby_text_trim(cubby_text_of(cursor)).size == 0) {
        return cubby_fail(error, CUBBY_INVALID, "the template must be text, and not blank");
    }
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(4 * MAX_KEY_CHARS);
    while (*cursor) {
        bool brace = *cursor == '{' || *cursor == '}';
        if (brace && cursor[1] != *cursor) {
            CUBBY_TRY(fill_name(&out, &cursor, names, error));
        } else {
            cubby_buffer_append(&out, cursor, 1);
            cursor += brace ? 2 : 1;
        }
    }
    cubby_text filled = cubby_buffer_text(&out);
    if (out.failure || cubby_text_count_chars(filled) > MAX_KEY_CHARS) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "the key is over %d characters", MAX_KEY_CHARS);
    }
    if (cubby_text_trim(filled).size == 0 || cubby_text_has_nul(filled)) {
        return cubby_fail(error, CUBBY_INVALID, "the key is blank or holds a NUL");
    }
    *key = cubby_string_take(&out);
    return 0;
}
