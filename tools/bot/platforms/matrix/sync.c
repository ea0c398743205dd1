/* The long poll. The cursor is {user, first_start_ms, since}, and moves only when every message
 * before it is stored. */
#include "tools/bot/platforms/matrix/rooms.h"
#include "tools/bot/platforms/matrix/timeline.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    POLL_MS = 25000,
    GRACE_MS = 20000, /* After that, a connection that is still silent is given up. */
    SNAPSHOT_MS = 120000,
    MAX_SYNC_BYTES = 4 << 20,
    MAX_SNAPSHOT_BYTES = 16 << 20,
    SYNC_EVENT_DEPTH = 7,
    MAX_STUCK_SYNCS = 7, /* About a minute, with the host's delays between them. */
    FIRST_JOIN_DELAY_MS = 5000,
    LAST_JOIN_DELAY_MS = 600000,
};

#define NONE "{\"not_types\":[\"*\"]}"
#define FILTER_START                                                                    \
    "{\"presence\":" NONE ",\"account_data\":" NONE ",\"room\":{\"account_data\":" NONE \
    ",\"ephemeral\":" NONE ",\"state\":{\"not_types\":[\"*\"],\"lazy_load_members\":true},"

/* The homeserver keeps open invitations, so all that is kept here is when to ask for them. */
typedef struct join_schedule {
    int64_t due_ms, delay_ms;
} join_schedule;

static int get_sync(const matrix_reader *reader, matrix_request request, cubby_value **sync,
                    cubby_error *error) {
    request.event_depth = SYNC_EVENT_DEPTH;
    request.retry_after_ms = &reader->listener->retry_after_ms;
    CUBBY_TRY(matrix_call(reader->matrix, &request, sync, reader->wait, error));
    return *cubby_get_string(*sync, "next_batch", "")
               ? 0
               : cubby_fail(error, CUBBY_REMOTE, MATRIX_PEER "'s sync has no next_batch");
}

/* The present, with no messages. Synapse answers a filter that it has just seen from its cache. */
static int get_snapshot(const matrix_reader *reader, bool with_rooms, cubby_value **sync,
                        cubby_error *error) {
    char unique[17];
    cubby_random_hex(unique, sizeof unique);
    CUBBY_AUTO_VALUE cubby_value *filter = cubby_string_printf(
        FILTER_START "%s\"timeline\":{\"limit\":1,\"not_types\":[\"*\",\"%s\"]}}}",
        with_rooms ? "" : "\"rooms\":[],", unique);
    matrix_request request = {"GET",
                              "/client/v3/sync?timeout=0&filter=%",
                              {cubby_as_text(filter).data},
                              .max_bytes = MAX_SNAPSHOT_BYTES,
                              .silence_ms = SNAPSHOT_MS};
    return get_sync(reader, request, sync, error);
}

/* The bot's own events are left out, so that its replies do not wake it. */
static int get_news(const matrix_reader *reader, int64_t poll_ms, cubby_value **sync,
                    cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *id = cubby_string(reader->bot_id);
    CUBBY_AUTO_VALUE cubby_value *quoted = cubby_json_string(id);
    CUBBY_AUTO_VALUE cubby_value *filter = cubby_string_printf(
        FILTER_START "\"timeline\":{\"limit\":20," MATRIX_EVENT_TYPES ",\"not_senders\":[%s]}}}",
        cubby_as_text(quoted).data);
    char timeout[24];
    snprintf(timeout, sizeof timeout, "%lld", (long long)poll_ms);
    matrix_request request = {"GET",
                              "/client/v3/sync?timeout=%&since=%&filter=%",
                              {timeout, reader->since, cubby_as_text(filter).data},
                              .max_bytes = MAX_SYNC_BYTES,
                              .silence_ms = POLL_MS + GRACE_MS};
    return get_sync(reader, request, sync, error);
}

static void answer_invitations(const matrix_reader *reader, const cubby_value *sync,
                               join_schedule *joins) {
    if (!sync || !matrix_answer_invitations(reader->matrix, reader->listener, reader->bot_id, sync,
                                            reader->wait)) {
        joins->due_ms = MIN(joins->due_ms, cubby_now_ms() + joins->delay_ms);
    }
}

/* While some are being accepted, as under a rate limit, the next try comes soon. */
static void answer_open_invitations(const matrix_reader *reader, join_schedule *joins,
                                    size_t *open_count) {
    CUBBY_AUTO_VALUE cubby_value *sync = NULL;
    cubby_error error;
    if (get_snapshot(reader, true, &sync, &error) < 0) {
        cubby_log(CUBBY_LOG_INFO, "%s cannot read its invitations, and will try again: %s",
                  reader->listener->account, error.message);
    }
    size_t count = cubby_count(cubby_get_path(sync, "rooms.invite"));
    bool is_stuck = !sync || (count > 0 && count == *open_count);
    *joins = (join_schedule){CUBBY_NEVER, is_stuck ? MIN(joins->delay_ms * 2, LAST_JOIN_DELAY_MS)
                                                   : FIRST_JOIN_DELAY_MS};
    *open_count = count;
    answer_invitations(reader, sync, joins);
}

/* `rooms` is a sync's, or an array of ids. One that fails stops no other, and holds the cursor back
 * only for a few tries if the fault is the homeserver's. */
static int read_rooms(const matrix_reader *reader, const cubby_value *rooms, cubby_error *error) {
    int result = 0;
    for (size_t i = 0; i < cubby_count(rooms); i++) {
        const cubby_value *one = cubby_at(rooms, i);
        const char *room = cubby_as_string(one, cubby_key_at(rooms, i).data);
        cubby_error failure;
        int code = matrix_read_room(reader, room, cubby_get(one, "timeline"), &failure);
        bool may_pass =
            code == CUBBY_REMOTE || code == CUBBY_TIMED_OUT || code == CUBBY_UNAVAILABLE;
        if (code == CUBBY_NOT_FOUND || code == CUBBY_INVALID || code == CUBBY_TOO_LARGE ||
            (may_pass && reader->matrix->stuck_count >= MAX_STUCK_SYNCS)) {
            matrix_members_change(reader->matrix, room, NULL);
            cubby_log(CUBBY_LOG_WARNING, "%s skips the new messages of %s: %s",
                      reader->listener->account, room, failure.message);
        } else if (code < 0) {
            result = cubby_fail(error, code, "%s: %s", room, failure.message);
            CUBBY_TRY(may_pass ? 0 : code);
        }
    }
    reader->matrix->stuck_count = result < 0 ? reader->matrix->stuck_count + 1 : 0;
    return result;
}

static int store_cursor(matrix_reader *reader, const cubby_value *sync, cubby_value **cursor,
                        cubby_error *error) {
    cubby_value *moved = CUBBY_OBJECT_OF({"user", cubby_string(reader->bot_id)},
                                         {"first_start_ms", cubby_int(reader->first_start_ms)},
                                         {"since", cubby_value_ref(cubby_get(sync, "next_batch"))});
    CUBBY_AUTO_VALUE cubby_value *before = *cursor;
    *cursor = moved;
    reader->since = cubby_get_string(moved, "since", "");
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(moved);
    return cubby_value_equals(before, moved)
               ? 0
               : host_set_cursor(reader->listener->host, reader->listener->account,
                                 cubby_as_string(json, NULL), error);
}

static int start_afresh(matrix_reader *reader, cubby_value **cursor, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *sync = NULL;
    reader->first_start_ms = cubby_epoch_ms();
    CUBBY_TRY(get_snapshot(reader, false, &sync, error));
    return store_cursor(reader, sync, cursor, error);
}

/* A sync that is too large would be so every time. Then each room is read by itself. */
static int poll_once(matrix_reader *reader, cubby_value **cursor, join_schedule *joins,
                     cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *sync = NULL;
    CUBBY_AUTO_VALUE cubby_value *joined = NULL;
    int64_t began_ms = cubby_now_ms();
    int code = get_news(reader, MAX(0, MIN(POLL_MS, joins->due_ms - began_ms)), &sync, error);
    if (code == CUBBY_INVALID) {
        cubby_error cause = *error;
        CUBBY_TRY(start_afresh(reader, cursor, error));
        return cubby_fail(error, code, "it goes on from the present, because %s", cause.message);
    }
    if (code == CUBBY_TOO_LARGE) {
        cubby_log(CUBBY_LOG_INFO, "%s reads its rooms one by one: %s", reader->listener->account,
                  error->message);
        CUBBY_TRY(get_snapshot(reader, false, &sync, error));
        code = matrix_call(reader->matrix, &(matrix_request){"GET", "/client/v3/joined_rooms"},
                           &joined, reader->wait, error);
        joins->due_ms = began_ms;
    }
    CUBBY_TRY(code);
    reader->until = cubby_get_string(sync, "next_batch", "");
    bool is_still = cubby_text_equals(cubby_text_of(reader->until), reader->since);
    CUBBY_TRY(read_rooms(
        reader, joined ? cubby_get(joined, "joined_rooms") : cubby_get_path(sync, "rooms.join"),
        error));
    CUBBY_TRY(store_cursor(reader, sync, cursor, error));
    answer_invitations(reader, sync, joins);
    /* A server that does not hold the poll must not make it spin. */
    int64_t rest_ms = is_still ? began_ms + 1000 - cubby_now_ms() : 0;
    return rest_ms > 0 ? cubby_wait_sleep(reader->wait, rest_ms, MATRIX_PEER, error) : 0;
}

int matrix_listen(void *user, platform_listener *listener, cubby_wait wait, cubby_error *error) {
    matrix_reader reader = {user, listener, wait};
    CUBBY_TRY(matrix_identify(user, &reader.bot_id, wait, error));
    int code = matrix_read_upload_limit(user, wait, error);
    CUBBY_TRY(code == CUBBY_REMOTE || code == CUBBY_NOT_FOUND ? 0 : code);
    CUBBY_AUTO_VALUE cubby_value *cursor = NULL;
    cubby_json_parse(cubby_text_of(listener->cursor), &cursor, NULL);
    reader.since = cubby_get_string(cursor, "since", NULL);
    reader.first_start_ms = cubby_get_int(cursor, "first_start_ms", 0);
    if (!reader.since || !cubby_text_equals(cubby_get_text(cursor, "user"), reader.bot_id)) {
        CUBBY_TRY(start_afresh(&reader, &cursor, error));
    }
    join_schedule joins = {0, FIRST_JOIN_DELAY_MS};
    size_t open_count = 0;
    do {
        if (cubby_now_ms() >= joins.due_ms) {
            answer_open_invitations(&reader, &joins, &open_count);
        }
        host_set_listening(listener);
        code = poll_once(&reader, &cursor, &joins, error);
    } while (code == 0);
    matrix_members_forget(user); /* Until it listens again, they would change unseen. */
    return code;
}
