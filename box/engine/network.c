/* A box's way out: the init listens on the box's loopback, and the proxy serves that socket. */
#include "box/engine/internal.h"

#include <sys/socket.h>

static bool is_listener(int fd) {
    int listening = 0;
    socklen_t size = sizeof listening;
    return getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) == 0 && listening;
}

static int gate_open(sandbox *sandbox, const cubby_value *policy, cubby_wait wait,
                     cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *request = CUBBY_OBJECT_OF({"port", cubby_int(PROXY_PORT)});
    CUBBY_AUTO_CLOSE int socket = -1;
    CUBBY_TRY(sandbox_ask(sandbox, WIRE_LISTEN, request, &socket, error));
    AUTO_MESSAGE wire_message reply = {0};
    CUBBY_TRY(reply_await(socket, wait, &reply, error));
    if (reply.kind != WIRE_LISTENING || reply.fd_count != 1 || !is_listener(reply.fds[0])) {
        return cubby_fail(error, CUBBY_BUSY,
                          "cannot turn the box's network on while something in it uses port %d",
                          PROXY_PORT);
    }
    proxy_gate *gate = NULL;
    CUBBY_TRY(proxy_gate_open_take(sandbox->engine->proxy, cubby_fd_move(&reply.fds[0]), policy,
                                   &gate, error));
    CUBBY_LOCK(&sandbox->engine->lock);
    sandbox->gate = gate;
    return 0;
}

uint64_t sandbox_denials_locked(const sandbox *sandbox, char last[NOTICE_SIZE]) {
    return sandbox->gate ? proxy_gate_denials(sandbox->gate, last, NOTICE_SIZE) : 0;
}

uint64_t sandbox_misses_locked(const sandbox *sandbox, char last[NOTICE_SIZE]) {
    return sandbox->gate ? proxy_gate_misses(sandbox->gate, last, NOTICE_SIZE) : 0;
}

int box_network_apply(box *box, cubby_wait wait, cubby_error *error) {
    const cubby_value *policy = cubby_get(box->spec, "network");
    AUTO_SANDBOX_LIST sandbox_list list = sandbox_list_of(box);
    for (size_t i = 0; i < list.count; i++) {
        sandbox *sandbox = list.sandboxes[i];
        /* An open gate stays, refusing all, so that the port is ours when the policy changes. */
        if (sandbox->gate) {
            CUBBY_TRY(proxy_gate_set_policy(sandbox->gate, policy, error));
        } else if (!proxy_policy_is_off(policy)) {
            CUBBY_TRY(gate_open(sandbox, policy, wait, error));
        }
    }
    return 0;
}
