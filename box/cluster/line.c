/* A lost connection lives on until the calls on it have noticed. */
#include "box/cluster/line.h"

#include <stdatomic.h>

struct line_use {
    atomic_int references;
    rpc *link;
};

static void use_clear(line_use **slot) {
    line_use *use = CUBBY_MOVE(*slot);
    if (use && atomic_fetch_sub(&use->references, 1) == 1) {
        rpc_free(use->link);
        free(use);
    }
}

void line_clear(line *self) {
    use_clear(&self->current);
}

uint64_t line_connection(line *self) {
    CUBBY_LOCK(&self->mutex);
    return self->current && rpc_check(self->current->link, NULL) == 0 ? self->dials : 0;
}

void line_call_clear(line_call *started) {
    cubby_call_clear(&started->call);
    use_clear(&started->use);
}

static int dial(const line_plan *plan, cubby_wait wait, line_use **dialled, cubby_error *error) {
    CUBBY_CLEANUP(use_clear) line_use *use = calloc(1, sizeof *use);
    if (!use) {
        return cubby_fail_memory(error);
    }
    atomic_init(&use->references, 1);
    CUBBY_AUTO_VALUE cubby_value *url = cubby_string_printf("ws://%s%s", plan->address, plan->path);
    websocket_options options = {.subprotocol = RPC_SUBPROTOCOL, .headers = plan->headers};
    websocket *socket = NULL;
    CUBBY_TRY(
        websocket_connect(plan->loop, cubby_as_text(url).data, &options, wait, &socket, error));
    CUBBY_TRY(
        rpc_open_take(socket, &(rpc_options){.carry_codes = plan->carry_codes}, &use->link, error));
    const char *action = cubby_get_string(plan->greeting, "action", NULL);
    if (action) {
        CUBBY_TRY(rpc_ask(use->link, action, cubby_get(plan->greeting, "data"), wait, NULL, error));
    }
    *dialled = CUBBY_MOVE(use);
    return 0;
}

static int hold(line *self, const line_plan *plan, cubby_wait wait, line_use **held,
                cubby_error *error) {
    uint64_t failures = self->failures;
    CUBBY_CLEANUP(use_clear) line_use *lost = NULL;
    CUBBY_LOCK(&self->mutex);
    if (self->current && rpc_check(self->current->link, NULL) < 0) {
        lost = CUBBY_MOVE(self->current);
    }
    /* Those who queued behind a dial that failed share its failure, and do not each wait anew. */
    if (!self->current && failures != self->failures) {
        return cubby_fail(error, self->failure.code, "%s", self->failure.message);
    }
    self->dials += !self->current;
    if (!self->current &&
        dial(plan, cubby_wait_within(wait, LINE_PATIENCE_MS), &self->current, error) < 0) {
        if (error->code != CUBBY_CANCELLED) {
            self->failure = *error;
            self->failures++;
        }
        return error->code;
    }
    *held = self->current;
    atomic_fetch_add(&self->current->references, 1);
    return 0;
}

int line_call_start(line *self, const line_plan *plan, const char *action, const cubby_value *data,
                    const cubby_value *context, cubby_wait wait, line_call *started,
                    cubby_error *error) {
    CUBBY_TRY(hold(self, plan, wait, &started->use, error));
    return rpc_call_start(started->use->link, action, data, context, wait, &started->call, error);
}
