/* Chats that a platform has given a new id. The host keeps the first id, so nothing that is stored
 * or running changes: only what comes from the platform, or goes to it, is renamed. */
#include "tools/host/internal.h"

#include <cubby/log.h>
#include <stdatomic.h>
#include <string.h>

struct move {
    struct move *earlier;
    cubby_value *row; /* The ids point into it. */
    const char *first_id, *later_id;
};

static int remember(account *owner, const cubby_value *row, cubby_error *error) {
    struct move *added = malloc(sizeof *added);
    if (!added) {
        return cubby_fail_memory(error);
    }
    *added =
        (struct move){owner->moves, cubby_value_ref(row), cubby_get_string(row, "first_id", ""),
                      cubby_get_string(row, "later_id", "")};
    while (!atomic_compare_exchange_weak(&owner->moves, &added->earlier, added)) {
    }
    return 0;
}

int moves_open(host *host, cubby_error *error) {
    for (size_t i = 1; i < host->chats.account_count; i++) {
        account *owner = &host->chats.accounts[i];
        CUBBY_AUTO_VALUE cubby_value *rows = NULL;
        CUBBY_TRY(database_run_take(host->database,
                                    "SELECT * FROM moves WHERE account = ? ORDER BY rowid",
                                    CUBBY_ARRAY_OF(cubby_string(owner->given.name)), &rows, error));
        for (size_t at = 0; at < cubby_count(rows); at++) {
            CUBBY_TRY(remember(owner, cubby_at(rows, at), error));
        }
    }
    return 0;
}

void moves_close(account *owner) {
    for (struct move *move = owner->moves, *earlier; move; move = earlier) {
        earlier = move->earlier;
        cubby_value_free(move->row);
        free(move);
    }
}

const char *moves_first_id(const account *owner, const char *id) {
    for (const struct move *move = owner->moves; move; move = move->earlier) {
        if (strcmp(move->later_id, id) == 0) {
            return move->first_id;
        }
    }
    return id;
}

const char *moves_later_id(const account *owner, const char *first_id) {
    for (const struct move *move = owner->moves; move; move = move->earlier) {
        if (strcmp(move->first_id, first_id) == 0) {
            return move->later_id;
        }
    }
    return NULL;
}

chat_name chat_platform_name(const chat *self) {
    chat_name name = self->name;
    name.id = moves_later_id(self->account, name.id) ?: name.id;
    return name;
}

/* Anybody can make groups and move them. Only one that was let in, or has talked, has anything to
 * keep. */
static int has_something_to_keep(const chat *self, bool *has, cubby_error *error) {
    const host_options *options = &self->host->options;
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(
        self->host->database,
        "SELECT 1 FROM turns WHERE launcher = :launcher"
        " UNION ALL SELECT 1 FROM outbox WHERE launcher = :launcher"
        " UNION ALL SELECT 1 FROM inbox WHERE launcher = :launcher AND message_id NOT NULL LIMIT 1",
        cubby_value_ref(self->address), &rows, error));
    *has = cubby_count(rows) > 0 || !options->policy.may_talk ||
           options->policy.may_talk(options->user, &self->name, "");
    return 0;
}

int host_chat_moved(host *host, const chat_name *name, const char *later_id, cubby_error *error) {
    AUTO_CHAT chat *self = NULL;
    bool is_kept = false;
    CUBBY_TRY(id_check("chat", later_id, error));
    CUBBY_TRY(chat_hold(host, name, &self, error));
    CUBBY_TRY(has_something_to_keep(self, &is_kept, error));
    if (!is_kept || strcmp(later_id, self->name.id) == 0) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(host->database,
                                "INSERT OR IGNORE INTO moves VALUES (?, ?, ?) RETURNING *",
                                CUBBY_ARRAY_OF(cubby_string(name->account),
                                               cubby_string(self->name.id), cubby_string(later_id)),
                                &rows, error));
    if (cubby_count(rows) == 0) {
        return 0;
    }
    CUBBY_TRY(remember(self->account, cubby_at(rows, 0), error));
    cubby_log(CUBBY_LOG_INFO, "%s now has the id %s, and stays the same chat", self->launcher,
              later_id);
    return 0;
}
