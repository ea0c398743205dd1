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
bool attachment_is_remote_picture(const cubby_value *attachment);

/* -1 if it is not known. A remote one's is only what its platform claims. */
int64_t attachment_size(const cubby_value *attachment);

typedef int attachment_sink(void *user, cubby_text bytes, cubby_error *error);

/* Reads the attachments that have a `remote`, and gives up by itself on silence. */
typedef struct attachment_source {
    int (*fetch)(void *user, const cubby_value *remote, attachment_sink *sink, void *sink_user,
                 cubby_wait wait, cubby_error *error); /* May be NULL. */
    void *user;
    int64_t max_bytes;
    bool limit_is_platforms;
    int64_t grace_ms; /* After so long, a fetch must have kept up the least rate. */
} attachment_source;
#define ATTACHMENT_GRACE_MS 60000

/* Fill the first three. */
typedef struct attachment_reader {
    const cubby_value *attachment;
    attachment_source source;
    cubby_wait wait;

    /* The source's own, whose message is for the user. 0 if it was the sink that failed. */
    int failure;
    int tries;
} attachment_reader;

/* Fails if a source's file says that it is over the limit. */
int attachment_check_claim(attachment_reader *reader, cubby_error *error);

/* Gives the bytes of a reader's attachment to `sink` in pieces, until that fails. A pipe can be
 * read once. Blocks. */
int attachment_read(void *reader, attachment_sink *sink, void *user, cubby_error *error);

/* After a failure: whether to read it again, from its start. If so, it has waited for that. */
bool attachment_try_again(attachment_reader *reader);

/* The whole of it. CUBBY_TOO_LARGE if it is over `max_bytes`. */
int attachment_read_whole(attachment_reader *reader, size_t max_bytes, cubby_value **bytes,
                          cubby_error *error);

/* A platform's attachments, each with a name that a box can have. */
cubby_value *attachments_named(const cubby_value *attachments, size_t max_count);

/* "Image", "Voice" or "File", by extension. */
const char *file_type_of(const char *name);
const char *file_media_type_of(const char *name); /* Such as "image/png". Never NULL. */

typedef struct input_options {
    bool vision;        /* Images are parts of the contents too. */
    bool by_ref;        /* Else attachments have no ref, and carry their bytes. */
    size_t inline_left; /* Goes down with each file that is put inline. */
    cubby_wait wait;
    size_t first_ref; /* The index of the first attachment's ref. */
} input_options;

/* A run's `input`: {text, contents, attachments, interaction}. `words` is what words.h gives. A
 * remote file is never inline. Blocks. */
cubby_value *input_build(const cubby_value *words, const cubby_value *attachments,
                         input_options *options);

typedef struct size_words {
    char text[32];
} size_words;

/* In tenths of a MiB, rounded `up` so that a file never seems to be within its limit. */
size_words size_words_of(int64_t bytes, bool up);

#endif
