/* Preloaded into `cubby`, this stops before and after each commit of the chat database. It connects
 * to the port COMMIT_PORT on loopback, names the step, and goes on when the connection is closed.
 * A name tells which tables changed and how, as in "before commit insert-inbox update-outbox". */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Thread_local char changes[512];

static void stop_at(const char *moment) {
    const char *port = getenv("COMMIT_PORT");
    if (!port) {
        return;
    }
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtol(port, NULL, 10)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0) {
        dprintf(fd, "%s commit%s\n", moment, changes);
        while (read(fd, &(char){0}, 1) < 0 && errno == EINTR) {
        }
    }
    close(fd);
}

static void on_change(void *user, int kind, const char *schema, const char *table,
                      sqlite3_int64 row) {
    (void)user, (void)schema, (void)row;
    char word[80];
    const char *verb = kind == SQLITE_INSERT   ? "insert"
                       : kind == SQLITE_UPDATE ? "update"
                                               : "delete";
    (void)snprintf(word, sizeof word, " %s-%s", verb, table);
    size_t size = strlen(changes);
    if (!strstr(changes, word)) {
        (void)snprintf(changes + size, sizeof changes - size, "%s", word);
    }
}

static void forget(void *user) {
    (void)user;
    *changes = '\0';
}

static int after_commit(void *user, sqlite3 *handle, const char *schema, int pages) {
    (void)handle, (void)schema, (void)pages;
    stop_at("after");
    forget(user);
    return SQLITE_OK;
}

/* The other hook is set here, since `PRAGMA wal_autocheckpoint` takes its place. */
static int before_commit(void *handle) {
    sqlite3_wal_hook(handle, after_commit, NULL);
    stop_at("before");
    return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int sqlite3_open_v2(const char *path, sqlite3 **handle, int flags, const char *system) {
    __typeof__(&sqlite3_open_v2) real = (__typeof__(real))dlsym(RTLD_NEXT, "sqlite3_open_v2");
    int status = real(path, handle, flags, system);
    if (status == SQLITE_OK && strstr(path, "/chat.db")) {
        sqlite3_update_hook(*handle, on_change, NULL);
        sqlite3_commit_hook(*handle, before_commit, *handle);
        sqlite3_rollback_hook(*handle, forget, NULL);
    }
    return status;
}
