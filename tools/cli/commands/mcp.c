/* `cubby mcp`: one box's tools for an MCP client, on standard input and output. */
#include "box/doors/mcp/door.h"
#include "box/doors/mcp/share.h"
#include "box/doors/mcp/stdio.h"
#include "tools/cli/flags/engine.h"
#include "tools/cli/flags/network.h"
#include "tools/cli/flags/variable.h"
#include "tools/cli/owner_process.h"

#define OPEN_MS 60000

typedef struct mcp_options {
    const char *name;
    const char *url;
    const char *network;
    const char *network_rules;
    const char *share;
    variable_options variables;
} mcp_options;

static const flag own_flags[] = {
    {"name", FLAG_STRING, offsetof(mcp_options, name), "NAME", "The box, which is made if missing"},
    {"share", FLAG_STRING, offsetof(mcp_options, share), "DIR",
     "A folder here that the client may copy files from and to"},
    {NULL},
};

static const flag shared_flags[] = {
    {"box", FLAG_STRING, offsetof(mcp_options, url), "URL",
     "A running `cubby serve`, in place of a state folder. Its token comes from CUBBY_TOKEN"},
    {"network", FLAG_STRING, offsetof(mcp_options, network), "WHERE",
     "off, public, or hosts joined by commas"},
    {"network-rules", FLAG_STRING, offsetof(mcp_options, network_rules), "FILE",
     NETWORK_RULES_HELP},
    {NULL},
};

typedef struct backend {
    client *client;
    const cubby_value *key;
    const char *share; /* May be NULL. */
} backend;

static int ask(const backend *self, const char *action, const cubby_value *data, const char *part,
               cubby_wait wait, cubby_value **answer, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(client_call(self->client, action, data, wait, &reply, error));
    *answer = cubby_value_ref(cubby_get(reply, part));
    return 0;
}

static int list_tools(void *user, cubby_wait wait, cubby_value **tools, cubby_error *error) {
    const backend *self = user;
    CUBBY_AUTO_VALUE cubby_value *all = NULL;
    CUBBY_TRY(ask(self, "tools", NULL, "tools", cubby_wait_within(wait, OPEN_MS), &all, error));
    *tools = self->share ? share_describe(all) : CUBBY_MOVE(all);
    return 0;
}

/* The box is opened for each call, since it may have been removed in between. */
static int call_tool(void *user, const char *name, const cubby_value *arguments, cubby_wait wait,
                     cubby_value **result, cubby_error *error) {
    const backend *self = user;
    cubby_value *id = NULL;
    CUBBY_TRY(ask(self, "open", self->key, "id", cubby_wait_within(wait, OPEN_MS), &id, error));
    CUBBY_AUTO_VALUE cubby_value *data = CUBBY_OBJECT_OF({"box", id}, {"tool", cubby_string(name)},
                                                         {"arguments", cubby_value_ref(arguments)});
    if (self->share && share_serves(name)) {
        copy_job job = {self->client, cubby_as_string(id, ""), .wait = wait};
        return share_call(self->share, job, name, arguments, result, error);
    }
    return ask(self, "call", data, "result", wait, result, error);
}

static int serve(const mcp_options *options, const engine_settings *settings) {
    cubby_error error;
    CUBBY_AUTO_FREE char *share = options->share ? realpath(options->share, NULL) : NULL;
    if (options->share && !share) {
        cubby_fail_errno(&error, "--share: cannot open %s", options->share);
        return command_fail(&error);
    }
    CUBBY_AUTO_VALUE cubby_value *variables = NULL;
    cubby_value *network = NULL;
    if (variable_flags_gather(&options->variables, &variables, &error) < 0 ||
        network_flags_policy(options->network, options->network_rules, &network, &error) < 0) {
        return command_misuse("%s", error.message);
    }
    CUBBY_AUTO_VALUE cubby_value *key = CUBBY_OBJECT_OF(
        {"door", cubby_string(MCP_DOOR)}, {"name", cubby_string(options->name)},
        {"variables", CUBBY_MOVE(variables)}, {"spec", CUBBY_OBJECT_OF({"network", network})});
    AUTO_CLIENT client *boxes = NULL;
    client_options where = {options->url, getenv("CUBBY_TOKEN"), settings, owner_process_start};
    if (client_open(&where, cubby_wait_for(OPEN_MS), &boxes, &error) < 0) {
        return command_fail(&error);
    }
    mcp_peer peer = {"stdio", cubby_wait_forever(), &(backend){boxes, key, share}, list_tools,
                     call_tool};
    return mcp_serve_stdio(&peer, &error) < 0 ? command_fail(&error) : EXIT_DONE;
}

static int run(int argc, char **argv) {
    mcp_options options = {.name = MCP_DEFAULT_BOX, .network = "off"};
    engine_settings settings = engine_flags_default();
    AUTO_COMMAND_LINE command_line line = {
        "cubby mcp [OPTIONS]",
        FLAG_GROUPS({"Options", own_flags, &options},
                    {"Service and network", shared_flags, &options, true},
                    VARIABLE_FLAG_GROUP(&options.variables), ENGINE_FLAG_GROUPS(&settings))};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    return serve(&options, &settings);
}

COMMAND("mcp", "Offer one box's tools to an MCP client, on stdio", run);
