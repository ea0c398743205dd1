/* One bubblewrap: its launch, its first word and its end. */
#include "box/engine/diagnosis.h"
#include "box/engine/filter.h"
#include "box/engine/image.h"
#include "box/engine/internal.h"
#include "box/init/census.h"
#include "box/init/launch.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define MAX_FILTER_BYTES ((size_t)64 << 10)
#define MAX_PAUSED_BYTES ((size_t)4 << 20)

static int socket_pair(int *ours, int *theirs, cubby_error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        return cubby_fail_errno(error, "cannot make a socket for the box");
    }
    *ours = ends[0];
    *theirs = ends[1];
    return 0;
}

int sandbox_ask(sandbox *sandbox, wire_kind kind, const cubby_value *body, int *socket,
                cubby_error *error) {
    CUBBY_AUTO_CLOSE int ours = -1;
    CUBBY_AUTO_CLOSE int theirs = -1;
    CUBBY_TRY(socket_pair(&ours, &theirs, error));
    CUBBY_TRY(wire_send(sandbox->control_fd, kind, 0, body, &theirs, 1, error));
    *socket = cubby_fd_move(&ours);
    return 0;
}

int reply_await(int socket, cubby_wait wait, wire_message *reply, cubby_error *error) {
    CUBBY_TRY(
        cubby_wait_fd(cubby_wait_within(wait, PATIENCE_MS), socket, POLLIN, "the box", error));
    return wire_receive_reply(socket, reply, error);
}

void sandbox_clear(sandbox **slot) {
    sandbox *sandbox = CUBBY_MOVE(*slot);
    if (!sandbox) {
        return;
    }
    {
        CUBBY_LOCK(&sandbox->engine->lock);
        if (--sandbox->references > 0) {
            return;
        }
    }
    if (sandbox->gate) {
        proxy_gate_close(sandbox->gate);
    }
    cubby_fd_clear(&sandbox->control_fd);
    cubby_fd_clear(&sandbox->proc_fd);
    cubby_fd_clear(&sandbox->keeper_fd);
    cubby_buffer_clear(&sandbox->paused);
    free(sandbox);
}

sandbox_list sandbox_list_of(box *box) {
    CUBBY_LOCK(&box->engine->lock);
    size_t room = 1;
    sandbox *each;
    LIST_FOREACH(each, &box->sandboxes, link) {
        room++;
    }
    sandbox_list list = {.sandboxes = calloc(room, sizeof(sandbox *))};
    LIST_FOREACH(each, &box->sandboxes, link) {
        if (list.sandboxes && each->proc_fd >= 0 && !each->ending[0]) {
            each->references++;
            list.sandboxes[list.count++] = each;
        }
    }
    return list;
}

void sandbox_list_clear(sandbox_list *list) {
    while (list->count > 0) {
        sandbox_clear(&list->sandboxes[--list->count]);
    }
    free(CUBBY_MOVE(list->sandboxes));
}

/* The whole group, since bubblewrap's child would wait for ever for a word from its parent. */
static void launch_kill_locked(const sandbox *sandbox) {
    if (sandbox->launch_pid > 0) {
        kill(-sandbox->launch_pid, SIGKILL);
    }
}

void sandbox_kill_locked(sandbox *sandbox, const char *reason) {
    if (sandbox->ending[0]) {
        return;
    }
    snprintf(sandbox->ending, sizeof sandbox->ending, "%s", reason);
    box *box = sandbox->box;
    if (box && sandbox == box->main && box_has_job_locked(box)) {
        box_jobs_tell_locked(box, reason);
    }
    /* A killed init, and so bubblewrap, lasts until every process inside has gone. Before there is
     * an init, the hang-up ends one that has already left the launch's group. */
    shutdown(sandbox->control_fd, SHUT_RDWR);
    if (sandbox->proc_fd >= 0) {
        census_signal(sandbox->proc_fd, 1, SIGKILL);
    } else {
        launch_kill_locked(sandbox);
    }
}

void sandbox_note_death_locked(sandbox *sandbox) {
    box *box = sandbox->box;
    if (sandbox->ending[0]) {
        return;
    }
    const char *reason = "the box died, and its processes with it; its files are kept";
    sandbox_kill_locked(sandbox, reason);
    box_error_set_locked(box, reason);
    if (sandbox == box->main) {
        box_doom_locked(box, reason);
    }
}

static void sandbox_exited(watch *exit) {
    sandbox *sandbox = exit->owner;
    engine *engine = sandbox->engine;
    pthread_mutex_lock(&engine->lock);
    launch_kill_locked(sandbox); /* While it is unreaped, its number is still its own. */
    sandbox->launch_pid = 0;
    siginfo_t ignored;
    waitid(P_PIDFD, (id_t)exit->fd, &ignored, WEXITED | WNOHANG);
    if (sandbox->heir_fd >= 0) {
        watch_close(engine->loop, exit);
        exit->fd = cubby_fd_move(&sandbox->heir_fd);
        if (watch_listen(engine->loop, exit)) {
            pthread_cond_broadcast(&engine->changed);
            pthread_mutex_unlock(&engine->lock);
            return;
        }
    }
    sandbox_note_death_locked(sandbox);
    if (sandbox == sandbox->box->main) {
        worker_wake(&engine->janitor, cubby_now_ms() + WATCH_INTERVAL_MS);
    }
    watch_close(engine->loop, exit);
    LIST_REMOVE(sandbox, link);
    sandbox->box = NULL;
    pthread_cond_broadcast(&engine->changed);
    pthread_mutex_unlock(&engine->lock);
    sandbox_clear(&sandbox);
}

typedef struct spawn_job {
    int program_fd, control_fd, stderr_fd;
    pid_t pid;
    int failure;
} spawn_job;

static void launcher_spawn(void *argument) {
    spawn_job *job = argument;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", job->program_fd);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, job->control_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, job->stderr_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, job->stderr_fd, STDERR_FILENO);

    /* A session of its own, so that Ctrl-C at our terminal is ours alone to act on. */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);

    job->failure = posix_spawn(&job->pid, path, &actions, &attributes,
                               (char *[]){"cubby-init", LAUNCH_ARGUMENT, NULL}, (char *[]){NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
}

static int launcher_start(sandbox *sandbox, int stderr_fd, cubby_error *error) {
    engine *engine = sandbox->engine;
    CUBBY_AUTO_CLOSE int theirs = -1;
    CUBBY_TRY(socket_pair(&sandbox->control_fd, &theirs, error));
    spawn_job job = {engine->prerequisites.init_fd, theirs, stderr_fd};
    loop_call(engine->loop, launcher_spawn, &job);
    if (job.failure) {
        errno = job.failure;
        return cubby_fail_errno(error, "cannot start a box's process");
    }
    int exit_fd = (int)syscall(SYS_pidfd_open, job.pid, 0);
    {
        CUBBY_LOCK(&engine->lock);
        sandbox->exit.fd = exit_fd;
        sandbox->launch_pid = job.pid;
        sandbox->launched_at_ms = cubby_now_ms();
        if (watch_listen(engine->loop, &sandbox->exit)) {
            sandbox->references++;
            LIST_INSERT_HEAD(&sandbox->box->sandboxes, sandbox, link);
            if (box_is_doomed_locked(sandbox->box)) {
                sandbox_kill_locked(sandbox, sandbox->box->main->ending);
            }
            return 0;
        }
    }
    cubby_fd_clear(&exit_fd);
    kill(job.pid, SIGKILL);
    waitpid(job.pid, NULL, 0);
    return cubby_fail(error, CUBBY_UNAVAILABLE,
                      "cannot watch a box's process: too many files are open, or Linux is older "
                      "than 5.6");
}

/* Leaves the descriptors alone for what the box does not have. */
static int image_open(box *box, int *image, int *layer, bool *layer_is_taken, cubby_error *error) {
    pthread_mutex_lock(&box->engine->lock);
    CUBBY_AUTO_VALUE cubby_value *name = cubby_value_ref(cubby_get(box->spec, "image"));
    bool without_layer = box->without_layer;
    *layer_is_taken = box->phase != BOX_STARTING;
    pthread_mutex_unlock(&box->engine->lock);
    if (cubby_value_is(name, CUBBY_NULL)) {
        return 0;
    }
    CUBBY_TRY(image_root_open(box->engine->state_fd, cubby_as_string(name, ""), image, error));
    if (without_layer) {
        return 0;
    }
    CUBBY_AUTO_CLOSE int upper = -1;
    CUBBY_AUTO_CLOSE int work = -1;
    CUBBY_TRY(box_folder_open(box, LAYER_UPPER, &upper, error));
    CUBBY_TRY(box_folder_open(box, LAYER_WORK, &work, error));
    return box_folder_open(box, LAYER, layer, error);
}

/* It is kept where an image's layer would be, and so goes wherever a layer goes. A second sandbox
 * does without, since the first could change it under bubblewrap. */
static int root_open(box *box, int *root, cubby_error *error) {
    pthread_mutex_lock(&box->engine->lock);
    bool wanted = box->phase == BOX_STARTING && cubby_get_bool(box->spec, "writable_root", false);
    pthread_mutex_unlock(&box->engine->lock);
    return wanted ? box_folder_open(box, LAYER_UPPER, root, error) : 0;
}

static int plan_fill(box *box, const box_mount *extra, size_t extra_count, plan *plan,
                     cubby_error *error) {
    engine *engine = box->engine;
    const prerequisites *prerequisites = &engine->prerequisites;
    pthread_mutex_lock(&engine->lock);
    CUBBY_CLEANUP(mount_set_clear) mount_set *set = mount_set_ref(box->mounts);
    pthread_mutex_unlock(&engine->lock);
    box_mount mounts[MAX_PLAN_MOUNTS];
    size_t count = mount_set_copy(set, mounts);
    CUBBY_CLEANUP(opened_folders_clear) opened_folders folders = {0};
    opened_folders_fill(box, &folders);
    plan->fixed_mounts = folders.count > 0;
    for (size_t i = 0; i < folders.count; i++) {
        mounts[count++] = folders.mounts[i];
    }
    for (size_t i = 0; i < extra_count; i++) {
        mounts[count++] = extra[i];
    }
    CUBBY_AUTO_CLOSE int workspace = -1;
    CUBBY_AUTO_CLOSE int home = -1;
    CUBBY_AUTO_CLOSE int tmp = -1;
    CUBBY_TRY(box_folder_open(box, "workspace", &workspace, error));
    CUBBY_TRY(box_folder_open(box, "home", &home, error));
    CUBBY_TRY(box_folder_open(box, "tmp", &tmp, error));
    plan_sources sources = {.bubblewrap = prerequisites->bubblewrap.data,
                            .init_fd = prerequisites->init_fd,
                            .filter = cubby_buffer_text(&prerequisites->filter),
                            .etc_fd = prerequisites->etc_fd,
                            .workspace_fd = workspace,
                            .home_fd = home,
                            .tmp_fd = tmp,
                            .shared_memory_bytes = box->limits.memory_bytes / 2,
                            .size = box->size,
                            .mounts = mounts,
                            .mount_count = count};
    CUBBY_AUTO_CLOSE int image = -1;
    CUBBY_AUTO_CLOSE int layer = -1;
    CUBBY_AUTO_BUFFER cubby_buffer image_filter = cubby_buffer_init(MAX_FILTER_BYTES);
    CUBBY_TRY(image_open(box, &image, &layer, &sources.layer_is_taken, error));
    CUBBY_AUTO_CLOSE int root = -1;
    CUBBY_TRY(image < 0 ? root_open(box, &root, error) : 0);
    sources.root_fd = root;
    sources.image_fd = image;
    sources.layer_fd = layer;
    if (image >= 0) {
        bool soft_memory = !cgroups_have(&prerequisites->cgroups, CONTROLLER_MEMORY);
        CUBBY_TRY(filter_compile(soft_memory, true, &image_filter, error));
        sources.filter = cubby_buffer_text(&image_filter);
    }
    CUBBY_TRY(proxy_trust_bundle(engine->proxy, &sources.trust_fd, error));
    CUBBY_TRY(cgroup_plan_entry(&prerequisites->cgroups, box->id, plan, error));
    return plan_make(plan, &sources, error);
}

/* The first keeper is asked for at once, so that the init makes it without a round trip. */
static int launch_send(sandbox *sandbox, const plan *plan, int *keeper, cubby_error *error) {
    engine *engine = sandbox->engine;
    CUBBY_AUTO_VALUE cubby_value *launch = CUBBY_OBJECT_OF(
        {"argv", cubby_value_ref(plan->argv)}, {"stage", cubby_value_ref(plan->stage)},
        {"join", cubby_value_ref(plan->join)}, {"cgroup", cubby_int(plan->cgroup)},
        {"resident_bytes", cubby_int(plan->resident_bytes)},
        {"fixed_mounts", cubby_bool(plan->fixed_mounts)}, {"uid", cubby_int(engine->account.uid)},
        {"gid", cubby_int(engine->account.gid)});
    CUBBY_TRY(
        wire_send(sandbox->control_fd, WIRE_LAUNCH, 0, launch, plan->fds, plan->fd_count, error));
    return sandbox_ask(sandbox, WIRE_KEEPER, NULL, keeper, error);
}

static int launch_await(sandbox *sandbox, int *keeper, cubby_wait wait, cubby_error *error) {
    AUTO_MESSAGE wire_message reply = {0};
    CUBBY_TRY(reply_await(sandbox->control_fd, wait, &reply, error));
    if (reply.kind != WIRE_READY || reply.fd_count != 1) {
        return cubby_fail(error, CUBBY_INVALID, "the box's init did not say that it is ready");
    }
    CUBBY_LOCK(&sandbox->engine->lock);
    sandbox->proc_fd = cubby_fd_move(&reply.fds[0]);
    sandbox->keeper_fd = cubby_fd_move(keeper);
    return 0;
}

static int sandbox_launch(sandbox *sandbox, box *box, const box_mount *mounts, size_t mount_count,
                          cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_CLOSE int complaints = -1;
    CUBBY_TRY(wire_file_of(cubby_text_of(""), &complaints, error));
    CUBBY_TRY(launcher_start(sandbox, complaints, error));
    AUTO_PLAN plan plan = plan_init();
    CUBBY_AUTO_CLOSE int keeper = -1;
    bool is_new = box_folders_make(box);
    int code = plan_fill(box, mounts, mount_count, &plan, error)
                   ?: launch_send(sandbox, &plan, &keeper, error);
    if (is_new) {
        box_folders_sync(box); /* While bubblewrap works. */
    }
    sandbox->has_zones = plan.has_zones;
    code = code ?: launch_await(sandbox, &keeper, wait, error);
    if (code == CUBBY_DISCONNECTED) {
        char complaint[512] = "";
        if (pread(complaints, complaint, sizeof complaint - 1, 0) <= 0) {
            return cubby_fail(error, CUBBY_UNAVAILABLE, "the box was ended while it was starting");
        }
        machine_facts facts = machine_facts_read();
        return diagnose(&facts, complaint, error);
    }
    CUBBY_TRY(code);
    CUBBY_LOCK(&box->change_lock);
    return box_network_apply(box, wait, error);
}

int sandbox_start(box *box, const box_mount *mounts, size_t mount_count, cubby_wait wait,
                  sandbox **started, cubby_error *error) {
    AUTO_SANDBOX sandbox *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    *made = (sandbox){.engine = box->engine,
                      .box = box,
                      .references = 1,
                      .exit = {.fd = -1, .ready = sandbox_exited, .owner = made},
                      .heir_fd = -1,
                      .control_fd = -1,
                      .proc_fd = -1,
                      .keeper_fd = -1,
                      .paused = cubby_buffer_init(MAX_PAUSED_BYTES)};
    int code = sandbox_launch(made, box, mounts, mount_count, wait, error);
    if (code < 0) {
        CUBBY_LOCK(&box->engine->lock);
        if (made->exit.listening) {
            sandbox_kill_locked(made, "the box did not start");
        }
        return code;
    }
    *started = CUBBY_MOVE(made);
    return 0;
}
