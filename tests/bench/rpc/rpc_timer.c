/* rpc_timer ADDRESS json|msgpack BYTES CALLS: for each line of input, makes CALLS calls that carry
 * BYTES to the server and back, and prints a line. The ends turn the value into bytes, as users of
 * a file must. */
#include "sdk/net/rpc.h"
#include "tests/unit/support/socket_pair.h"

#include <stdio.h>
#include <string.h>

static int echo(void *user, rpc_request *request, cubby_value **reply, cubby_error *error) {
    (void)user;
    cubby_value *bytes = NULL;
    CUBBY_TRY(cubby_value_to_bytes(cubby_get(rpc_request_data(request), "file"), &bytes, error));
    *reply = CUBBY_OBJECT_OF({"file", bytes});
    return 0;
}

static int round_trip(rpc *link, const cubby_value *data, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_AUTO_VALUE cubby_value *bytes = NULL;
    CUBBY_TRY(rpc_ask(link, "echo", data, cubby_wait_forever(), &reply, error));
    CUBBY_TRY(cubby_value_to_bytes(cubby_get(reply, "file"), &bytes, error));
    return cubby_value_equals(bytes, cubby_get(data, "file"))
               ? 0
               : cubby_fail(error, CUBBY_INVALID, "the value changed on the way");
}

static cubby_value *noise_new(size_t size) {
    cubby_buffer noise = cubby_buffer_init(size);
    char *bytes = cubby_buffer_extend(&noise, size);
    for (size_t i = 0; bytes && i < size; i++) {
        bytes[i] = (char)random();
    }
    return cubby_bytes_take(&noise);
}

static int rounds_serve(char **argv, cubby_error *error) {
    websocket_options options = {.subprotocol = strcmp(argv[2], "json") ? RPC_SUBPROTOCOL : NULL};
    socket_pair pair;
    rpc *client = NULL;
    rpc *server = NULL;
    CUBBY_TRY(socket_pair_open(&pair, argv[1], &options, &options, error));
    CUBBY_TRY(rpc_open_take(CUBBY_MOVE(pair.client), NULL, &client, error));
    CUBBY_TRY(rpc_open_take(CUBBY_MOVE(pair.server), &(rpc_options){echo}, &server, error));
    CUBBY_AUTO_VALUE cubby_value *data =
        CUBBY_OBJECT_OF({"file", noise_new(strtoul(argv[3], NULL, 10))});
    while (getchar() == '\n') {
        for (long left = strtol(argv[4], NULL, 10); left > 0; left--) {
            CUBBY_TRY(round_trip(client, data, error));
        }
        puts("done");
        fflush(stdout);
    }
    rpc_free(client);
    rpc_free(server);
    socket_pair_close(&pair);
    return 0;
}

int main(int argc, char **argv) {
    cubby_error error = {.message = "usage: rpc_timer ADDRESS json|msgpack BYTES CALLS"};
    if (argc != 5 || rounds_serve(argv, &error) < 0) {
        fprintf(stderr, "rpc_timer: %s\n", error.message);
        return 1;
    }
    return 0;
}
