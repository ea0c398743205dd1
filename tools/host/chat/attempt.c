/* One try at a reply, and what becomes of one that the platform refuses. */
#include "tools/host/internal.h"
#include "tools/host/store/unsent.h"

#include <cubby/log.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

/* Both, so that a long stop or a wrong clock does not leave a reply with one try. */
#define GIVE_UP_MS ((int64_t)7 * 86400 * 1000)
#define GIVE_UP_TRIES 60
#define LONG_WAIT_MS 10000 /* People notice it, so the operator may be asked why. */
#define LEAST_PIECE 100    /* If so little is too large, its size is not the cause. */

int attempt_call(chat *self, __typeof__(((platform *)0)->send) call, const platform_reply *reply,
                 platform_receipt *receipt, cubby_error *error) {
    *receipt = (platform_receipt){0};
    host *host = self->host;
    bool has_grace = !chat_is_local(self) && !cubby_cancel_is_set(host->closing);
    cubby_wait wait = {CUBBY_NEVER, has_grace ? host->sends_cut : host->closing};
    int code = call(self->account->given.user, reply, receipt, wait, error);
    receipt->retry_after_ms = code < 0 ? MIN(receipt->retry_after_ms, MAX_RETRY_AFTER_MS) : 0;
    if (receipt->retry_after_ms > 0) {
        rate_hold(self, receipt->retry_after_ms);
    }
    if (receipt->retry_after_ms >= LONG_WAIT_MS) {
        cubby_log(CUBBY_LOG_WARNING, "the platform takes nothing for %s in the next %lld s",
                  self->launcher, (long long)(receipt->retry_after_ms / 1000));
    }
    if (code == 0 && !reply->draft) {
        rate_count(self); /* A draft is counted when it is let through. */
    }
    if (code == 0 && !reply->replaces) {
        group_note_sent(self, receipt->message_id);
    }
    return code;
}

bool attempt_may_repeat(const chat *self, cubby_value *row, int code) {
    int64_t tries = cubby_get_int(row, "tries", 0) + 1;
    bool is_old = tries > GIVE_UP_TRIES &&
                  cubby_epoch_ms() - cubby_get_int(row, "made_at_ms", 0) > GIVE_UP_MS;
    cubby_object_set_take(row, "tries", cubby_int(tries));
    return !failure_is_final(code) && (!is_old || cubby_cancel_is_set(self->host->closing));
}

static int open_spooled(chat *self, const cubby_value *row, int *fd, cubby_error *error) {
    struct stat status;
    *fd = openat(self->host->spool.files_fd, spooled_name(row).text, O_RDONLY | O_CLOEXEC);
    if (*fd < 0 || fstat(*fd, &status) < 0) {
        return cubby_fail_errno(error, "cannot read its copy in the state folder");
    }
    return status.st_size == cubby_get_int(row, "size", 0)
               ? 0
               : cubby_fail(error, CUBBY_INVALID, "its copy in the state folder is damaged");
}

/* The text of a long answer becomes the file. */
static int open_text(platform_reply *reply, int *fd, cubby_error *error) {
    *fd = memfd_create("answer", MFD_CLOEXEC);
    if (*fd < 0 ||
        pwrite(*fd, reply->text.data, reply->text.size, 0) != (ssize_t)reply->text.size) {
        return cubby_fail_errno(error, "cannot make a file of the answer");
    }
    reply->file.size = (int64_t)reply->text.size;
    reply->text = cubby_text_of("");
    return 0;
}

static int send_reply(chat *self, const cubby_value *row, platform_reply *reply,
                      platform_receipt *receipt, cubby_error *error) {
    const platform *given = chat_platform(self);
    CUBBY_AUTO_CLOSE int fd = -1;
    if (reply->kind == REPLY_FILE) {
        CUBBY_TRY(reply->text.size > 0 ? open_text(reply, &fd, error)
                                       : open_spooled(self, row, &fd, error));
        reply->file.fd = fd;
    } else if (reply->kind == REPLY_QUESTION && !question_open(self, reply->key)) {
        return 0;
    }
    CUBBY_TRY(attempt_call(self, reply->replaces && given->edit ? given->edit : given->send, reply,
                           receipt, error));
    question_set_shown(self, reply->key, receipt);
    return 0;
}

/* The user is told, and the model at its next turn, unless it is a notice that failed. */
static void give_up(chat *self, const cubby_value *row, const platform_reply *reply,
                    const cubby_error *cause) {
    const char *name = reply->file.name;
    cubby_log(CUBBY_LOG_WARNING, "%s will not reach %s: %s", name ?: "a reply", self->launcher,
              cause->message);
    if (cause->code == CUBBY_NOT_FOUND) {
        extensions_chat_closed(self->host, &self->name);
    }
    if (reply->kind == REPLY_QUESTION || reply->kind == REPLY_NOTICE) {
        question_withdraw(self);
    }
    if (reply->kind == REPLY_NOTICE) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *words =
        name && cause->code == CUBBY_TOO_LARGE
            ? cubby_string_printf("%s (%s) could not be sent: %s", name,
                                  size_words_of(reply->file.size, true).text, cause->message)
            : cubby_string_printf("%s could not be sent: %s", name ?: "A reply", cause->message);
    CUBBY_AUTO_VALUE cubby_value *message =
        CUBBY_OBJECT_OF({"sender", cubby_value_ref(cubby_get(row, "asker"))});
    CUBBY_AUTO_VALUE cubby_value *notice =
        replies_of(self, REPLY_NOTICE, NULL, message, cubby_as_text(words));
    if (!chat_is_local(self)) {
        unsent_add(self->host->database, self->launcher, cubby_as_text(words));
    }
    sender_note_replies(self, chat_store_finish(self, NULL, notice, NULL) < 0 ? notice : NULL);
}

/* Makes the row plain text, to be sent in pieces of `max_text`. It gets a key of its own, which is
 * the same if a power cut has all this done again. */
static attempt_result go_on_with(cubby_value *row, cubby_text text, size_t max_text) {
    char id[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(id, cubby_get_text(row, "id"));
    CUBBY_AUTO_VALUE cubby_value *changes = CUBBY_OBJECT_OF(
        {"id", cubby_string(id)}, {"text", cubby_string_text(text)}, {"markup", cubby_null()},
        {"max_text", cubby_int((int64_t)max_text)}, {"tries", cubby_int(0)});
    cubby_object_merge(row, changes);
    return ATTEMPT_CHANGED;
}

/* An edit becomes a new message, markup plain text, and a text that is too large smaller ones. A
 * question stays whole, since its answer names its key. */
static attempt_result try_another_way(chat *self, cubby_value *row, const platform_reply *reply,
                                      const cubby_error *cause) {
    markup_limits limits = reply_limits(chat_platform(self));
    cubby_text text = cubby_get_text(row, "text");
    size_t size = markup_measure(reply->text, limits);
    if (reply->replaces) {
        draft_refuse_place(self, row);
        return ATTEMPT_CHANGED;
    }
    if (reply->kind == REPLY_QUESTION && reply->markup) {
        cubby_object_set_take(row, "markup", cubby_null());
        return ATTEMPT_CHANGED;
    }
    if (cause->code != CUBBY_NOT_FOUND && reply->markup) {
        cubby_log(CUBBY_LOG_INFO, "an answer to %s goes as plain text: %s", self->launcher,
                  cause->message);
        CUBBY_AUTO_VALUE cubby_value *flat = markup_flatten(text, reply->markup);
        return go_on_with(row, cubby_as_text(flat), limits.max_text);
    }
    if (reply->kind == REPLY_FILE && text.size > 0) {
        cubby_object_set_take(row, "kind", cubby_string("answer"));
        cubby_object_set_take(row, "name", cubby_null());
        CUBBY_AUTO_VALUE cubby_value *plain = reply_plain_text(chat_platform(self), text);
        return go_on_with(row, cubby_as_text(plain), limits.max_text);
    }
    if (cause->code == CUBBY_TOO_LARGE && reply->kind != REPLY_QUESTION && size > LEAST_PIECE) {
        return go_on_with(row, text, size / 2 + size / 8);
    }
    give_up(self, row, reply, cause);
    return ATTEMPT_SETTLED;
}

/* False on a platform that treats an image as any other file. */
static bool goes_as_picture(const platform *given, platform_reply *reply) {
    int64_t max = given->limits.max_picture_bytes;
    if (max == 0 || !cubby_text_equals(cubby_text_of(reply->file.type), "Image")) {
        return false;
    }
    reply->file.type = reply->file.size <= max ? "Image" : "File";
    return reply->file.size <= max;
}

attempt_result attempt_reply(chat *self, cubby_value *row, platform_receipt *receipt) {
    draft_offer_place(self, row);
    char key[REPLY_KEY_SIZE];
    platform_reply reply = reply_view(self, row, key);
    CUBBY_AUTO_VALUE cubby_value *markup = NULL;
    if (cubby_get_text(row, "markup").size > 0 &&
        cubby_json_parse(cubby_get_text(row, "markup"), &markup, NULL) == 0) {
        reply.markup = markup;
    }
    markup_limits limits = reply_limits(chat_platform(self));
    limits.max_text = (size_t)cubby_get_int(row, "max_text", 0);
    cubby_text rest = cubby_text_of("");
    if (limits.max_text) {
        rest = reply.text;
        reply.text = markup_take_plain(&rest, limits);
    }
    cubby_error error;
    bool is_picture = goes_as_picture(chat_platform(self), &reply);
    int code = send_reply(self, row, &reply, receipt, &error);
    if (is_picture && (code == 0 ? chat_platform(self)->limits.shrinks_pictures
                                 : code == CUBBY_INVALID || code == CUBBY_TOO_LARGE)) {
        cubby_object_set_take(row, "type", cubby_string("File"));
        return go_on_with(row, cubby_text_of(""), 0);
    }
    if (code == 0) {
        return cubby_text_trim(rest).size > 0 ? go_on_with(row, rest, limits.max_text)
                                              : ATTEMPT_SETTLED;
    }
    if (failure_is_final(code)) {
        return try_another_way(self, row, &reply, &error);
    }
    if (!attempt_may_repeat(self, row, code)) {
        give_up(self, row, &reply, &error);
        return ATTEMPT_SETTLED;
    }
    bool is_news = cubby_get_int(row, "tries", 0) == 1 && receipt->retry_after_ms <= 0 &&
                   !cubby_cancel_is_set(self->host->closing);
    cubby_log(is_news ? CUBBY_LOG_WARNING : CUBBY_LOG_INFO,
              "a reply to %s waits for another try: %s", self->launcher, error.message);
    cubby_object_set_take(row, "retry_at_ms",
                          cubby_int(cubby_epoch_ms() + receipt->retry_after_ms));
    return ATTEMPT_FAILED;
}
