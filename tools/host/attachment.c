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
#include <sys/param.h>
#include <sys/stat.h>

#define FETCH_TRIES 3
#define LEAST_BYTES_PER_MS 10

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

const char *file_media_type_of(const char *name) {
    return kind_of(name)->mime ?: "application/octet-stream";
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

bool attachment_is_remote_picture(const cubby_value *attachment) {
    return cubby_get(attachment, "remote") &&
           strcmp(file_type_of(attachment_name(attachment)), "Image") == 0;
}

static bool has_data(const cubby_value *attachment) {
    const cubby_value *data = cubby_get(attachment, "data");
    return cubby_value_is(data, CUBBY_BYTES) || cubby_value_is(data, CUBBY_STRING);
}

int64_t attachment_size(const cubby_value *attachment) {
    if (has_data(attachment)) {
        return (int64_t)cubby_get_text(attachment, "data").size;
    }
    if (!cubby_get(attachment, "path")) {
        return MAX(cubby_get_int(attachment, "size", -1), -1);
    }
    struct stat status;
    bool found = stat(cubby_get_string(attachment, "path", ""), &status) == 0;
    return found && S_ISREG(status.st_mode) ? status.st_size : -1;
}

cubby_value *attachments_named(const cubby_value *attachments, size_t max_count) {
    cubby_value *named = cubby_array();
    for (size_t i = 0; i < cubby_count(attachments) && i < max_count; i++) {
        const cubby_value *given = cubby_at(attachments, i);
        cubby_value *attachment = cubby_object();
        cubby_buffer name = cubby_buffer_init(TRANSFER_MAX_NAME_BYTES);
        transfer_name(&name, cubby_get(given, "name") ? cubby_get_text(given, "name")
                                                      : cubby_text_of(attachment_name(given)));
        cubby_object_merge(attachment, given);
        cubby_object_set_take(attachment, "name", cubby_string_take(&name));
        cubby_array_push_take(named, attachment);
    }
    return named;
}

size_words size_words_of(int64_t bytes, bool up) {
    const int64_t mib = 1 << 20;
    long long tenths = bytes / mib * 10 + (bytes % mib * 10 + (up ? mib - 1 : 0)) / mib;
    size_words words;
    if (bytes < mib) {
        snprintf(words.text, sizeof words.text, "%lld bytes", (long long)bytes);
    } else if (tenths % 10 == 0) {
        snprintf(words.text, sizeof words.text, "%lld MiB", tenths / 10);
    } else {
        snprintf(words.text, sizeof words.text, "%lld.%lld MiB", tenths / 10, tenths % 10);
    }
    return words;
}

/* A negative `size` is one that is only known to be too large. */
static int fail_size(attachment_reader *self, int64_t size, cubby_error *error) {
    size_words limit = size_words_of(self->source.max_bytes, false);
    return self->failure = cubby_fail(
               error, CUBBY_TOO_LARGE, "\"%s\" has %s%s, and %s %s. Split it or compress it",
               attachment_name(self->attachment), size < 0 ? "more than " : "",
               size < 0 ? limit.text : size_words_of(size, true).text,
               self->source.limit_is_platforms ? "this platform gives a bot no file over"
                                               : "this bot takes no file over",
               limit.text);
}

int attachment_check_claim(attachment_reader *reader, cubby_error *error) {
    int64_t size = attachment_size(reader->attachment);
    return reader->source.fetch && size > reader->source.max_bytes ? fail_size(reader, size, error)
                                                                   : 0;
}

typedef struct download {
    attachment_reader *reader;
    attachment_sink *sink;
    void *user;
    int64_t bytes;
    int64_t began_ms;  /* Moved on by the time that the sink took. */
    cubby_error ended; /* Why it was not the platform that ended it. */
} download;

static int take_bytes(download *self, cubby_text bytes, cubby_error *error) {
    attachment_reader *reader = self->reader;
    int64_t now = cubby_now_ms();
    self->bytes += (int64_t)bytes.size;
    if (self->bytes > reader->source.max_bytes) {
        return fail_size(reader, -1, error);
    }
    if (now - self->began_ms > reader->source.grace_ms + self->bytes / LEAST_BYTES_PER_MS) {
        reader->tries = FETCH_TRIES;
        return reader->failure =
                   cubby_fail(error, CUBBY_TIMED_OUT,
                              "\"%s\" was given up, because it came at under %d kB a second",
                              attachment_name(reader->attachment), LEAST_BYTES_PER_MS);
    }
    int code = self->sink(self->user, bytes, error);
    self->began_ms += cubby_now_ms() - now;
    return code;
}

static int pass_on(void *user, cubby_text bytes, cubby_error *error) {
    download *self = user;
    int code = self->ended.code ?: take_bytes(self, bytes, &self->ended);
    self->ended.code = MIN(code, 0);
    return code < 0 ? cubby_fail(error, code, "%s", self->ended.message) : 0;
}

/* Its claimed size decides nothing here, since it may be false. */
static int fetch(attachment_reader *self, attachment_sink *sink, void *user, cubby_error *error) {
    const char *name = attachment_name(self->attachment);
    const cubby_value *remote = cubby_get(self->attachment, "remote");
    if (!remote) {
        return self->failure = cubby_fail(error, CUBBY_NOT_FOUND,
                                          "\"%s\" came with no content that a bot can fetch", name);
    }
    download state = {self, sink, user, .began_ms = cubby_now_ms()};
    cubby_error cause;
    int code = self->source.fetch(self->source.user, remote, pass_on, &state, self->wait, &cause);
    if (state.ended.code < 0) {
        return cubby_fail(error, state.ended.code, "%s", state.ended.message);
    }
    if (code >= 0) {
        return 0;
    }
    if (code == CUBBY_TOO_LARGE && self->source.limit_is_platforms) {
        return fail_size(self, -1, error);
    }
    return self->failure = cubby_fail(
               error, code, "\"%s\" could not be fetched (%.300s). %s", name, cause.message,
               code == CUBBY_NOT_FOUND ? "It may have expired or been deleted. Send it again"
                                       : "Try sending it again");
}

int attachment_read(void *reader, attachment_sink *sink, void *user, cubby_error *error) {
    attachment_reader *self = reader;
    const cubby_value *attachment = self->attachment;
    const char *path = cubby_get_string(attachment, "path", NULL);
    self->failure = 0;
    self->tries++;
    if (has_data(attachment)) {
        return sink(user, cubby_get_text(attachment, "data"), error);
    }
    if (self->source.fetch) {
        return fetch(self, sink, user, error);
    }
    if (!path) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "%s came with no content",
                          attachment_name(attachment));
    }
    CUBBY_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd < 0 ? cubby_fail_errno(error, "cannot read %s", path)
                  : client_read_pieces(fd, path, sink, user, self->wait, error);
}

bool attachment_try_again(attachment_reader *reader) {
    return reader->failure < 0 && !failure_is_final(reader->failure) &&
           reader->tries < FETCH_TRIES &&
           cubby_wait_sleep(reader->wait, retry_delay_ms(reader->tries), "a file", NULL) == 0;
}

static int append(void *contents, cubby_text bytes, cubby_error *error) {
    cubby_buffer_append_text(contents, bytes);
    return cubby_buffer_check(contents, "a file that goes inline", error);
}

int attachment_read_whole(attachment_reader *reader, size_t max_bytes, cubby_value **bytes,
                          cubby_error *error) {
    if (attachment_size(reader->attachment) > (int64_t)max_bytes) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "it is too large to go inline");
    }
    CUBBY_TRY(attachment_check_claim(reader, error));
    CUBBY_AUTO_BUFFER cubby_buffer contents = cubby_buffer_init(max_bytes);
    int code = 0;
    do {
        cubby_buffer_clear(&contents);
        code = attachment_read(reader, append, &contents, error);
    } while (code < 0 && attachment_try_again(reader));
    CUBBY_TRY(code);
    *bytes = cubby_bytes_take(&contents);
    return 0;
}

/* The file as base64, after a data URL's head if `mime` is set; NULL if it cannot go inline. */
static cubby_value *inline_text(const cubby_value *attachment, const char *mime,
                                input_options *options) {
    if (attachment_size(attachment) < 0 || cubby_get(attachment, "remote")) {
        return NULL;
    }
    CUBBY_AUTO_VALUE cubby_value *bytes = NULL;
    cubby_error error;
    int result = attachment_read_whole(&(attachment_reader){attachment, .wait = options->wait},
                                       options->inline_left, &bytes, &error);
    if (result == CUBBY_TOO_LARGE) {
        cubby_log(CUBBY_LOG_WARNING, "the model is not shown %s: a message shows %zu MiB at most",
                  attachment_name(attachment), ATTACHMENT_INLINE_BYTES >> 20);
    }
    if (result < 0) {
        return NULL;
    }
    cubby_text contents = cubby_as_text(bytes);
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
    attachment_ref ref = attachment_ref_at(options->first_ref + index);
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
