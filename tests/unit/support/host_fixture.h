/* A host with the real agent, real boxes and two accounts in memory, for cmocka tests.
 *
 * Its model obeys the last <<VERB ARGUMENT>> that a user wrote:
 *   say TEXT, hold TEXT   answers TEXT; the second only once `holding` is false
 *   stream                says "one two ", and " three" once `holding` is false
 *   run COMMAND           runs it, and answers with the tool's result
 *   export PATH           the same with an export
 *   recall WORD           answers "knows" or "blank", by whether its request has "secret-WORD"
 *   die                   never answers, and the plugin's connection is dropped
 * The sender "stranger" is ignored, "admin" may confirm, and /now and /later are commands. */
#ifndef TESTS_UNIT_SUPPORT_HOST_FIXTURE_H
#define TESTS_UNIT_SUPPORT_HOST_FIXTURE_H

#include "tests/unit/support/engine_fixture.h"
#include "tests/unit/support/memory_platform.h"
#include "tools/model/kind.h"

#include <stdatomic.h>

typedef struct host_fixture {
    model model;
    char folder[64];
    memory_account one, two; /* Their names. */
    host_account accounts[2];
    engine_settings engine;
    host_options options;
    host *host;
    cubby_value *config;
    atomic_bool holding;
    atomic_int asked, held; /* Calls of the model in all, and those that wait now. */
} host_fixture;

/* `*state` becomes a host_fixture whose host is not open yet. */
int host_fixture_setup(void **state);
int host_fixture_teardown(void **state);

/* With `options` as they now are. */
void host_fixture_open(host_fixture *self);
void host_fixture_close(host_fixture *self);

/* Gives the host a message, which must be taken. */
void host_fixture_give(host_fixture *self, host_message message);
#define GIVE(self, words, ...) \
    host_fixture_give(self, (host_message){__VA_ARGS__, .text = cubby_text_of(words)})

/* Gives a message, waits until its chat is idle with all sent, and gives the chat's last text. */
const char *host_fixture_ask(host_fixture *self, chat_name chat, const char *text);
void host_fixture_settle(host_fixture *self, chat_name chat);

/* The first column of a query's first row, in the chat database. */
int64_t host_fixture_number(host_fixture *self, const char *sql);

#endif
