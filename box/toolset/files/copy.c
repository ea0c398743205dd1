/* The `copy_to` and `copy_from` tools, for a program that has the zip in hand. */
#include "box/files/copy/zip.h"
#include "box/toolset/files/file_tool.h"

#include <cubby/encoding.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_ZIP_BYTES ((size_t)10 << 20)

static int unpack_given(const file_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *zip = NULL;
    if (cubby_value_to_bytes(cubby_get(call->arguments, "zip"), &zip, error) < 0) {
        return cubby_error_prefix(error, "zip must be base64");
    }
    CUBBY_AUTO_CLOSE int fd = memfd_create("zip", MFD_CLOEXEC);
    CUBBY_TRY(copy_piece_store(&fd, 0, cubby_as_text(zip), error));
    copy_side side = copy_side_in_box(call->files, call->path, call->wait);
    copy_unpacking options = {copy_box_limit(call->box),
                              cubby_get_string(call->arguments, "encoding", "")};
    CUBBY_AUTO_VALUE cubby_value *summary = NULL;
    CUBBY_TRY(copy_unpack(fd, &side, &options, &summary, error));
    cubby_object_set_take(call->result, "path", cubby_string(call->path));
    cubby_object_merge(call->result, summary);
    return 0;
}

static int run_copy_to(box *box, const cubby_value *arguments, cubby_wait wait,
                       cubby_value **result, cubby_error *error) {
    return file_tool_run(unpack_given, box, arguments, wait, result, error);
}

const tool copy_to_tool = {
    .name = "copy_to",
    .description = "Unpack a zip of up to 10 MiB into a directory of the box, replacing files of "
                   "the same names.",
    .parameters =
        (const field[]){
            {"path", FIELD_TEXT | FIELD_REQUIRED, "The directory, which is made if missing."},
            {"zip", FIELD_TEXT | FIELD_REQUIRED, "The zip, in base64."},
            {"encoding", FIELD_TEXT, "Of its names that are not UTF-8.",
             .default_string = COPY_DEFAULT_ENCODING},
            {0},
        },
    .changes = true,
    .only_files = true,
    .for_programs = true,
    .run = run_copy_to,
};

static int gather_piece(void *user, int64_t offset, cubby_text bytes, cubby_error *error) {
    cubby_buffer *zip = user;
    size_t end = (size_t)offset + bytes.size;
    if (end > zip->size && !cubby_buffer_extend(zip, end - zip->size)) {
        return cubby_fail(error, CUBBY_TOO_LARGE,
                          "the zip is over 10 MiB: use `cubby box cp` or `cubby mcp --share`");
    }
    memcpy(zip->data + offset, bytes.data, bytes.size);
    return 0;
}

static int pack_asked(const file_call *call, cubby_error *error) {
    file_info root;
    CUBBY_TRY(files_stat(call->files, call->path, call->wait, &root, error));
    copy_side side = copy_side_in_box(call->files, call->path, call->wait);
    CUBBY_AUTO_BUFFER cubby_buffer zip = cubby_buffer_init(MAX_ZIP_BYTES);
    CUBBY_AUTO_VALUE cubby_value *summary = NULL;
    CUBBY_TRY(copy_pack(&side, &root, gather_piece, &zip, (copy_progress){0}, &summary, error));
    cubby_object_set_take(call->result, "path", cubby_string(call->path));
    cubby_object_merge(call->result, summary);
    cubby_object_set_take(call->result, "zip", cubby_bytes_take(&zip));
    return 0;
}

static int run_copy_from(box *box, const cubby_value *arguments, cubby_wait wait,
                         cubby_value **result, cubby_error *error) {
    return file_tool_run(pack_asked, box, arguments, wait, result, error);
}

const tool copy_from_tool = {
    .name = "copy_from",
    .description = "Get a file, or all that is under a directory, as a zip of up to 10 MiB.",
    .parameters =
        (const field[]){
            {"path", FIELD_TEXT | FIELD_REQUIRED, "The file or directory."},
            {0},
        },
    .for_programs = true,
    .run = run_copy_from,
};
