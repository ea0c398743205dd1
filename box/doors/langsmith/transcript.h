/* A command's output as readers see it: raw bytes for the event stream, and text for the
 * websocket, whose offsets count bytes after broken UTF-8 has been replaced. Any thread. */
#ifndef BOX_DOORS_LANGSMITH_TRANSCRIPT_H
#define BOX_DOORS_LANGSMITH_TRANSCRIPT_H

#include "box/engine/process.h"

#include <stdatomic.h>

#define TRANSCRIPT_BYTES ((size_t)8 << 20)         /* Kept of each stream. */
#define TRANSCRIPT_CHUNK_BYTES ((size_t)128 << 10) /* Under 1 MiB however JSON escapes it. */
#define TRANSCRIPT_MARKS 96

/* One place in a stream, in both counts. */
typedef struct text_place {
    uint64_t raw, text;
} text_place;

typedef struct transcript {
    process *process; /* Borrowed. */
    bool terminal;

    /* Places that text readers have passed, oldest first, to start again from. */
    pthread_mutex_t lock;
    text_place marks[2][TRANSCRIPT_MARKS];
    size_t mark_count[2];

    atomic_bool missed; /* A reader has asked for output that was no longer kept. */
} transcript;

/* NULL without memory. Free it with free(). */
transcript *transcript_new(process *process, bool terminal);

/* "stdout" or "stderr". */
const char *transcript_stream_name(process_stream stream);

/* Appends a chunk from `*offset`, or from the oldest byte kept, and moves the offset to its end.
 * `status` is one taken before the call. Notices follow the last byte of error output: the
 * engine's about a command that failed or hit a limit, and one about output that was missed. */
void transcript_read(transcript *transcript, const process_status *status, process_stream stream,
                     uint64_t *offset, cubby_buffer *out);

/* The offset of the oldest byte kept. */
uint64_t transcript_oldest(transcript *transcript, process_stream stream);

typedef struct text_reader {
    text_place place;
    uint64_t wanted; /* Text below this offset is passed over. */
    uint64_t seen;   /* The raw offset to wait from, past a character that is not yet whole. */
} text_reader;

text_reader transcript_seek(transcript *transcript, process_stream stream, uint64_t text_offset);

/* Appends a chunk of whole characters, which ends at the reader's new place. Returns false if
 * there was nothing to read. Old bytes are freed as the reader goes. */
bool transcript_read_text(transcript *transcript, const process_status *status,
                          process_stream stream, text_reader *reader, cubby_buffer *out);

#endif
