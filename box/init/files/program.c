/* Starts a program with the system's PATH, whatever the box's variables say. */
#include "box/init/files/program.h"

#include "box/init/files/service.h"

#include <spawn.h>
#include <stddef.h>
#include <sys/wait.h>

pid_t program_start(const char *script, const char *first, const char *second,
                    const int streams[3]) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++) {
        posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    }
    posix_spawn_file_actions_addclose(&actions, FILE_SERVICE_FD);
    char *const argv[] = {"sh", "-c", (char *)script, "sh", (char *)first, (char *)second, NULL};
    char *const variables[] = {"PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", NULL};
    pid_t pid = 0;
    int failure = posix_spawn(&pid, "/bin/sh", &actions, NULL, argv, variables);
    posix_spawn_file_actions_destroy(&actions);
    return failure ? -1 : pid;
}

int program_wait(pid_t pid) {
    int status = 0;
    return pid > 0 && waitpid(pid, &status, 0) == pid && WIFEXITED(status) ? WEXITSTATUS(status)
                                                                           : -1;
}
