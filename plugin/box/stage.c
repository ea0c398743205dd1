/* Makes the stand-ins with a shell script, which needs only the programs that BusyBox has. */
#include "plugin/box/stage.h"

#include "plugin/box/spelling.h"
#include "plugin/tools/catalog.h"

#include <cubby/encoding.h>
#include <string.h>

#define FOLDER_PREFIX ".cubby-export-"
#define STAGED_MARK "staged under "
#define EXIT_MISSING 4
#define MAX_SCRIPT_BYTES ((size_t)1 << 20)
#define MAX_COPY_MIB 10
#define TIDY_TIMEOUT_MS 15000
#define TIDY_PATIENCE_MS 5000

/* `check FILE` ends the script unless that is a finished regular file. */
static const char CHECK[] =
    "refuse() { echo \"$1\" >&2; exit \"${2:-3}\"; }\n"
    "check_closed() {\n"
    "  for fd in /proc/[0-9]*/fd/*; do\n"
    "    [ \"$fd\" -ef \"$1\" ] || continue\n"
    "    process=${fd%/fd/*}\n"
    "    while read -r key flags && [ \"$key\" != flags: ]; do :; done \\\n"
    "      2>/dev/null <\"$process/fdinfo/${fd##*/}\" || continue\n"
    "    case $flags in *[12]) ;; *) continue ;; esac\n"
    "    refuse \"is still being written: process ${process#/proc/} ($(cat \"$process/comm\")) has "
    "it open. Close the file or let the process finish, then export again. A copy can be sent "
    "now, but lacks whatever the process has not flushed.\"\n"
    "  done\n"
    "}\n"
    "check() {\n"
    "  part=$1\n"
    "  while [ -n \"$part\" ]; do\n"
    "    [ -L \"$part\" ] && refuse 'has a symbolic link in it. Give the real path.'\n"
    "    part=${part%/*}\n"
    "  done\n"
    "  [ -e \"$1\" ] || [ ! -f \"/workspace/${1##*/}\" ] ||\n"
    "    refuse \"does not exist, but /workspace/${1##*/} does. To send that, call again with "
    "it.\"\n"
    "  [ -e \"$1\" ] || refuse 'does not exist.' 4\n"
    "  [ -d \"$1\" ] && refuse 'is a folder. Archive it first.'\n"
    "  [ -f \"$1\" ] || refuse 'is not a regular file.'\n"
    "  [ -r \"$1\" ] || refuse 'cannot be read: permission denied.'\n"
    "  check_closed \"$1\"\n"
    "  [ -s \"$1\" ] || $empty_allowed || refuse 'is empty, and this host cannot send an empty "
    "file.'\n"
    "}\n";

/* `stage FILE PLACE` puts the stand-in at PLACE under a root, and prints that root. A link takes no
 * room, but cannot leave its mount. /dev/shm is for a disk too full for a folder; it is memory, and
 * takes no large file.
 *
 * The root "." means the file itself, which is all that `stay FILE` gives. So does a box that may
 * make no new name at all. The file's folder is then read-only until TIDY, so that the host cannot
 * delete it. The sticky bit marks that. */
static const char STAGE[] =
    "stay() { check \"$1\"; echo '" STAGED_MARK ".'; }\n"
    "stage() {\n"
    "  check \"$1\"\n"
    "  case $1 in\n"
    "    /workspace/*) near=/workspace ;; \"$HOME\"/*) near=$HOME ;; *) near=/tmp ;;\n"
    "  esac\n"
    "  for root in \"$near\" /dev/shm; do\n"
    "    [ \"$root\" != /dev/shm ] || [ $(wc -c <\"$1\") -le $most_in_memory ] || continue\n"
    "    to=$root/$2\n"
    "    why=$({ mkdir -p \"${to%/*}\" && { [ ! -e \"$to\" ] || rm \"$to\"; } &&\n"
    "      { ln \"$1\" \"$to\" 2>/dev/null || cp \"$1\" \"$to\"; }; } 2>&1) || continue\n"
    "    echo \"" STAGED_MARK "$root\"\n"
    "    return\n"
    "  done\n"
    "  folder=${1%/*}/\n"
    "  [ -w \"$folder\" ] && chmod u-w,+t \"$folder\"\n"
    "  if [ ! -w \"$folder\" ]; then echo '" STAGED_MARK ".'; return; fi\n"
    "  chmod u+w,-t \"$folder\"\n"
    "  refuse \"could be neither linked nor copied for sending: $why\"\n"
    "}\n";

/* No export takes ten minutes, so an older folder is of a run that died. */
static const char TIDY[] =
    "for file in /workspace/. \"$@\"; do\n"
    "  folder=${file%/*}/\n"
    "  [ -k \"$folder\" ] && [ ! -w \"$folder\" ] && chmod u+w,-t \"$folder\"\n"
    "done\n"
    "for root in /workspace \"$HOME\" /tmp /dev/shm; do\n"
    "  for folder in \"$root\"/" FOLDER_PREFIX "*; do\n"
    "    if [ \"$folder\" = \"$root/$mine\" ]; then rm -rf \"$folder\"\n"
    "    elif [ -d \"$folder\" ]; then find \"$folder\" -prune -mmin +10 -exec rm -rf {} +\n"
    "    fi\n"
    "  done\n"
    "done\n";

static bool has_exec(const struct sandbox *sandbox) {
    return catalog_grants(sandbox->box->link->context, "exec");
}

bool stage_host_keeps(const struct sandbox *sandbox) {
    const cubby_value *context = sandbox->box->link->context;
    return !box_is_in_langbot(sandbox->box) &&
           cubby_as_bool(cubby_get_path(context, "runtime.metadata.export_can_keep"), false);
}

static cubby_value *short_digest(cubby_text text) {
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, text);
    return cubby_string_printf("%.12s", digest);
}

/* Runs that share a box each have their own. */
static cubby_value *run_folder(const struct sandbox *sandbox) {
    CUBBY_AUTO_VALUE cubby_value *run =
        short_digest(cubby_text_of(cubby_run_id(sandbox->box->link->run)));
    return cubby_string_printf(FOLDER_PREFIX "%s", cubby_as_string(run, ""));
}

static cubby_value *place_of(const struct sandbox *sandbox, const char *path) {
    const char *name = strrchr(path, '/');
    CUBBY_AUTO_VALUE cubby_value *run = run_folder(sandbox);
    CUBBY_AUTO_VALUE cubby_value *folder = short_digest((cubby_text){path, (size_t)(name - path)});
    return cubby_string_printf("%s/%s%s", cubby_as_string(run, ""), cubby_as_string(folder, ""),
                               name);
}

static cubby_value *staged_at(const struct sandbox *sandbox, cubby_text root, const char *path) {
    CUBBY_AUTO_VALUE cubby_value *place = place_of(sandbox, path);
    return cubby_string_printf("%.*s/%s", (int)root.size, root.data, cubby_as_string(place, ""));
}

static int use_file_tool_take(struct sandbox *sandbox, const char *tool, cubby_value *parameters,
                              cubby_value **result, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *owned = parameters;
    CUBBY_TRY(sandbox_call(sandbox, tool, owned, result, error));
    if (!cubby_get_bool(*result, "ok", true)) {
        return cubby_fail(error, CUBBY_INVALID, "%s", cubby_get_string(*result, "error", ""));
    }
    return 0;
}

/* A host's `read` may know a name that the model has only retyped wrongly. */
static int refuse_missing(struct sandbox *sandbox, const char *path, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    cubby_error why = {0};
    if (!box_is_in_langbot(sandbox->box) &&
        use_file_tool_take(sandbox, "read", CUBBY_OBJECT_OF({"path", cubby_string(path)}), &result,
                           &why) == CUBBY_INVALID) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "%s", why.message);
    }
    return cubby_fail(error, CUBBY_NOT_FOUND, "%s does not exist", path);
}

/* A file goes out under the name that was typed, so another spelling always takes a stand-in. */
static void append_staging(struct sandbox *sandbox, const cubby_value *typed,
                           cubby_buffer *script) {
    CUBBY_AUTO_VALUE cubby_value *path = spelling_find(sandbox->box, typed);
    CUBBY_AUTO_VALUE cubby_value *place = place_of(sandbox, cubby_as_text(typed).data);
    bool stays = stage_host_keeps(sandbox) && cubby_value_equals(path, typed);
    sandbox->has_stand_ins |= !stays;
    cubby_buffer_append_string(script, stays ? "stay " : "stage ");
    cubby_buffer_append_quoted(script, cubby_as_text(path));
    cubby_buffer_append_string(script, " ");
    cubby_buffer_append_quoted(script, cubby_as_text(place));
    cubby_buffer_append_string(script, "\n");
}

static int stage_by_script(struct sandbox *sandbox, const cubby_value *paths, cubby_value *staged,
                           cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(MAX_SCRIPT_BYTES);
    /* LangBot accepts an empty file, and gives its platform a message with no file in it. */
    cubby_buffer_printf(&script, "empty_allowed=%s most_in_memory=%d\n%s%s",
                        box_is_in_langbot(sandbox->box) ? "false" : "true", MAX_COPY_MIB << 20,
                        CHECK, STAGE);
    for (size_t i = 0; i < cubby_count(paths); i++) {
        append_staging(sandbox, cubby_at(paths, i), &script);
    }
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    CUBBY_TRY(sandbox_run_take(sandbox, &script, &result, error));

    const char *cursor = cubby_get_string(result, "stdout", "");
    for (size_t i = 0; i < cubby_count(paths); i++) {
        const char *path = cubby_as_string(cubby_at(paths, i), "");
        cursor = strstr(cursor, STAGED_MARK);
        if (!cursor && cubby_get_int(result, "exit_code", 0) == EXIT_MISSING) {
            return refuse_missing(sandbox, path, error);
        }
        if (!cursor) {
            cubby_text why = cubby_text_trim(cubby_get_text(result, "stderr"));
            why = why.size > 0 ? why : cubby_text_of("could not be made ready for sending.");
            return cubby_fail(error, CUBBY_INVALID, "%s %.*s %s", path, (int)why.size, why.data,
                              cubby_get_string(result, "notice", ""));
        }
        cursor += strlen(STAGED_MARK);
        cubby_text root = {cursor, strcspn(cursor, "\n")};
        cubby_array_push_take(staged, cubby_text_equals(root, ".")
                                          ? cubby_string(path)
                                          : staged_at(sandbox, root, path));
    }
    return 0;
}

/* For a run that has the file tools and no `exec`. */
static int copy_by_tools(struct sandbox *sandbox, const char *path, const cubby_value *to,
                         cubby_error *error) {
    for (int64_t offset = 0, next = 0;; offset = next) {
        CUBBY_AUTO_VALUE cubby_value *part = NULL, *written = NULL;
        CUBBY_TRY(use_file_tool_take(sandbox, "read",
                                     CUBBY_OBJECT_OF({"path", cubby_string(path)},
                                                     {"encoding", cubby_string("base64")},
                                                     {"byte_offset", cubby_int(offset)}),
                                     &part, error));
        int64_t size = cubby_get_int(part, "size_bytes", -1);
        if (size < (box_is_in_langbot(sandbox->box) ? 1 : 0) || size > MAX_COPY_MIB << 20) {
            return cubby_fail(error, CUBBY_INVALID, "%s is a folder, is empty or is over %d MiB",
                              path, MAX_COPY_MIB);
        }
        CUBBY_TRY(use_file_tool_take(
            sandbox, "write",
            CUBBY_OBJECT_OF({"path", cubby_value_ref(to)}, {"encoding", cubby_string("base64")},
                            {"content", cubby_value_ref(cubby_get(part, "content"))},
                            {"mode", cubby_string(offset > 0 ? "append" : "overwrite")}),
            &written, error));
        next = cubby_get_int(part, "next_byte_offset", 0);
        if (next <= offset) {
            return 0;
        }
    }
}

int stage_files(struct sandbox *sandbox, const cubby_value *paths, cubby_value **staged,
                cubby_error *error) {
    if (stage_host_keeps(sandbox) && !has_exec(sandbox)) {
        *staged = cubby_value_ref(paths);
        return 0;
    }
    *staged = cubby_array();
    if (has_exec(sandbox)) {
        return stage_by_script(sandbox, paths, *staged, error);
    }
    cubby_text outbox = cubby_as_text(sandbox->box->outbox);
    for (size_t i = 0; i < cubby_count(paths); i++) {
        const char *path = cubby_as_string(cubby_at(paths, i), "");
        cubby_array_push_take(*staged, staged_at(sandbox, outbox, path));
        CUBBY_TRY(copy_by_tools(sandbox, path, cubby_at(*staged, i), error));
    }
    return 0;
}

void stage_tidy(struct sandbox *sandbox, const cubby_value *paths) {
    if (!sandbox->has_stand_ins) {
        return;
    }
    sandbox->has_stand_ins = false;
    CUBBY_AUTO_VALUE cubby_value *mine = run_folder(sandbox);
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(MAX_SCRIPT_BYTES);
    cubby_buffer_printf(&script, "mine=%s; set --", cubby_as_string(mine, ""));
    for (size_t i = 0; i < cubby_count(paths); i++) {
        cubby_buffer_append_string(&script, " ");
        cubby_buffer_append_quoted(&script, cubby_as_text(cubby_at(paths, i)));
    }
    cubby_buffer_printf(&script, "\n%s", TIDY);
    CUBBY_AUTO_VALUE cubby_value *parameters = sandbox_script_take(cubby_string_take(&script));
    CUBBY_AUTO_REQUEST cubby_request request = sandbox_own_request("exec", parameters);
    request.timeout_ms = TIDY_TIMEOUT_MS;
    cubby_error error = {0};
    if (link_call_patiently(sandbox->box->link, &request, TIDY_PATIENCE_MS, NULL, &error) < 0) {
        box_log(sandbox->box, "could not tidy up after an export:", error.message);
    }
}

/* Folders are compared, since a host may escape a name. A stand-in's folder is one source's. */
static cubby_text folder_of(const cubby_value *path) {
    const char *text = cubby_as_string(path, "/");
    return (cubby_text){text, (size_t)(strrchr(text, '/') - text)};
}

void stage_append_unstaged(cubby_buffer *out, cubby_text words, const cubby_value *staged,
                           const cubby_value *paths) {
    while (words.size > 0) {
        cubby_text seen = {words.data, 1}, meant = seen;
        for (size_t i = 0; i < cubby_count(staged); i++) {
            cubby_text folder = folder_of(cubby_at(staged, i));
            if (folder.size <= words.size && memcmp(words.data, folder.data, folder.size) == 0) {
                seen = folder;
                meant = folder_of(cubby_at(paths, i));
            }
        }
        cubby_buffer_append_text(out, meant);
        words = (cubby_text){words.data + seen.size, words.size - seen.size};
    }
}
