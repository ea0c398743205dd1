/* The bot's port for supervisors: /healthz, /readyz and /metrics. */
#ifndef TOOLS_CLI_BOT_HEALTH_H
#define TOOLS_CLI_BOT_HEALTH_H

#include "tools/cli/bot/metrics.h"

typedef struct health health;

/* Takes the address in the metrics' config, and the tokens of `cubby serve`. It answers nothing
 * until it is started, so a mistake shows before any turn begins. */
int health_open(bot_metrics *metrics, health **opened, cubby_error *error);
int health_start(health *self, host *host, cubby_error *error);

/* Waits for the requests that are being answered. NULL is fine. */
void health_close(health *self);

#endif
