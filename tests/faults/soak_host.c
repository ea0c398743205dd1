/* The local host with many chats in one process: soak_host STATE OUT BOX_URL WORKERS.
 *
 * It prints where a plugin may connect. Each line of input is then a turn, {chat, text, agent,
 * attachments, replies}, and each line of output is an outcome with its `chat`. */
#include "tools/host/host.h"
#include "tools/model/kind.h"
#include "tools/model/reply.h"

#include <cubby/encoding.h>
#include <stdio.h>

#define MAX_WORKERS 64

static void model_clear(model **slot) {
    model_close(*slot);
}

/* A long chat's summary is asked for with no tools, at a turn that the script does not know. */
typedef struct summariser {
    model kind;
    model *script;
} summariser;

static int summarise_or_play(model *self, const model_call *call, model_sink sink, void *user,
                             cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *summary = cubby_string("Many turns went by.");
    return cubby_count(cubby_get(call->request, "funcs")) == 0
               ? reply_play(summary, call, sink, user, error)
               : model_stream(((summariser *)self)->script, call, sink, user, error);
}

static int play(host *host, const cubby_value *request, cubby_value **outcome, cubby_error *error) {
    CUBBY_CLEANUP(model_clear) model *model = NULL;
    CUBBY_TRY(model_open_replies(cubby_get(request, "replies"), &model, error));
    summariser whole = {{summarise_or_play}, model};
    host_message message = {
        .chat.id = cubby_get_string(request, "chat", ""),
        .text = cubby_get_text(request, "text"),
        .attachments = cubby_get(request, "attachments"),
    };
    turn_settings settings = {
        .kind = cubby_get_bool(request, "agent", false) ? HOST_AGENT_RUN : HOST_PIPELINE_RUN,
        .model = &whole.kind,
    };
    host_turn *turn = NULL;
    CUBBY_TRY(host_turn_start(host, &message, &settings, &turn, error));
    int code = host_turn_wait(turn, cubby_wait_forever(), outcome, error);
    host_turn_free(turn);
    return code;
}

static void *work(void *host) {
    CUBBY_AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        CUBBY_AUTO_VALUE cubby_value *request = NULL, *outcome = NULL;
        cubby_error error;
        if (cubby_json_parse(cubby_text_of(line), &request, &error) < 0 ||
            play(host, request, &outcome, &error) < 0) {
            outcome = CUBBY_OBJECT_OF({"status", cubby_string(error.message)});
        }
        CUBBY_AUTO_VALUE cubby_value *answer =
            CUBBY_OBJECT_OF({"chat", cubby_value_ref(cubby_get(request, "chat"))});
        cubby_object_merge(answer, outcome);
        CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(answer);
        puts(cubby_as_string(json, "null"));
    }
    return NULL;
}

int main(int argc, char **argv) {
    size_t count = argc == 5 ? strtoul(argv[4], NULL, 10) : 0;
    if (count < 1 || count > MAX_WORKERS) {
        fputs("usage: soak_host STATE OUT BOX_URL WORKERS\n", stderr);
        return 2;
    }
    const char *token = getenv("CUBBY_TOKEN");
    host_options options = {.state_dir = argv[1],
                            .out_dir = argv[2],
                            .listen = "127.0.0.1:0",
                            .token = token,
                            .box_url = argv[3],
                            .box_token = token};
    host *host = NULL;
    cubby_error error;
    if (host_open(&options, &host, &error) < 0) {
        fprintf(stderr, "soak_host: %s\n", error.message);
        return 1;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts(host_address(host));
    pthread_t workers[MAX_WORKERS];
    size_t started = 0;
    while (started < count && pthread_create(&workers[started], NULL, work, host) == 0) {
        started++;
    }
    for (size_t i = 0; i < started; i++) {
        pthread_join(workers[i], NULL);
    }
    host_close(host);
    return started == count ? 0 : 1;
}
