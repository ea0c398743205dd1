/* The end of a copy that is in a box, through its file service. */
#include "box/files/copy/side.h"

#include <stdio.h>

copy_path copy_path_join(const char *root, const char *path) {
    copy_path joined;
    bool apart = *root && *path && !cubby_text_ends_with(cubby_text_of(root), "/");
    (void)snprintf(joined.text, sizeof joined.text, "%s%s%s", root, apart ? "/" : "", path);
    return joined;
}

static int visit_page(const cubby_value *entries, copy_visit *visit, void *user,
                      cubby_error *error) {
    for (size_t i = 0; i < cubby_count(entries); i++) {
        const cubby_value *entry = cubby_at(entries, i);
        cubby_text type = cubby_get_text(entry, "type");
        file_info info = {cubby_text_equals(type, "file"), cubby_text_equals(type, "folder"),
                          cubby_get_int(entry, "size", 0), cubby_get_int(entry, "mode", 0),
                          cubby_get_int(entry, "modified_ms", 0) * 1000000};
        cubby_text name = cubby_get_text(entry, cubby_get(entry, "raw_name") ? "raw_name" : "name");
        CUBBY_TRY(visit(user, name.data, &info, error));
    }
    return 0;
}

static int list(copy_side *side, const char *path, copy_visit *visit, void *user,
                cubby_error *error) {
    for (size_t skip = 0;; skip += FILES_MAX_RESULTS) {
        CUBBY_AUTO_VALUE cubby_value *page = NULL;
        CUBBY_TRY(files_list_from(side->files, copy_path_join(side->root, path).text, skip,
                                  side->wait, &page, error));
        CUBBY_TRY(visit_page(cubby_get(page, "entries"), visit, user, error));
        if (cubby_count(cubby_get(page, "entries")) < FILES_MAX_RESULTS) {
            return 0;
        }
    }
}

static int select_file(copy_side *side, const char *path, cubby_error *error) {
    copy_path whole = copy_path_join(side->root, path);
    return files_select(side->files, &(files_source){whole.text}, side->wait, &(file_info){0},
                        error);
}

static int read_file(copy_side *side, int64_t offset, cubby_buffer *out, cubby_error *error) {
    return files_read(side->files, offset, FILES_CHUNK_BYTES, out, side->wait, error);
}

static int make_folder(copy_side *side, const char *path, cubby_error *error) {
    return files_make_folder(side->files, copy_path_join(side->root, path).text, side->wait, error);
}

static int set_folder_mode(copy_side *side, const char *path, int64_t mode, cubby_error *error) {
    return files_set_mode(side->files, copy_path_join(side->root, path).text, mode, side->wait,
                          error);
}

static int begin(copy_side *side, const char *path, int64_t mode, cubby_error *error) {
    copy_path whole = copy_path_join(side->root, path);
    files_target target = {whole.text, .mode = mode, .unsynced = true};
    return files_upload_begin(side->files, &target, side->wait, error);
}

static int write_file(copy_side *side, cubby_text bytes, cubby_error *error) {
    return files_upload_write(side->files, bytes, side->wait, error);
}

static int finish(copy_side *side, cubby_error *error) {
    return files_upload_finish(side->files, side->wait, error);
}

copy_side copy_side_in_box(files *files, const char *root, cubby_wait wait) {
    static const copy_operations operations = {
        list, select_file, read_file, make_folder, set_folder_mode, begin, write_file, finish};
    return (copy_side){&operations, root, wait, files, -1, -1};
}
