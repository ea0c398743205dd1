/* Key templates. Any doubt is an error, since a wrong key puts two chats in one box. */
#include "plugin/box/reuse_key.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_KEY_CHARS 1024

/* The one bot of `cubby chat`, whose operator names every chat. */
#define LOCAL_BOT "cubby"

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

static const cubby_value *fact_find(const cubby_value *context, size_t fact) {
    for (const char *const *path = FACTS[fact].paths; *path; path++) {
        const cubby_value *value = cubby_get_path(context, *path);
        if (has_value(value)) {
            return value;
        }
    }
    return NULL;
}

const cubby_value *reuse_key_name(const cubby_value *context, const char *name) {
    const cubby_value *value = NULL;
    for (size_t i = 0; i < CUBBY_COUNT(FACTS); i++) {
        value = strcmp(name, FACTS[i].name) == 0 ? fact_find(context, i) : value;
    }
    return value ?: cubby_get(cubby_get(context, "variables"), name);
}

cubby_value *reuse_key_names(const cubby_value *context) {
    const cubby_value *variables = cubby_get(context, "variables");
    cubby_value *names =
        cubby_value_is(variables, CUBBY_OBJECT) ? cubby_value_copy(variables) : cubby_object();
    cubby_object_set_take(names, "global", cubby_string("global"));
    for (size_t i = 0; i < CUBBY_COUNT(FACTS); i++) {
        const cubby_value *value = fact_find(context, i);
        if (value) {
            cubby_object_set_take(names, FACTS[i].name, cubby_value_ref(value));
        }
    }
    return names;
}

/* Finds the next `{name}` of a template, and moves past it. */
static bool next_name(const char **cursor, cubby_text *name) {
    const char *at = *cursor;
    while ((at = strchr(at, '{')) && at[1] == '{') {
        at += 2;
    }
    if (at) {
        *name = (cubby_text){at + 1, strcspn(at + 1, "{}")};
        *cursor = name->data + name->size;
    }
    return at != NULL;
}

/* Whether the template has a name that is in the list or, without `listed`, one that is not. */
static bool has_name(const cubby_value *template, const char *const *list, bool listed) {
    const char *cursor = cubby_as_string(template, "");
    for (cubby_text name; next_name(&cursor, &name);) {
        const char *const *entry = list;
        while (*entry && !cubby_text_equals(name, *entry)) {
            entry++;
        }
        if ((*entry != NULL) == listed) {
            return true;
        }
    }
    return false;
}

bool reuse_key_is_for_one_message(const cubby_value *template) {
    return has_name(template, (const char *[]){"query_id", "run_id", "event_id", NULL}, true);
}

bool reuse_key_lasts(const cubby_value *template) {
    return !reuse_key_is_for_one_message(template) &&
           !has_name(template, (const char *[]){"conversation_id", "event_type", NULL}, true);
}

bool reuse_key_is_for_one_member(const cubby_value *template) {
    static const char *const of_chat[] = {"global",      "bot_id",          "launcher_type",
                                          "launcher_id", "conversation_id", "session_id",
                                          "group_name",  "event_type",      NULL};
    return has_name(template, of_chat, false);
}

bool reuse_key_names_bot(const cubby_value *template) {
    return has_name(template, (const char *[]){"bot_id", NULL}, true);
}

/* Where another name follows in `rest`, a value must show where it ends, or the ids a_b and c
 * would give the same key as a and b_c. So it loses the byte that comes after it. */
static void append_delimited(cubby_buffer *out, cubby_text value, const char *rest) {
    const char *cursor = rest;
    cubby_text name;
    if (!next_name(&cursor, &name)) {
        cubby_buffer_append_text(out, value);
        return;
    }
    bool bare = name.data == rest + 1 || *rest == '%' || (unsigned char)*rest >= 0x80;
    for (size_t i = 0; i < value.size; i++) {
        if (value.data[i] == '%' || (!bare && value.data[i] == *rest)) {
            cubby_buffer_printf(out, "%%%02X", (unsigned)value.data[i]);
        } else {
            cubby_buffer_append(out, &value.data[i], 1);
        }
    }
    cubby_buffer_append_string(out, bare ? "%." : "");
}

/* Appends the value of the `{name}` at `*cursor`, and moves past it. */
static int fill_name(cubby_buffer *out, const char **cursor, const cubby_value *names,
                     bool delimited, cubby_error *error) {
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
    *cursor = name.data + name.size + 1;
    append_delimited(out, cubby_as_text(text), delimited ? *cursor : "");
    return 0;
}

static int fill(cubby_buffer *out, const cubby_value *template, const cubby_value *names,
                bool delimited, cubby_error *error) {
    const char *cursor = cubby_as_string(template, "");
    if (cubby_text_trim(cubby_text_of(cursor)).size == 0) {
        return cubby_fail(error, CUBBY_INVALID, "the template must be text, and not blank");
    }
    while (*cursor) {
        bool brace = *cursor == '{' || *cursor == '}';
        if (brace && cursor[1] != *cursor) {
            CUBBY_TRY(fill_name(out, &cursor, names, delimited, error));
        } else {
            cubby_buffer_append(out, cursor, 1);
            cursor += brace ? 2 : 1;
        }
    }
    return 0;
}

static int finish(cubby_buffer *out, cubby_value **key, cubby_error *error) {
    cubby_text filled = cubby_buffer_text(out);
    if (out->failure || cubby_text_count_chars(filled) > MAX_KEY_CHARS) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "the key is over %d characters", MAX_KEY_CHARS);
    }
    if (cubby_text_trim(filled).size == 0 || cubby_text_has_nul(filled)) {
        return cubby_fail(error, CUBBY_INVALID, "the key is blank or holds a NUL");
    }
    *key = cubby_string_take(out);
    return 0;
}

int reuse_key_fill(const cubby_value *template, const cubby_value *names, cubby_value **key,
                   cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(4 * MAX_KEY_CHARS);
    CUBBY_TRY(fill(&out, template, names, false, error));
    return finish(&out, key, error);
}

int reuse_key_of_bot(const cubby_value *template, const cubby_value *names, cubby_value **key,
                     cubby_error *error) {
    const char *bot = cubby_get_string(names, "bot_id", LOCAL_BOT);
    if (strcmp(bot, LOCAL_BOT) == 0 || cubby_text_equals(cubby_as_text(template), "{global}")) {
        return reuse_key_fill(template, names, key, error);
    }
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(4 * MAX_KEY_CHARS);
    append_delimited(&out, cubby_text_of(bot), ":{key}");
    cubby_buffer_append_string(&out, ":");
    CUBBY_TRY(fill(&out, template, names, true, error));
    /* LangBot counts its queries from 0 again when it restarts. */
    if (has_name(template, (const char *[]){"query_id", NULL}, true)) {
        cubby_buffer_printf(&out, ":%s", cubby_get_string(names, "run_id", ""));
    }
    return finish(&out, key, error);
}
