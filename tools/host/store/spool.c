/* The spool's folders, and its bound. */
#include "tools/host/store/spool.h"

#include "sdk/core/file.h"
#include "tools/host/store/claim.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

file_name spooled_name(const cubby_value *file) {
    file_name name;
    snprintf(name.text, sizeof name.text, "%s/%s", cubby_get_string(file, "run_id", ""),
             cubby_get_string(file, "spool", ""));
    return name;
}

void spool_run_tidy(spool *spool, const char *run_id) {
    struct dirent **entries = NULL;
    int count = scandirat(spool->files_fd, run_id, &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        CUBBY_AUTO_FREE struct dirent *entry = entries[i];
        CUBBY_AUTO_VALUE cubby_value *file = CUBBY_OBJECT_OF(
            {"run_id", cubby_string(run_id)}, {"spool", cubby_string(entry->d_name)});
        CUBBY_AUTO_VALUE cubby_value *rows = NULL;
        if (entry->d_type != DT_DIR &&
            database_run_take(spool->database, "SELECT id FROM outbox WHERE spool = ?",
                              CUBBY_ARRAY_OF(cubby_string(entry->d_name)), &rows, NULL) == 0 &&
            cubby_count(rows) == 0) {
            file_name name = spooled_name(file);
            unlinkat(spool->files_fd, name.text, 0);
        }
    }
    free(entries);
    unlinkat(spool->files_fd, run_id, AT_REMOVEDIR);
}

void spool_run_sweep(spool *spool, const char *run_id) {
    CUBBY_AUTO_CLOSE int claim = -1;
    if (claim_take(spool->folder_fd, run_id, &claim, NULL) == 0) {
        spool_run_tidy(spool, run_id);
    }
}

static void tidy_dead_run(void *user, const char *run_id) {
    spool_run_tidy(user, run_id);
}

void spool_sweep(spool *spool) {
    claim_sweep(spool->folder_fd, spool->files_fd, tidy_dead_run, spool);
}

int spool_init(spool *spool, database *database, int folder_fd, const char *out_dir,
               int64_t max_bytes, cubby_error *error) {
    *spool = (struct spool){
        .database = database, .folder_fd = folder_fd, .files_fd = -1, .max_bytes = max_bytes};
    CUBBY_AUTO_BUFFER cubby_buffer path = cubby_buffer_init(PATH_MAX);
    if (out_dir[0] != '/') {
        CUBBY_AUTO_FREE char *here = getcwd(NULL, 0);
        if (!here) {
            return cubby_fail_errno(error, "cannot find the current folder");
        }
        cubby_buffer_printf(&path, "%s/", strcmp(here, "/") == 0 ? "" : here);
    }
    cubby_buffer_append_string(&path, strncmp(out_dir, "./", 2) == 0 ? out_dir + 2 : out_dir);
    CUBBY_TRY(cubby_buffer_check(&path, "the output folder's path", error));
    while (path.size > 1 && path.data[path.size - 1] == '/') {
        cubby_buffer_truncate(&path, path.size - 1);
    }
    spool->out_dir = CUBBY_MOVE(path.data);

    CUBBY_TRY(folder_open_made(folder_fd, "spool", 0700, &spool->files_fd, error));
    spool_sweep(spool);
    return 0;
}

void spool_clear(spool *spool) {
    cubby_fd_clear(&spool->files_fd);
    free(CUBBY_MOVE(spool->out_dir));
}

int spool_run_open(spool *spool, const char *run_id, int *fd, cubby_error *error) {
    CUBBY_AUTO_CLOSE int folder_fd = -1;
    CUBBY_TRY(folder_open_made(spool->files_fd, run_id, 0700, &folder_fd, error));
    if (fsync(spool->files_fd) < 0) {
        return cubby_fail_errno(error, "cannot sync chat/spool in the state folder");
    }
    *fd = cubby_fd_move(&folder_fd);
    return 0;
}

int spool_check_bound(spool *spool, const cubby_value *address, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(
        spool->database,
        "SELECT sum(size) AS total, sum(size * (account IS :account AND chat = :chat"
        " AND is_group = :is_group)) AS own FROM outbox",
        cubby_value_ref(address), &rows, error));
    int64_t total = cubby_get_int(cubby_at(rows, 0), "total", 0);
    int64_t own = cubby_get_int(cubby_at(rows, 0), "own", 0);
    bool chat_is_over = own > spool->max_bytes / 2;
    if (!chat_is_over && total <= spool->max_bytes) {
        return 0;
    }
    return cubby_fail(error, CUBBY_LIMIT,
                      "Nothing was exported, and the files are still in the box: %lld bytes would "
                      "wait to be delivered to %s, and the limit is %lld (%s--max-spool). Export "
                      "less, or again when the earlier files have arrived",
                      (long long)(chat_is_over ? own : total),
                      chat_is_over ? "this chat" : "all chats",
                      (long long)(chat_is_over ? spool->max_bytes / 2 : spool->max_bytes),
                      chat_is_over ? "half of " : "");
}
