/* Settings decide who shares a box, and may have changed. So a box goes only if nobody else has
 * ever used it, and its name says that it was made for the target. That spares a group's box which
 * only one member has used so far, and the one box for everybody. */
#include "tools/bot/forget/plan.h"
#include "tools/host/internal.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define USES                                                                         \
    "SELECT reuse_key, launcher, sender, max(instr(reuse_key, run_id)) AS is_of_run" \
    " FROM turns WHERE reuse_key NOT NULL GROUP BY 1, 2, 3"

/* In the name of a box that a scope has set apart. */
#define SCOPE_OF_PERSON "#person-"
#define SCOPE_OF_CHAT "#chat-"

enum {
    USED = 1,
    USED_BY_OTHERS = 2,
    NAMED = 4
};

/* A key without its account. NULL if it lacks that, as the box for everybody does. */
static const char *after_account(const forget_plan *plan, const char *key) {
    const char *account = plan->target.account;
    size_t size = account ? strlen(account) : 0;
    return !account                                               ? key
           : strncmp(key, account, size) == 0 && key[size] == ':' ? key + size + 1
                                                                  : NULL;
}

/* Takes `id` off the front of a key, where any of its bytes may be written as %XX. */
static const char *after_id(const char *key, const char *id) {
    for (; *id; id++) {
        char escaped[4];
        snprintf(escaped, sizeof escaped, "%%%02X", (unsigned char)*id);
        size_t size = strncmp(key, escaped, 3) == 0 ? 3 : *key == *id;
        if (size == 0) {
            return NULL;
        }
        key += size;
    }
    return key;
}

/* Where `id` is in a key, as a word of its own; or NULL. */
static const char *find_id(const char *key, const char *id) {
    for (const char *at = key; at && *at; at++) {
        const char *end = at > key && isalnum((unsigned char)at[-1]) ? NULL : after_id(at, id);
        if (end && !isalnum((unsigned char)*end)) {
            return at;
        }
    }
    return NULL;
}

/* A group's id may hold a member's, as -100 does 100. */
static bool names_sender(const char *key, const char *chat, const char *sender) {
    const char *found = find_id(key, sender), *in_chat = find_id(key, chat);
    return in_chat && found >= in_chat ? find_id(after_id(in_chat, chat), sender) : found;
}

static int64_t marks_of(const forget_plan *plan, const cubby_value *use, const cubby_value *chat) {
    const char *name = cubby_get_string(use, "reuse_key", ""), *key = after_account(plan, name);
    const char *sender = cubby_get_string(use, "sender", ""),
               *id = cubby_get_string(chat, "id", "");
    bool is_whole = cubby_get_text_key(plan->launchers, cubby_get_text(use, "launcher"));
    if (!is_whole && !(plan->target.sender && strcmp(sender, plan->target.sender) == 0)) {
        return USED_BY_OTHERS;
    }
    bool owns_chat = is_whole || !cubby_get_bool(chat, "is_group", false);
    bool is_named = cubby_get_int(use, "is_of_run", 0) || strstr(name, SCOPE_OF_PERSON) ||
                    names_sender(key, id, sender) ||
                    (owns_chat && (strstr(name, SCOPE_OF_CHAT) || find_id(key, id)));
    return USED | (is_named ? NAMED : 0);
}

/* {key: marks} */
static int read_uses(const forget_plan *plan, cubby_value *marks, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *uses = NULL, *account = cubby_string(plan->target.account);
    CUBBY_TRY(database_run_take(plan->database, USES, NULL, &uses, error));
    for (size_t i = 0; i < cubby_count(uses); i++) {
        const cubby_value *use = cubby_at(uses, i);
        const char *key = cubby_get_string(use, "reuse_key", "");
        CUBBY_AUTO_VALUE cubby_value *chat = launcher_chat(cubby_get_string(use, "launcher", ""));
        if (cubby_value_equals(cubby_get(chat, "account"), account)) {
            cubby_object_set_take(
                marks, key, cubby_int(cubby_get_int(marks, key, 0) | marks_of(plan, use, chat)));
        }
    }
    /* A chat's usual box may be older than that table, or given to it by the operator. */
    for (size_t i = 0; i < cubby_count(plan->launchers); i++) {
        const char *key = cubby_key_at(plan->launchers, i).data;
        cubby_object_set_take(marks, key, cubby_int(cubby_get_int(marks, key, 0) | NAMED));
    }
    return cubby_value_failed(marks) ? cubby_fail_memory(error) : 0;
}

static cubby_value *of_tenant(const forget_plan *plan) {
    return CUBBY_OBJECT_OF({"door", cubby_string(BOX_DOOR)},
                           {"tenant", cubby_string(plan->target.account ?: "")});
}

int forget_boxes_find(forget_plan *plan, client *boxes, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *marks = cubby_object(), *request = of_tenant(plan),
                                 *listed = NULL;
    CUBBY_TRY(read_uses(plan, marks, error));
    for (size_t i = 0; i < cubby_count(marks); i++) {
        if ((cubby_as_int(cubby_at(marks, i), 0) & (NAMED | USED_BY_OTHERS)) == NAMED) {
            cubby_object_set_text_take(plan->box_names, cubby_key_at(marks, i), cubby_bool(true));
        }
    }
    CUBBY_TRY(client_call(boxes, "list", request, wait, &listed, error));
    const cubby_value *all = cubby_get(listed, "boxes");
    for (size_t i = 0; i < cubby_count(all); i++) {
        const char *name = cubby_get_string(cubby_at(all, i), "name", "");
        if (cubby_get(plan->box_names, name)) {
            cubby_array_push_take(plan->boxes, cubby_value_ref(cubby_at(all, i)));
        } else {
            plan->kept_boxes += (cubby_get_int(marks, name, 0) & USED) != 0;
        }
    }
    return 0;
}

static int delete_box(client *boxes, const cubby_value *box, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *request =
        CUBBY_OBJECT_OF({"box", cubby_value_ref(cubby_get(box, "id"))});
    int code = client_call(boxes, "delete", request, wait, NULL, error);
    return code == CUBBY_NOT_FOUND ? 0 : code;
}

int forget_boxes_delete(const forget_plan *plan, client *boxes, cubby_wait wait,
                        cubby_error *error) {
    for (size_t i = 0; i < cubby_count(plan->boxes); i++) {
        CUBBY_TRY(delete_box(boxes, cubby_at(plan->boxes, i), wait, error));
    }
    CUBBY_AUTO_VALUE cubby_value *request = of_tenant(plan), *names = cubby_array();
    for (size_t i = 0; i < cubby_count(plan->box_names); i++) {
        cubby_array_push_take(names, cubby_string_text(cubby_key_at(plan->box_names, i)));
    }
    cubby_object_set_take(request, "names", CUBBY_MOVE(names));
    return client_call(boxes, "erase", request, wait, NULL, error);
}

int forget_box(client *boxes, const cubby_value *box, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *request = cubby_value_copy(box);
    cubby_object_set_take(request, "names",
                          CUBBY_ARRAY_OF(cubby_value_ref(cubby_get(box, "name"))));
    CUBBY_TRY(cubby_get(box, "id") ? delete_box(boxes, box, wait, error) : 0);
    return client_call(boxes, "erase", request, wait, NULL, error);
}
