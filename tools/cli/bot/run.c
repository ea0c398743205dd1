/* The running bot: the host, with the file's accounts and the rules of access. */
#include "system/signals.h"
#include "tools/cli/bot/health.h"
#include "tools/cli/bot/heap.h"
#include "tools/cli/bot/verbs.h"

#include <cubby/log.h>

#define START_TIMEOUT_MS 30000

typedef struct bot {
    bot_config *config;
    access_rules *access;
    host *host;
    bot_metrics metrics;
    health *health;
    heap_trimmer trimmer;
} bot;

static host_route route(void *user, const host_message *message) {
    bot *self = user;
    host_route chosen = access_route(self->access, message);
    bot_metrics_count_message(&self->metrics, message, chosen);
    return chosen;
}

static void observe(void *user, host_turn *turn, const char *kind, const cubby_value *record) {
    (void)turn;
    bot_metrics_observe(&((bot *)user)->metrics, kind, record);
}

static int run_command(void *user, host *host, const host_message *message, cubby_value **reply,
                       cubby_error *error) {
    return access_run_command(((bot *)user)->access, host, message, reply, error);
}

static void prepare(void *user, const host_message *message, turn_settings *settings) {
    (void)message;
    settings->config = ((bot *)user)->config->settings;
}

static bool may_confirm(void *user, const host_message *message) {
    return access_is_admin(((bot *)user)->access, message);
}

static bool may_talk(void *user, const chat_name *chat, const char *sender) {
    return access_may_talk(((bot *)user)->access, chat, sender);
}

static bool may_join(void *user, const chat_name *chat, const char *inviter) {
    return access_may_join(((bot *)user)->access, chat, inviter);
}

/* The bot owns its state folder from the start, as `cubby serve` does. Else a `cubby box` command
 * could come first, and the chats would get that one's limits. */
static int own_boxes(host_options *options, cubby_wait wait, cubby_error *error) {
    client_await_owner_exit(options->state_dir);
    client_options how = {.settings = options->engine, .leaves_first = true};
    CUBBY_TRY(client_open(&how, wait, &options->boxes, error));
    if (!client_is_owner(options->boxes)) {
        cubby_log(CUBBY_LOG_WARNING,
                  "another process runs the boxes of %s, so its limits apply, and not those in the "
                  "bot's file",
                  options->state_dir);
    }
    return 0;
}

static int start(bot *self, cubby_wait wait, cubby_error *error) {
    bot_config *config = self->config;
    host_options *options = &config->host;
    options->policy = (host_policy){.route = route,
                                    .run_command = run_command,
                                    .prepare = prepare,
                                    .may_confirm = may_confirm,
                                    .may_join = may_join,
                                    .may_talk = may_talk};
    options->observe = observe;
    options->user = self;
    CUBBY_TRY(client_prepare_state(options->state_dir, error));
    CUBBY_TRY(config->listen ? health_open(&self->metrics, &self->health, error) : 0);
    CUBBY_TRY(options->box_url ? 0 : own_boxes(options, wait, error));
    CUBBY_TRY(access_open(options->state_dir, config->access, options->account_count, &self->access,
                          error));
    CUBBY_TRY(host_open(options, &self->host, error));
    access_start(self->access, self->host);
    CUBBY_TRY(host_wait_plugin(self->host, wait, NULL, error));
    CUBBY_TRY(heap_trimmer_open(&self->trimmer, error));
    CUBBY_TRY(access_offer_codes(self->access, error));
    return self->health ? health_start(self->health, self->host, error) : 0;
}

static void stop(bot *self) {
    heap_trimmer_close(&self->trimmer);
    health_close(self->health);
    access_stop(self->access);
    host_close(self->host);
    client_clear(&self->config->host.boxes);
    access_close(self->access);
}

int bot_run(const bot_paths *paths) {
    AUTO_BOT_CONFIG bot_config config = {0};
    COMMAND_TRY(bot_config_load(paths, &config));
    /* Prompt and box have one zone, so one that is given for the boxes is the bot's. */
    if (cubby_get(config.host.variables, "TZ")) {
        setenv("TZ", cubby_get_string(config.host.variables, "TZ", ""), 1);
    }
    /* libcurl loads GnuTLS for LDAP and RTMP, and setting that up costs 0.7 MiB. Only somebody
     * else's plugin could need it. */
    if (!config.host.plugin) {
        setenv("GNUTLS_NO_IMPLICIT_INIT", "1", 1);
    }
    AUTO_INTERRUPT cubby_wait wait =
        interrupt_catch(SIGNALS_END | SIGNALS_EVEN_IGNORED | SIGNALS_ONCE);
    bot self = {&config, .metrics.config = &config};
    cubby_error error;
    int code = start(&self, cubby_wait_within(wait, START_TIMEOUT_MS), &error);
    if (code == 0) {
        code = host_listen(self.host, wait, &error);
        cubby_log(CUBBY_LOG_INFO, "stopping");
    }
    stop(&self);
    return code == 0 || code == CUBBY_CANCELLED ? EXIT_DONE : command_fail(&error);
}
