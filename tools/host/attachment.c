/* Attachments travel by ref and are read when they are imported. Only what a model must see, or
 * what has no ref, goes inline. */
#include "tools/host/attachment.h"

#include "box/api/client.h"
#include "tools/host/chat/chat.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define FETCH_TRIES 3

typedef struct file_kind {
    const char *extension;
    const char *type;  /* As a file in the chat. */
    const char *lower; /* As an attachment. */
    const char *mime;
} file_kind;

static const file_kind kinds[] = {
    {".png", "Image", "image", "image/png"},   {".jpg", "Image", "image", "image/jpeg"},
    {".jpeg", "Image", "image", "image/jpeg"}, {".gif", "Image", "image", "image/gif"},
    {".webp", "Image", "image", "image/webp"}, {".bmp", "Image", "image", "image/bmp"},
    {".wav", "Voice", "voice", "audio/wav"},   {".mp3", "Voice", "voice", "audio/mpeg"},
    {".silk", "Voice", "voice", "audio/silk"}, {".amr", "Voice", "voice", "audio/amr"},
    {".ogg", "Voice", "voice", "audio/ogg"},   {".m4a", "Voice", "voice", "audio/mp4"},
    {".aac", "Voice", "voice", "audio/aac"},   {NULL, "File", "file", NULL},
};

static const file_kind *kind_of(const char *name) {
    const char *dot = strrchr(name, '.');
    const file_kind *kind = kinds;
    while (kind->extension && !(dot && strcasecmp(dot, kind->extension) == 0)) {
        kind++;
    }
    return kind;
}

const char *file_type_of(const char *name) {
    return kind_of(name)->type;
}

attachment_ref attachment_ref_at(size_t index) {
    attachment_ref ref;
    snprintf(ref.text, sizeof ref.text, "attachment-%zu", index);
    return ref;
}

int attachments_check(const cubby_value *attachments, cubby_error *error) {
    if (cubby_count(attachments) > HOST_MAX_ATTACHMENTS) {
        return cubby_fail(error, CUBBY_LIMIT, "a message takes %d attachments at most, not %zu",
                          HOST_MAX_ATTACHMENTS, cubby_count(attachments));
    }
    return 0;
}

const char *attachment_name(const cubby_value *attachment) {
    const char *path = cubby_get_string(attachment, "path", "attachment");
    const char *slash = strrchr(path, '/');
    return cubby_get_string(attachment, "name", slash ? slash + 1 : path);
}

static bool has_data(const cubby_value *attachment) {
    const cubby_value *data = cubby_get(attachment, "data");
    return cubby_value_is(data, CUBBY_BYTES) || cubby_value_is(data, CUBBY_STRING);
}

int64_t attachment_size(const cubby_value *attachment) {
    if (has_data(attachment)) {
        return (int64_t)cubby_get_text(attachment, "data").size;
    }
    if (cubby_get(attachment, "remote")) {
        return cubby_get_int(attachment, "size", -1);
    }
    struct stat status;
    bool found = stat(cubby_get_string(attachment, "path", ""), &status) == 0;
    return found && S_ISREG(status.st_mode) ? status.st_size : -1;
}

typedef struct watched_sink {
    attachment_sink *sink;
    void *user;
    bool used;
} watched_sink;

static int pass_on(void *user, cubby_text bytes, cubby_error *error) {
    watched_sink *self = user;
    self->used = true;
    return self->sink(self->user, bytes, error);
}

/* A sink cannot give bytes back, so a fetch that fails midway is not tried again. */
static int fetch(attachment_source source, const cubby_value *remote, watched_sink sink,
                 cubby_wait wait, cubby_error *error) {
    for (int tries = 1;; tries++) {
        int code = source.fetch(source.user, remote, pass_on, &sink, wait, error);
        if (code >= 0 || sink.used || failure_is_final(code) || tries == FETCH_TRIES ||
            cubby_wait_sleep(wait, retry_delay_ms(tries), "a file", NULL) < 0) {
            return code;
        }
    }
}

int attachment_stream(const cubby_value *attachment, attachment_source source,
                      attachment_sink *sink, void *user, cubby_wait wait, cubby_error *error) {
    if (has_data(attachment)) {
        return sink(user, cubby_get_text(attachment, "data"), error);
    }
    if (source.fetch && cubby_get(attachment, "remote")) {
        return fetch(source, cubby_get(attachment, "remote"), (watched_sink){sink, user}, wait,
                     error);
    }
    const char *path = cubby_get_string(attachment, "path", NULL);
    if (!path) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "%s came with no content",
                          attachment_name(attachment));
    }
    CUBBY_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd < 0 ? cubby_fail_errno(error, "cannot read %s", path)
                  : client_read_pieces(fd, path, sink, user, wait, error);
}

static int gather(void *contents, cubby_text bytes, cubby_error *error) {
    cubby_buffer_append_text(contents, bytes);
    return cubby_buffer_check(contents, "a file that goes inline", error);
}

/* The file as base64, after a data URL's head if `mime` is set; NULL if it cannot go inline. */
static cubby_value *inline_text(const cubby_value *attachment, const char *mime,
                                input_options *options) {
    int64_t size = attachment_size(attachment);
    if (size < 0 && !cubby_get(attachment, "remote")) {
        return NULL;
    }
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(options->inline_left);
    cubby_error error;
    int result =
        size > (int64_t)options->inline_left
            ? CUBBY_TOO_LARGE
            : attachment_stream(attachment, options->source, gather, &bytes, options->wait, &error);
    if (result == CUBBY_TOO_LARGE) {
        cubby_log(CUBBY_LOG_WARNING, "the model is not shown %s: a message shows %zu MiB at most",
                  attachment_name(attachment), ATTACHMENT_INLINE_BYTES >> 20);
    }
    if (result < 0) {
        return NULL;
    }
    cubby_text contents = cubby_buffer_text(&bytes);
    options->inline_left -= contents.size;
    cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    if (mime) {
        cubby_buffer_printf(&text, "data:%s;base64,", mime);
    }
    cubby_base64_encode(&text, contents);
    return cubby_string_take(&text);
}

static cubby_value *content_part_take(const char *type, cubby_value *value) {
    cubby_value *part = CUBBY_OBJECT_OF({"type", cubby_string(type)}, {"text", cubby_null()},
                                        {"image_url", cubby_null()}, {"image_base64", cubby_null()},
                                        {"file_url", cubby_null()}, {"file_base64", cubby_null()},
                                        {"file_name", cubby_null()});
    cubby_object_set_take(part, type, value);
    return part;
}

static cubby_value *describe(const cubby_value *attachment, size_t index, input_options *options) {
    const char *name = attachment_name(attachment);
    const file_kind *kind = kind_of(name);
    int64_t size = attachment_size(attachment);
    attachment_ref ref = attachment_ref_at(index);
    cubby_value *content = options->by_ref ? NULL : inline_text(attachment, NULL, options);
    return CUBBY_OBJECT_OF(
        {"ref", cubby_string(options->by_ref ? ref.text : NULL)},
        {"type", cubby_string(kind->lower)}, {"mime_type", cubby_string(kind->mime)},
        {"size", size < 0 ? cubby_null() : cubby_int(size)}, {"name", cubby_string(name)},
        {"source", cubby_string(content ? "base64" : "message_chain")}, {"url", cubby_null()},
        {"path", cubby_null()}, {"content", content ? content : cubby_null()},
        {"id", cubby_null()});
}

cubby_value *input_build(const cubby_value *words, const cubby_value *attachments,
                         input_options *options) {
    cubby_value *contents = cubby_array(), *described = cubby_array();
    const cubby_value *parts = cubby_get(words, "parts");
    for (size_t i = 0; i < cubby_count(parts); i++) {
        cubby_value *part = content_part_take("text", NULL);
        cubby_object_merge(part, cubby_at(parts, i));
        cubby_array_push_take(contents, part);
    }
    for (size_t i = 0; i < cubby_count(attachments); i++) {
        const cubby_value *attachment = cubby_at(attachments, i);
        const file_kind *kind = kind_of(attachment_name(attachment));
        cubby_array_push_take(described, describe(attachment, i, options));
        if (options->vision && strcmp(kind->type, "Image") == 0 &&
            attachment_size(attachment) != 0) {
            cubby_value *image = inline_text(attachment, kind->mime, options);
            if (image) {
                cubby_array_push_take(contents, content_part_take("image_base64", image));
            }
        }
    }
    return CUBBY_OBJECT_OF({"text", cubby_value_ref(cubby_get(words, "text"))},
                           {"contents", contents}, {"attachments", described},
                           {"interaction", cubby_null()});
}
