/* The table `jobs`. No job outlives its process, so a row that is found later is one to report.
 * Nothing here is synced: the answer that promises a report is, and takes the row with it. */
#include "tools/host/calls/job.h"
#include "tools/host/store/claim.h"

#include <cubby/log.h>

/* A chat whose turn was cut is told of that, and never knew of the job. */
#define SELECT_LEFT(which)                                                          \
    "SELECT id, holder, facts, EXISTS (SELECT 1 FROM inbox WHERE seq = message_seq" \
    " AND state <> 'done') AS is_cut FROM jobs WHERE " which " AND holder <> ?2 ORDER BY rowid"

static int run_take(host *host, const char *sql, cubby_value *parameters, cubby_error *error) {
    return database_run_unsynced_take(host->database, sql, parameters, NULL, error);
}

static cubby_value *columns_of(const job *self) {
    cubby_value *columns = cubby_value_copy(self->facts);
    cubby_object_set_take(columns, "facts", cubby_json_string(self->facts));
    return columns;
}

static int remove_row(host *host, const cubby_value *row, cubby_error *error) {
    return run_take(host, "DELETE FROM jobs WHERE id = :id", cubby_value_ref(row), error);
}

int job_row_add_locked(job *self, cubby_error *error) {
    return run_take(self->owner->host,
                    "INSERT INTO jobs VALUES (:id, :launcher, :account, :chat, :sender, :holder,"
                    " :message_seq, :facts)",
                    columns_of(self), error);
}

void job_row_update_locked(job *self) {
    cubby_error error;
    if (self->is_owed &&
        run_take(self->owner->host, "UPDATE jobs SET facts = :facts WHERE id = :id",
                 columns_of(self), &error) < 0) {
        cubby_log(CUBBY_LOG_WARNING, "a job's end is not stored: %s", error.message);
    }
}

void job_row_remove_locked(job *self) {
    cubby_error error;
    if (self->is_owed && remove_row(self->owner->host, self->facts, &error) < 0) {
        cubby_log(CUBBY_LOG_WARNING, "a job may be reported after the next start: %s",
                  error.message);
    }
    self->is_owed = false;
}

bool job_row_is_gone(host *host, const cubby_value *facts) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    return !cubby_get(facts, "is_unstored") &&
           database_run_take(host->database, "SELECT 1 FROM jobs WHERE id = :id",
                             cubby_value_ref(facts), &rows, NULL) == 0 &&
           cubby_count(rows) == 0;
}

/* NULL if there is nothing to report. */
static cubby_value *facts_of(const cubby_value *row) {
    CUBBY_AUTO_VALUE cubby_value *facts = NULL;
    if (cubby_get_int(row, "is_cut", 0) ||
        cubby_json_parse(cubby_get_text(row, "facts"), &facts, NULL) < 0 ||
        cubby_get_bool(facts, "is_collected", false)) {
        return NULL;
    }
    if (!cubby_get(facts, "ending")) {
        cubby_object_set_take(facts, "ending", job_ending_by_restart());
    }
    return CUBBY_MOVE(facts);
}

static int select_left(host *host, const char *sql, const char *which, cubby_value **rows,
                       cubby_error *error) {
    return database_run_take(host->database, sql,
                             CUBBY_ARRAY_OF(cubby_string(which), cubby_string(host->holder)), rows,
                             error);
}

static int adopt(host *host, const cubby_value *row, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *facts = facts_of(row);
    if (!facts) {
        return remove_row(host, row, error);
    }
    job *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    *made = (job){.owner = &host->jobs,
                  .facts = CUBBY_MOVE(facts),
                  .observation = cubby_object(),
                  .has_place = true,
                  .is_owed = true};
    CUBBY_LOCK(&host->jobs.lock);
    LIST_INSERT_HEAD(&host->jobs.list, made, link);
    jobs_watch_locked(&host->jobs);
    return 0;
}

/* An account's claim shows that its earlier holders are gone. */
int jobs_resume(host *host, cubby_error *error) {
    for (size_t i = 1; i < host->chats.account_count; i++) {
        CUBBY_AUTO_VALUE cubby_value *rows = NULL;
        CUBBY_TRY(select_left(host, SELECT_LEFT("account = ?1"), host->chats.accounts[i].given.name,
                              &rows, error));
        for (size_t k = 0; k < cubby_count(rows); k++) {
            CUBBY_TRY(adopt(host, cubby_at(rows, k), error));
        }
    }
    return 0;
}

/* A notice, and no turn: this command's answer is for its own message. */
int jobs_resume_local(host *host, const char *launcher, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(select_left(host, SELECT_LEFT("launcher = ?1"), launcher, &rows, error));
    for (size_t i = 0; i < cubby_count(rows); i++) {
        const cubby_value *row = cubby_at(rows, i);
        CUBBY_AUTO_CLOSE int claim = -1;
        if (claim_take(host->folder_fd, cubby_get_string(row, "holder", ""), &claim, NULL) < 0) {
            continue;
        }
        CUBBY_AUTO_VALUE cubby_value *facts = facts_of(row);
        if (facts) {
            CUBBY_AUTO_VALUE cubby_value *report = job_report(facts);
            chat_name name = address_chat(facts);
            CUBBY_TRY(host_tell(host, &name, NULL, cubby_get_string(report, "summary", ""), error));
        }
        CUBBY_TRY(remove_row(host, row, error));
    }
    return 0;
}
