/* `cubby chat`: flags, and the model, settings and attachments that they name. */
#include "tools/bot/commands.h"
#include "tools/bot/mcp/servers.h"
#include "tools/bot/platforms/terminal/attach.h"
#include "tools/bot/platforms/terminal/console.h"
#include "tools/bot/skills/skills.h"
#include "tools/cli/flags/engine.h"
#include "tools/cli/flags/model.h"
#include "tools/cli/flags/network.h"
#include "tools/cli/flags/variable.h"
#include "tools/cli/owner_process.h"
#include "tools/model/model.h"

#include <cubby/encoding.h>
#include <stdio.h>
#include <string.h>

#define MAX_CHAT_BYTES 200

typedef struct chat_options {
    const char *model, *script;
    model_options server;
    cubby_value *fallbacks;
    bool no_vision;
    cubby_value *attach, *set;
    const char *out, *chat, *network, *network_rules, *box, *plugin, *listen, *mcp, *skills;
    int64_t max_spool;
    bool json, confirm;
    variable_options variables;
} chat_options;

#define AT(member) offsetof(chat_options, member)

static const flag chat_flags[] = {
    {"model", FLAG_STRING, AT(model), "NAME", "The model's name at --model-url"},
    {"fallback-model", FLAG_LIST, AT(fallbacks), "MODEL", MODEL_FALLBACK_HELP},
    {"script", FLAG_STRING, AT(script), "FILE", "A script that plays the model"},
    {"no-vision", FLAG_SWITCH, AT(no_vision), NULL,
     "The model takes no images; they only go into the box"},
    {"attach", FLAG_LIST, AT(attach), "FILE", "A file for the first message"},
    {"out", FLAG_STRING, AT(out), "DIR", "Where delivered files land"},
    {"max-spool", FLAG_SIZE, AT(max_spool), "SIZE",
     "The most that may wait to be delivered; 0 is 4G, or 16 times --max-file-size"},
    {"chat", FLAG_STRING, AT(chat), "ID", "The conversation, and its box, to start or continue"},
    {"set", FLAG_LIST, AT(set), "KEY=VALUE", "One of the plugin's settings, as JSON or plain text"},
    {"network", FLAG_STRING, AT(network), "POLICY",
     "What the box may reach: off, public, or domains joined by commas"},
    {"network-rules", FLAG_STRING, AT(network_rules), "FILE", NETWORK_RULES_HELP},
    {"mcp", FLAG_STRING, AT(mcp), "FILE", "MCP servers for the model, as JSON with mcpServers"},
    {"skills", FLAG_STRING, AT(skills), "DIR", "A folder of skills, each with a SKILL.md"},
    {"confirm", FLAG_SWITCH, AT(confirm), NULL, "Ask before each action that changes anything"},
    {"box", FLAG_STRING, AT(box), "URL", "Use the boxes of a running `cubby serve`"},
    {"plugin", FLAG_STRING, AT(plugin), "NAME|FILE",
     "An installed plugin or a .so, in place of Cubby's agent"},
    {"listen", FLAG_STRING, AT(listen), "ADDRESS",
     "Load no plugin, and wait for one at HOST:PORT or unix:PATH"},
    {"json", FLAG_SWITCH, AT(json), NULL, "Talk to the plugin in JSON, as LangBot does"},
    {NULL},
};

static const char usage[] =
    "cubby chat [OPTIONS] [MESSAGE]\n\n"
    "One turn with MESSAGE, or a conversation without. The token for --box and --listen\n"
    "comes from CUBBY_TOKEN.";

static const char *find_mistake(const chat_options *options, const engine_settings *engine,
                                const char *text) {
    if (options->script && (options->server.url || options->model)) {
        return "--script plays the model, so it cannot go with --model-url or --model";
    }
    if (!options->server.url != !options->model) {
        return "--model-url and --model go together";
    }
    if (options->model && cubby_text_trim(cubby_text_of(options->model)).size == 0) {
        return "--model takes the model's name, not an empty word";
    }
    if (options->fallbacks && !options->model) {
        return "--fallback-model needs --model-url and --model";
    }
    if (options->plugin && options->listen) {
        return "--plugin loads a plugin and --listen waits for one; give only one";
    }
    if (!options->script && !options->model && !options->plugin && !options->listen &&
        !slash_find(cubby_text_of(text))) {
        return "the agent needs a model: give --model-url URL --model NAME, or --script FILE";
    }
    cubby_text chat = cubby_text_of(options->chat);
    if (chat.size == 0 || chat.size > MAX_CHAT_BYTES || !cubby_text_is_utf8(chat)) {
        return "--chat takes 1 to 200 bytes of UTF-8";
    }
    if (!options->out[0] || !engine->state_dir[0]) {
        return "--out and --state each take a folder, not an empty word";
    }
    const char *token = getenv("CUBBY_TOKEN");
    if (options->box && !(token && token[0])) {
        return "--box needs the service's token in CUBBY_TOKEN";
    }
    return NULL;
}

/* Gives {KEY: text}. The host reads each text by its setting's type, once it has the manifest. */
static int split_settings(const cubby_value *pairs, cubby_value *settings, cubby_error *error) {
    for (size_t i = 0; i < cubby_count(pairs); i++) {
        const char *pair = cubby_as_string(cubby_at(pairs, i), "");
        const char *equals = strchr(pair, '=');
        if (!equals || equals == pair) {
            return cubby_fail(error, CUBBY_INVALID, "--set takes KEY=VALUE, not \"%s\"", pair);
        }
        cubby_object_set_text_take(settings, (cubby_text){pair, (size_t)(equals - pair)},
                                   cubby_string(equals + 1));
    }
    return 0;
}

static int open_models(const chat_options *options, model_list *models, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *choices =
        options->fallbacks ? cubby_value_copy(options->fallbacks) : cubby_array();
    if (options->model) {
        cubby_array_insert_take(choices, 0, cubby_string(options->model));
    }
    CUBBY_TRY(model_flags_open(&options->server, choices, models, error));
    if (options->script) {
        CUBBY_TRY(model_open_script(options->script, &models->items[0].model, error));
        models->items[models->count++].id = "script";
    }
    for (size_t i = 0; i < models->count; i++) {
        models->items[i].vision = !options->no_vision;
    }
    return 0;
}

static int add_skills(const chat_options *options, const engine_settings *engine,
                      host_extensions *extensions, cubby_error *error) {
    if (options->box) {
        return cubby_fail(error, CUBBY_INVALID,
                          "--skills cannot go with --box: a box service shows no folder that a "
                          "client names. On the service's machine, give its --state instead");
    }
    CUBBY_AUTO_VALUE cubby_value *secrets =
        CUBBY_ARRAY_OF(cubby_string(options->mcp), cubby_string(options->network_rules));
    return skills_add(extensions, options->skills,
                      &(shared_folder_terms){engine->state_dir, secrets}, error);
}

static int hold_chat(const chat_options *options, const engine_settings *engine, const char *text) {
    cubby_error error;
    CUBBY_AUTO_VALUE cubby_value *network = NULL;
    CUBBY_AUTO_VALUE cubby_value *variables = NULL;
    CUBBY_AUTO_VALUE cubby_value *settings = cubby_object();
    CUBBY_AUTO_VALUE cubby_value *attachments = cubby_array();
    AUTO_MODEL_LIST model_list models = {0};
    CUBBY_CLEANUP(host_extensions_clear) host_extensions extensions = {0};
    if (network_flags_policy(options->network, options->network_rules, &network, &error) < 0 ||
        variable_flags_gather(&options->variables, &variables, &error) < 0 ||
        engine_settings_check(engine, &error) < 0 ||
        proxy_settings_check(&engine->proxy, &error) < 0 ||
        split_settings(options->set, settings, &error) < 0 ||
        (options->mcp && mcp_servers_add_file(&extensions, options->mcp, &error) < 0) ||
        (options->skills && add_skills(options, engine, &extensions, &error) < 0)) {
        return command_misuse("%s", error.message);
    }
    /* Prompt and box have one zone, so one that is given for the box is the command's. */
    if (cubby_get(variables, "TZ")) {
        setenv("TZ", cubby_get_string(variables, "TZ", ""), 1);
    }
    if (open_models(options, &models, &error) < 0) {
        return options->script ? command_fail(&error) : command_misuse("%s", error.message);
    }
    const cubby_value *secrets = mcp_servers_variables(&extensions);
    for (size_t i = 0; i < cubby_count(secrets); i++) {
        variable_forget(cubby_as_string(cubby_at(secrets, i), NULL));
    }
    for (size_t i = 0; i < cubby_count(options->attach); i++) {
        const char *path = cubby_as_string(cubby_at(options->attach, i), "");
        if (attach_file(attachments, path, &error) < 0) {
            return command_fail(&error);
        }
    }
    if (text && cubby_text_trim(cubby_text_of(text)).size == 0 && cubby_count(attachments) == 0) {
        return command_misuse("MESSAGE is empty and nothing is attached");
    }

    /* A plugin must not be given the token that opens the box service. */
    char made_token[33];
    cubby_text given = cubby_text_trim(cubby_text_skip_bom(cubby_text_of(getenv("CUBBY_TOKEN"))));
    CUBBY_AUTO_VALUE cubby_value *given_token = cubby_string_text(given);
    const char *token = cubby_as_string(given_token, "");
    if (options->listen && (options->box || !token[0])) {
        cubby_random_hex(made_token, sizeof made_token);
        token = made_token;
        fprintf(stderr, "the plugin needs CUBBY_TOKEN=%s\n", token);
    }
    console_options chat = {
        .host = {.state_dir = engine->state_dir,
                 .out_dir = options->out,
                 .max_spool_bytes = options->max_spool,
                 .confirm = options->confirm,
                 .plugin = options->plugin,
                 .listen = options->listen,
                 .token = token,
                 .json = options->json,
                 .box_url = options->box,
                 .box_token = getenv("CUBBY_TOKEN"),
                 .engine = engine,
                 .start_owner = owner_process_start,
                 .boxes_at_once = text && !options->box && !options->plugin && !options->listen,
                 .network = network,
                 .variables = variables,
                 .extensions = extensions,
                 .models = models.items,
                 .model_count = models.count},
        .chat = options->chat,
        .settings = settings,
        .attachments = attachments,
        .text = text};
    console_end end = console_run(&chat, &error);
    if (end == CONSOLE_BAD_SETTING) {
        return command_misuse("--set: %s", error.message);
    }
    return end == CONSOLE_BROKEN   ? command_fail(&error)
           : end == CONSOLE_FAILED ? EXIT_FAILED
                                   : EXIT_DONE;
}

static int run_chat(int argc, char **argv) {
    chat_options options = {.out = "./cubby-out", .chat = "main", .network = "off"};
    setenv("CUBBY_LOG", "warning", 0); /* The chat shows progress in its own way. */
    engine_settings engine = engine_flags_default();
    AUTO_COMMAND_LINE command_line line = {
        usage,
        FLAG_GROUPS({"Options", chat_flags, &options}, MODEL_FLAG_GROUP(&options.server),
                    VARIABLE_FLAG_GROUP(&options.variables), ENGINE_FLAG_GROUPS(&engine)),
        0, 1};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    const char *text = line.argument_count ? line.arguments[0] : NULL;
    const char *mistake = find_mistake(&options, &engine, text);
    return mistake ? command_misuse("%s", mistake) : hold_chat(&options, &engine, text);
}

COMMAND("chat", "Chat with the agent, or another plugin, with a box for each chat", run_chat);
