/* The extension's table of functions. */
#include "tools/bot/schedules/internal.h"
#include "tools/bot/schedules/runs.h"
#include "tools/host/internal.h"
#include "tools/host/wake.h"

#include <cubby/log.h>

static int start(void *user, host *host, cubby_error *error) {
    schedules *self = user;
    self->host = host;
    CUBBY_AUTO_VALUE cubby_value *any = NULL;
    CUBBY_TRY(database_run_take(host_database(host), "SELECT 1 FROM schedules LIMIT 1", NULL, &any,
                                error));
    return cubby_count(any) > 0 ? schedules_clock_rouse(self, error) : 0;
}

static void stop(void *user) {
    schedules_clock_stop(user);
}

static void check(void *user, cubby_value *findings) {
    (void)user;
    cubby_error error;
    if (runs_load(&error) < 0) {
        host_findings_add_take(findings, "schedules", "failed", cubby_string(error.message));
    }
}

/* A person's message shows that the chat is open again, and that they are in it. */
static void offer(void *user, host_turn *turn, const host_offer *offered, cubby_wait wait) {
    (void)wait;
    schedules *self = user;
    host_message message = host_turn_message(turn);
    if (!message.chat.account) {
        return;
    }
    cubby_array_push_take(offered->tools, schedules_tool_definition());
    if (host_turn_wake_kind(turn) == WAKE_NONE &&
        table_resume(host_database(self->host), &message, NULL) > 0) {
        schedules_clock_rouse(self, NULL);
    }
}

/* The turn's scope is known from its first call of a model on. */
static int admit(void *user, host_turn *turn, cubby_error *error) {
    (void)user;
    return host_turn_wake_kind(turn) != WAKE_SCHEDULE || !turn->scope ||
                   scope_allows_tool(turn, SCHEDULE_TOOL, SCHEDULE_TOOL)
               ? 0
               : cubby_fail(error, CUBBY_DENIED,
                            "It was not run, because you may no longer use schedules here. "
                            "/schedules lists and cancels them.");
}

static void chat_closed(void *user, const chat_name *chat) {
    const schedules *self = user;
    int paused = table_pause(host_database(self->host), chat, NULL);
    if (paused > 0) {
        cubby_log(CUBBY_LOG_INFO, "a chat of %s is closed, so its schedules (%d) are paused",
                  chat->account, paused);
    }
}

const host_extension_type schedules_type = {.start = start,
                                            .stop = stop,
                                            .close = free,
                                            .check = check,
                                            .offer = offer,
                                            .call = schedules_tool_call,
                                            .admit = admit,
                                            .chat_closed = chat_closed};

int schedules_add_to(host_extensions *extensions, schedule_bounds bounds, cubby_error *error) {
    schedules *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    *made = (schedules){.bounds = bounds,
                        .starting = PTHREAD_MUTEX_INITIALIZER,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER};
    host_extensions_add(extensions, (host_extension){&schedules_type, made});
    return 0;
}
