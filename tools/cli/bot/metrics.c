/* An account's figures have its name as a label, which needs no escaping. */
#include "tools/cli/bot/metrics.h"

#include "box/service/status_routes.h"

#include <string.h>

#define BOXES_TIMEOUT_MS 2000

void bot_metrics_count_message(bot_metrics *self, const host_message *message, host_route route) {
    for (size_t i = 0; i < self->config->host.account_count; i++) {
        if (strcmp(self->config->accounts[i].name, message->chat.account) == 0) {
            self->messages[i]++;
            self->ignored[i] += route == HOST_IGNORED;
        }
    }
}

void bot_metrics_observe(bot_metrics *self, const char *kind, const cubby_value *record) {
    if (strcmp(kind, "outcome") == 0) {
        cubby_text status = cubby_get_text(record, "status");
        self->failed_turns += cubby_text_equals(status, "failed");
        self->cancelled_turns += cubby_text_equals(status, "cancelled");
        self->turns++;
    }
}

static int write_accounts(bot_metrics *self, host *host, cubby_buffer *out, cubby_error *error) {
    const host_account *accounts = self->config->accounts;
    CUBBY_AUTO_VALUE cubby_value *all = cubby_array();
    for (size_t i = 0; i < self->config->host.account_count; i++) {
        cubby_value *figures = NULL;
        CUBBY_TRY(host_account_figures(host, accounts[i].name, &figures, error));
        cubby_object_set_take(figures, "listening",
                              cubby_int(host_is_listening(host, accounts[i].name)));
        cubby_object_set_take(figures, "messages_total", cubby_int(self->messages[i]));
        cubby_object_set_take(figures, "messages_ignored_total", cubby_int(self->ignored[i]));
        cubby_array_push_take(all, figures);
    }
    for (size_t at = 0; at < cubby_count(cubby_at(all, 0)); at++) {
        cubby_text name = cubby_key_at(cubby_at(all, 0), at);
        cubby_buffer_printf(out, "# TYPE cubby_bot_%s %s\n", name.data,
                            cubby_text_ends_with(name, "_total") ? "counter" : "gauge");
        for (size_t i = 0; i < cubby_count(all); i++) {
            cubby_buffer_printf(out, "cubby_bot_%s{account=\"%s\"} %lld\n", name.data,
                                accounts[i].name,
                                (long long)cubby_get_int(cubby_at(all, i), name.data, 0));
        }
    }
    return 0;
}

int bot_metrics_write(bot_metrics *self, host *host, cubby_buffer *out, cubby_error *error) {
    cubby_buffer_append_string(out, METRICS_BUILD_INFO);
    CUBBY_TRY(write_accounts(self, host, out, error));
    CUBBY_AUTO_VALUE cubby_value *turns =
        CUBBY_OBJECT_OF({"turns_total", cubby_int(self->turns)},
                        {"turns_failed_total", cubby_int(self->failed_turns)},
                        {"turns_cancelled_total", cubby_int(self->cancelled_turns)});
    metrics_write(out, "bot", turns, "");

    /* A box service has metrics of its own. */
    CUBBY_AUTO_VALUE cubby_value *quick = CUBBY_OBJECT_OF({"check", cubby_bool(false)});
    CUBBY_AUTO_VALUE cubby_value *status = NULL;
    if (self->config->host.boxes) {
        client_call(self->config->host.boxes, "status", quick, cubby_wait_for(BOXES_TIMEOUT_MS),
                    &status, NULL);
    }
    metrics_write(out, "engine", status, "");
    metrics_write(out, "engine", cubby_get(status, "counters"), "_total");
    return cubby_buffer_check(out, "the metrics", error);
}
