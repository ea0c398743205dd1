/* `cubby serve`: the box service, until a signal stops it. */
#include "box/api/client.h"
#include "box/doors/doors.h"
#include "box/episode/environment.h"
#include "box/service/service.h"
#include "system/installation.h"
#include "system/signals.h"
#include "tools/cli/flags/engine.h"
#include "tools/cli/flags/network.h"
#include "tools/cli/flags/variable.h"

#include <cubby/log.h>
#include <stdio.h>

typedef struct serve_options {
    service_settings settings;
    const char *network, *network_rules;
} serve_options;

#define AT(member) offsetof(serve_options, settings.member)

static const flag service_flags[] = {
    {"listen", FLAG_STRING, AT(listen), "HOST:PORT", "Where to listen; port 0 picks a free one"},
    {"network", FLAG_STRING, offsetof(serve_options, network), "POLICY",
     "What an online box may reach: off, public, or domains joined by commas"},
    {"network-rules", FLAG_STRING, offsetof(serve_options, network_rules), "FILE",
     NETWORK_RULES_HELP},
    {"max-connections", FLAG_NUMBER, AT(max_connections), "N", "Clients with a token at once"},
    {"max-calls", FLAG_NUMBER, AT(max_calls), "N", "Calls in flight on one connection"},
    {"max-reply", FLAG_SIZE, AT(max_reply_bytes), "SIZE", "The largest message that clients take"},
    {"client-timeout", FLAG_DURATION, AT(client_timeout_ms), "TIME",
     "How long an HTTP client may stall"},
    {"drain", FLAG_DURATION, AT(drain_ms), "TIME", "How long calls may finish after SIGTERM"},
    {"audit-size", FLAG_SIZE, AT(audit_bytes), "SIZE", "Disk for the audit log; 0 keeps none"},
    {NULL},
};

static const flag langbot_flags[] = {
    {"mount-root", FLAG_LIST, AT(mount_roots), "DIR",
     "A folder that LangBot may mount from; else its data/box is pinned on first use"},
    {"shared-workspace", FLAG_SWITCH, AT(shared_workspace), NULL,
     "Give all chats one workspace, as LangBot's own runtime does"},
    {NULL},
};

static const flag cluster_flags[] = {
    {"replica", FLAG_STRING, AT(cluster.address), "HOST:PORT",
     "Be one of several replicas, which reach this one at that address"},
    {"peer", FLAG_LIST, AT(cluster.peers), "HOST:PORT",
     "Another replica; the rest are learnt from it"},
    {NULL},
};

static const flag openenv_flags[] = {
    {"environment", FLAG_LIST, AT(environments), "DIR",
     "An environment's folder, to serve beside the bundled one"},
    {"max-episodes", FLAG_NUMBER, AT(max_episodes), "N", "Episodes open at once"},
    {NULL},
};

static const char usage[] =
    "cubby serve [OPTIONS]\n\n"
    "Serves boxes to LangBot and other clients, every protocol on one port. The token comes from\n"
    "CUBBY_TOKEN, or else from the file `token` that is made in the state folder.\n"
    "CUBBY_TOKEN_LANGBOT and the like each set a token for one door.";

static int serve(const service_settings *settings, cubby_value *problems) {
    const signal_set signals = SIGNALS_STOP | SIGNALS_EVEN_IGNORED;
    cubby_error error;
    if (signals_catch(signals, &error) < 0) {
        return command_fail(&error);
    }
    client_await_owner_exit(settings->engine.state_dir);
    service *served = NULL;
    int result = service_open(settings, &served, problems);
    if (result < 0) {
        return result == CUBBY_INVALID ? EXIT_USAGE : EXIT_FAILED;
    }
    CUBBY_AUTO_BUFFER cubby_buffer address = cubby_buffer_init(8192);
    service_address(served, &address, NULL);
    cubby_log(CUBBY_LOG_INFO, "listening on %s", cubby_buffer_text(&address).data);
    signals_next(cubby_wait_forever());
    cubby_log(CUBBY_LOG_INFO, "stopping");
    /* A second signal ends the drain. */
    AUTO_INTERRUPT cubby_wait wait = interrupt_catch(signals);
    service_close(served, cubby_wait_within(wait, settings->drain_ms));
    return EXIT_DONE;
}

static int run(int argc, char **argv) {
    serve_options options = {.settings = service_settings_default(), .network = "public"};
    options.settings.doors = all_doors;
    options.settings.engine = engine_flags_default();
    CUBBY_AUTO_BUFFER cubby_buffer bundled = cubby_buffer_init(8192);
    if (installation_path(BUNDLED_ENVIRONMENTS, &bundled, NULL) == 0) {
        options.settings.bundled_environments = bundled.data;
    }
    variable_options wanted = {0};
    AUTO_COMMAND_LINE command_line line = {
        .usage = usage,
        FLAG_GROUPS({"The service", service_flags, &options, true},
                    {"LangBot", langbot_flags, &options, true},
                    {"The variables of MCP clients' boxes", variable_flags, &wanted, true},
                    {"Replicas", cluster_flags, &options, true},
                    {"OpenEnv", openenv_flags, &options, true},
                    ENGINE_FLAG_GROUPS(&options.settings.engine))};
    CUBBY_AUTO_VALUE cubby_value *problems = cubby_array();
    int status = command_line_parse(&line, argc, argv);
    CUBBY_AUTO_VALUE cubby_value *policy = NULL;
    cubby_error error;
    if (status != EXIT_DONE &&
        network_flags_policy(options.network, options.network_rules, &policy, &error) < 0) {
        cubby_array_push_take(problems, cubby_string(error.message));
    }
    options.settings.network = policy;
    CUBBY_AUTO_VALUE cubby_value *variables = NULL;
    if (status != EXIT_DONE && variable_flags_gather(&wanted, &variables, &error) < 0) {
        cubby_array_push_take(problems, cubby_string(error.message));
    }
    options.settings.variables = variables;
    if (status < 0) {
        status = serve(&options.settings, problems);
    } else if (status == EXIT_USAGE) {
        service_check(&options.settings, problems);
    }
    for (size_t i = 0; i < cubby_count(problems); i++) {
        fprintf(stderr, "cubby: %s\n", cubby_as_text(cubby_at(problems, i)).data);
    }
    return status;
}

COMMAND("serve", "Run the box service", run);
