/* Reads folders level by level, so that one large tree does not hide the files near the top. */
#include "tools/host/calls/box_listing.h"

#include "system/terminal_text.h"

#define MAX_SHOWN 50
#define MAX_FOLDERS 1000

struct listing {
    cubby_value *folders; /* Paths, read or still to be. */
    cubby_value *newest;  /* [{path, size, modified_ms}], newest first. */
    size_t files;
    bool partial;
};

static void listing_clear(struct listing *listing) {
    cubby_value_clear(&listing->folders);
    cubby_value_clear(&listing->newest);
}

static void add_file(struct listing *listing, const cubby_value *entry, const cubby_value *path) {
    int64_t modified_ms = cubby_get_int(entry, "modified_ms", 0);
    size_t at = cubby_count(listing->newest);
    while (at > 0 &&
           cubby_get_int(cubby_at(listing->newest, at - 1), "modified_ms", 0) < modified_ms) {
        at--;
    }
    cubby_value *file = cubby_value_copy(entry);
    cubby_object_set_take(file, "path", cubby_value_ref(path));
    cubby_array_insert_take(listing->newest, at, file);
    if (++listing->files > MAX_SHOWN) {
        cubby_array_remove(listing->newest, MAX_SHOWN, 1);
    }
}

static void add_entries(struct listing *listing, const char *folder, const cubby_value *reply) {
    const cubby_value *entries = cubby_get(reply, "entries");
    listing->partial |= cubby_get_int(reply, "total", 0) > (int64_t)cubby_count(entries);
    for (size_t i = 0; i < cubby_count(entries); i++) {
        const cubby_value *entry = cubby_at(entries, i);
        const char *name = cubby_get_string(entry, "name", ".");
        cubby_text type = name[0] == '.' ? cubby_text_of("") : cubby_get_text(entry, "type");
        CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf(
            "%s%s%s", folder, cubby_text_ends_with(cubby_text_of(folder), "/") ? "" : "/", name);
        if (cubby_text_equals(type, "file")) {
            add_file(listing, entry, path);
        } else if (cubby_text_equals(type, "folder") &&
                   cubby_count(listing->folders) < MAX_FOLDERS) {
            cubby_array_push_take(listing->folders, CUBBY_MOVE(path));
        } else {
            listing->partial |= cubby_text_equals(type, "folder");
        }
    }
}

static void append_files(cubby_buffer *out, const struct listing *listing) {
    for (size_t i = 0; i < cubby_count(listing->newest); i++) {
        const cubby_value *file = cubby_at(listing->newest, i);
        CUBBY_AUTO_VALUE cubby_value *size = terminal_text_size(cubby_get_int(file, "size", -1));
        terminal_text_append(out, cubby_get_text(file, "path"), false);
        cubby_buffer_printf(out, " (%s)\n", cubby_as_string(size, ""));
    }
    if (listing->files == 0) {
        cubby_buffer_append_string(out, "There are no files.\n");
    } else if (listing->files > MAX_SHOWN) {
        cubby_buffer_printf(out, "These are the newest %d of %zu files.\n", MAX_SHOWN,
                            listing->files);
    }
    if (listing->partial) {
        cubby_buffer_append_string(out, "Some folders were not read. /files FOLDER lists one.\n");
    }
}

int box_listing_append(cubby_buffer *out, client *boxes, const char *box_id, const char *folder,
                       cubby_wait wait, cubby_error *error) {
    CUBBY_CLEANUP(listing_clear)
    struct listing listing = {CUBBY_ARRAY_OF(cubby_string(folder)), cubby_array()};
    for (size_t i = 0; i < cubby_count(listing.folders); i++) {
        const char *path = cubby_as_string(cubby_at(listing.folders, i), "");
        CUBBY_AUTO_VALUE cubby_value *reply = NULL;
        CUBBY_AUTO_VALUE cubby_value *request =
            CUBBY_OBJECT_OF({"box", cubby_string(box_id)}, {"path", cubby_string(path)});
        int code = client_call(boxes, "list_files", request, wait, &reply, error);
        if (code < 0 && i == 0) {
            return code;
        }
        listing.partial |= code < 0;
        add_entries(&listing, path, reply);
    }
    append_files(out, &listing);
    return 0;
}
