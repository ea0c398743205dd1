/* One list for all boxes. It holds only calls that are running, each with a few kilobytes. */
#include "box/toolset/common/progress.h"

#include "box/toolset/common/transcript.h"

#include <string.h>

/* More is kept than shown, since a progress bar's frames shrink to one. */
#define KEPT_BYTES ((size_t)16 << 10)
#define SHOWN_BYTES 1500

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, progress) calls = LIST_HEAD_INITIALIZER(calls);
static _Thread_local progress *own;

void progress_begin(progress *self, const box *box, const char *id) {
    *self = (progress){.box = box, .id = id, .tail = cubby_buffer_init(KEPT_BYTES)};
    if (id) {
        CUBBY_LOCK(&lock);
        LIST_INSERT_HEAD(&calls, self, link);
        own = self;
    }
}

void progress_end(progress *self) {
    if (self->id) {
        CUBBY_LOCK(&lock);
        LIST_REMOVE(self, link);
        own = NULL;
    }
    cubby_buffer_clear(&self->tail);
}

void progress_add(cubby_text output) {
    if (own) {
        output = cubby_text_tail_bytes(output, KEPT_BYTES / 2);
        CUBBY_LOCK(&lock);
        if (own->tail.size + output.size > KEPT_BYTES) {
            cubby_buffer_consume(&own->tail, own->tail.size - KEPT_BYTES / 2);
        }
        cubby_buffer_append_text(&own->tail, output);
    }
}

bool progress_is_kept(void) {
    return own != NULL;
}

static cubby_value *tail_of(const box *box, const char *id) {
    CUBBY_LOCK(&lock);
    const progress *each = LIST_FIRST(&calls);
    while (each && (each->box != box || strcmp(each->id, id) != 0)) {
        each = LIST_NEXT(each, link);
    }
    return each ? cubby_string_text(cubby_buffer_text(&each->tail)) : NULL;
}

cubby_value *progress_read(const box *box, const char *id) {
    CUBBY_AUTO_VALUE cubby_value *tail = tail_of(box, id);
    AUTO_TRANSCRIPT transcript cleaned = transcript_init();
    transcript_add(&cleaned, cubby_as_text(tail));
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(4 * KEPT_BYTES);
    transcript_write(&cleaned, &text);
    return cubby_string_text(cubby_text_tail_bytes(cubby_buffer_text(&text), SHOWN_BYTES));
}
