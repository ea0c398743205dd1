/* The tables `person_names` and `chat_names`. */
#include "tools/host/store/names.h"

#include "system/display_name.h"
#include "system/terminal_text.h"
#include "tools/host/store/address.h"

#include <stdlib.h>
#include <string.h>

#define LOCAL "local"
#define LOCAL_IN_KEY "cubby" /* No account may have this name. */
#define MAX_CHOICES 8

#define OF_ACCOUNT " WHERE ifnull(account, '') = ifnull(:account, '') AND "

static cubby_value *name_given(const char *name) {
    return name ? display_name_clean(cubby_text_of(name)) : NULL;
}

/* Nearly every message changes nothing, and costs one read. */
void names_note(database *database, const host_message *message) {
    const chat_name *chat = &message->chat;
    const char *sender = message->sender ?: chat->id;
    CUBBY_AUTO_VALUE cubby_value *row =
        CUBBY_OBJECT_OF({"account", cubby_string(chat->account)}, {"chat", cubby_string(chat->id)},
                        {"is_group", cubby_int(chat->group)}, {"sender", cubby_string(sender)},
                        {"name", name_given(message->sender_name)},
                        {"person", cubby_string(chat->group ? NULL : sender)},
                        {"title", name_given(chat->group ? message->chat_title : NULL)});
    CUBBY_AUTO_VALUE cubby_value *known = NULL;
    database_run_take(database,
                      "SELECT EXISTS (SELECT 1 FROM person_names" OF_ACCOUNT
                      "sender = :sender AND name IS ifnull(:name, name)) AS person,"
                      " EXISTS (SELECT 1 FROM chat_names" OF_ACCOUNT
                      "chat = :chat AND is_group = :is_group AND sender IS :person"
                      " AND name IS ifnull(:title, name)) AS chat",
                      cubby_value_ref(row), &known, NULL);
    if (!cubby_get_int(cubby_at(known, 0), "person", 1)) {
        database_run_unsynced_take(database,
                                   "INSERT INTO person_names VALUES (:account, :sender, :name)"
                                   " ON CONFLICT DO UPDATE SET name = :name",
                                   cubby_value_ref(row), NULL, NULL);
    }
    if (!cubby_get_int(cubby_at(known, 0), "chat", 1)) {
        database_run_unsynced_take(
            database,
            "INSERT INTO chat_names VALUES (:account, :chat, :is_group, :person, :title)"
            " ON CONFLICT DO UPDATE SET sender = :person, name = ifnull(:title, name)",
            cubby_value_ref(row), NULL, NULL);
    }
}

static cubby_value *shown_of(cubby_text name, const char *account, const char *id) {
    cubby_buffer line = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(&line, name);
    cubby_buffer_printf(&line, "%s%s ", name.size ? " (" : "", account ?: LOCAL);
    terminal_text_append(&line, cubby_text_of(id), false);
    cubby_buffer_append_string(&line, name.size ? ")" : "");
    return cubby_string_take(&line);
}

/* Null if it has none. */
static cubby_value *name_selected(database *database, const char *sql, const char *account,
                                  const char *id) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    database_run_take(database, sql,
                      CUBBY_OBJECT_OF({"account", cubby_string(account)}, {"id", cubby_string(id)}),
                      &rows, NULL);
    CUBBY_AUTO_VALUE cubby_value *name =
        display_name_clean(cubby_get_text(cubby_at(rows, 0), "name"));
    return cubby_as_text(name).size ? CUBBY_MOVE(name) : cubby_null();
}

static cubby_value *person_name(database *database, const char *account, const char *id) {
    return name_selected(database, "SELECT name FROM person_names" OF_ACCOUNT "sender = :id",
                         account, id);
}

cubby_value *names_of_person(database *database, const char *account, const char *id) {
    CUBBY_AUTO_VALUE cubby_value *name = person_name(database, account, id);
    return shown_of(cubby_as_text(name), account, id);
}

cubby_value *names_of_chat(database *database, const char *account, const char *id) {
    CUBBY_AUTO_VALUE cubby_value *name =
        name_selected(database,
                      "SELECT ifnull(name, (SELECT name FROM person_names" OF_ACCOUNT
                      "sender = chat_names.sender)) AS name FROM chat_names" OF_ACCOUNT
                      "chat = :id ORDER BY rowid DESC",
                      account, id);
    return shown_of(cubby_as_text(name), account, id);
}

/* The reverse of launcher_of(), without the thread: {account, id, is_group}, or NULL. */
static cubby_value *launcher_parse(const char *launcher) {
    size_t head = strcspn(launcher, ":_");
    bool is_local = launcher[head] != ':';
    const char *rest = is_local ? launcher : launcher + head + 1;
    if (cubby_text_starts_with(cubby_text_of(rest), "thread_")) {
        char *end;
        size_t size = strtoul(rest + strlen("thread_"), &end, 10);
        rest = strlen(end) > 2 && size < strlen(end) - 2 ? end + size + 2 : "";
    }
    bool is_group = cubby_text_starts_with(cubby_text_of(rest), "group_");
    if (!is_group && !cubby_text_starts_with(cubby_text_of(rest), "person_")) {
        return NULL;
    }
    return CUBBY_OBJECT_OF(
        {"account", is_local ? cubby_null() : cubby_string_text((cubby_text){launcher, head})},
        {"id", cubby_string(strchr(rest, '_') + 1)}, {"is_group", cubby_bool(is_group)});
}

/* Adds {account, id, ...} to `items`, by its key, unless that is there. */
static void item_add_take(cubby_value *items, cubby_value *item, cubby_value *name) {
    const char *account = cubby_get_string(item, "account", NULL);
    const char *id = cubby_get_string(item, "id", "");
    const char *kind = !cubby_get(item, "is_group")              ? ""
                       : cubby_get_bool(item, "is_group", false) ? "group_"
                                                                 : "person_";
    CUBBY_AUTO_VALUE cubby_value *key =
        cubby_string_printf("%s:%s%s", account ?: LOCAL_IN_KEY, kind, id);
    cubby_object_set_take(item, "shown", shown_of(cubby_as_text(name), account, id));
    cubby_object_set_take(item, "name", name);
    cubby_object_set_take(item, "key", cubby_value_ref(key));
    if (cubby_get_text_key(items, cubby_as_text(key))) {
        cubby_value_free(item);
    } else {
        cubby_object_set_text_take(items, cubby_as_text(key), item);
    }
}

static int items_give(const cubby_value *items, cubby_value **list, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *all = cubby_array();
    for (size_t i = 0; i < cubby_count(items); i++) {
        cubby_array_push_take(all, cubby_value_ref(cubby_at(items, i)));
    }
    if (cubby_value_failed(items) || cubby_value_failed(all)) {
        return cubby_fail_memory(error);
    }
    *list = CUBBY_MOVE(all);
    return 0;
}

/* Every chat and sender that any table has: [{launcher, sender}]. The first format had only
 * histories, each under its chat's launcher. */
static int traces_read(database *database, cubby_value **rows, cubby_error *error) {
    return database_run_take(
        database,
        "SELECT launcher, sender FROM (SELECT launcher, sender FROM turns"
        " UNION SELECT launcher, sender FROM talk UNION SELECT launcher, NULL FROM inbox"
        " UNION SELECT launcher, NULL FROM outbox UNION SELECT launcher, NULL FROM chats"
        " UNION SELECT DISTINCT conversation, NULL FROM history) ORDER BY sender IS NULL",
        NULL, rows, error);
}

/* A local chat is its own person, unless it names another. */
static const char *sender_of(const cubby_value *trace, const cubby_value *chat) {
    bool is_own = !cubby_get_string(chat, "account", NULL) && !cubby_get_bool(chat, "is_group", 0);
    return cubby_get_string(trace, "sender", is_own ? cubby_get_string(chat, "id", NULL) : NULL);
}

static void person_add(database *database, cubby_value *people, const cubby_value *of_account,
                       const char *id) {
    const char *account = cubby_get_string(of_account, "account", NULL);
    if (id) {
        item_add_take(people,
                      CUBBY_OBJECT_OF({"account", cubby_string(account)}, {"id", cubby_string(id)}),
                      person_name(database, account, id));
    }
}

int names_list_people(database *database, cubby_value **people, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *named = NULL, *traces = NULL, *items = cubby_object();
    CUBBY_TRY(database_run_take(database, "SELECT account, sender FROM person_names", NULL, &named,
                                error));
    CUBBY_TRY(traces_read(database, &traces, error));
    for (size_t i = 0; i < cubby_count(named); i++) {
        const cubby_value *row = cubby_at(named, i);
        person_add(database, items, row, cubby_get_string(row, "sender", NULL));
    }
    for (size_t i = 0; i < cubby_count(traces); i++) {
        const cubby_value *trace = cubby_at(traces, i);
        CUBBY_AUTO_VALUE cubby_value *chat =
            launcher_parse(cubby_get_string(trace, "launcher", ""));
        person_add(database, items, chat, chat ? sender_of(trace, chat) : NULL);
    }
    return items_give(items, people, error);
}

static void chat_add_take(database *database, cubby_value *chats, cubby_value *chat,
                          const cubby_value *row) {
    const char *sender = cubby_get_bool(chat, "is_group", false) ? NULL : sender_of(row, chat);
    const char *title = cubby_get_string(row, "name", "");
    cubby_value *name = sender
                            ? person_name(database, cubby_get_string(chat, "account", NULL), sender)
                            : cubby_string(*title ? title : NULL);
    cubby_object_set_take(chat, "sender", cubby_string(sender));
    item_add_take(chats, chat, name);
}

int names_list_chats(database *database, cubby_value **chats, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *named = NULL, *traces = NULL, *items = cubby_object();
    CUBBY_TRY(database_run_take(database, "SELECT * FROM chat_names", NULL, &named, error));
    CUBBY_TRY(traces_read(database, &traces, error));
    for (size_t i = 0; i < cubby_count(named); i++) {
        chat_name chat = address_chat(cubby_at(named, i));
        chat_add_take(database, items,
                      CUBBY_OBJECT_OF({"account", cubby_string(chat.account)},
                                      {"id", cubby_string(chat.id)},
                                      {"is_group", cubby_bool(chat.group)}),
                      cubby_at(named, i));
    }
    for (size_t i = 0; i < cubby_count(traces); i++) {
        cubby_value *chat = launcher_parse(cubby_get_string(cubby_at(traces, i), "launcher", ""));
        if (chat) {
            chat_add_take(database, items, chat, cubby_at(traces, i));
        }
    }
    return items_give(items, chats, error);
}

static bool has_id(const cubby_value *item, const char *id, cubby_text typed) {
    const char *account = cubby_get_string(item, "account", LOCAL);
    size_t size = strlen(account) + 1;
    if (typed.size > size && cubby_text_starts_with(typed, account) &&
        strchr(": ", typed.data[size - 1]) &&
        cubby_text_equals((cubby_text){typed.data + size, typed.size - size}, id)) {
        return true;
    }
    return cubby_text_equals(typed, id);
}

/* The lower, the better, and 0 if it does not fit. A name ties with an id, so that choosing
 * somebody's id for a name wins nothing. */
static int rank_of(const cubby_value *item, cubby_text typed) {
    const char *sender = cubby_get_string(item, "sender", NULL);
    if (cubby_text_equals(typed, cubby_get_string(item, "key", ""))) {
        return 1;
    }
    return has_id(item, cubby_get_string(item, "id", ""), typed) ||
                   cubby_text_equals(typed, cubby_get_string(item, "shown", "")) ||
                   display_name_matches(cubby_get_text(item, "name"), typed)
               ? 2
           : sender && has_id(item, sender, typed) ? 3
                                                   : 0;
}

static int fail_with_choices(const cubby_value *fits, const char *noun, const char *typed,
                             cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer words = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    if (cubby_count(fits) == 0) {
        terminal_text_append(&words, cubby_text_of(typed), false);
        return cubby_fail(error, CUBBY_NOT_FOUND, "no %s has the name or id \"%s\"", noun,
                          cubby_buffer_text(&words).data);
    }
    for (size_t i = 0; i < cubby_count(fits) && i < MAX_CHOICES; i++) {
        cubby_text name = cubby_get_text(cubby_at(fits, i), "name");
        cubby_buffer_append_string(&words, i ? ", " : "");
        terminal_text_append(&words, cubby_get_text(cubby_at(fits, i), "key"), false);
        if (name.size) {
            cubby_buffer_printf(&words, " (%s)", name.data);
        }
    }
    return cubby_fail(error, CUBBY_INVALID, "more than one %s fits; name one by its id: %s%s", noun,
                      cubby_buffer_text(&words).data,
                      cubby_count(fits) > MAX_CHOICES ? ", and more" : "");
}

static int choose(const cubby_value *items, const char *noun, const char *typed,
                  cubby_value **found, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *fits = cubby_array();
    cubby_text wanted = cubby_text_trim(cubby_text_of(typed));
    int best = 0;
    for (size_t i = 0; i < cubby_count(items); i++) {
        int rank = rank_of(cubby_at(items, i), wanted);
        if (rank > 0 && (best == 0 || rank <= best)) {
            cubby_array_remove(fits, 0, rank < best ? cubby_count(fits) : 0);
            cubby_array_push_take(fits, cubby_value_ref(cubby_at(items, i)));
            best = rank;
        }
    }
    if (cubby_count(fits) != 1) {
        return fail_with_choices(fits, noun, typed, error);
    }
    *found = cubby_value_ref(cubby_at(fits, 0));
    return 0;
}

int names_find_person(database *database, const char *typed, cubby_value **found,
                      cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *people = NULL;
    CUBBY_TRY(names_list_people(database, &people, error));
    return choose(people, "person", typed, found, error);
}

int names_find_chat(database *database, const char *typed, cubby_value **found,
                    cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *chats = NULL;
    CUBBY_TRY(names_list_chats(database, &chats, error));
    return choose(chats, "chat", typed, found, error);
}
