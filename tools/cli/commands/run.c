/* `cubby run`: keeps a plugin connected to a chat host until a signal stops it. */
#include "sdk/net/address.h"
#include "system/signals.h"
#include "tools/cli/command.h"
#include "tools/host/plugin/load.h"

#include <limits.h>
#include <string.h>

#define TOKEN_VARIABLE "CUBBY_TOKEN"

typedef struct run_options {
    const char *host;
    bool json;
} run_options;

static const flag run_flags[] = {
    {"host", FLAG_STRING, offsetof(run_options, host), "URL",
     "ws://HOST:PORT/PATH, wss://HOST:PORT/PATH or unix:PATH"},
    {"json", FLAG_SWITCH, offsetof(run_options, json), NULL, "Do not offer msgpack"},
    {0},
};

/* A second signal ends the process at once. */
static int plugin_keep(const cubby_plugin_abi *entry, const cubby_plugin_options *options,
                       cubby_error *error) {
    AUTO_INTERRUPT cubby_wait wait = interrupt_catch(SIGNALS_END | SIGNALS_ONCE);
    cubby_plugin *plugin = entry->start(options, error->message, sizeof error->message);
    if (!plugin) {
        return error->code = CUBBY_INVALID;
    }
    return plugin_end(entry, plugin, wait, error);
}

static int plugin_run(const char *plugin, const run_options *options, const char *token,
                      cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer path = cubby_buffer_init(PATH_MAX);
    const cubby_plugin_abi *entry = NULL;
    CUBBY_TRY(plugin_find(plugin, &path, error));
    CUBBY_TRY(plugin_load(path.data, &entry, error));
    cubby_plugin_options connection = {
        .size = sizeof connection,
        .flags = CUBBY_PLUGIN_RECONNECT | (options->json ? CUBBY_PLUGIN_JSON_ONLY : 0),
        .address = options->host,
        .token = token,
    };
    int status = plugin_keep(entry, &connection, error);
    if (status == CUBBY_DENIED) {
        cubby_fail(error, status, "%s; check " TOKEN_VARIABLE, error->message);
    }
    return status;
}

static int run_run(int argc, char **argv) {
    run_options options = {0};
    AUTO_COMMAND_LINE command_line line = {
        .usage = "cubby run PLUGIN --host URL\n\n"
                 "PLUGIN is a .so, or the name of an installed plugin. The host's token comes\n"
                 "from " TOKEN_VARIABLE ". For LangBot that is its plugin debug key, and URL is\n"
                 "ws://HOST:5401/plugin/debug/ws.",
        FLAG_GROUPS({"Options", run_flags, &options}),
        .min_arguments = 1,
        .max_arguments = 1};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    cubby_error error;
    if (address_parse_url(options.host ?: "", &(net_address){0}, &error) < 0) {
        return command_misuse("--host: %s", error.message);
    }
    cubby_text given = cubby_text_trim(cubby_text_skip_bom(cubby_text_of(getenv(TOKEN_VARIABLE))));
    CUBBY_AUTO_FREE char *token = strndup(given.data, given.size);
    if (given.size == 0) {
        return command_misuse("set " TOKEN_VARIABLE " to the host's token");
    }
    return plugin_run(line.arguments[0], &options, token, &error) < 0 ? command_fail(&error)
                                                                      : EXIT_DONE;
}

COMMAND("run", "Keep a plugin connected to a chat host", run_run);
