/* A stream's head and tail, in memory that stays flat however much is written. */
#include "box/engine/output.h"

#include <sys/param.h>

#define DEFAULT_TAIL_BYTES ((size_t)1 << 20)
#define MAX_KEPT_BYTES ((size_t)256 << 20)
#define MAX_APPEND_BYTES ((size_t)2 << 20) /* A full pipe, taken whole at a process's end. */

output output_init(size_t head_bytes, size_t tail_bytes, bool lossless) {
    head_bytes = lossless ? 0 : MIN(head_bytes, MAX_KEPT_BYTES);
    tail_bytes = tail_bytes ? MIN(tail_bytes, MAX_KEPT_BYTES) : DEFAULT_TAIL_BYTES;
    return (output){.head = cubby_buffer_init(head_bytes),
                    .tail = cubby_buffer_init(2 * (tail_bytes + MAX_APPEND_BYTES)),
                    .head_bytes = head_bytes,
                    .tail_bytes = tail_bytes,
                    .lossless = lossless};
}

void output_clear(output *output) {
    cubby_buffer_clear(&output->head);
    cubby_buffer_clear(&output->tail);
}

static void tail_drop(output *output, uint64_t offset) {
    output->kept_from = MAX(output->kept_from, MIN(offset, output->written));
    size_t kept = (size_t)(output->written - output->kept_from);
    if (output->tail.size - kept >= kept) {
        cubby_buffer_consume(&output->tail, output->tail.size - kept);
    }
}

void output_append(output *output, cubby_text bytes) {
    size_t first = 0;
    if (output->written < output->head_bytes) {
        first = MIN(bytes.size, output->head_bytes - (size_t)output->written);
        cubby_buffer_append(&output->head, bytes.data, first);
        output->kept_from = output->written + first;
    }
    output->written += bytes.size;
    if (cubby_buffer_append(&output->tail, bytes.data + first, bytes.size - first) < 0) {
        cubby_buffer_clear(&output->tail);
        output->kept_from = output->written;
    } else if (!output->lossless && output->written > output->tail_bytes) {
        tail_drop(output, output->written - output->tail_bytes);
    }
}

bool output_is_full(const output *output) {
    return output->lossless && output->written - output->kept_from >= output->tail_bytes;
}

uint64_t output_read(const output *output, uint64_t *offset, size_t max_bytes, cubby_buffer *out) {
    if (*offset < output->head.size) {
        size_t size = MIN(max_bytes, output->head.size - (size_t)*offset);
        cubby_buffer_append(out, output->head.data + *offset, size);
        *offset += size;
        max_bytes -= size;
        if (*offset < output->kept_from) {
            return 0; /* No read spans a gap. */
        }
    }
    uint64_t skipped = *offset < output->kept_from ? output->kept_from - *offset : 0;
    *offset += skipped;
    if (*offset < output->written) {
        size_t left = (size_t)(output->written - *offset);
        size_t size = MIN(max_bytes, left);
        cubby_buffer_append(out, output->tail.data + output->tail.size - left, size);
        *offset += size;
    }
    return skipped;
}

void output_acknowledge(output *output, uint64_t offset) {
    tail_drop(output, offset);
}
