/* Gates: one thread accepts for all of them, and each connection gets a thread of its own. */
#include "box/proxy/connection.h"
#include "box/proxy/policy.h"
#include "box/proxy/shared.h"
#include "system/thread.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>

#define MAX_GATE_CONNECTIONS 128
#define MAX_CONNECTIONS 1024
#define CONNECTION_STACK_BYTES ((size_t)512 << 10)

typedef struct connection {
    LIST_ENTRY(connection) link;
    proxy_gate *gate;
    int fd;
    cubby_cancel *cancel;
    endpoint place; /* Port 0 until it is connected. */
    ip_address address;
} connection;

/* Freed when it is closed and its last connection has ended. */
struct proxy_gate {
    LIST_ENTRY(proxy_gate) link;
    proxy *proxy;
    uint64_t id; /* In epoll's events, which can outlive the gate. */
    int listen_fd;
    cubby_value *policy;
    LIST_HEAD(, connection) connections;
    size_t connection_count;
    uint64_t denials, misses;
    cubby_error last_denial, last_miss;
};

static void gate_free_if_done(proxy_gate *gate) {
    if (gate->listen_fd < 0 && gate->connection_count == 0) {
        cubby_value_free(gate->policy);
        free(gate);
    }
}

static int connection_check(const connection *self, cubby_error *error) {
    const proxy_gate *gate = self->gate;
    CUBBY_TRY(policy_allows_name(gate->policy, &self->place, error));
    return policy_allows_address(gate->policy, &gate->proxy->settings, &self->place, &self->address,
                                 false, error);
}

static cubby_value *connection_policy(void *user) {
    proxy_gate *gate = ((connection *)user)->gate;
    CUBBY_LOCK(&gate->proxy->mutex);
    return cubby_value_ref(gate->policy);
}

static int connection_connected(void *user, const endpoint *place, const ip_address *address,
                                cubby_error *error) {
    connection *self = user;
    CUBBY_LOCK(&self->gate->proxy->mutex);
    self->place = *place;
    self->address = *address;
    CUBBY_TRY(connection_check(self, error));
    self->gate->proxy->allowed++;
    return 0;
}

static void gate_note_denial(proxy_gate *gate, const cubby_error *reason) {
    gate->proxy->denied++;
    gate->denials++;
    gate->last_denial = *reason;
}

static void connection_denied(void *user, const cubby_error *reason) {
    proxy_gate *gate = ((connection *)user)->gate;
    CUBBY_LOCK(&gate->proxy->mutex);
    gate_note_denial(gate, reason);
}

static void connection_missed(void *user, const cubby_error *reason) {
    proxy_gate *gate = ((connection *)user)->gate;
    CUBBY_LOCK(&gate->proxy->mutex);
    gate->misses++;
    gate->last_miss = *reason;
}

static int connection_tls(void *user, tls **shared, cubby_error *error) {
    return proxy_tls(((connection *)user)->gate->proxy, shared, error);
}

static void *connection_run(void *user) {
    connection *self = user;
    proxy_gate *gate = self->gate;
    proxy *owner = gate->proxy;
    connection_serve_take(self->fd, &(connection_owner){&owner->settings, self->cancel, self,
                                                        connection_policy, connection_connected,
                                                        connection_denied, connection_missed,
                                                        connection_tls});
    tls_thread_end();
    CUBBY_LOCK(&owner->mutex);
    LIST_REMOVE(self, link);
    cubby_cancel_free(self->cancel);
    free(self);
    gate->connection_count--;
    gate_free_if_done(gate);
    owner->open_connections--;
    pthread_cond_broadcast(&owner->idle);
    return NULL;
}

static bool connection_start(proxy_gate *gate, int fd) {
    CUBBY_AUTO_FREE connection *self = malloc(sizeof *self);
    if (self == NULL) {
        return false;
    }
    *self = (connection){.gate = gate, .fd = fd, .cancel = cubby_cancel_new(NULL)};
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, CONNECTION_STACK_BYTES);
    pthread_t thread;
    bool started = cubby_cancel_fd(self->cancel) >= 0 &&
                   pthread_create(&thread, &attributes, connection_run, self) == 0;
    pthread_attr_destroy(&attributes);
    if (!started) {
        cubby_cancel_free(self->cancel);
        return false;
    }
    LIST_INSERT_HEAD(&gate->connections, self, link);
    self = NULL;
    gate->connection_count++;
    gate->proxy->open_connections++;
    return true;
}

/* False if the service is out of descriptors, and should pause before it tries again. */
static bool gate_accept(proxy_gate *gate) {
    int fd = accept4(gate->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        return errno == EAGAIN || errno == ECONNABORTED;
    }
    if (gate->connection_count >= MAX_GATE_CONNECTIONS ||
        gate->proxy->open_connections >= MAX_CONNECTIONS || !connection_start(gate, fd)) {
        cubby_error reason;
        cubby_fail(&reason, CUBBY_BUSY,
                   "Cubby blocked a connection: the limit is %d at once for a box, and %d for all",
                   MAX_GATE_CONNECTIONS, MAX_CONNECTIONS);
        gate_note_denial(gate, &reason);
        connection_refuse(fd, &reason);
        close(fd);
    }
    return true;
}

static bool accept_for(proxy *self, uint64_t id) {
    CUBBY_LOCK(&self->mutex);
    proxy_gate *gate;
    LIST_FOREACH(gate, &self->gates, link) {
        if (gate->id == id) {
            return gate_accept(gate);
        }
    }
    return true;
}

static void *acceptor_run(void *user) {
    proxy *self = user;
    cubby_wait wait = {CUBBY_NEVER, self->closing};
    while (cubby_wait_fd(wait, self->epoll_fd, POLLIN, "a box", NULL) != CUBBY_CANCELLED) {
        struct epoll_event event;
        if (epoll_wait(self->epoll_fd, &event, 1, 0) == 1 && !accept_for(self, event.data.u64)) {
            cubby_wait_sleep(wait, 100, "a free descriptor", NULL);
        }
    }
    return NULL;
}

static int acceptor_start(proxy *self, cubby_error *error) {
    if (self->accepting) {
        return 0;
    }
    self->epoll_fd = self->epoll_fd >= 0 ? self->epoll_fd : epoll_create1(EPOLL_CLOEXEC);
    if (self->epoll_fd < 0 || cubby_cancel_fd(self->closing) < 0) {
        return cubby_fail_errno(error, "cannot start the proxy");
    }
    /* Connections inherit its mask; OpenSSL writes to sockets in a way that raises SIGPIPE. */
    self->accepting = thread_start(&self->acceptor, "cubby-proxy", acceptor_run, self);
    return self->accepting ? 0 : cubby_fail_errno(error, "cannot start the proxy");
}

int proxy_gate_open_take(proxy *self, int listen_fd, const cubby_value *policy, proxy_gate **gate,
                         cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd = listen_fd;
    int listening = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening}) < 0 ||
        listening == 0 || fcntl(fd, F_SETFL, O_NONBLOCK) < 0) {
        return cubby_fail(error, CUBBY_INVALID, "the box gave no listening socket for the proxy");
    }
    CUBBY_TRY(proxy_policy_check(policy, error));
    CUBBY_AUTO_FREE proxy_gate *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return cubby_fail_memory(error);
    }
    CUBBY_LOCK(&self->mutex);
    CUBBY_TRY(acceptor_start(self, error));
    struct epoll_event event = {.events = EPOLLIN, .data.u64 = ++self->last_gate_id};
    if (epoll_ctl(self->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0) {
        return cubby_fail_errno(error, "cannot serve the box's proxy");
    }
    *made = (proxy_gate){.proxy = self,
                         .id = self->last_gate_id,
                         .listen_fd = cubby_fd_move(&fd),
                         .policy = cubby_value_ref(policy)};
    LIST_INSERT_HEAD(&self->gates, made, link);
    *gate = CUBBY_MOVE(made);
    return 0;
}

int proxy_gate_set_policy(proxy_gate *gate, const cubby_value *policy, cubby_error *error) {
    CUBBY_TRY(proxy_policy_check(policy, error));
    CUBBY_LOCK(&gate->proxy->mutex);
    cubby_value *kept = cubby_value_ref(policy);
    cubby_value_free(gate->policy);
    gate->policy = kept;
    connection *each;
    LIST_FOREACH(each, &gate->connections, link) {
        if (each->place.port != 0 && connection_check(each, NULL) < 0) {
            cubby_cancel_set(each->cancel);
        }
    }
    return 0;
}

uint64_t proxy_gate_denials(proxy_gate *gate, char *last, size_t size) {
    CUBBY_LOCK(&gate->proxy->mutex);
    if (last != NULL) {
        (void)snprintf(last, size, "%s", gate->last_denial.message);
    }
    return gate->denials;
}

uint64_t proxy_gate_misses(proxy_gate *gate, char *last, size_t size) {
    CUBBY_LOCK(&gate->proxy->mutex);
    if (last != NULL) {
        (void)snprintf(last, size, "the proxy %.400s", gate->last_miss.message);
    }
    return gate->misses;
}

void proxy_gate_close(proxy_gate *gate) {
    if (gate == NULL) {
        return;
    }
    CUBBY_LOCK(&gate->proxy->mutex);
    epoll_ctl(gate->proxy->epoll_fd, EPOLL_CTL_DEL, gate->listen_fd, NULL);
    cubby_fd_clear(&gate->listen_fd);
    LIST_REMOVE(gate, link);
    connection *each;
    LIST_FOREACH(each, &gate->connections, link) {
        cubby_cancel_set(each->cancel);
    }
    gate_free_if_done(gate);
}

void gates_finish(proxy *self) {
    if (self->accepting) {
        cubby_cancel_set(self->closing);
        pthread_join(self->acceptor, NULL);
    }
    CUBBY_LOCK(&self->mutex);
    while (self->open_connections > 0) {
        pthread_cond_wait(&self->idle, &self->mutex);
    }
}
