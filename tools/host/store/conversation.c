/* A later conversation's id begins with its number, so it is never another chat's launcher. */
#include "tools/host/store/conversation.h"

#include <string.h>

int conversation_current(database *database, const char *launcher, cubby_value **id,
                         cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(
        database,
        "SELECT coalesce((SELECT conversations || '_' || ?1 FROM chats WHERE launcher = ?1), ?1)"
        " AS id",
        CUBBY_ARRAY_OF(cubby_string(launcher)), &rows, error));
    *id = cubby_value_ref(cubby_get(cubby_at(rows, 0), "id"));
    return 0;
}

const char *conversation_launcher(const char *id) {
    size_t digits = strspn(id, "0123456789");
    return digits > 0 && id[digits] == '_' ? id + digits + 1 : id;
}

int conversation_start_new(database *database, const char *launcher, cubby_error *error) {
    return database_run_take(database,
                             "INSERT INTO chats VALUES (?, 2)"
                             " ON CONFLICT DO UPDATE SET conversations = conversations + 1",
                             CUBBY_ARRAY_OF(cubby_string(launcher)), NULL, error);
}
