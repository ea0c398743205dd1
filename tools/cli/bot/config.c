/* The top of the bot's file, and its loading. */
#include "sdk/core/file.h"
#include "sdk/net/address.h"
#include "tools/cli/bot/config_parts.h"
#include "tools/cli/flags/engine.h"
#include "tools/cli/flags/variable.h"
#include "tools/model/dialect.h"

#include <fcntl.h>
#include <string.h>

const flag bot_path_flags[] = {
    {"config", FLAG_STRING, offsetof(bot_paths, config), "FILE", "The bot's file"},
    {"state", FLAG_STRING, offsetof(bot_paths, state), "DIR", "Where chats and boxes are kept"},
    {NULL},
};

bot_paths bot_paths_default(void) {
    static char path[PATH_MAX];
    user_folder_path(path, "XDG_CONFIG_HOME", ".config", "cubby/bot.yaml");
    return (bot_paths){path, engine_flags_default().state_dir};
}

static const flag bot_keys_flags[] = {
    {"confirm", FLAG_SWITCH, offsetof(bot_config, host.confirm)},
    {"plugin", FLAG_STRING, offsetof(bot_config, host.plugin)},
    {"listen", FLAG_STRING, offsetof(bot_config, listen)},
    {"gather-seconds", FLAG_DURATION, offsetof(bot_config, host.gather_ms)},
    {"max-spool", FLAG_SIZE, offsetof(bot_config, host.max_spool_bytes)},
    {NULL},
};

bool bot_config_parse(const bot_paths *paths, cubby_text text, bot_config *config) {
    config->file = document_parse(paths->config, text);
    config->kept = cubby_array();
    config->secret_variables = cubby_array();
    config->engine = engine_settings_default();
    config->engine.state_dir = paths->state;
    config->host = (host_options){
        .state_dir = paths->state, .engine = &config->engine, .gather_ms = HOST_USUAL_GATHER_MS};
    const cubby_value *root = config->file.root;
    if (cubby_count(config->file.mistakes) > 0 ||
        !section_members(&config->file, root, "the file")) {
        return false;
    }
    section shape = {"the file", FLAG_GROUPS({NULL, bot_keys_flags, config}),
                     SECTION_OTHERS("model", "platforms", "agent", "boxes", "mcpServers", "mcp",
                                    "skills", "scopes", "schedules", "jobs", "budgets", "log",
                                    "speech")};
    section_read(&config->file, root, &shape, config->kept);
    config->listen = config->listen ?: getenv("CUBBY_LISTEN");
    config->listen = config->listen && config->listen[0] ? config->listen : NULL;
    cubby_error error;
    if (config->listen && address_parse_listen(config->listen, &(net_address){0}, &error) < 0) {
        document_fault(&config->file, section_get(root, "listen"),
                       "listen, or CUBBY_LISTEN, takes HOST:PORT, such as 127.0.0.1:5411");
    }
    config_read_models(config, section_get(root, "model"));
    config_read_platforms(config, section_get(root, "platforms"));
    config_read_boxes(config, section_get(root, "boxes"));
    config_read_mcp(config, root);
    config_read_skills(config, root);
    config_read_scopes(config, root);
    config_read_schedules(config, root);
    config_read_jobs(config, root);
    config_read_budgets(config, root);
    config_read_log(config, root);
    config_read_speech(config, root);
    return true;
}

static int report_mistakes(const bot_config *config) {
    for (size_t i = 0; i < cubby_count(config->file.mistakes); i++) {
        command_misuse("%s", cubby_as_text(cubby_at(config->file.mistakes, i)).data);
    }
    return cubby_count(config->file.mistakes) > 0 ? EXIT_USAGE : -1;
}

int bot_paths_check(const bot_paths *paths, cubby_error *error) {
    if (!paths->config[0] || !paths->state[0]) {
        return cubby_fail(error, CUBBY_INVALID, "--config and --state each take a path");
    }
    CUBBY_AUTO_FREE char *real = realpath(paths->config, NULL);
    return cubby_text_starts_with(cubby_text_of(real ?: paths->config), "/usr/")
               ? cubby_fail(error, CUBBY_INVALID,
                            "%s is under /usr, which every box can read; choose another --config",
                            paths->config)
               : 0;
}

static void check_whole(bot_config *config) {
    if (config->host.account_count == 0) {
        document_fault(&config->file, NULL, "the bot needs `platforms`, with one at least");
    }
    if (config->models.count == 0 && !config->host.plugin) {
        document_fault(&config->file, NULL, "the agent needs a `model`, with a url and a name");
    }
}

static void forget_secrets(const bot_config *config) {
    for (size_t i = 0; i < cubby_count(config->secret_variables); i++) {
        variable_forget(cubby_as_string(cubby_at(config->secret_variables, i), NULL));
    }
    for (size_t i = 0; i < DIALECT_COUNT; i++) {
        variable_forget(dialects[i]->key_variable);
    }
}

int bot_config_load(const bot_paths *paths, bot_config *config) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(DOCUMENT_MAX_BYTES);
    cubby_error error;
    if (bot_paths_check(paths, &error) < 0 ||
        file_read(AT_FDCWD, paths->config, &text, &error) < 0) {
        return command_misuse("%s%s", error.message,
                              error.code == CUBBY_NOT_FOUND ? ". `cubby bot init` writes it" : "");
    }
    bool is_read = bot_config_parse(paths, cubby_buffer_text(&text), config);
    if (cubby_count(config->file.mistakes) == 0) {
        check_whole(config);
    }
    forget_secrets(config);
    if (is_read) {
        config_read_agent(config, section_get(config->file.root, "agent"));
    }
    return report_mistakes(config);
}

void bot_config_clear(bot_config *config) {
    for (size_t i = 0; i < config->host.account_count; i++) {
        config->types[i]->close(config->accounts[i].user);
    }
    host_extensions_clear(&config->host.extensions);
    model_list_clear(&config->models);
    cubby_value_clear(&config->secret_variables);
    cubby_value_clear(&config->kept);
    document_clear(&config->file);
}
