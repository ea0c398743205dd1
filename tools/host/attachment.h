/* A message's attachments, {name, path | data}, and the input that they make. Any thread. */
#ifndef TOOLS_HOST_ATTACHMENT_H
#define TOOLS_HOST_ATTACHMENT_H

#include <cubby/value.h>

/* What one message, or one pull of steering, may carry inline. As base64 it must fit a frame, and
 * then a model request, beside everything else. */
#define ATTACHMENT_INLINE_BYTES ((size_t)8 << 20)

typedef struct attachment_ref {
    char text[32];
} attachment_ref;
attachment_ref attachment_ref_at(size_t index);

int attachments_check(const cubby_value *attachments, cubby_error *error);
const char *attachment_name(const cubby_value *attachment);

/* Gives its bytes. An error names the file, and the limit if that is the cause. Blocks. */
int attachment_read(const cubby_value *attachment, cubby_value **bytes, cubby_error *error);

/* "Image", "Voice" or "File", by extension. */
const char *file_type_of(const char *name);

typedef struct input_options {
    bool vision;        /* Images are parts of the contents too. */
    bool by_ref;        /* Else attachments have no ref, and carry their bytes. */
    size_t inline_left; /* Goes down with each file that is put inline. */
} input_options;

/* A run's `input`: {text, contents, attachments, interaction}. `words` is what words.h gives.
 * Blocks. */
cubby_value *input_build(const cubby_value *words, const cubby_value *attachments,
                         input_options *options);

#endif
