/* A note streams into a file with no name, since a form must know its size. It is not decoded. */
#include "tools/host/turn/voice.h"

#include "sdk/core/file.h"
#include "tools/host/internal.h"
#include "tools/host/turn/words.h"

#include <cubby/log.h>
#include <fcntl.h>
#include <string.h>

#define MAX_NOTE_BYTES ((int64_t)25 << 20)
#define MAX_NOTES 10 /* In a message. */
#define MAX_TEXT_CHARS 64000

static void close_server(void *server) {
    speech_close(server);
}

static void check_server(void *server, cubby_value *findings) {
    cubby_error error;
    bool works = speech_try(server, &error) == 0;
    host_findings_add_take(findings, "speech", works ? "ok" : "failed",
                           cubby_string(works ? "it takes a recording" : error.message));
}

static const host_extension_type voice_type = {.close = close_server, .check = check_server};

int voice_add(host_extensions *extensions, const speech_settings *settings, cubby_error *error) {
    speech_server *server = NULL;
    CUBBY_TRY(speech_open(settings, &server, error));
    host_extensions_add(extensions, (host_extension){&voice_type, server});
    return 0;
}

static bool is_note(const cubby_value *message, const cubby_value *file) {
    return cubby_get(file, "voice") ||
           (cubby_count(cubby_get(message, "attachments")) == 1 &&
            cubby_text_trim(cubby_get_text(message, "text")).size == 0 &&
            strcmp(file_type_of(attachment_name(file)), "Voice") == 0);
}

bool voice_is_in(const host *host, const cubby_value *message) {
    const cubby_value *files = cubby_get(message, "attachments");
    bool found = false;
    for (size_t i = 0; i < cubby_count(files); i++) {
        found |= is_note(message, cubby_at(files, i));
    }
    return found && host_extension_find(host, &voice_type);
}

static int write_piece(void *user, cubby_text bytes, cubby_error *error) {
    http_file *audio = user;
    audio->size += (int64_t)bytes.size;
    return fd_write_all(audio->fd, bytes, cubby_wait_forever(), "a voice note", error);
}

/* `cause` gets words for the chat, which may hold nothing that the speech server said. */
static int hear(host_turn *turn, const cubby_value *file, cubby_wait wait, cubby_value **text,
                const char **cause, cubby_error *error) {
    const cubby_value *voice = cubby_get(file, "voice");
    attachment_reader reader = {cubby_get(voice, "remote") ? voice : file, turn->source, wait};
    if (reader.source.max_bytes > MAX_NOTE_BYTES) {
        reader.source.max_bytes = MAX_NOTE_BYTES;
    }
    const char *name = attachment_name(reader.attachment);
    name = strcmp(file_type_of(name), "Voice") == 0 ? name : ".ogg";
    CUBBY_AUTO_VALUE cubby_value *plain_name = cubby_string_printf("voice%s", strrchr(name, '.'));
    CUBBY_AUTO_CLOSE int fd = -1;
    http_file audio = {.name = cubby_as_string(plain_name, ""), .type = file_media_type_of(name)};
    int code = attachment_check_claim(&reader, error);
    for (bool tries = code == 0; tries; tries = code < 0 && attachment_try_again(&reader)) {
        cubby_fd_clear(&fd);
        audio.fd = fd = openat(turn->host->folder_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
        audio.size = 0;
        *cause = "there was no room for it";
        CUBBY_TRY(fd < 0 ? cubby_fail_errno(error, "cannot store a voice note") : 0);
        code = attachment_read(&reader, write_piece, &audio, error);
    }
    *cause = code == CUBBY_TOO_LARGE ? "it is too long" : "it could not be fetched";
    CUBBY_TRY(code);
    code =
        speech_transcribe(host_extension_find(turn->host, &voice_type), audio, wait, text, error);
    *cause =
        code == CUBBY_TIMED_OUT ? "the speech server took too long" : "the speech server failed";
    return code;
}

static void add_words(cubby_value *pieces, const cubby_value *file, const cubby_value *words) {
    const cubby_value *author = cubby_get(file, "quoted_in");
    if (author) {
        cubby_value *quote = cubby_value_copy(author);
        cubby_object_set_take(quote, "quote", cubby_value_ref(words));
        cubby_array_push_take(pieces, quote);
    } else {
        CUBBY_AUTO_VALUE cubby_value *own = CUBBY_OBJECT_OF({"text", cubby_value_ref(words)});
        words_add_pieces(pieces, own);
    }
}

static cubby_value *shown_as(const cubby_value *text) {
    cubby_text whole = cubby_as_text(text), head = cubby_text_head_chars(whole, MAX_TEXT_CHARS);
    return whole.size == 0
               ? cubby_string("[Voice note, in which no words were heard]")
               : cubby_string_printf("[Voice note, transcribed] %.*s%s", (int)head.size, head.data,
                                     head.size < whole.size ? " [The rest is cut]" : "");
}

/* After one failure the rest are not tried, so that a server which hangs is waited for once. */
void voice_transcribe(host_turn *turn, const cubby_value *message, cubby_value *pieces,
                      cubby_wait wait) {
    const cubby_value *files =
        voice_is_in(turn->host, message) ? cubby_get(message, "attachments") : NULL;
    const char *failure = NULL;
    for (size_t i = 0, notes = 0; i < cubby_count(files); i++) {
        const cubby_value *file = cubby_at(files, i);
        if (!is_note(message, file)) {
            continue;
        }
        CUBBY_AUTO_VALUE cubby_value *text = NULL;
        const char *cause = NULL;
        cubby_error error;
        failure = failure ?: ++notes > MAX_NOTES ? "too many came at once" : NULL;
        if (!failure && hear(turn, file, wait, &text, &cause, &error) < 0) {
            cubby_log(CUBBY_LOG_WARNING, "a voice note of %s is not transcribed: %s",
                      turn->chat->launcher, error.message);
            failure = cause;
        }
        CUBBY_AUTO_VALUE cubby_value *words =
            text ? shown_as(text)
                 : cubby_string_printf("[Voice note that you cannot hear, because %s]", failure);
        add_words(pieces, file, words);
    }
    if (failure && !cubby_cancel_is_set(turn->stopping)) {
        CUBBY_AUTO_VALUE cubby_value *words = cubby_string_printf(
            "I could not listen to a voice note, because %s. Send it again, or type it.", failure);
        CUBBY_AUTO_VALUE cubby_value *notice =
            replies_of(turn->chat, REPLY_NOTICE, NULL, message, cubby_as_text(words));
        chat_finish(turn->chat, NULL, notice);
    }
}
