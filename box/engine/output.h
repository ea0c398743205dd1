/* What is kept of one output stream: its first bytes and its last. One thread at a time. */
#ifndef BOX_ENGINE_OUTPUT_H
#define BOX_ENGINE_OUTPUT_H

#include <cubby/buffer.h>

typedef struct output {
    cubby_buffer head, tail;
    size_t head_bytes, tail_bytes;
    bool lossless;
    uint64_t written;
    uint64_t
        kept_from; /* The tail buffer may hold older bytes, until it is worth moving the rest. */
} output;

output output_init(size_t head_bytes, size_t tail_bytes, bool lossless);
void output_clear(output *output);
void output_append(output *output, cubby_text bytes);

/* Whether a lossless stream must wait for its reader. */
bool output_is_full(const output *output);

/* As process_read() and process_acknowledge(). */
uint64_t output_read(const output *output, uint64_t *offset, size_t max_bytes, cubby_buffer *out);
void output_acknowledge(output *output, uint64_t offset);

#endif
