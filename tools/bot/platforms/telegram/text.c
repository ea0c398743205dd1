/* A message's words. Its entities mark mentions, commands and links, in UTF-16 units. */
#include "tools/bot/platforms/telegram/update.h"

#include <string.h>
#include <strings.h>

typedef struct reading {
    const telegram_bot *bot;
    cubby_text rest;
    int64_t at; /* Where `rest` begins. */
    incoming_words words;
    bool for_other;
} reading;

static cubby_text take_until(reading *self, int64_t end) {
    cubby_text taken = self->rest;
    while (self->at < end && self->rest.size > 0) {
        self->at += cubby_text_next(&self->rest) > 0xFFFF ? 2 : 1;
    }
    taken.size -= self->rest.size;
    return taken;
}

static bool is_our_name(const reading *self, const char *at_sign, size_t size) {
    return size == 1 + strlen(self->bot->username) &&
           strncasecmp(at_sign + 1, self->bot->username, size - 1) == 0;
}

static void read_mention(reading *self, cubby_text words, const cubby_value *user) {
    int64_t id = cubby_get_int(user, "id", 0);
    cubby_text name = user ? words : (cubby_text){words.data + 1, words.size - 1};
    if (user ? id == self->bot->id : is_our_name(self, words.data, words.size)) {
        incoming_add_bot(&self->words);
    } else {
        incoming_add_mention_take(&self->words, words, event_id_of(id) ?: cubby_string_text(name),
                                  cubby_string_text(name));
    }
}

static void read_command(reading *self, cubby_text words, bool is_first) {
    const char *at_sign = memchr(words.data, '@', words.size);
    size_t size = at_sign ? (size_t)(at_sign - words.data) : words.size;
    if (at_sign && is_our_name(self, at_sign, words.size - size)) {
        self->words.addressed = true;
        words.size = size;
    } else if (at_sign && is_first) {
        self->for_other = true;
    }
    incoming_add_text(&self->words, words);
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
    incoming_add_text(&self->words, take_until(self, offset));
    cubby_text words = take_until(self, offset + length);
    if (words.size == 0) {
        return;
    }
    if (is_command) {
        read_command(self, words, offset == 0);
    } else if (is_mention && (cubby_get(entity, "user") || *words.data == '@')) {
        read_mention(self, words, cubby_get(entity, "user"));
    } else {
        incoming_add_text(&self->words, words);
        if (cubby_get_string(entity, "url", NULL)) {
            cubby_buffer_printf(&self->words.text, " (%s)", cubby_get_string(entity, "url", ""));
        }
    }
}

cubby_value *telegram_read_text(const telegram_bot *bot, const cubby_value *message) {
    bool is_caption = !cubby_get(message, "text");
    const cubby_value *entities = cubby_get(message, is_caption ? "caption_entities" : "entities");
    reading self = {bot, cubby_get_text(message, is_caption ? "caption" : "text"),
                    .words = incoming_words_init()};
    for (size_t i = 0; i < cubby_count(entities); i++) {
        read_entity(&self, cubby_at(entities, i));
    }
    incoming_add_text(&self.words, self.rest);
    return event_with_take(
        incoming_words_take(&self.words),
        CUBBY_OBJECT_OF({"for_other", self.for_other ? cubby_bool(true) : NULL}));
}
