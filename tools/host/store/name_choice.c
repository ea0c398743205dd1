/* A name ties with an id, so that taking somebody's id for a name wins nothing. */
#include "tools/host/store/name_choice.h"

#include "system/display_name.h"
#include "system/terminal_text.h"

#include <string.h>

#define LOCAL "local"
#define MAX_CHOICES 8
#define MAX_HINTS 3

static cubby_value *shown_with(cubby_text name, const char *account, const char *id) {
    cubby_buffer line = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(&line, name);
    cubby_buffer_printf(&line, "%s%s ", name.size ? " (" : "", account ?: LOCAL);
    terminal_text_append(&line, cubby_text_of(id), false);
    cubby_buffer_append_string(&line, name.size ? ")" : "");
    return cubby_string_take(&line);
}

cubby_value *name_shown(cubby_text name, const char *account, const char *id) {
    CUBBY_AUTO_VALUE cubby_value *clean = display_name_clean(name);
    return shown_with(cubby_as_text(clean), account, id);
}

cubby_value *name_of_member(const cubby_value *chat, const cubby_value *name, const char *id) {
    cubby_text given = cubby_as_text(name);
    CUBBY_AUTO_VALUE cubby_value *who = display_name_clean(given.size ? given : cubby_text_of(id));
    CUBBY_AUTO_VALUE cubby_value *where = display_name_clean(cubby_get_text(chat, "name"));
    cubby_value *both = cubby_string_printf(
        "%s in %s", cubby_as_text(who).size ? cubby_as_text(who).data : "a member",
        cubby_as_text(where).size ? cubby_as_text(where).data : "a group");
    cubby_value *item = cubby_value_copy(chat);
    cubby_object_set_take(item, "shown",
                          shown_with(cubby_as_text(both), cubby_get_string(chat, "account", NULL),
                                     cubby_get_string(chat, "id", "")));
    cubby_object_set_take(item, "name", both);
    cubby_object_set_take(item, "sender", cubby_string(id));
    cubby_object_set_take(item, "other_names", CUBBY_ARRAY_OF(CUBBY_MOVE(who), CUBBY_MOVE(where)));
    return item;
}

static bool is_id(const cubby_value *item, const cubby_value *id, cubby_text typed) {
    const char *account = cubby_get_string(item, "account", LOCAL);
    const char *bare = cubby_as_string(id, NULL);
    size_t size = strlen(account) + 1;
    bool has_account = typed.size > size && cubby_text_starts_with(typed, account) &&
                       strchr(": ", typed.data[size - 1]);
    return bare && (cubby_text_equals(typed, bare) ||
                    (has_account &&
                     cubby_text_equals((cubby_text){typed.data + size, typed.size - size}, bare)));
}

/* The lower, the better, and 0 if it does not fit. */
static int rank_of(const cubby_value *item, cubby_text typed) {
    const cubby_value *ids = cubby_get(item, "other_ids"), *names = cubby_get(item, "other_names");
    bool fits = is_id(item, cubby_get(item, "id"), typed) ||
                cubby_text_equals(typed, cubby_get_string(item, "shown", "")) ||
                display_name_matches(cubby_get_text(item, "name"), typed);
    for (size_t i = 0; i < cubby_count(ids); i++) {
        fits |= is_id(item, cubby_at(ids, i), typed);
    }
    for (size_t i = 0; i < cubby_count(names); i++) {
        fits |= display_name_matches(cubby_as_text(cubby_at(names, i)), typed);
    }
    return cubby_text_equals(typed, cubby_get_string(item, "key", "")) ? 1
           : fits                                                      ? 2
           : is_id(item, cubby_get(item, "sender"), typed)             ? 3
                                                                       : 0;
}

cubby_value *name_choices(const cubby_value *items, const char *typed) {
    cubby_value *fits = cubby_array();
    cubby_text wanted = cubby_text_trim(cubby_text_of(typed));
    int best = 0;
    for (size_t i = 0; wanted.size > 0 && i < cubby_count(items); i++) {
        int rank = rank_of(cubby_at(items, i), wanted);
        if (rank > 0 && (best == 0 || rank <= best)) {
            cubby_array_remove(fits, 0, rank < best ? cubby_count(fits) : 0);
            cubby_array_push_take(fits, cubby_value_ref(cubby_at(items, i)));
            best = rank;
        }
    }
    return fits;
}

cubby_value *name_hint(const cubby_value *items, const char *typed) {
    CUBBY_AUTO_VALUE cubby_value *part =
        display_name_clean(cubby_text_of(typed + strspn(typed, "#@")));
    cubby_buffer words = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    size_t count = 0;
    for (size_t i = 0; cubby_as_text(part).size > 0 && i < cubby_count(items) && count < MAX_HINTS;
         i++) {
        const cubby_value *item = cubby_at(items, i);
        cubby_text name = cubby_get_text(item, "name");
        bool is_name = display_name_matches(name, name); /* And not somebody else's id. */
        if (strcasestr(cubby_get_string(item, "id", ""), cubby_as_text(part).data) ||
            (is_name && strcasestr(name.data, cubby_as_text(part).data))) {
            cubby_buffer_printf(&words, "%s%s", count++ ? " or " : ". Did you mean ",
                                cubby_get_string(item, "shown", ""));
        }
    }
    cubby_buffer_append_string(&words, count ? "?" : "");
    return cubby_string_take(&words);
}

int name_choose(const cubby_value *items, const char *noun, const char *typed, cubby_value **found,
                cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *fits = name_choices(items, typed);
    CUBBY_AUTO_BUFFER cubby_buffer words = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    if (cubby_count(fits) == 1) {
        *found = cubby_value_ref(cubby_at(fits, 0));
        return 0;
    }
    if (cubby_count(fits) == 0) {
        terminal_text_append(&words, cubby_text_of(typed), false);
        CUBBY_AUTO_VALUE cubby_value *hint = name_hint(items, typed);
        return cubby_fail(error, CUBBY_NOT_FOUND, "no %s has the name or id \"%s\"%s", noun,
                          cubby_buffer_text(&words).data, cubby_as_string(hint, ""));
    }
    for (size_t i = 0; i < cubby_count(fits) && i < MAX_CHOICES; i++) {
        CUBBY_AUTO_VALUE cubby_value *name =
            display_name_clean(cubby_get_text(cubby_at(fits, i), "name"));
        cubby_buffer_append_string(&words, i ? ", " : "");
        terminal_text_append(&words, cubby_get_text(cubby_at(fits, i), "key"), false);
        if (cubby_as_text(name).size > 0) {
            cubby_buffer_printf(&words, " (%s)", cubby_as_text(name).data);
        }
    }
    return cubby_fail(error, CUBBY_INVALID, "more than one %s fits; name one by its id: %s%s", noun,
                      cubby_buffer_text(&words).data,
                      cubby_count(fits) > MAX_CHOICES ? ", and more" : "");
}
