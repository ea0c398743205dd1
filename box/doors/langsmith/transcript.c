/* Reading a process's output by raw and by text offsets. */
#include "box/doors/langsmith/transcript.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define MARK_SPACING_BYTES (TRANSCRIPT_BYTES / 64)
#define READ_AHEAD_BYTES ((size_t)512 << 10) /* The rest is kept for a reader that comes back. */
#define MISSED_LINE "cubby: a reader missed some output: only the last 8 MiB of a stream are kept\n"

transcript *transcript_new(process *process, bool terminal) {
    transcript *made = malloc(sizeof *made);
    if (made) {
        *made = (transcript){process, terminal, PTHREAD_MUTEX_INITIALIZER, .mark_count = {1, 1}};
    }
    return made;
}

const char *transcript_stream_name(process_stream stream) {
    return stream == PROCESS_STDOUT ? "stdout" : "stderr";
}

/* A pipeline, or the wrapper that deepagents puts around every command, ends with 0 whatever was
 * killed in it. The lines only grow at their end, so an offset into them stays true. */
static void notices_read(transcript *transcript, const process_status *status, uint64_t written,
                         uint64_t *offset, cubby_buffer *out) {
    char lines[sizeof status->notice + sizeof MISSED_LINE + 16];
    size_t size = 0;
    if (status->end == PROCESS_EXITED && status->notice[0] &&
        (status->exit_code != 0 || status->limit)) {
        size = (size_t)snprintf(lines, sizeof lines, "cubby: %s\n", status->notice);
    }
    size += (size_t)snprintf(lines + size, sizeof lines - size, "%s",
                             transcript->missed ? MISSED_LINE : "");
    if (*offset >= written && *offset - written < size) {
        cubby_buffer_append_string(out, lines + (*offset - written));
        *offset = written + size;
    }
}

/* Says whether bytes were skipped. */
static bool chunk_read(transcript *transcript, const process_status *status, process_stream stream,
                       uint64_t *offset, cubby_buffer *out) {
    uint64_t skipped =
        process_read(transcript->process, stream, offset, TRANSCRIPT_CHUNK_BYTES, out);
    if (status->end != PROCESS_RUNNING &&
        stream == (transcript->terminal ? PROCESS_STDOUT : PROCESS_STDERR)) {
        notices_read(transcript, status, status->written[stream], offset, out);
    }
    return skipped > 0;
}

void transcript_read(transcript *transcript, const process_status *status, process_stream stream,
                     uint64_t *offset, cubby_buffer *out) {
    if (chunk_read(transcript, status, stream, offset, out)) {
        transcript->missed = true;
    }
}

uint64_t transcript_oldest(transcript *transcript, process_stream stream) {
    CUBBY_AUTO_BUFFER cubby_buffer nothing = cubby_buffer_init(0);
    return process_read(transcript->process, stream, &(uint64_t){0}, 0, &nothing);
}

/* The newest mark follows the furthest reader; those before it are spaced out. */
static void mark_add(transcript *transcript, process_stream stream, text_place place) {
    CUBBY_LOCK(&transcript->lock);
    text_place *marks = transcript->marks[stream];
    size_t count = transcript->mark_count[stream];
    if (place.raw <= marks[count - 1].raw) {
        return;
    }
    if (count > 1 && marks[count - 1].raw - marks[count - 2].raw < MARK_SPACING_BYTES) {
        count--;
    } else if (count == TRANSCRIPT_MARKS) {
        memmove(marks, marks + 1, --count * sizeof *marks);
    }
    marks[count] = place;
    transcript->mark_count[stream] = count + 1;
}

/* Whether the two counts grew alike from a mark to the next. */
static bool is_plain_span(const text_place *mark) {
    return mark[1].raw - mark->raw == mark[1].text - mark->text;
}

/* A mark whose bytes are gone is no sure start if broken ones may have been among them. */
text_reader transcript_seek(transcript *transcript, process_stream stream, uint64_t text_offset) {
    uint64_t oldest = transcript_oldest(transcript, stream);
    CUBBY_LOCK(&transcript->lock);
    const text_place *mark = transcript->marks[stream];
    const text_place *last = mark + transcript->mark_count[stream] - 1;
    while (mark < last &&
           (mark[1].text <= text_offset || (mark->raw < oldest && !is_plain_span(mark)))) {
        mark++;
    }
    return (text_reader){*mark, text_offset, mark->raw};
}

/* After a gap, the first bytes kept may be the end of a character. */
static cubby_text without_cut_character(cubby_text bytes) {
    for (int i = 0; i < 3 && bytes.size > 0 && (bytes.data[0] & 0xC0) == 0x80; i++) {
        bytes = (cubby_text){bytes.data + 1, bytes.size - 1};
    }
    return bytes;
}

bool transcript_read_text(transcript *transcript, const process_status *status,
                          process_stream stream, text_reader *reader, cubby_buffer *out) {
    text_place *place = &reader->place;
    CUBBY_AUTO_BUFFER cubby_buffer raw = cubby_buffer_init(2 * TRANSCRIPT_CHUNK_BYTES);
    reader->seen = place->raw;
    bool skipped = chunk_read(transcript, status, stream, &reader->seen, &raw);
    cubby_text bytes = cubby_buffer_text(&raw);
    if (skipped) {
        /* Bytes that no text reader saw count one for one. */
        bytes = without_cut_character(bytes);
        place->text += reader->seen - bytes.size - place->raw;
        place->raw = reader->seen - bytes.size;
        mark_add(transcript, stream, *place);
        if (place->text > reader->wanted) {
            transcript->missed = true;
        }
    }
    if (status->end == PROCESS_RUNNING || reader->seen < status->written[stream]) {
        bytes = cubby_text_whole_chars(bytes);
    }
    cubby_buffer_append_utf8(out, bytes);
    place->raw += bytes.size;
    place->text += out->size;
    uint64_t owed = place->text - MIN(reader->wanted, place->text);
    cubby_buffer_consume(out, out->size - cubby_text_tail_bytes(cubby_buffer_text(out), owed).size);
    mark_add(transcript, stream, *place);
    if (place->raw > TRANSCRIPT_BYTES - READ_AHEAD_BYTES) {
        process_acknowledge(transcript->process, stream,
                            place->raw - (TRANSCRIPT_BYTES - READ_AHEAD_BYTES));
    }
    return bytes.size > 0;
}
