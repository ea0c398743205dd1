/* A message's words. Its entities mark mentions, commands and links, in UTF-16 units. */
#include "tools/bot/platforms/telegram/update.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

typedef struct reading {
    const telegram_bot *bot;
    cubby_text rest;
    int64_t at; /* Where `rest` begins. */
    cubby_buffer text;
    cubby_value *pieces;
    size_t in_pieces; /* How much of `text` they have. */
    bool for_us, for_other;
} reading;

static cubby_text take_until(reading *self, int64_t end) {
    cubby_text taken = self->rest;
    while (self->at < end && self->rest.size > 0) {
        self->at += cubby_text_next(&self->rest) > 0xFFFF ? 2 : 1;
    }
    taken.size -= self->rest.size;
    return taken;
}

static void end_piece(reading *self) {
    cubby_text text = cubby_buffer_text(&self->text);
    if (text.size > self->in_pieces) {
        cubby_array_push_take(self->pieces,
                              cubby_string_text((cubby_text){text.data + self->in_pieces,
                                                             text.size - self->in_pieces}));
    }
}

static bool is_our_name(const reading *self, const char *at_sign, size_t size) {
    return size == 1 + strlen(self->bot->username) &&
           strncasecmp(at_sign + 1, self->bot->username, size - 1) == 0;
}

/* Only the space after it goes too, and the comma of "@bot, do this". */
static void drop_our_mention(reading *self) {
    self->for_us = true;
    if (self->text.size == 0 && self->rest.size > 0 && memchr(",:", *self->rest.data, 2)) {
        take_until(self, self->at + 1);
    }
    if (cubby_text_starts_with(self->rest, " ")) {
        take_until(self, self->at + 1);
    }
}

static void read_mention(reading *self, cubby_text words, const cubby_value *user) {
    int64_t id = cubby_get_int(user, "id", 0);
    if (user ? id == self->bot->id : is_our_name(self, words.data, words.size)) {
        drop_our_mention(self);
        return;
    }
    end_piece(self);
    cubby_text name = user ? words : (cubby_text){words.data + 1, words.size - 1};
    cubby_array_push_take(self->pieces,
                          CUBBY_OBJECT_OF({"mention", user ? cubby_string_printf("%" PRId64, id)
                                                           : cubby_string_text(name)},
                                          {"name", cubby_string_text(name)}));
    cubby_buffer_append_text(&self->text, words);
    self->in_pieces = self->text.size;
}

static void read_command(reading *self, cubby_text words, bool is_first) {
    const char *at_sign = memchr(words.data, '@', words.size);
    size_t size = at_sign ? (size_t)(at_sign - words.data) : words.size;
    if (at_sign && is_our_name(self, at_sign, words.size - size)) {
        self->for_us = true;
        words.size = size;
    } else if (at_sign && is_first) {
        self->for_other = true;
    }
    cubby_buffer_append_text(&self->text, words);
}

/* Entities come in order, and those that are read here never overlap. */
static void read_entity(reading *self, const cubby_value *entity) {
    cubby_text type = cubby_get_text(entity, "type");
    int64_t offset = cubby_get_int(entity, "offset", -1);
    int64_t length = cubby_get_int(entity, "length", 0);
    bool is_mention = cubby_text_equals(type, "mention") || cubby_text_equals(type, "text_mention");
    bool is_command = cubby_text_equals(type, "bot_command");
    if (!(is_mention || is_command || cubby_text_equals(type, "text_link")) || offset < self->at ||
        length <= 0 || length > INT64_MAX - offset) {
        return;
    }
    cubby_buffer_append_text(&self->text, take_until(self, offset));
    cubby_text words = take_until(self, offset + length);
    if (words.size == 0) {
        return;
    }
    if (is_command) {
        read_command(self, words, offset == 0);
    } else if (is_mention && (cubby_get(entity, "user") || *words.data == '@')) {
        read_mention(self, words, cubby_get(entity, "user"));
    } else {
        cubby_buffer_append_text(&self->text, words);
        if (cubby_get_string(entity, "url", NULL)) {
            cubby_buffer_printf(&self->text, " (%s)", cubby_get_string(entity, "url", ""));
        }
    }
}

cubby_value *telegram_read_text(const telegram_bot *bot, const cubby_value *message) {
    bool is_caption = !cubby_get(message, "text");
    const cubby_value *entities = cubby_get(message, is_caption ? "caption_entities" : "entities");
    CUBBY_AUTO_VALUE cubby_value *pieces = cubby_array();
    reading self = {bot, cubby_get_text(message, is_caption ? "caption" : "text"),
                    .text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES), .pieces = pieces};
    for (size_t i = 0; i < cubby_count(entities); i++) {
        read_entity(&self, cubby_at(entities, i));
    }
    cubby_buffer_append_text(&self.text, self.rest);
    bool has_mentions = cubby_count(pieces) > 0;
    end_piece(&self);
    CUBBY_AUTO_VALUE cubby_value *text = cubby_string_take(&self.text);
    return CUBBY_OBJECT_OF({"text", cubby_value_failed(text)
                                        ? cubby_value_ref(text)
                                        : cubby_string_text(cubby_text_trim(cubby_as_text(text)))},
                           {"pieces", has_mentions ? cubby_value_ref(pieces) : NULL},
                           {"for_us", self.for_us ? cubby_bool(true) : NULL},
                           {"for_other", self.for_other ? cubby_bool(true) : NULL});
}
