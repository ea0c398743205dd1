/* Uploads output as it comes, and removes older files so that the folder stays small. */
#include "box/toolset/common/overflow.h"

#include <cubby/encoding.h>
#include <inttypes.h>
#include <sys/param.h>

#define PREFIX "out-"
#define MAX_FILES 8
#define MAX_FILE_BYTES ((int64_t)8 << 20)
#define DISK_SHARE 128 /* For one file, so that all of them take a sixteenth of a small limit. */
#define STEP_BYTES ((size_t)256 << 10)
#define STEP_MS 5000

overflow overflow_init(box *box) {
    return (overflow){.box = box,
                      .held = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES),
                      .max_bytes = MAX_FILE_BYTES};
}

void overflow_clear(overflow *self) {
    cubby_buffer_clear(&self->held);
    files_clear(&self->files);
    cubby_value_clear(&self->path);
    cubby_value_clear(&self->failure);
}

/* Names sort by age. */
static void remove_oldest(files *files, cubby_wait wait) {
    CUBBY_AUTO_VALUE cubby_value *listing = NULL;
    (void)files_list(files, OUTPUT_FOLDER, wait, &listing, NULL);
    const cubby_value *entries = cubby_get(listing, "entries");
    for (size_t i = cubby_count(entries), kept = 0; i-- > 0;) {
        cubby_text name = cubby_get_text(cubby_at(entries, i), "name");
        if (cubby_text_starts_with(name, PREFIX) && ++kept > MAX_FILES) {
            CUBBY_AUTO_VALUE cubby_value *path =
                cubby_string_printf(OUTPUT_FOLDER "/%s", name.data);
            file_info info;
            if (files_stat(files, cubby_as_text(path).data, wait, &info, NULL) == 0) {
                (void)files_remove_unchanged(files, cubby_as_text(path).data, &info, wait, NULL);
            }
        }
    }
}

static int begin(overflow *self, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(self->box);
    if (cubby_text_equals(cubby_get_text(description, "state"), "stopped")) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "the box has stopped");
    }
    CUBBY_TRY(box_check_room(self->box, wait, error));
    int64_t share = cubby_as_int(cubby_get_path(description, "limits.disk_bytes"), 0) / DISK_SHARE;
    self->max_bytes = (uint64_t)(share > 0 ? MIN(share, MAX_FILE_BYTES) : MAX_FILE_BYTES);
    char digits[5];
    cubby_random_hex(digits, sizeof digits);
    self->path = cubby_string_printf(OUTPUT_FOLDER "/" PREFIX "%011" PRIx64 "%s",
                                     (uint64_t)cubby_epoch_ms(), digits);
    CUBBY_TRY(files_open(self->box, wait, &self->files, error));
    files_target target = {cubby_as_text(self->path).data, .no_links = true, .unsynced = true};
    return files_upload_begin(self->files, &target, wait, error);
}

static int upload(overflow *self, bool last, cubby_error *error) {
    cubby_wait wait = cubby_wait_for(STEP_MS);
    CUBBY_TRY(cubby_buffer_check(&self->held, "the output", error));
    if (!self->files) {
        CUBBY_TRY(begin(self, wait, error));
    }
    uint64_t sent = self->size - self->held.size;
    cubby_text bytes = cubby_buffer_text(&self->held);
    bytes.size = sent < self->max_bytes ? MIN(bytes.size, self->max_bytes - sent) : 0;
    CUBBY_TRY(files_upload_write(self->files, bytes, wait, error));
    if (last) {
        CUBBY_TRY(files_upload_finish(self->files, wait, error));
        remove_oldest(self->files, wait);
    }
    return 0;
}

static void flush(overflow *self, bool last) {
    cubby_error error;
    if (!self->failure && upload(self, last, &error) < 0) {
        self->failure = cubby_string(error.message);
    }
    cubby_buffer_truncate(&self->held, 0);
}

static bool wants_more(const overflow *self) {
    return self->box && !self->failure && self->size <= self->max_bytes;
}

void overflow_add(overflow *self, cubby_text bytes) {
    if (wants_more(self)) {
        cubby_buffer_append_text(&self->held, bytes);
        self->size += bytes.size;
        if (self->held.size >= STEP_BYTES) {
            flush(self, false);
        }
    }
}

void overflow_skip(overflow *self, uint64_t count) {
    if (wants_more(self)) {
        CUBBY_AUTO_VALUE cubby_value *mark =
            cubby_string_printf("\n... [%" PRIu64 " bytes dropped] ...\n", count);
        self->has_gap = true;
        overflow_add(self, cubby_as_text(mark));
    }
}

void overflow_finish(overflow *self, const char *what, cubby_buffer *notice) {
    flush(self, true);
    files_clear(&self->files);
    cubby_buffer_printf(notice, "%sLong %s was cut", notice->size > 0 ? " " : "", what);
    const char *path = cubby_as_text(self->path).data;
    if (self->failure) {
        cubby_buffer_printf(notice, ", and could not be kept: %s.",
                            cubby_as_text(self->failure).data);
    } else if (self->size > self->max_bytes) {
        cubby_buffer_printf(notice,
                            ". Its first %" PRIu64
                            " KiB are in %s for a while. To keep more, send it to a file.",
                            self->max_bytes >> 10, path);
    } else {
        cubby_buffer_printf(notice, ". All of it%s is in %s for a while.",
                            self->has_gap ? " that was not dropped between calls" : "", path);
    }
}
