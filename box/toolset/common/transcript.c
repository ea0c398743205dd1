/* Keeping the two ends of a program's output. */
#include "box/toolset/common/transcript.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define MAX_CHAR_BYTES 4

transcript transcript_init_in(box *box, size_t head_chars, size_t tail_chars) {
    return (transcript){head_chars,
                        tail_chars,
                        .screen = screen_init(),
                        .head = cubby_buffer_init(MAX_CHAR_BYTES * head_chars),
                        .tail = cubby_buffer_init(2 * (MAX_CHAR_BYTES * tail_chars)),
                        .whole = overflow_init(box)};
}

transcript transcript_init(void) {
    return transcript_init_in(NULL, TRANSCRIPT_END_CHARS, TRANSCRIPT_END_CHARS);
}

void transcript_clear(transcript *self) {
    cubby_buffer_clear(&self->screen.text);
    cubby_buffer_clear(&self->head);
    cubby_buffer_clear(&self->tail);
    overflow_clear(&self->whole);
}

static void keep(transcript *self, cubby_text bytes) {
    overflow_add(&self->whole, bytes);
    size_t room = self->dropped + self->tail.size > 0 ? 0 : self->head.max_bytes - self->head.size;
    size_t early = bytes.size < room ? bytes.size : room;
    cubby_buffer_append(&self->head, bytes.data, early);
    bytes = (cubby_text){bytes.data + early, bytes.size - early};
    if (self->tail.size + bytes.size > self->tail.max_bytes) {
        size_t extra = self->tail.size + bytes.size - self->tail.max_bytes / 2;
        size_t unseen = extra > self->tail.size ? extra - self->tail.size : 0;
        cubby_buffer_consume(&self->tail, extra);
        bytes = (cubby_text){bytes.data + unseen, bytes.size - unseen};
        self->dropped += extra;
    }
    cubby_buffer_append_text(&self->tail, bytes);
}

static void keep_settled(transcript *self, bool ending) {
    cubby_text settled = screen_settled(&self->screen, ending);
    if (settled.size > 0) {
        keep(self, settled);
        screen_drop(&self->screen, settled.size);
    }
}

void transcript_add(transcript *self, cubby_text bytes) {
    if (self->raw) {
        keep(self, bytes);
        return;
    }
    for (size_t at = 0; at < bytes.size; at += SCREEN_REACH_BYTES) {
        screen_add(&self->screen,
                   (cubby_text){bytes.data + at, MIN(bytes.size - at, SCREEN_REACH_BYTES)});
        keep_settled(self, false);
    }
}

void transcript_skip(transcript *self, uint64_t count) {
    if (count > 0) {
        keep_settled(self, true);
        overflow_skip(&self->whole, count);
        self->dropped += self->tail.size + count;
        cubby_buffer_truncate(&self->tail, 0);
    }
}

void text_append_with_lf(cubby_text text, cubby_buffer *out) {
    for (const char *end; (end = memmem(text.data, text.size, "\r\n", 2)) != NULL;) {
        cubby_buffer_append_utf8(out, (cubby_text){text.data, (size_t)(end - text.data)});
        text = (cubby_text){end + 1, text.size - (size_t)(end + 1 - text.data)};
    }
    cubby_buffer_append_utf8(out, text);
}

static void append_part(const transcript *self, cubby_text text, cubby_buffer *out) {
    if (self->keeps_cr) {
        cubby_buffer_append_utf8(out, text);
    } else {
        text_append_with_lf(text, out);
    }
}

bool transcript_write(transcript *self, cubby_buffer *out) {
    keep_settled(self, true);
    CUBBY_AUTO_BUFFER cubby_buffer kept = cubby_buffer_init(self->head.size + self->tail.size);
    cubby_buffer_append_text(&kept, cubby_buffer_text(&self->head));
    cubby_buffer_append_text(&kept, cubby_buffer_text(&self->tail));
    cubby_text all = cubby_buffer_text(&kept);
    cubby_text head = cubby_text_head_chars(all, self->head_chars);
    size_t tail_at = head.size;
    if (self->dropped > 0) {
        head = cubby_text_head_bytes(head, self->head.size);
        tail_at = all.size - cubby_text_tail_bytes(all, self->tail.size).size;
    }
    cubby_text tail = {all.data + tail_at, all.size - tail_at};
    size_t chars = cubby_text_count_chars(tail);
    size_t extra =
        cubby_text_head_chars(tail, chars > self->tail_chars ? chars - self->tail_chars : 0).size;
    tail = (cubby_text){tail.data + extra, tail.size - extra};
    uint64_t dropped = self->dropped + all.size - head.size - tail.size;
    if (dropped == 0) {
        append_part(self, all, out);
        return false;
    }
    append_part(self, head, out);
    cubby_buffer_printf(out, "\n... [%" PRIu64 " bytes dropped] ...\n", dropped);
    append_part(self, tail, out);
    return true;
}
