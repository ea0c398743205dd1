/* The host fixture. */
#include "tests/unit/support/host_fixture.h"

#include "box/tree/tree.h"
#include "system/database.h"
#include "tools/bot/commands.h"
#include "tools/model/reply.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <limits.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

/* Gives the last order's words, and the last tool's result after it if there is one. */
static cubby_value *find_order(const cubby_value *messages, const cubby_value **result) {
    for (size_t i = cubby_count(messages); i-- > 0;) {
        const cubby_value *message = cubby_at(messages, i);
        if (!*result && cubby_text_equals(cubby_get_text(message, "role"), "tool")) {
            *result = cubby_get(message, "content");
        }
        CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(message);
        const char *start = NULL;
        for (const char *at = cubby_as_text(json).data; (at = strstr(at, "<<")); at += 2) {
            start = at + 2;
        }
        if (start && cubby_text_equals(cubby_get_text(message, "role"), "user")) {
            return cubby_string_text((cubby_text){start, (size_t)(strstr(start, ">>") - start)});
        }
    }
    return cubby_string("say nothing");
}

static int hold(host_fixture *self, cubby_wait wait, cubby_error *error) {
    int code = 0;
    self->held++;
    while (code == 0 && self->holding) {
        code = cubby_wait_sleep(wait, 5, "the test", error);
    }
    self->held--;
    return code;
}

typedef struct held_stream {
    host_fixture *fixture;
    const model_call *call;
    model_sink sink;
    void *user;
} held_stream;

static int pass_or_hold(void *user, const cubby_value *item, cubby_error *error) {
    const held_stream *stream = user;
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(item);
    if (strstr(cubby_as_text(json).data, "three")) {
        CUBBY_TRY(hold(stream->fixture, stream->call->wait, error));
    }
    return stream->sink(stream->user, item, error);
}

static cubby_value *tool_call_take(const char *name, const char *key, cubby_value *value) {
    cubby_value *call =
        CUBBY_OBJECT_OF({"name", cubby_string(name)}, {"arguments", CUBBY_OBJECT_OF({key, value})});
    return CUBBY_OBJECT_OF({"calls", CUBBY_ARRAY_OF(call)});
}

static cubby_value *reply_to(cubby_text order, const char *argument, const cubby_value *request) {
    if (cubby_text_starts_with(order, "run")) {
        return tool_call_take("exec", "command", cubby_string(argument));
    }
    if (cubby_text_starts_with(order, "export")) {
        return tool_call_take("export_box_files", "paths", CUBBY_ARRAY_OF(cubby_string(argument)));
    }
    if (cubby_text_starts_with(order, "recall")) {
        CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(request);
        CUBBY_AUTO_VALUE cubby_value *word = cubby_string_printf("secret-%s", argument);
        return cubby_string(strstr(cubby_as_text(json).data, cubby_as_text(word).data) ? "knows"
                                                                                       : "blank");
    }
    if (cubby_text_starts_with(order, "stream")) {
        return CUBBY_OBJECT_OF({"text", CUBBY_ARRAY_OF(cubby_string("one "), cubby_string("two "),
                                                       cubby_string("three"))});
    }
    return cubby_string(argument);
}

static int obey(model *kind, const model_call *call, model_sink sink, void *user,
                cubby_error *error) {
    host_fixture *self = (host_fixture *)kind;
    const cubby_value *result = NULL;
    CUBBY_AUTO_VALUE cubby_value *order = find_order(cubby_get(call->request, "messages"), &result);
    cubby_text words = cubby_as_text(order);
    const char *argument = strchr(words.data, ' ') ? strchr(words.data, ' ') + 1 : "";
    self->asked++;
    CUBBY_TRY(cubby_text_starts_with(words, "hold") ? hold(self, call->wait, error) : 0);
    CUBBY_AUTO_VALUE cubby_value *reply =
        result ? cubby_string_text(cubby_text_head_bytes(cubby_as_text(result), MEMORY_MAX_TEXT))
               : reply_to(words, argument, call->request);
    bool streams = cubby_text_starts_with(words, "stream");
    held_stream stream = {self, call, sink, user};
    return reply_play(reply, call, streams ? pass_or_hold : sink, streams ? &stream : user, error);
}

static int intercept(void *user, host_call *call, cubby_value **reply, cubby_error *error) {
    (void)user;
    const cubby_value *result = NULL;
    CUBBY_AUTO_VALUE cubby_value *order =
        find_order(cubby_get(host_call_data(call), "messages"), &result);
    if (cubby_text_equals(cubby_as_text(order), "die")) {
        host_call_disconnect(call);
        return cubby_fail(error, CUBBY_DISCONNECTED, "the plugin is gone");
    }
    return host_call_serve(call, reply, error);
}

static host_route route(void *user, const host_message *message) {
    (void)user;
    return cubby_text_equals(cubby_text_of(message->sender), "stranger") ? HOST_IGNORED
           : cubby_text_equals(message->text, "/now")                    ? HOST_COMMAND_NOW
           : cubby_text_equals(message->text, "/later")                  ? HOST_COMMAND_QUEUED
                                                                         : slash_route(message);
}

static int run_command(void *user, host *host, const host_message *message, cubby_value **reply,
                       cubby_error *error) {
    (void)user;
    if (slash_find(message->text)) {
        return slash_run(host, message, reply, error);
    }
    *reply = cubby_string_text(message->text);
    return 0;
}

static void prepare(void *user, const host_message *message, turn_settings *settings) {
    host_fixture *self = user;
    (void)message;
    *settings = (turn_settings){.config = self->config, .model = &self->model};
}

static bool may_confirm(void *user, const host_message *message) {
    (void)user;
    return cubby_text_equals(cubby_text_of(message->sender), "admin");
}

int host_fixture_setup(void **state) {
    host_fixture *self = *state = calloc(1, sizeof *self);
    assert_non_null(self);
    snprintf(self->folder, sizeof self->folder, "/tmp/cubby-test-XXXXXX");
    assert_non_null(mkdtemp(self->folder));
    self->model.stream = obey;
    self->one = (memory_account){PTHREAD_MUTEX_INITIALIZER, .log = cubby_array()};
    self->two = (memory_account){PTHREAD_MUTEX_INITIALIZER, .log = cubby_array()};
    self->accounts[0] = (host_account){"one", &memory_platform, &self->one};
    self->accounts[1] = (host_account){"two", &memory_platform, &self->two};
    self->engine = engine_settings_default();
    self->config = cubby_object();
    self->options = (host_options){.state_dir = self->folder,
                                   .out_dir = self->folder,
                                   .accounts = self->accounts,
                                   .account_count = CUBBY_COUNT(self->accounts),
                                   .engine = &self->engine,
                                   .intercept = intercept,
                                   .policy = {route, run_command, prepare, may_confirm},
                                   .user = self};
    return 0;
}

int host_fixture_teardown(void **state) {
    CUBBY_AUTO_FREE host_fixture *self = *state;
    host_fixture_close(self);
    cubby_value_free(self->one.log);
    cubby_value_free(self->two.log);
    cubby_value_free(self->config);
    CUBBY_AUTO_CLOSE int parent = open("/tmp", O_PATH | O_CLOEXEC);
    return tree_remove(parent, strrchr(self->folder, '/') + 1, cubby_wait_forever(), NULL);
}

void host_fixture_open(host_fixture *self) {
    cubby_error error;
    if (host_open(&self->options, &self->host, &error) < 0) {
        fail_msg("%s", error.message);
    }
}

void host_fixture_close(host_fixture *self) {
    host_close(CUBBY_MOVE(self->host));
}

void host_fixture_give(host_fixture *self, host_message message) {
    cubby_error error;
    if (host_receive(self->host, &message, &error) < 0) {
        fail_msg("%s", error.message);
    }
}

int64_t host_fixture_number(host_fixture *self, const char *sql) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/chat/chat.db", self->folder);
    AUTO_DATABASE database *tables = NULL;
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    cubby_error error;
    if (database_open_file(path, &(database_options){.busy_timeout_ms = 30000, .shared = true},
                           &tables, &error) < 0 ||
        database_run_take(tables, sql, NULL, &rows, &error) < 0) {
        fail_msg("%s", error.message);
    }
    return cubby_as_int(cubby_at(cubby_at(rows, 0), 0), 0);
}

void host_fixture_settle(host_fixture *self, chat_name chat) {
    char unsent[256];
    snprintf(unsent, sizeof unsent, "SELECT count(*) FROM outbox WHERE chat = '%s'", chat.id);
    EVENTUALLY(!host_chat_status(self->host, &chat).busy);
    EVENTUALLY(host_fixture_number(self, unsent) == 0);
}

const char *host_fixture_ask(host_fixture *self, chat_name chat, const char *text) {
    GIVE(self, text, .chat = chat);
    host_fixture_settle(self, chat);
    const char *said =
        memory_said(strcmp(chat.account, "one") == 0 ? &self->one : &self->two, chat.id);
    return strrchr(said, '|') ? strrchr(said, '|') + 1 : said;
}
