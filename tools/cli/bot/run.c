/* The running bot: the host, with the file's accounts and the rules of access. */
#include "system/signals.h"
#include "tools/cli/bot/verbs.h"

#include <cubby/log.h>

#define PLUGIN_TIMEOUT_MS 30000

typedef struct bot {
    bot_config *config;
    access_rules *access;
    host *host;
    cubby_value *settings;
} bot;

static host_route route(void *user, const host_message *message) {
    return access_route(((bot *)user)->access, message);
}

static int run_command(void *user, host *host, const host_message *message, cubby_value **reply,
                       cubby_error *error) {
    return access_run_command(((bot *)user)->access, host, message, reply, error);
}

static void prepare(void *user, const host_message *message, turn_settings *settings) {
    (void)message;
    settings->config = ((bot *)user)->settings;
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

static int serve(bot *self, cubby_wait wait) {
    bot_config *config = self->config;
    host_options *options = &config->host;
    options->policy = (host_policy){.route = route,
                                    .run_command = run_command,
                                    .prepare = prepare,
                                    .may_confirm = may_confirm,
                                    .may_join = may_join,
                                    .may_talk = may_talk};
    options->user = self;
    cubby_error error;
    CUBBY_AUTO_VALUE cubby_value *manifest = NULL;
    if (access_open(options->state_dir, config->access, options->account_count, &self->access,
                    &error) < 0 ||
        host_open(options, &self->host, &error) < 0 ||
        host_wait_plugin(self->host, cubby_wait_within(wait, PLUGIN_TIMEOUT_MS), &manifest,
                         &error) < 0) {
        return error.code == CUBBY_CANCELLED ? EXIT_DONE : command_fail(&error);
    }
    self->settings = bot_config_agent(config, manifest);
    COMMAND_TRY(bot_config_report(config));
    return host_listen(self->host, wait, &error) < 0 ? command_fail(&error) : EXIT_DONE;
}

int bot_run(const bot_paths *paths) {
    AUTO_BOT_CONFIG bot_config config = {0};
    COMMAND_TRY(bot_config_load(paths, &config));
    AUTO_INTERRUPT cubby_wait wait =
        interrupt_catch(SIGNALS_END | SIGNALS_EVEN_IGNORED | SIGNALS_ONCE);
    bot self = {&config};
    int status = serve(&self, wait);
    host_close(self.host);
    access_close(self.access);
    cubby_value_free(self.settings);
    return status;
}
