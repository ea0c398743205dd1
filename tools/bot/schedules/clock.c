/* The thread that starts runs. A run is stored in the inbox under an id of its own, and only then
 * does its schedule move on, so a crash between the two neither loses nor repeats it. */
#include "system/thread.h"
#include "tools/bot/schedules/internal.h"
#include "tools/bot/schedules/runs.h"
#include "tools/host/internal.h"
#include "tools/host/wake.h"

#include <cubby/log.h>
#include <string.h>
#include <sys/param.h>

/* Waits do not count the time that the machine sleeps, nor see its clock being set. */
#define LONGEST_WAIT_MS 20000
#define FIRST_RETRY_MS 100
#define MEMBER_WAIT_MS 3000
#define LATE_S (5 * MINUTE_S)
#define RUN_ID "schedule %lld at "

static int64_t now_s(void) {
    return cubby_epoch_ms() / 1000;
}

/* `next` gets 0 if there is none. */
static int find_next(const cubby_value *row, int64_t after, int64_t *next, cubby_error *error) {
    const char *text = cubby_get_string(row, "rule", NULL);
    series self = {.zone = cubby_get_string(row, "zone", ""),
                   .start = cubby_get_int(row, "start", 0)};
    *next = 0;
    CUBBY_TRY(text ? rule_parse(text, &(cubby_zone){"UTC"}, &self.rule, error) : 0);
    int code = text ? runs_after(&self, after, next, 1, error) : 0;
    runs_shed_memory();
    return code;
}

/* Not synced: what a power cut undoes is done again, and the run is then found in the inbox. */
static int move_on(database *tables, const cubby_value *row, int64_t after, cubby_error *error) {
    int64_t next = 0;
    CUBBY_TRY(find_next(row, after, &next, error));
    return database_run_unsynced_take(
        tables,
        next ? "UPDATE schedules SET last_due = due, due = :next, moved_at = :now"
               " WHERE number = :number"
             : "DELETE FROM schedules WHERE number = :number",
        CUBBY_OBJECT_OF({"number", cubby_value_ref(cubby_get(row, "number"))},
                        {"next", cubby_int(next)}, {"now", cubby_int(now_s())}),
        NULL, error);
}

/* If the machine's clock was far ahead, the next run would wait until it is that late again. */
static int move_back(database *tables, const cubby_value *row, cubby_error *error) {
    int64_t now = now_s(), next = 0;
    CUBBY_TRY(find_next(row, MAX(now, cubby_get_int(row, "last_due", 0)), &next, error));
    return database_run_unsynced_take(
        tables, "UPDATE schedules SET due = min(due, ?), moved_at = ? WHERE number = ?",
        CUBBY_ARRAY_OF(cubby_int(next ?: INT64_MAX), cubby_int(now),
                       cubby_value_ref(cubby_get(row, "number"))),
        NULL, error);
}

static cubby_value *reason_of(const cubby_value *row, int64_t now) {
    cubby_buffer words = cubby_buffer_init(RULE_MAX_BYTES);
    const char *zone = cubby_get_string(row, "zone", "");
    int64_t due = cubby_get_int(row, "due", 0);
    cubby_buffer_printf(&words, "Their schedule #%lld is due. ",
                        (long long)cubby_get_int(row, "number", 0));
    if (now - due > LATE_S) {
        cubby_buffer_printf(&words, "This run is late: it was for %s (%s). Say so. ",
                            zones_words(zone, due).text, zone);
    }
    cubby_buffer_printf(
        &words, "Its task follows. Do it now; if it is a reminder, just give it. %s",
        cubby_get_string(row, "rule", NULL) ? "It repeats by itself, so do not schedule it again."
                                            : "Do not schedule it again.");
    return cubby_string_take(&words);
}

/* Whether the inbox has had this run, and whether a run of the same schedule waits or runs. One
 * that ran in an earlier process is over, whatever its state says. */
static int find_runs(const host *host, const cubby_value *row, const char *id, cubby_value **found,
                     cubby_error *error) {
    return database_run_take(
        host_database(host),
        "SELECT EXISTS (SELECT 1 FROM inbox WHERE launcher = ?1 AND message_id = 'wake ' || ?2)"
        " AS has_this, EXISTS (SELECT 1 FROM inbox WHERE launcher = ?1 AND state <> 'done'"
        " AND message_id GLOB 'wake ' || ?3 AND (state = 'waiting' OR holder = ?4)) AS is_busy",
        CUBBY_ARRAY_OF(cubby_value_ref(cubby_get(row, "launcher")), cubby_string(id),
                       cubby_string_printf(RUN_ID "*", (long long)cubby_get_int(row, "number", 0)),
                       cubby_string(host->holder)),
        found, error);
}

/* The platform is asked, since the bot may have been down when they left. */
static bool owner_has_left(host *host, const cubby_value *row) {
    chat_name name = address_chat(row);
    AUTO_CHAT chat *held = NULL;
    if (!name.group || chat_hold(host, &name, &held, NULL) < 0) {
        return false;
    }
    const host_account *login = &held->account->given;
    name = chat_platform_name(held);
    return login->platform->has_left &&
           login->platform->has_left(login->user, &name, cubby_get_string(row, "sender", ""),
                                     cubby_wait_for(MEMBER_WAIT_MS));
}

static int start_run(host *host, const cubby_value *row, cubby_error *error) {
    int64_t now = now_s(), due = cubby_get_int(row, "due", 0);
    long long number = cubby_get_int(row, "number", 0);
    CUBBY_AUTO_VALUE cubby_value *id = cubby_string_printf(RUN_ID "%lld", number, (long long)due),
                                 *reason = reason_of(row, now), *found = NULL;
    CUBBY_TRY(find_runs(host, row, cubby_as_string(id, ""), &found, error));
    if (cubby_get_int(cubby_at(found, 0), "has_this", 0)) {
        /* That was before a crash, and does not make up for those that were missed since. */
        return move_on(host_database(host), row, due, error);
    }
    if (owner_has_left(host, row)) {
        cubby_log(CUBBY_LOG_INFO, "schedule %lld is paused: its owner has left the group", number);
        return table_pause_for_owner(host_database(host), row, error);
    }
    host_wakeup wakeup = {.kind = WAKE_SCHEDULE,
                          .chat = address_chat(row),
                          .sender = cubby_get_string(row, "sender", ""),
                          .sender_name = cubby_get_string(row, "sender_name", NULL),
                          .id = cubby_as_string(id, NULL),
                          .reply_to = cubby_get_string(row, "asked_in", NULL),
                          .reason = cubby_as_text(reason),
                          .text = cubby_get_text(row, "task"),
                          .depth = cubby_get_int(row, "depth", 0)};
    int code = cubby_get_int(cubby_at(found, 0), "is_busy", 0)
                   ? cubby_fail(error, CUBBY_DENIED, "its last run has not ended")
                   : host_wake(host, &wakeup, error);
    if (code == CUBBY_DENIED) {
        cubby_log(CUBBY_LOG_INFO, "schedule %lld skips a run: %s", number, error->message);
    } else if (code < 0) {
        return code;
    }
    return move_on(host_database(host), row, now, error);
}

#define NEEDS_WORK "NOT is_paused AND (due <= :now OR moved_at > :now + 60)"

/* The row is read again, since it may have been cancelled or forgotten meanwhile. */
static int serve(schedules *self, const cubby_value *listed, cubby_error *error) {
    CUBBY_LOCK(&self->starting);
    database *tables = host_database(self->host);
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(
        tables,
        "SELECT *, due <= :now AS is_due FROM schedules WHERE number = :number AND " NEEDS_WORK,
        CUBBY_OBJECT_OF({"number", cubby_value_ref(cubby_get(listed, "number"))},
                        {"now", cubby_int(now_s())}),
        &rows, error));
    const cubby_value *row = cubby_at(rows, 0);
    return !row                              ? 0
           : cubby_get_int(row, "is_due", 0) ? start_run(self->host, row, error)
                                             : move_back(tables, row, error);
}

static bool is_stopping(schedules *self) {
    CUBBY_LOCK(&self->lock);
    return self->stopping;
}

/* Serves what is due, and gives the moment of the next run that it has not tried. A run waits until
 * its account is listening, so that it costs nothing while nobody could be sent its answer. */
static int64_t look(schedules *self, bool *must_retry, cubby_error *trouble) {
    database *tables = host_database(self->host);
    CUBBY_AUTO_VALUE cubby_value *due = NULL, *next = NULL,
                                 *now = CUBBY_OBJECT_OF({"now", cubby_int(now_s())});
    *must_retry = database_run_take(tables,
                                    "SELECT number, account FROM schedules WHERE " NEEDS_WORK
                                    " ORDER BY due, number",
                                    cubby_value_ref(now), &due, trouble) < 0 ||
                  cubby_count(due) > 0;
    for (size_t i = 0; i < cubby_count(due) && !is_stopping(self); i++) {
        const cubby_value *listed = cubby_at(due, i);
        const account *owner = account_find(self->host, cubby_get_string(listed, "account", ""));
        cubby_error error;
        if (owner && owner->listening && serve(self, listed, &error) < 0) {
            cubby_fail(trouble, error.code, "schedule %lld waits: %s",
                       (long long)cubby_get_int(listed, "number", 0), error.message);
        }
    }
    database_run_take(tables,
                      "SELECT due FROM schedules WHERE due > :now AND NOT is_paused"
                      " ORDER BY due LIMIT 1",
                      cubby_value_ref(now), &next, NULL);
    return cubby_get_int(cubby_at(next, 0), "due", INT64_MAX / 1000);
}

/* False once it is to stop. */
static bool rest(schedules *self, int64_t duration_ms) {
    cubby_wait wait = cubby_wait_for(MAX(duration_ms, 1));
    CUBBY_LOCK(&self->lock);
    while (!self->stopping && !self->has_news &&
           cubby_wait_cond(wait, &self->changed, &self->lock, "the next run", NULL) == 0) {
    }
    self->has_news = false;
    return !self->stopping;
}

static void *keep_time(void *user) {
    schedules *self = user;
    cubby_error logged = {0};
    for (int64_t wait_ms = 0, retry_ms = 0; rest(self, wait_ms);) {
        cubby_error trouble = {0};
        bool must_retry = false;
        int64_t next = look(self, &must_retry, &trouble);
        if (trouble.code && strcmp(trouble.message, logged.message) != 0) {
            cubby_log(CUBBY_LOG_WARNING, "%s", trouble.message);
        }
        logged = trouble;
        retry_ms = must_retry ? MIN(MAX(2 * retry_ms, FIRST_RETRY_MS), LONGEST_WAIT_MS) : 0;
        wait_ms = MIN(next * 1000 - cubby_epoch_ms(), retry_ms ?: LONGEST_WAIT_MS);
    }
    return NULL;
}

int schedules_clock_rouse(schedules *self, cubby_error *error) {
    CUBBY_LOCK(&self->lock);
    self->has_news = true;
    pthread_cond_signal(&self->changed);
    if (self->has_thread || self->stopping) {
        return 0;
    }
    self->has_thread = thread_start(&self->thread, "schedules", keep_time, self);
    return self->has_thread ? 0 : cubby_fail_errno(error, "cannot start the schedules' clock");
}

void schedules_clock_stop(schedules *self) {
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_signal(&self->changed);
    bool has_thread = self->has_thread;
    self->has_thread = false;
    pthread_mutex_unlock(&self->lock);
    if (has_thread) {
        pthread_join(self->thread, NULL);
    }
}
