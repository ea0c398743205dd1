/* The host's accounts, and their platforms' listening. */
#include "system/thread.h"
#include "tools/host/internal.h"
#include "tools/host/store/claim.h"
#include "tools/host/store/inbox.h"

#include <cubby/log.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#define MAX_NAME_BYTES 64
#define FIRST_RETRY_MS 500
#define LAST_RETRY_MS 60000
#define STEADY_MS \
    10000 /* A connection that listened so long was good, and is made again at once. */

static int send_nowhere(void *user, const platform_reply *reply, platform_receipt *receipt,
                        cubby_wait wait, cubby_error *error) {
    (void)user, (void)reply, (void)receipt, (void)wait, (void)error;
    return 0;
}

static const platform silent = {.send = send_nowhere};

int64_t retry_delay_ms(int64_t failures) {
    int64_t delay = FIRST_RETRY_MS;
    while (--failures > 0 && delay < LAST_RETRY_MS) {
        delay *= 2;
    }
    return delay < LAST_RETRY_MS ? delay : LAST_RETRY_MS;
}

bool failure_is_final(int code) {
    return code == CUBBY_INVALID || code == CUBBY_TOO_LARGE || code == CUBBY_NOT_FOUND;
}

account *account_find(host *host, const char *name) {
    for (size_t i = 1; name && i < host->chats.account_count; i++) {
        if (strcmp(host->chats.accounts[i].given.name, name) == 0) {
            return &host->chats.accounts[i];
        }
    }
    return name ? NULL : host->chats.accounts;
}

int host_check_account_name(const char *name, cubby_error *error) {
    size_t size = strlen(name);
    if (size == 0 || size > MAX_NAME_BYTES || strcmp(name, LOCAL_BOT_ID) == 0 ||
        strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != size) {
        return cubby_fail(error, CUBBY_INVALID,
                          "an account's name is 1 to %d of a-z, 0-9 and \"-\", and not \"%s\"",
                          MAX_NAME_BYTES, LOCAL_BOT_ID);
    }
    return 0;
}

static int add_account(host *host, const host_account *given, cubby_error *error) {
    CUBBY_TRY(host_check_account_name(given->name, error));
    if (account_find(host, given->name)) {
        return cubby_fail(error, CUBBY_INVALID, "two accounts are named %s", given->name);
    }
    account *added = &host->chats.accounts[host->chats.account_count++];
    *added = (account){*given, -1};
    CUBBY_AUTO_VALUE cubby_value *claim = cubby_string_printf("account %s", given->name);
    int code = claim_take(host->folder_fd, cubby_as_string(claim, ""), &added->claim, error);
    return code == CUBBY_BUSY
               ? cubby_fail(error, code,
                            "another process serves the account %s from this state folder",
                            given->name)
               : code;
}

int accounts_open(host *host, cubby_error *error) {
    chats *all = &host->chats;
    if (!(all->accounts = calloc(host->options.account_count + 1, sizeof *all->accounts))) {
        return cubby_fail_memory(error);
    }
    all->accounts[all->account_count++] = (account){{.platform = &silent}, -1};
    for (size_t i = 0; i < host->options.account_count; i++) {
        const host_account *given = &host->options.accounts[i];
        if (given->name) {
            CUBBY_TRY(add_account(host, given, error));
        } else {
            all->accounts[0].given = *given;
        }
    }
    return 0;
}

void account_clear(account *self) {
    cubby_fd_clear(&self->claim);
    moves_close(self);
    rates_clear(&self->rates);
    cubby_value_free(self->waiting_of);
    cubby_value_free(self->running_of[TASK_TURN]);
    cubby_value_free(self->running_of[TASK_COMMAND]);
}

typedef struct listener {
    host *host;
    const host_account *account;
    cubby_wait wait;
    pthread_t thread;
    bool has_thread;
    cubby_error error; /* Its code is 0 unless the account had to stop. */
} listener;

void host_set_listening(const platform_listener *listener) {
    if (!atomic_exchange(&account_find(listener->host, listener->account)->listening, true)) {
        cubby_log(CUBBY_LOG_INFO, "%s is listening", listener->account);
    }
}

void host_clear_listening(const platform_listener *listener) {
    account_find(listener->host, listener->account)->listening = false;
}

bool host_is_listening(host *host, const char *account) {
    return account_find(host, account)->listening;
}

bool host_may_join(host *host, const chat_name *chat, const char *inviter) {
    const host_options *options = &host->options;
    return !options->policy.may_join || options->policy.may_join(options->user, chat, inviter);
}

static int listen_once(const listener *self, int64_t *retry_after_ms, bool *listened,
                       cubby_error *error) {
    const host_account *given = self->account;
    CUBBY_AUTO_VALUE cubby_value *cursor = NULL;
    CUBBY_TRY(given->name ? inbox_cursor(self->host->database, given->name, &cursor, error) : 0);
    platform_listener view = {self->host, given->name, cubby_as_string(cursor, NULL)};
    int code = given->platform->listen(given->user, &view, self->wait, error);
    *listened = atomic_exchange(&account_find(self->host, given->name)->listening, false);
    *retry_after_ms = MIN(view.retry_after_ms, MAX_RETRY_AFTER_MS);
    return code;
}

static void *keep_listening(void *user) {
    listener *self = user;
    const char *name = self->account->name ?: LOCAL_BOT_ID;
    for (int64_t failures = 1;; failures++) {
        int64_t began = cubby_now_ms(), asked_ms = 0;
        cubby_error error;
        bool listened = false;
        int code = listen_once(self, &asked_ms, &listened, &error);
        if (code == 0 || cubby_wait_check(self->wait, name, NULL) < 0) {
            return NULL;
        }
        if (code == CUBBY_DENIED) {
            cubby_fail(&self->error, code, "%s no longer listens: %s", name, error.message);
            cubby_log(CUBBY_LOG_ERROR, "%s", self->error.message);
            return NULL;
        }
        failures = cubby_now_ms() - began > (listened ? STEADY_MS : LAST_RETRY_MS) ? 1 : failures;
        cubby_log(CUBBY_LOG_WARNING, "%s cannot listen, and will try again: %s", name,
                  error.message);
        if (cubby_wait_sleep(self->wait, MAX(asked_ms, retry_delay_ms(failures)), name, NULL) < 0) {
            return NULL;
        }
    }
}

int host_listen(host *host, cubby_wait wait, cubby_error *error) {
    size_t count = host->options.account_count;
    CUBBY_AUTO_FREE listener *listeners = calloc(count + 1, sizeof *listeners);
    if (!listeners) {
        return cubby_fail_memory(error);
    }
    for (size_t i = count; i-- > 0;) {
        listener *self = &listeners[i];
        *self = (listener){host, &host->options.accounts[i], wait};
        if (i == 0) {
            keep_listening(self);
        } else if (!(self->has_thread =
                         thread_start(&self->thread, "listen", keep_listening, self))) {
            cubby_fail_errno(&self->error, "cannot start a thread for an account");
            cubby_log(CUBBY_LOG_ERROR, "%s", self->error.message);
        }
    }
    int code = 0;
    for (listener *self = listeners; self < listeners + count; self++) {
        if (self->has_thread) {
            pthread_join(self->thread, NULL);
        }
        code = self->error.code ? cubby_fail(error, self->error.code, "%s", self->error.message)
                                : code;
    }
    return cubby_cancel_is_set(wait.cancel) ? 0 : code;
}
