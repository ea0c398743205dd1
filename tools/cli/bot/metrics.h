/* What the running bot counts, and its figures in Prometheus' text format. Any thread. */
#ifndef TOOLS_CLI_BOT_METRICS_H
#define TOOLS_CLI_BOT_METRICS_H

#include "tools/cli/bot/config.h"

/* Starts as zeros, but for `config`. */
typedef struct bot_metrics {
    const bot_config *config;
    _Atomic int64_t messages[BOT_MAX_ACCOUNTS], ignored[BOT_MAX_ACCOUNTS];
    _Atomic int64_t turns, failed_turns, cancelled_turns;
} bot_metrics;

void bot_metrics_count_message(bot_metrics *self, const host_message *message, host_route route);

/* Takes what a host_observer is given. */
void bot_metrics_observe(bot_metrics *self, const char *kind, const cubby_value *record);

/* Blocks for the database, and for the boxes' own figures. */
int bot_metrics_write(bot_metrics *self, host *host, cubby_buffer *out, cubby_error *error);

#endif
