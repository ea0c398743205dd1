/* The long poll, which makes no other request: a room that needs one goes to the backlog. The place
 * is {user, first_start_ms, since}, and moves only when all before it is stored. */
#include "tools/bot/platforms/matrix/account.h"

#include <cubby/encoding.h>
#include <cubby/log.h>

enum {
    SILENCE_MS = 45000, /* The poll's 25 s, and then some. */
    SNAPSHOT_MS = 120000,
    JOIN_MS = 60000,
    MAX_SYNC_BYTES = 4 << 20,
    MAX_SNAPSHOT_BYTES = 16 << 20,
    SYNC_EVENT_DEPTH = 7,
};

#define NONE "{\"not_types\":[\"*\"]}"
#define FILTER_START                                                                    \
    "{\"presence\":" NONE ",\"account_data\":" NONE ",\"room\":{\"account_data\":" NONE \
    ",\"ephemeral\":" NONE ",\"state\":{\"not_types\":[\"*\"],\"lazy_load_members\":true},"

static int get_sync(const matrix_reader *reader, web_request request, cubby_value **sync,
                    cubby_wait wait, cubby_error *error) {
    request.event_depth = SYNC_EVENT_DEPTH;
    request.retry_after_ms = &reader->listener->retry_after_ms;
    CUBBY_TRY(web_call_take(&reader->matrix->api, request, sync, wait, error));
    return *cubby_get_string(*sync, "next_batch", "")
               ? 0
               : cubby_fail(error, CUBBY_REMOTE, MATRIX_PEER "'s sync has no next_batch");
}

/* The present, with no messages. Synapse answers a filter that it has just seen from its cache. */
static int get_snapshot(const matrix_reader *reader, cubby_value **sync, cubby_wait wait,
                        cubby_error *error) {
    char unique[17];
    cubby_random_hex(unique, sizeof unique);
    CUBBY_AUTO_VALUE cubby_value *filter = cubby_string_printf(
        FILTER_START "\"timeline\":{\"limit\":1,\"not_types\":[\"*\",\"%s\"]}}}", unique);
    web_request request = {"GET",
                           MATRIX_V3 "/sync?timeout=0&filter=%",
                           {cubby_as_text(filter).data},
                           .max_bytes = MAX_SNAPSHOT_BYTES,
                           .silence_ms = SNAPSHOT_MS};
    return get_sync(reader, request, sync, wait, error);
}

/* The bot's own events are left out, so that its replies do not wake it. */
static int get_news(const matrix_reader *reader, const char *since, cubby_value **sync,
                    cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *id = cubby_string(reader->bot_id),
                                 *quoted = cubby_json_string(id);
    CUBBY_AUTO_VALUE cubby_value *filter = cubby_string_printf(
        FILTER_START "\"timeline\":{\"limit\":20," MATRIX_EVENT_TYPES ",\"not_senders\":[%s]}}}",
        cubby_as_text(quoted).data);
    web_request request = {"GET",
                           MATRIX_V3 "/sync?timeout=25000&since=%&filter=%",
                           {since, cubby_as_text(filter).data},
                           .max_bytes = MAX_SYNC_BYTES,
                           .silence_ms = SILENCE_MS};
    return get_sync(reader, request, sync, wait, error);
}

static int answer_invitation(const matrix_reader *reader, backlog_try *attempt, const char *verb,
                             cubby_error *error) {
    web_request request = {"POST", MATRIX_ROOM "/%", {attempt->key, verb}, cubby_object()};
    request.retry_after_ms = &attempt->retry_after_ms;
    return web_call_take(&reader->matrix->api, request, NULL,
                         cubby_wait_within(attempt->wait, JOIN_MS), error);
}

/* A job is a room's stretch to be read, or the `verb` that answers its invitation. */
static int run_job(void *user, backlog_try *attempt, cubby_error *error) {
    const char *verb = cubby_get_string(attempt->job, "verb", NULL);
    return verb ? answer_invitation(user, attempt, verb, error)
                : matrix_read_history(user, attempt, error);
}

/* An invitation that cannot be accepted is declined, so that its sender can invite again. */
static int give_up(void *user, backlog_try *attempt, const cubby_error *cause, cubby_error *error) {
    const matrix_reader *reader = user;
    if (!cubby_get(attempt->job, "verb")) {
        return matrix_tell_missed(reader, attempt->key, cause->message, error);
    }
    cubby_log(CUBBY_LOG_WARNING, "%s gives up the invitation to %s: %s", reader->listener->account,
              attempt->key, cause->message);
    answer_invitation(reader, attempt, "leave", error);
    return 0;
}

/* The inviter's server chooses the earlier events, and ours adds the real invitation last. */
static bool may_join(const matrix_reader *reader, const char *room, const cubby_value *events) {
    for (size_t i = cubby_count(events); i-- > 0;) {
        const cubby_value *event = cubby_at(events, i);
        if (event_has(event, "type", "m.room.member") &&
            event_has(event, "state_key", reader->bot_id)) {
            const char *inviter = cubby_get_string(event, "sender", NULL);
            chat_name chat = {reader->listener->account, room, NULL,
                              !cubby_as_bool(cubby_get_path(event, "content.is_direct"), false)};
            return inviter && host_may_join(reader->listener->host, &chat, inviter);
        }
    }
    return false;
}

/* Without a `since`, no message is read. A snapshot has no timelines to go by. */
static int take_sync(const matrix_reader *reader, backlog *behind, const cubby_value *sync,
                     const char *since, bool is_snapshot, cubby_error *error) {
    const char *until = cubby_get_string(sync, "next_batch", "");
    const cubby_value *rooms = since ? cubby_get_path(sync, "rooms.join") : NULL;
    for (size_t i = 0; i < cubby_count(rooms); i++) {
        const char *room = cubby_key_at(rooms, i).data;
        const cubby_value *timeline = cubby_get(cubby_at(rooms, i), "timeline");
        int is_read = is_snapshot || backlog_has(behind, room)
                          ? 0
                          : matrix_read_timeline(reader, room, timeline, error);
        CUBBY_TRY(is_read);
        if (!is_read) {
            matrix_members_expect(reader->matrix, room, until);
            backlog_add_take(
                behind, room,
                CUBBY_OBJECT_OF({"from", cubby_string(since)}, {"to", cubby_string(until)}));
        }
    }
    rooms = cubby_get_path(sync, "rooms.invite");
    for (size_t i = 0; i < cubby_count(rooms); i++) {
        const char *room = cubby_key_at(rooms, i).data;
        bool joins =
            may_join(reader, room, cubby_get_path(cubby_at(rooms, i), "invite_state.events"));
        if (joins || !backlog_is_crowded(behind)) {
            backlog_add_take(behind, room,
                             CUBBY_OBJECT_OF({"verb", cubby_string(joins ? "join" : "leave")}));
        }
    }
    return 0;
}

/* A sync that is too large would be so every time. Then each room is read by itself. */
static int poll_once(const matrix_reader *reader, backlog *behind, const char *since,
                     cubby_value **sync, cubby_wait wait, cubby_error *error) {
    int64_t began_ms = cubby_now_ms();
    int code = since ? get_news(reader, since, sync, wait, error) : 0;
    if (code == CUBBY_INVALID || code == CUBBY_TOO_LARGE) {
        cubby_log(CUBBY_LOG_WARNING, "%s %s: %s", reader->listener->account,
                  code == CUBBY_INVALID ? "goes on from the present" : "reads its rooms one by one",
                  error->message);
        since = code == CUBBY_INVALID ? NULL : since;
    }
    bool is_snapshot = !since || code == CUBBY_TOO_LARGE;
    CUBBY_TRY(is_snapshot ? get_snapshot(reader, sync, wait, error) : code);
    CUBBY_TRY(take_sync(reader, behind, *sync, since, is_snapshot, error));
    /* A server that does not hold the poll, or refuses each, must not make it spin. */
    bool is_still = code < 0 || (since && event_has(*sync, "next_batch", since));
    int64_t rest_ms = is_still ? began_ms + 1000 - cubby_now_ms() : 0;
    return rest_ms > 0 ? cubby_wait_sleep(wait, rest_ms, MATRIX_PEER, error) : 0;
}

int matrix_listen(void *user, platform_listener *listener, cubby_wait wait, cubby_error *error) {
    matrix_reader reader = {user, listener};
    CUBBY_TRY(matrix_identify(user, &reader.bot_id, wait, error));
    int code = matrix_read_upload_limit(user, wait, error);
    CUBBY_TRY(code == CUBBY_REMOTE || code == CUBBY_NOT_FOUND ? 0 : code);
    AUTO_BACKLOG backlog *behind = NULL;
    CUBBY_AUTO_VALUE cubby_value *place = NULL;
    CUBBY_TRY(backlog_open(listener, (backlog_worker){run_job, give_up, &reader}, wait, &behind,
                           &place, error));
    if (!event_has(place, "user", reader.bot_id)) {
        backlog_forget(behind);
        cubby_value_clear(&place);
    }
    reader.first_start_ms = cubby_get_int(place, "first_start_ms", cubby_epoch_ms());
    do {
        const char *since = cubby_get_string(place, "since", NULL);
        code = since ? backlog_store_take(behind, cubby_value_ref(place), error) : 0;
        if (since && code == 0) {
            host_set_listening(listener);
        }
        CUBBY_AUTO_VALUE cubby_value *sync = NULL;
        code = code ?: poll_once(&reader, behind, since, &sync, wait, error);
        cubby_value_free(place);
        place = CUBBY_OBJECT_OF({"user", cubby_string(reader.bot_id)},
                                {"first_start_ms", cubby_int(reader.first_start_ms)},
                                {"since", cubby_value_ref(cubby_get(sync, "next_batch"))});
    } while (code == 0);
    matrix_members_forget(user); /* Until it listens again, they would change unseen. */
    return code;
}
