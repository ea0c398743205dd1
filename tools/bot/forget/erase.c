/* Boxes go first, because the tables say which they are. The rows then go in one transaction. So
 * wherever a crash cuts it, it can start again. */
#include "tools/bot/forget/erase.h"

#include "tools/bot/forget/digest.h"
#include "tools/host/halt.h"
#include "tools/host/internal.h"
#include "tools/host/store/claim.h"

#include <cubby/log.h>
#include <sys/param.h>

/* Another member's turn must end first, and meanwhile none starts in any of the person's groups. So
 * they are held briefly, again and again, and for longer as it gets late. */
#define LEAST_HOLD_MS 5000
#define GIVE_UP_MS ((int64_t)3600 * 1000)
#define HOLD_DIVISOR 60

#define COMMAND_WAIT_MS 35000 /* Longer than any runs. */
#define BOXES_WAIT_MS 600000
#define CHAT_WAIT_MS 2000
#define RETRY_MS 20
#define FAILURE_KEPT_MS ((int64_t)86400 * 1000)

/* All chats wait for a scrub, and many members may ask for one. */
#define REST_FACTOR 9

eraser eraser_of_host(host *host, cubby_wait wait) {
    return (eraser){host->database, host->folder_fd, host, .wait = wait, cubby_epoch_ms()};
}

void eraser_tell(host *host, const chat_name *name, const char *person, const char *reply_to,
                 const char *words) {
    AUTO_CHAT chat *told = NULL;
    if (chat_hold(host, name, &told, NULL) == 0) {
        CUBBY_AUTO_VALUE cubby_value *message =
            CUBBY_OBJECT_OF({"sender", cubby_string(person)}, {"id", cubby_string(reply_to)});
        CUBBY_AUTO_VALUE cubby_value *replies = replies_of(
            told, name->account ? REPLY_NOTICE : REPLY_ANSWER, NULL, message, cubby_text_of(words));
        sender_send(told, replies);
    }
}

/* A halt lets commands run, and each stores its reply. */
static int await_commands(const eraser *self, forget_target target, cubby_error *error) {
    cubby_wait wait = cubby_wait_within(self->wait, COMMAND_WAIT_MS);
    for (;;) {
        CUBBY_AUTO_VALUE cubby_value *rows = NULL;
        CUBBY_TRY(database_run_take(self->database,
                                    "SELECT 1 FROM inbox WHERE state <> 'done' AND account = ?"
                                    " AND json_extract(message, '$.is_command')"
                                    " AND (chat = ? OR json_extract(message, '$.sender') = ?)",
                                    CUBBY_ARRAY_OF(cubby_string(target.account),
                                                   cubby_string(target.chat),
                                                   cubby_string(target.sender)),
                                    &rows, error));
        if (cubby_count(rows) == 0 || cubby_wait_sleep(wait, RETRY_MS, "", NULL) < 0) {
            return 0;
        }
    }
}

static int64_t age_ms(const eraser *self, const cubby_value *request) {
    return cubby_epoch_ms() - MAX(self->since_ms, cubby_get_int(request, "at_ms", 0));
}

/* A local chat has no request, and no other members. */
static int64_t hold_ms(const eraser *self, const cubby_value *request) {
    return request ? MAX(LEAST_HOLD_MS, MIN(age_ms(self, request), GIVE_UP_MS) / HOLD_DIVISOR)
                   : GIVE_UP_MS;
}

/* `plan` must outlive the halt. A person's private chats are held as the shared ones are. */
static int halt(const eraser *self, forget_target target, const cubby_value *request,
                forget_plan *plan, host_halted **halted, cubby_error *error) {
    CUBBY_TRY(forget_plan_make(plan, self->database, NULL, target, self->wait, error));
    for (size_t i = 0; target.sender && i < cubby_count(plan->launchers); i++) {
        cubby_object_set_text_take(plan->shared_chats, cubby_as_text(cubby_at(plan->launchers, i)),
                                   cubby_bool(true));
    }
    halt_target work = {target.account, target.chat, target.sender, plan->shared_chats,
                        plan->message_ids};
    cubby_wait wait = cubby_wait_within(self->wait, hold_ms(self, request));
    int code = host_halt(self->host, &work, wait, halted, error);
    CUBBY_TRY(code == CUBBY_TIMED_OUT
                  ? cubby_fail(error, CUBBY_BUSY, "turns in those chats kept running")
                  : code);
    return await_commands(self, target, error);
}

/* `request` is NULL for a local chat. The message that confirmed is in no other table. */
static int erase_rows(const forget_plan *plan, const cubby_value *request, cubby_error *error) {
    const char *confirmed_by = cubby_get_string(request, "message_id", NULL);
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(plan->database, DATABASE_SYNCED, &transaction, error));
    CUBBY_TRY(forget_part_erase(plan, error));
    CUBBY_TRY(forget_tables_erase(plan, error));
    CUBBY_TRY(confirmed_by ? forgotten_message_add(plan->database, plan->target.account,
                                                   cubby_get_string(request, "chat", ""),
                                                   confirmed_by, error)
                           : 0);
    CUBBY_TRY(database_run_take(
        plan->database, "REPLACE INTO forgettings (seq, state, at_ms) VALUES (?, 'erased', ?)",
        CUBBY_ARRAY_OF(cubby_value_ref(cubby_get(request, "seq")), cubby_int(cubby_epoch_ms())),
        NULL, error));
    return database_commit(&transaction, error);
}

static int erase(const eraser *self, forget_target target, const cubby_value *request,
                 cubby_error *error) {
    client *boxes = self->boxes;
    CUBBY_TRY(self->host ? host_boxes(self->host, self->wait, &boxes, error) : 0);
    AUTO_FORGET_PLAN forget_plan before = {0};
    AUTO_HALT host_halted *halted = NULL;
    CUBBY_TRY(self->host ? halt(self, target, request, &before, &halted, error) : 0);
    cubby_wait wait = cubby_wait_within(self->wait, BOXES_WAIT_MS);
    AUTO_FORGET_PLAN forget_plan plan = {0};
    CUBBY_TRY(forget_plan_make(&plan, self->database, boxes, target, wait, error));
    CUBBY_TRY(forget_boxes_delete(&plan, boxes, wait, error));
    return erase_rows(&plan, request, error);
}

static int sweep_spool(const eraser *self, cubby_error *error) {
    CUBBY_CLEANUP(spool_clear) spool files = {0};
    return spool_init(&files, self->database, self->folder_fd, "/", 0, error);
}

int eraser_scrub(const eraser *self, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(
        self->database, "SELECT seq FROM forgettings WHERE state = 'erased'", NULL, &rows, error));
    if (cubby_count(rows) == 0) {
        return 0;
    }
    int code = sweep_spool(self, error) ?: database_scrub(self->database, error);
    if (code < 0) {
        cubby_error_prefix(error, "it is deleted, but its bytes may still be in the state folder");
    }
    for (size_t i = 0; i < cubby_count(rows); i++) {
        cubby_value *row = cubby_value_copy(cubby_at(rows, i));
        cubby_object_set_take(row, "failure", cubby_string(code < 0 ? error->message : NULL));
        database_run_take(self->database,
                          code < 0 ? "UPDATE forgettings SET failure = :failure WHERE seq = :seq"
                                   : "DELETE FROM forgettings WHERE seq = :seq",
                          row, NULL, NULL);
    }
    return code;
}

/* Trying again by itself, days later, would take what has been said since. */
static void give_up(const eraser *self, const cubby_value *request, const cubby_error *cause) {
    database_run_take(self->database,
                      "DELETE FROM forgettings WHERE state = 'failed' AND at_ms < ?",
                      CUBBY_ARRAY_OF(cubby_int(cubby_epoch_ms() - FAILURE_KEPT_MS)), NULL, NULL);
    database_run_take(
        self->database,
        "REPLACE INTO forgettings (seq, state, at_ms, failure) VALUES (?, 'failed', ?, ?)",
        CUBBY_ARRAY_OF(cubby_value_ref(cubby_get(request, "seq")), cubby_int(cubby_epoch_ms()),
                       cubby_string(cause->message)),
        NULL, NULL);
}

/* Gives what eraser_run_due() does. */
static int64_t run_request(const eraser *self, const cubby_value *request) {
    forget_target target = {cubby_get_string(request, "account", NULL),
                            cubby_get_string(request, "of_chat", NULL),
                            cubby_get_string(request, "of_sender", NULL)};
    cubby_error error;
    int code = erase(self, target, request, &error);
    if (code < 0 && cubby_cancel_is_set(self->wait.cancel)) {
        return 0;
    }
    if (code == CUBBY_BUSY && age_ms(self, request) < GIVE_UP_MS) {
        return hold_ms(self, request);
    }
    if (code < 0) {
        give_up(self, request, &error);
    }
    int64_t began_ms = cubby_now_ms();
    code = code ?: eraser_scrub(self, &error);
    const char *asker = cubby_get_string(request, "sender", NULL);
    if (code < 0 && asker) {
        cubby_log(CUBBY_LOG_WARNING, "a forgetting did not finish: %s", error.message);
    }
    if (self->host && asker) {
        chat_name asked_in = address_chat(request);
        if (code == 0 && target.chat && asked_in.group) {
            cubby_log(CUBBY_LOG_INFO, "the admin %s:%s has had a group forgotten", target.account,
                      asker);
        }
        eraser_tell(self->host, &asked_in, asker, cubby_get_string(request, "message_id", NULL),
                    code < 0 ? "That did not work, and some of it may still be here. Send /forget "
                               "again, or tell the bot's operator."
                    : target.chat ? "Done. I have forgotten this chat."
                                  : "Done. I have forgotten you.");
        cubby_wait_sleep(self->wait, (cubby_now_ms() - began_ms) * REST_FACTOR, "", NULL);
    }
    return 0;
}

int64_t eraser_run_due(const eraser *self, const char *account) {
    CUBBY_AUTO_VALUE cubby_value *due = NULL;
    cubby_error error;
    int code = eraser_scrub(self, &error);
    code |= database_run_take(
        self->database,
        "SELECT * FROM forgettings WHERE state = 'due' AND account = ? ORDER BY seq",
        CUBBY_ARRAY_OF(cubby_string(account)), &due, &error);
    if (code != 0) {
        cubby_log(CUBBY_LOG_WARNING, "a forgetting did not finish: %s", error.message);
    }
    int64_t pause_ms = 0;
    for (size_t i = 0; i < cubby_count(due); i++) {
        pause_ms = run_request(self, cubby_at(due, i)) ?: pause_ms;
    }
    return pause_ms;
}

static int claim_chat(const eraser *self, const chat_name *name, int *claim, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *launcher = launcher_of(name);
    cubby_wait wait = cubby_wait_within(self->wait, CHAT_WAIT_MS);
    int code;
    while ((code = claim_take(self->folder_fd, cubby_as_string(launcher, ""), claim, error)) ==
           CUBBY_BUSY) {
        if (cubby_wait_sleep(wait, RETRY_MS, "", NULL) < 0) {
            return cubby_fail(error, code,
                              "nothing was deleted: another `cubby chat` is running a turn in this "
                              "chat; end that one first");
        }
    }
    return code;
}

int eraser_run_local(const eraser *self, const char *chat, cubby_error *error) {
    CUBBY_AUTO_CLOSE int claim = -1;
    CUBBY_TRY(claim_chat(self, &(chat_name){.id = chat}, &claim, error));
    CUBBY_TRY(erase(self, (forget_target){.chat = chat}, NULL, error));
    return eraser_scrub(self, error);
}
