/* A message's attachments, {name, path | data} or {name, size?, remote}, and the input that they
 * make. Any thread. */
#ifndef TOOLS_HOST_ATTACHMENT_H
#define TOOLS_HOST_ATTACHMENT_H

#include <cubby/value.h>
#include <cubby/wait.h>

/* What one message, or one pull of steering, may carry inline. As base64 it must fit a frame, and
 * then a model request, beside everything else. */
#define ATTACHMENT_INLINE_BYTES ((size_t)8 << 20)

typedef struct attachment_ref {
    char text[32];
} attachment_ref;
attachment_ref attachment_ref_at(size_t index);

int attachments_check(const cubby_value *attachments, cubby_error *error);
const char *attachment_name(const cubby_value *attachment);

/* -1 if it is not known. A remote one's is only what its platform claims. */
int64_t attachment_size(const cubby_value *attachment);

typedef int attachment_sink(void *user, cubby_text bytes, cubby_error *error);

/* Reads the attachments that have a `remote`, and gives up by itself on silence. */
typedef struct attachment_source {
    int (*fetch)(void *user, const cubby_value *remote, attachment_sink *sink, void *sink_user,
                 cubby_wait wait, cubby_error *error); /* May be NULL. */
    void *user;
} attachment_source;

/* Gives its bytes to `sink` in pieces, until that fails. A pipe can be read once. Blocks. */
int attachment_stream(const cubby_value *attachment, attachment_source source,
                      attachment_sink *sink, void *user, cubby_wait wait, cubby_error *error);

/* "Image", "Voice" or "File", by extension. */
const char *file_type_of(const char *name);

typedef struct input_options {
    bool vision;        /* Images are parts of the contents too. */
    bool by_ref;        /* Else attachments have no ref, and carry their bytes. */
    size_t inline_left; /* Goes down with each file that is put inline. */
    attachment_source source;
    cubby_wait wait; /* For `source`. */
} input_options;

/* A run's `input`: {text, contents, attachments, interaction}. `words` is what words.h gives.
 * Blocks. */
cubby_value *input_build(const cubby_value *words, const cubby_value *attachments,
                         input_options *options);

#endif
