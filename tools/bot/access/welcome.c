/* The column `welcome_in` of the table `access`. */
#include "tools/bot/access/welcome.h"

#include "system/thread.h"
#include "tools/bot/access/code.h"

#define LOOK_EVERY_MS 1000

static const char WORDS[] =
    "An admin has let you in. What you wrote before was not kept, so ask me again, or send /help.";

/* A code that is still out is a row with no `chat`. One statement, so that none falls between. */
static cubby_value *find_work(const welcomer *self) {
    cubby_value *rows = NULL;
    database_run_take(
        self->database,
        "SELECT account, id, welcome_in AS chat FROM access WHERE welcome_in NOT NULL UNION"
        " SELECT NULL, NULL, NULL FROM strangers WHERE told_in NOT NULL AND abs(? - came_at_ms) < "
        "?",
        CUBBY_ARRAY_OF(cubby_int(cubby_epoch_ms()), cubby_int(CODE_LIFE_MS)), &rows, NULL);
    return rows;
}

/* The mark goes first, so that a full disk cannot have it said again and again. */
static void welcome(const welcomer *self, const cubby_value *row) {
    chat_name chat = {cubby_get_string(row, "account", NULL), cubby_get_string(row, "chat", NULL)};
    if (chat.id && database_run_unsynced_take(
                       self->database,
                       "UPDATE access SET welcome_in = NULL WHERE account = :account AND id = :id",
                       cubby_value_ref(row), NULL, NULL) == 0) {
        host_tell(self->host, &chat, cubby_get_string(row, "id", NULL), WORDS, NULL);
    }
}

static bool await_news(welcomer *self, cubby_wait wait) {
    CUBBY_LOCK(&self->lock);
    while (!self->has_news && !self->is_stopped &&
           cubby_wait_cond(wait, &self->changed, &self->lock, "an admin", NULL) == 0) {
    }
    self->has_news = false;
    return !self->is_stopped;
}

static void *keep_welcoming(void *user) {
    welcomer *self = user;
    for (cubby_wait wait = cubby_wait_forever(); await_news(self, wait);) {
        CUBBY_AUTO_VALUE cubby_value *rows = find_work(self);
        for (size_t i = 0; i < cubby_count(rows); i++) {
            welcome(self, cubby_at(rows, i));
        }
        wait =
            rows && cubby_count(rows) == 0 ? cubby_wait_forever() : cubby_wait_for(LOOK_EVERY_MS);
    }
    return NULL;
}

void welcomer_wake(welcomer *self, host *host) {
    CUBBY_LOCK(&self->lock);
    CUBBY_AUTO_VALUE cubby_value *rows =
        self->has_thread || self->is_stopped ? NULL : find_work(self);
    if (cubby_count(rows) > 0) {
        self->host = host;
        self->has_thread = thread_start(&self->thread, "welcome", keep_welcoming, self);
    }
    self->has_news = true;
    pthread_cond_signal(&self->changed);
}

void welcomer_stop(welcomer *self) {
    pthread_mutex_lock(&self->lock);
    bool joins = self->has_thread && !self->is_stopped;
    self->is_stopped = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    if (joins) {
        pthread_join(self->thread, NULL);
    }
}
