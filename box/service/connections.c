/* The table of open connections, and the limits on it. */
#include "box/service/connections.h"

#include <fcntl.h>
#include <sys/queue.h>
#include <sys/socket.h>

enum {
    MAX_GUESTS = 256,
    GUEST_GRACE_MS = 250, /* So that a burst of honest clients does not evict its own. */
};

typedef enum standing {
    GUEST,
    MEMBER,
    EVICTED,
    STANDING_COUNT,
} standing;

struct connection {
    TAILQ_ENTRY(connection) link;
    connections *all;
    int fd; /* Our own duplicate, since the libraries close theirs when they like. */
    int parked_fd;
    standing standing;
    int64_t came_at_ms;
};

struct connections {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    TAILQ_HEAD(, connection) list; /* Oldest first. */
    int64_t counts[STANDING_COUNT];
    int64_t max_members;
    int64_t greetings, in_flight, requests_total, evicted_total;
};

connections *connections_new(int64_t max_members) {
    connections *all = calloc(1, sizeof *all);
    if (all) {
        pthread_mutex_init(&all->mutex, NULL);
        pthread_cond_init(&all->changed, NULL);
        TAILQ_INIT(&all->list);
        all->max_members = max_members;
    }
    return all;
}

void connections_free(connections *all) {
    if (!all) {
        return;
    }
    /* The HTTP library closes, without a word, those that it had not yet begun to serve. */
    while (!TAILQ_EMPTY(&all->list)) {
        connection_release(TAILQ_FIRST(&all->list));
    }
    pthread_cond_destroy(&all->changed);
    pthread_mutex_destroy(&all->mutex);
    free(all);
}

static void change_standing(connection *one, standing next) {
    one->all->counts[one->standing]--;
    one->all->counts[next]++;
    one->standing = next;
    pthread_cond_broadcast(&one->all->changed);
}

static void make_room_for_guest(connections *all) {
    while (all->counts[GUEST] >= MAX_GUESTS) {
        connection *oldest = TAILQ_FIRST(&all->list);
        while (oldest->standing != GUEST) {
            oldest = TAILQ_NEXT(oldest, link);
        }
        cubby_wait grace = {.deadline_ms = oldest->came_at_ms + GUEST_GRACE_MS};
        if (cubby_wait_left_ms(grace) > 0) {
            cubby_wait_cond(grace, &all->changed, &all->mutex, "room", NULL);
            continue;
        }
        shutdown(oldest->fd, SHUT_RDWR);
        change_standing(oldest, EVICTED);
        all->evicted_total++;
    }
}

int connections_add(connections *all, int fd, connection **added, cubby_error *error) {
    CUBBY_AUTO_CLOSE int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    connection *one = copy < 0 ? NULL : malloc(sizeof *one);
    if (!one) {
        return cubby_fail_errno(error, "cannot take a connection");
    }
    CUBBY_LOCK(&all->mutex);
    make_room_for_guest(all);
    *one = (connection){
        .all = all, .fd = cubby_fd_move(&copy), .parked_fd = -1, .came_at_ms = cubby_now_ms()};
    TAILQ_INSERT_TAIL(&all->list, one, link);
    all->counts[GUEST]++;
    all->greetings++;
    *added = one;
    return 0;
}

void connection_release(connection *one) {
    connections *all = one->all;
    CUBBY_LOCK(&all->mutex);
    TAILQ_REMOVE(&all->list, one, link);
    all->counts[one->standing]--;
    close(one->fd);
    free(one);
    pthread_cond_broadcast(&all->changed);
}

void connections_end_greeting(connections *all) {
    CUBBY_LOCK(&all->mutex);
    all->greetings--;
    pthread_cond_broadcast(&all->changed);
}

int connection_admit(connection *one, cubby_error *error) {
    connections *all = one->all;
    CUBBY_LOCK(&all->mutex);
    if (one->standing == MEMBER) {
        return 0;
    }
    if (all->counts[MEMBER] >= all->max_members) {
        return cubby_fail(error, CUBBY_BUSY,
                          "the service has its limit of %lld connections; try again, or raise "
                          "--max-connections",
                          (long long)all->max_members);
    }
    change_standing(one, MEMBER);
    return 0;
}

void connection_park(connection *one, int fd) {
    CUBBY_LOCK(&one->all->mutex);
    one->parked_fd = fd;
}

connection *connections_unpark(connections *all, int fd) {
    CUBBY_LOCK(&all->mutex);
    connection *one;
    TAILQ_FOREACH(one, &all->list, link) {
        if (one->parked_fd == fd) {
            one->parked_fd = -1;
            break;
        }
    }
    return one;
}

void connections_begin_request(connections *all) {
    CUBBY_LOCK(&all->mutex);
    all->in_flight++;
    all->requests_total++;
}

void connections_end_request(connections *all) {
    CUBBY_LOCK(&all->mutex);
    all->in_flight--;
    pthread_cond_broadcast(&all->changed);
}

int connections_await_requests(connections *all, cubby_wait wait, cubby_error *error) {
    CUBBY_LOCK(&all->mutex);
    while (all->in_flight > 0) {
        CUBBY_TRY(cubby_wait_cond(wait, &all->changed, &all->mutex, "calls in flight", error));
    }
    return 0;
}

void connections_cut(connections *all) {
    CUBBY_LOCK(&all->mutex);
    connection *one;
    TAILQ_FOREACH(one, &all->list, link) {
        shutdown(one->fd, SHUT_RDWR);
    }
    while (all->greetings > 0) {
        pthread_cond_wait(&all->changed, &all->mutex);
    }
}

cubby_value *connections_metrics(connections *all) {
    CUBBY_LOCK(&all->mutex);
    return CUBBY_OBJECT_OF({"connections", cubby_int(all->counts[MEMBER])},
                           {"guest_connections", cubby_int(all->counts[GUEST])},
                           {"requests_in_flight", cubby_int(all->in_flight)},
                           {"requests_total", cubby_int(all->requests_total)},
                           {"evicted_connections_total", cubby_int(all->evicted_total)});
}
