/* The tables `person_names` and `chat_names`. */
#include "tools/host/store/names.h"

#include "system/display_name.h"
#include "tools/host/store/address.h"
#include "tools/host/store/name_choice.h"

#include <string.h>

#define LOCAL_IN_KEY "cubby" /* No account may have this name. */

#define OF_ACCOUNT " WHERE ifnull(account, '') = ifnull(:account, '') AND "

static cubby_value *name_given(const char *name) {
    return name ? display_name_clean(cubby_text_of(name)) : NULL;
}

/* Nearly every message changes nothing, and costs one read. */
void names_note(database *database, const host_message *message) {
    const chat_name *chat = &message->chat;
    const char *sender = host_message_sender(message);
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
    return name_shown(cubby_as_text(name), account, id);
}

cubby_value *names_of_chat(database *database, const char *account, const char *id) {
    CUBBY_AUTO_VALUE cubby_value *name =
        name_selected(database,
                      "SELECT ifnull(name, (SELECT name FROM person_names" OF_ACCOUNT
                      "sender = chat_names.sender)) AS name FROM chat_names" OF_ACCOUNT
                      "chat = :id ORDER BY rowid DESC",
                      account, id);
    return name_shown(cubby_as_text(name), account, id);
}

static cubby_value *key_of(const cubby_value *item) {
    const char *kind = !cubby_get(item, "is_group")              ? ""
                       : cubby_get_bool(item, "is_group", false) ? "group_"
                                                                 : "person_";
    return cubby_string_printf("%s:%s%s", cubby_get_string(item, "account", LOCAL_IN_KEY), kind,
                               cubby_get_string(item, "id", ""));
}

/* Adds {account, id, ...} to `items`, by its key, unless that is there. */
static void item_add_take(cubby_value *items, cubby_value *item, cubby_value *name) {
    const char *account = cubby_get_string(item, "account", NULL);
    const char *id = cubby_get_string(item, "id", "");
    CUBBY_AUTO_VALUE cubby_value *key = key_of(item);
    cubby_object_set_take(item, "shown", name_shown(cubby_as_text(name), account, id));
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
        CUBBY_AUTO_VALUE cubby_value *chat = launcher_chat(cubby_get_string(trace, "launcher", ""));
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
        cubby_value *chat = launcher_chat(cubby_get_string(cubby_at(traces, i), "launcher", ""));
        if (chat) {
            chat_add_take(database, items, chat, cubby_at(traces, i));
        }
    }
    return items_give(items, chats, error);
}

int names_find_person(database *database, const char *typed, cubby_value **found,
                      cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *people = NULL;
    CUBBY_TRY(names_list_people(database, &people, error));
    return name_choose(people, "person", typed, found, error);
}

int names_find_chat(database *database, const char *typed, cubby_value **found,
                    cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *chats = NULL;
    CUBBY_TRY(names_list_chats(database, &chats, error));
    return name_choose(chats, "chat", typed, found, error);
}

/* {key: item} */
static cubby_value *by_key(const cubby_value *items) {
    cubby_value *found = cubby_object();
    for (size_t i = 0; i < cubby_count(items); i++) {
        cubby_object_set_text_take(found, cubby_get_text(cubby_at(items, i), "key"),
                                   cubby_value_ref(cubby_at(items, i)));
    }
    return found;
}

/* Whether a reuse key has the id as a part of its own, after the chat's id. */
static bool key_has_member(const char *key, const cubby_value *chat, const char *id) {
    const char *chat_id = cubby_get_string(chat, "id", ""), *rest = strstr(key, chat_id);
    const char *at = strstr(rest ? rest + strlen(chat_id) : key, id);
    return at && at > key && strchr(":_", at[-1]) && strchr("_#", at[strlen(id)]);
}

/* `use` is a box's {reuse_key, launcher, sender, chats, senders}. */
static cubby_value *box_user_of(database *database, const cubby_value *use,
                                const cubby_value *chats) {
    CUBBY_AUTO_VALUE cubby_value *place = launcher_chat(cubby_get_string(use, "launcher", ""));
    CUBBY_AUTO_VALUE cubby_value *key = key_of(place);
    const cubby_value *chat = cubby_get_text_key(chats, cubby_as_text(key));
    const char *account = cubby_get_string(chat, "account", NULL);
    const char *sender = cubby_get_string(use, "sender", "");
    bool is_one_chats = cubby_get_int(use, "chats", 0) == 1;
    bool is_one_members =
        cubby_get_int(use, "senders", 0) == 1 &&
        (!is_one_chats || (cubby_get_bool(chat, "is_group", false) &&
                           key_has_member(cubby_get_string(use, "reuse_key", ""), chat, sender)));
    if (!chat || !is_one_members) {
        return chat && is_one_chats ? cubby_value_ref(chat) : NULL;
    }
    CUBBY_AUTO_VALUE cubby_value *name = person_name(database, account, sender);
    if (is_one_chats) {
        return name_of_member(chat, name, sender);
    }
    return CUBBY_OBJECT_OF({"account", cubby_string(account)}, {"id", cubby_string(sender)},
                           {"shown", name_shown(cubby_as_text(name), account, sender)},
                           {"name", cubby_value_ref(name)});
}

/* A chat's usual box has the chat's key for a name, and is known before any turn has ended. */
int names_of_boxes(database *database, cubby_value **users, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *list = NULL, *uses = NULL;
    CUBBY_TRY(names_list_chats(database, &list, error));
    CUBBY_TRY(database_run_take(
        database,
        "SELECT reuse_key, min(launcher) AS launcher, min(sender) AS sender,"
        " max(1, count(DISTINCT iif(launcher GLOB '*:thread_*', NULL, launcher))) AS chats,"
        " count(DISTINCT sender) AS senders FROM turns WHERE reuse_key NOT NULL GROUP BY 1",
        NULL, &uses, error));
    CUBBY_AUTO_VALUE cubby_value *chats = by_key(list);
    *users = cubby_object();
    for (size_t i = 0; i < cubby_count(list); i++) {
        const cubby_value *chat = cubby_at(list, i);
        const char *key = cubby_get_string(chat, "key", "");
        bool is_local = !cubby_get_string(chat, "account", NULL);
        cubby_object_set_take(*users, key + (is_local ? strlen(LOCAL_IN_KEY ":") : 0),
                              cubby_value_ref(chat));
    }
    for (size_t i = 0; i < cubby_count(uses); i++) {
        cubby_object_set_text_take(*users, cubby_get_text(cubby_at(uses, i), "reuse_key"),
                                   box_user_of(database, cubby_at(uses, i), chats));
    }
    return 0;
}
