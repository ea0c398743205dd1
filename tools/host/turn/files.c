/* A run's exported files. A platform is sent each as soon as it is accepted. A local one is
 * delivered when the run sends it, or else after the run. */
#include "tools/host/internal.h"
#include "tools/host/store/delivery.h"
#include "tools/host/store/outbox.h"

/* Synced: from here on each file is promised to arrive, and the run is told so. */
static int store_files(chat *chat, const cubby_value *replies, cubby_error *error) {
    host *host = chat->host;
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(host->database, DATABASE_SYNCED, &transaction, error));
    CUBBY_TRY(outbox_add(host->database, chat->address, replies, error));
    CUBBY_TRY(spool_check_bound(&host->spool, chat->address, error));
    return database_commit(&transaction, error);
}

int turn_accept_files(host_turn *turn, const cubby_value *files, cubby_error *error) {
    bool local = chat_is_local(turn->chat);
    CUBBY_AUTO_VALUE cubby_value *replies = cubby_array();
    for (size_t i = 0; i < cubby_count(files); i++) {
        cubby_value *reply = reply_new(REPLY_FILE, turn->id, turn->message);
        cubby_object_merge(reply, cubby_at(files, i));
        cubby_object_set_take(reply, "folder",
                              cubby_string(local ? turn->host->spool.out_dir : NULL));
        cubby_array_push_take(replies, reply);
    }
    if (cubby_value_failed(files)) {
        return cubby_fail_memory(error);
    }
    CUBBY_TRY(cubby_count(files) ? store_files(turn->chat, replies, error) : 0);
    if (!local) {
        sender_send(turn->chat, NULL);
    }
    return 0;
}

int turn_check_file_ids(host_turn *turn, const cubby_value *file_ids, cubby_error *error) {
    if (!cubby_value_is(file_ids, CUBBY_ARRAY) || cubby_count(file_ids) > TURN_MAX_FILES) {
        return cubby_fail(error, CUBBY_INVALID,
                          "file_ids must contain at most %d exported file IDs", TURN_MAX_FILES);
    }
    CUBBY_AUTO_VALUE cubby_value *seen = cubby_object();
    for (size_t i = 0; i < cubby_count(file_ids); i++) {
        cubby_text id = cubby_as_text(cubby_at(file_ids, i));
        if (cubby_get_text_key(seen, id)) {
            return cubby_fail(error, CUBBY_INVALID, "Duplicate exported file ID");
        }
        if (!cubby_get_text_key(turn->exported, id) || cubby_get_text_key(turn->sent, id)) {
            return cubby_fail(
                error, CUBBY_INVALID,
                "Output file does not belong to this run or has already been submitted");
        }
        cubby_object_set_text_take(seen, id, cubby_bool(true));
    }
    return 0;
}

static void report_delivery(void *user, const cubby_value *record) {
    host_turn *turn = user;
    pthread_mutex_lock(&turn->host->lock);
    cubby_array_push_take(turn->deliveries, cubby_value_ref(record));
    pthread_mutex_unlock(&turn->host->lock);
    host_observe_take(turn->host, turn, "delivery", cubby_value_ref(record));
}

int turn_send_files(host_turn *turn, const cubby_value *file_ids, cubby_error *error) {
    int failure = 0;
    for (size_t i = 0; i < cubby_count(file_ids); i++) {
        cubby_text id = cubby_as_text(cubby_at(file_ids, i));
        int code = chat_is_local(turn->chat)
                       ? delivery_make(&turn->host->spool, cubby_get_text_key(turn->exported, id),
                                       (delivery_reporter){report_delivery, turn}, error)
                       : 0;
        if (code < 0) {
            failure = code;
        } else {
            cubby_object_set_text_take(turn->sent, id, cubby_bool(true));
        }
    }
    return failure;
}

static void report_recovered(void *user, const cubby_value *record) {
    host_observe_take(user, NULL, "delivery", cubby_value_ref(record));
}

int chat_deliver_waiting(chat *chat, host_turn *turn, bool collect, cubby_error *error) {
    delivery_request request = {chat->launcher, turn ? turn->id : NULL, collect};
    return delivery_make_waiting(&chat->host->spool, &request,
                                 (delivery_reporter){report_recovered, chat->host}, error);
}
