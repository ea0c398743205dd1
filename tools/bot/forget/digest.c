/* The table `forgotten_messages`, and the digests. */
#include "tools/bot/forget/digest.h"

#include <stdio.h>

#define KEPT_MS ((int64_t)7 * 86400 * 1000)
#define HOUR_MS ((int64_t)3600 * 1000)

static forgotten_id digest_of(const char *account, const char *id, const char *message) {
    CUBBY_AUTO_VALUE cubby_value *digest = id_digest(account, id, message);
    forgotten_id made;
    snprintf(made.text, sizeof made.text, FORGOTTEN_PREFIX "%s", cubby_as_text(digest).data);
    return made;
}

forgotten_id forgotten_id_of(const char *account, const char *id) {
    return digest_of(account, id, NULL);
}

int forgotten_message_add(database *database, const char *account, const char *chat, const char *id,
                          cubby_error *error) {
    forgotten_id digest = digest_of(account, chat, id);
    return database_run_take(database, "REPLACE INTO forgotten_messages VALUES (?, ?)",
                             CUBBY_ARRAY_OF(cubby_string(digest.text), cubby_int(cubby_epoch_ms())),
                             NULL, error);
}

int forgotten_count_add(database *database, const char *account, const char *id,
                        cubby_error *error) {
    return database_run_take(database,
                             "REPLACE INTO forgotten_messages VALUES (?1 || ':' || ?2, ?2)",
                             CUBBY_ARRAY_OF(cubby_string(forgotten_id_of(account, id).text),
                                            cubby_int(cubby_epoch_ms())),
                             NULL, error);
}

int64_t forgotten_count(database *database, const char *account, const char *id) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    database_run_take(
        database,
        "SELECT 1 FROM forgotten_messages WHERE digest BETWEEN ?1 || ':' AND ?1 || ';'"
        " AND abs(?2 - at_ms) < ?3",
        CUBBY_ARRAY_OF(cubby_string(forgotten_id_of(account, id).text), cubby_int(cubby_epoch_ms()),
                       cubby_int(HOUR_MS)),
        &rows, NULL);
    return (int64_t)cubby_count(rows);
}

int forgotten_messages_prune(database *database, cubby_error *error) {
    return database_run_take(database, "DELETE FROM forgotten_messages WHERE at_ms < ?",
                             CUBBY_ARRAY_OF(cubby_int(cubby_epoch_ms() - KEPT_MS)), NULL, error);
}

bool forgotten_message_is(database *database, const host_message *message) {
    if (!message->id) {
        return false;
    }
    forgotten_id digest = digest_of(message->chat.account, message->chat.id, message->id);
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    database_run_take(
        database, "SELECT 1 FROM forgotten_messages WHERE digest = ? AND at_ms >= ?",
        CUBBY_ARRAY_OF(cubby_string(digest.text), cubby_int(cubby_epoch_ms() - KEPT_MS)), &rows,
        NULL);
    return cubby_count(rows) > 0;
}
