/* The host's own life: its folder, its boxes, and what it does outside any turn. */
#include "sdk/core/file.h"
#include "tools/host/internal.h"
#include "tools/host/store/claim.h"
#include "tools/host/turn/log.h"
#include "tools/model/model.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/param.h>

#define PLUGIN_TIMEOUT_MS 30000
#define BOXES_TIMEOUT_MS 30000
#define DEFAULT_SPOOL_BYTES ((int64_t)4 << 30)
#define SPOOL_FILES 16

/* An engine sets its cgroups up when it is first asked for its status. A failure is met again, and
 * reported, at the first use. */
static void *open_boxes(void *host) {
    client *boxes = NULL;
    if (host_boxes(host, cubby_wait_forever(), &boxes, NULL) == 0) {
        CUBBY_AUTO_VALUE cubby_value *quick = CUBBY_OBJECT_OF({"check", cubby_bool(false)});
        client_call(boxes, "status", quick, cubby_wait_for(BOXES_TIMEOUT_MS), NULL, NULL);
    }
    return NULL;
}

static void *close_boxes(void *user) {
    host *host = user;
    if (host->has_boxes_opener) {
        pthread_join(host->boxes_opener, NULL);
    }
    jobs_clear(&host->jobs);
    if (!host->options.boxes) {
        client_close(host->boxes);
    }
    return NULL;
}

/* By default a chat's half holds more than one turn may export. */
static int64_t spool_bytes(const host *host) {
    int64_t files = MIN(host->engine.max_file_bytes, INT64_MAX / SPOOL_FILES) * SPOOL_FILES;
    return host->options.max_spool_bytes ?: MAX(files, DEFAULT_SPOOL_BYTES);
}

static int open_folder(const char *state_dir, cubby_buffer *path, int *fd, cubby_error *error) {
    CUBBY_TRY(client_prepare_state(state_dir, error));
    *path = cubby_buffer_init(PATH_MAX - sizeof "/chat.db");
    cubby_buffer_printf(path, "%s/chat", state_dir);
    CUBBY_TRY(cubby_buffer_check(path, "the state folder's path", error));
    return folder_open_made(AT_FDCWD, path->data, 0700, fd, error);
}

int host_open_database(const char *state_dir, database **opened, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer folder = {0};
    CUBBY_AUTO_CLOSE int folder_fd = -1;
    CUBBY_TRY(open_folder(state_dir, &folder, &folder_fd, error));
    return database_open(folder.data, folder_fd, opened, error);
}

static int start_host(host *host, cubby_error *error) {
    const host_options *options = &host->options;
    CUBBY_AUTO_BUFFER cubby_buffer folder = {0};
    CUBBY_TRY(open_folder(options->state_dir, &folder, &host->folder_fd, error));
    CUBBY_TRY(accounts_open(host, error));

    /* The boxes open and the plugin connects while the database opens. */
    host->has_boxes_opener =
        options->boxes_at_once && pthread_create(&host->boxes_opener, NULL, open_boxes, host) == 0;
    CUBBY_TRY(port_open(options, host->folder_fd, call_dispatch, host, &host->port, error));
    /* Any earlier, and loading its library would hold up the plugin's, and the threads above. */
    if (options->model_count > 0) {
        model_prepare(options->models[0].model);
    }
    CUBBY_TRY(database_open(folder.data, host->folder_fd, &host->database, error));
    CUBBY_TRY(spool_init(&host->spool, host->database, host->folder_fd, options->out_dir ?: ".",
                         spool_bytes(host), error));
    CUBBY_TRY(claim_take(host->folder_fd, host->holder, &host->holder_claim, error));
    CUBBY_TRY(moves_open(host, error));
    CUBBY_TRY(extensions_start(host, error));
    return accounts_resume(host, error);
}

int host_open(const host_options *options, host **opened, cubby_error *error) {
    host *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    *made = (host){.options = *options,
                   .folder_fd = -1,
                   .spool.files_fd = -1,
                   .holder_claim = -1,
                   .closing = cubby_cancel_new(NULL),
                   .sends_cut = cubby_cancel_new(NULL),
                   .boxes_lock = PTHREAD_MUTEX_INITIALIZER,
                   .engine = options->engine ? *options->engine : engine_settings_default(),
                   .boxes = options->boxes,
                   .jobs.lock = PTHREAD_MUTEX_INITIALIZER,
                   .lock = PTHREAD_MUTEX_INITIALIZER};
    made->engine.state_dir = options->state_dir;
    cubby_random_uuid(made->holder);
    chats_init(&made->chats);
    int code =
        made->closing && made->sends_cut ? start_host(made, error) : cubby_fail_memory(error);
    if (code < 0) {
        host_close(made);
        return code;
    }
    *opened = made;
    return 0;
}

void host_close(host *host) {
    if (!host) {
        return;
    }
    extensions_stop(host);
    chats_close(host);

    /* Only jobs and a live turn's calls use the boxes, so they stop while the plugin does. */
    pthread_t closer;
    bool meanwhile = pthread_create(&closer, NULL, close_boxes, host) == 0;
    port_close(host->port);
    spool_clear(&host->spool);
    database_close(host->database);
    if (meanwhile) {
        pthread_join(closer, NULL);
    } else {
        close_boxes(host);
    }
    cubby_value_free(host->tools);
    cubby_cancel_free(host->closing);
    cubby_cancel_free(host->sends_cut);
    cubby_fd_clear(&host->holder_claim);
    cubby_fd_clear(&host->folder_fd);
    free(host);
}

bool host_is_from_admin(const host *host, const host_message *message) {
    const host_options *options = &host->options;
    return options->policy.may_confirm && options->policy.may_confirm(options->user, message);
}

database *host_database(const host *host) {
    return host->database;
}

const char *host_address(const host *host) {
    return port_address(host->port);
}

int host_wait_plugin(host *host, cubby_wait wait, cubby_value **manifest, cubby_error *error) {
    AUTO_LINK plugin_link link = {0};
    CUBBY_TRY(port_acquire(host->port, wait, &link, error));
    if (manifest) {
        *manifest = cubby_value_ref(link.manifest);
    }
    return 0;
}

int host_boxes(host *host, cubby_wait wait, client **boxes, cubby_error *error) {
    CUBBY_LOCK(&host->boxes_lock);
    if (!host->boxes) {
        client_options options = {host->options.box_url, host->options.box_token, &host->engine,
                                  host->options.start_owner};
        CUBBY_TRY(
            client_open(&options, cubby_wait_within(wait, BOXES_TIMEOUT_MS), &host->boxes, error));
    }
    *boxes = host->boxes;
    return 0;
}

int host_box_tools(host *host, cubby_wait wait, const cubby_value **tools, cubby_error *error) {
    client *boxes = NULL;
    CUBBY_TRY(host_boxes(host, wait, &boxes, error));
    CUBBY_LOCK(&host->boxes_lock);
    if (!host->tools) {
        CUBBY_TRY(client_call(boxes, "tools", NULL, cubby_wait_within(wait, BOXES_TIMEOUT_MS),
                              &host->tools, error));
    }
    *tools = cubby_get(host->tools, "tools");
    return 0;
}

void host_observe_take(host *host, host_turn *turn, const char *kind, cubby_value *record) {
    log_observe(host, turn, kind, record);
    if (host->options.observe) {
        host->options.observe(host->options.user, turn, kind, record);
    }
    cubby_value_free(record);
}

int host_add_history(host *host, const char *chat, const cubby_value *message, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *conversation = launcher_of(&(chat_name){.id = chat});
    return history_add(host->database, cubby_as_string(conversation, NULL), NULL, message, error);
}

int host_set_state(host *host, const char *chat, const char *key, const cubby_value *value,
                   cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *manifest = NULL;
    CUBBY_TRY(host_wait_plugin(host, cubby_wait_for(PLUGIN_TIMEOUT_MS), &manifest, error));
    CUBBY_AUTO_VALUE cubby_value *conversation = launcher_of(&(chat_name){.id = chat});
    state_owner owner = {cubby_get_string(manifest, "name", ""), "conversation",
                         cubby_as_string(conversation, "")};
    return state_write(host->database, owner, key, value, error);
}
