/* Which caps bind a person, and what they are told when one is reached. */
#include "tools/bot/usage/budgets.h"

#include "tools/bot/commands.h"
#include "tools/bot/usage/amount.h"
#include "tools/host/internal.h"
#include "tools/host/store/daily_use.h"
#include "tools/host/store/token_use.h"
#include "tools/host/wake.h"

#include <cubby/log.h>
#include <string.h>

#define QUIET_S 600
#define MAX_TOLD 4096

/* A refusal that is not to be repeated yet. */
typedef struct told {
    uint64_t key;
    time_t until;
} told;

typedef struct budgets {
    cubby_value *rules;
    const cubby_value *const *settings;

    pthread_mutex_t lock; /* For the rest. */
    told *told;           /* MAX_TOLD of them, from the first refusal on. */
    int64_t day, logged_day;
} budgets;

typedef struct standing {
    cubby_zone now;
    daily_use person, person_cap, bot, bot_cap;
} standing;

static const host_extension_type budgets_type;

static const char *zone_setting(const budgets *self) {
    return cubby_get_string(*self->settings, "time-zone", "");
}

static cubby_zone zone_now(const budgets *self) {
    return day_zone(zone_setting(self), cubby_epoch_ms() / 1000);
}

static void expire_counts(budgets *self, host *host, const cubby_zone *now) {
    CUBBY_LOCK(&self->lock);
    if (self->day != day_of(now) && daily_use_expire(host_database(host), now, NULL) == 0) {
        self->day = day_of(now);
    }
}

static daily_use cap_over(daily_use wider, const cubby_value *cap) {
    return (daily_use){cubby_get_int(cap, "tokens", wider.tokens),
                       cubby_get_int(cap, "turns", wider.turns)};
}

static bool binds(daily_use cap) {
    return cap.tokens != CAP_OFF || cap.turns != CAP_OFF;
}

/* Only an admin's own use can stop them, and only under a cap that the file sets. */
static void find_caps(const budgets *self, const host_message *message, bool is_admin,
                      standing *found) {
    const daily_use none = {CAP_OFF, CAP_OFF};
    const char *account = message->chat.account;
    CUBBY_AUTO_VALUE cubby_value *key = cubby_string_printf("%s:%s", account, message->sender);
    const cubby_value *own = cubby_get(cubby_get(self->rules, "people"), cubby_as_string(key, ""));
    const cubby_value *each = cubby_get(self->rules, "person");
    bool is_open = cubby_get_bool(cubby_get(self->rules, "open"), account, false);
    daily_use usual = {is_open ? USUAL_PERSON_TOKENS : CAP_OFF, CAP_OFF};
    found->bot_cap = cap_over((daily_use){is_open ? USUAL_BOT_TOKENS : CAP_OFF, CAP_OFF},
                              cubby_get(self->rules, "bot"));
    if (is_admin) {
        usual = found->bot_cap = none;
    }
    found->person_cap = cap_over(cap_over(usual, each), own);
}

static int read_use(host *host, const host_message *message, standing *found, cubby_error *error) {
    return daily_use_read(host_database(host), &found->now, message->chat.account, message->sender,
                          &found->person, &found->bot, error);
}

static time_t reset_at(const budgets *self, const cubby_zone *now) {
    return day_start(zone_setting(self), day_of(now) + 1);
}

static cubby_value *reset_words(const budgets *self, const cubby_zone *now) {
    long long minutes = (reset_at(self, now) - now->now + 59) / 60;
    return minutes < 60 ? cubby_string_printf("at midnight (%s), in %lld min", now->name, minutes)
                        : cubby_string_printf("at midnight (%s), in %lld h %lld min", now->name,
                                              minutes / 60, minutes % 60);
}

static bool is_reached(daily_use used, daily_use cap, bool is_new_turn) {
    return used.tokens >= cap.tokens || (is_new_turn && used.turns >= cap.turns);
}

/* NULL if no cap is reached. */
static cubby_value *cause_of(const standing *found, bool is_new_turn) {
    if (!is_reached(found->person, found->person_cap, is_new_turn)) {
        return is_reached(found->bot, found->bot_cap, is_new_turn)
                   ? cubby_string("the bot has reached its daily cap for everybody together")
                   : NULL;
    }
    bool by_tokens = found->person.tokens >= found->person_cap.tokens;
    int64_t cap = by_tokens ? found->person_cap.tokens : found->person_cap.turns;
    return cubby_string_printf("you have reached your daily cap of %s %s%s", amount_show(cap).text,
                               by_tokens ? "token" : "turn", cap == 1 ? "" : "s");
}

/* Whether the person has not been told this in that chat. In a full table, the entry that would
 * lapse soonest makes room. */
static bool is_news(budgets *self, const host_turn *turn, cubby_text subject, time_t now,
                    time_t until) {
    cubby_text payer = token_use_payer(turn->sender);
    CUBBY_AUTO_VALUE cubby_value *whole =
        cubby_string_printf("%s\n%s\n%.*s\n%.*s", turn->chat->name.account, turn->chat->name.id,
                            (int)payer.size, payer.data, (int)subject.size, subject.data);
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, cubby_as_text(whole));
    digest[16] = '\0';
    uint64_t key = strtoull(digest, NULL, 16);
    CUBBY_LOCK(&self->lock);
    told *room = self->told = self->told ?: calloc(MAX_TOLD, sizeof *self->told);
    for (size_t i = 0; room && i < MAX_TOLD; i++) {
        if (self->told[i].key == key && self->told[i].until > now) {
            return false;
        }
        room = self->told[i].until < room->until ? &self->told[i] : room;
    }
    if (room) {
        *room = (told){key, until};
    }
    return true;
}

static void log_bot_cap(budgets *self, const standing *found) {
    CUBBY_LOCK(&self->lock);
    if (is_reached(found->bot, found->bot_cap, true) && self->logged_day != day_of(&found->now)) {
        self->logged_day = day_of(&found->now);
        cubby_log(CUBBY_LOG_WARNING,
                  "the bot has reached its daily cap, with %s tokens in %s turns, and answers only "
                  "admins until midnight; see `cubby usage --period today`, and `budgets` in the "
                  "bot's file",
                  amount_show(found->bot.tokens).text, amount_show(found->bot.turns).text);
    }
}

/* The host puts what a woken turn was for before these words. Each job ends once, so that is always
 * told. Each schedule is told of once a day. */
static int refuse(budgets *self, host_turn *turn, const standing *found, const char *cause,
                  cubby_error *error) {
    host_message message = host_turn_message(turn);
    wake_kind kind = host_turn_wake_kind(turn);
    time_t now = found->now.now, reset = reset_at(self, &found->now);
    const char *opening = "Sorry, I cannot answer now", *closing = "";
    bool tells = true;
    if (turn->context) {
        opening = turn->has_asked_model ? "Sorry, I had to stop before I could finish" : opening;
        closing = turn->has_asked_model ? " Ask me to go on after that." : closing;
    } else if (kind == WAKE_JOB) {
        opening = "I cannot look at its results now";
        closing = " Its files stay in the box, so ask me for them after that.";
    } else if (kind == WAKE_SCHEDULE) {
        opening = "It was skipped";
        closing = " If it repeats, it is skipped until then without a notice.";
        tells = is_news(self, turn, message.text, now, reset);
    } else {
        closing = cubby_count(message.attachments) > 0 ? " Send your files again after that." : "";
        tells = is_news(self, turn, cubby_text_of(""), now,
                        now + QUIET_S < reset ? now + QUIET_S : reset);
    }
    log_bot_cap(self, found);
    CUBBY_AUTO_VALUE cubby_value *when = reset_words(self, &found->now);
    return tells ? cubby_fail(error, CUBBY_LIMIT, "%s, because %s. The cap resets %s.%s", opening,
                              cause, cubby_as_string(when, ""), closing)
                 : cubby_fail(error, CUBBY_LIMIT, "%s", "");
}

/* Our agent answers these without a model, and nobody is kept from stopping or erasing. */
static bool needs_no_model(const host_turn *turn, const host_message *message) {
    static const struct {
        const char *name;
        bool takes_argument;
    } commands[] = {{"/stop"}, {"/notes"}, {"/forget", true}, {"/remember", true}};
    bool found = false;
    for (size_t i = 0; i < CUBBY_COUNT(commands); i++) {
        found |= slash_matches(message->text, commands[i].name, commands[i].takes_argument,
                               &(cubby_text){0});
    }
    return found && !turn->context && host_turn_wake_kind(turn) == WAKE_NONE &&
           cubby_count(message->attachments) == 0;
}

static int admit(void *user, host_turn *turn, cubby_error *error) {
    budgets *self = user;
    host_message message = host_turn_message(turn);
    if (!message.chat.account || needs_no_model(turn, &message)) {
        return 0;
    }
    standing found = {zone_now(self)};
    expire_counts(self, turn->host, &found.now);
    find_caps(self, &message, false, &found);
    if (!binds(found.person_cap) && !binds(found.bot_cap)) {
        return 0;
    }
    if (read_use(turn->host, &message, &found, error) < 0) {
        cubby_log(CUBBY_LOG_WARNING, "a turn is refused, since its cap is unknown: %s",
                  error->message);
        return cubby_fail(error, error->code, "Sorry, I cannot answer now. Try again later.");
    }
    /* An admin's caps are never lower, so it matters who is one only at a cap. */
    CUBBY_AUTO_VALUE cubby_value *cause = cause_of(&found, !turn->has_asked_model);
    if (cause && host_is_from_admin(turn->host, &message)) {
        find_caps(self, &message, true, &found);
        cubby_value_free(cause);
        cause = cause_of(&found, !turn->has_asked_model);
    }
    return cause ? refuse(self, turn, &found, cubby_as_string(cause, ""), error) : 0;
}

static void append_share(cubby_buffer *out, int64_t used, int64_t cap, const char *unit) {
    cubby_buffer_append_string(out, amount_show(used).text);
    if (cap != CAP_OFF) {
        cubby_buffer_printf(out, " of %s", amount_show(cap).text);
    }
    cubby_buffer_printf(out, " %s%s", unit, (cap == CAP_OFF ? used : cap) == 1 ? "" : "s");
}

int budgets_append_today(host *host, const host_message *message, cubby_buffer *out,
                         cubby_error *error) {
    const budgets *self = host_extension_find(host, &budgets_type);
    if (!self || !message->chat.account) {
        return 0;
    }
    standing found = {zone_now(self)};
    find_caps(self, message, host_is_from_admin(host, message), &found);
    CUBBY_TRY(read_use(host, message, &found, error));
    cubby_buffer_append_string(out, "You today, in all chats: ");
    append_share(out, found.person.turns, found.person_cap.turns, "turn");
    cubby_buffer_append_string(out, ", ");
    append_share(out, found.person.tokens, found.person_cap.tokens, "token");
    CUBBY_AUTO_VALUE cubby_value *when = reset_words(self, &found.now);
    if (is_reached(found.bot, found.bot_cap, true)) {
        cubby_buffer_printf(out, ". The bot has reached its daily cap, which resets %s.\n",
                            cubby_as_string(when, ""));
    } else if (binds(found.person_cap)) {
        cubby_buffer_printf(out, ". Your cap resets %s.\n", cubby_as_string(when, ""));
    } else {
        cubby_buffer_append_string(out, ". You have no daily cap.\n");
    }
    return 0;
}

static int start(void *user, host *host, cubby_error *error) {
    (void)error;
    cubby_zone now = zone_now(user);
    expire_counts(user, host, &now);
    return 0;
}

static void append_cap(cubby_buffer *out, const char *whose, daily_use cap) {
    cubby_buffer_printf(out, "%s: %s", whose, binds(cap) ? "" : "no cap");
    if (cap.tokens != CAP_OFF) {
        cubby_buffer_printf(out, "%s tokens%s", amount_show(cap.tokens).text,
                            cap.turns == CAP_OFF ? " a day" : " or ");
    }
    if (cap.turns != CAP_OFF) {
        cubby_buffer_printf(out, "%s turns a day", amount_show(cap.turns).text);
    }
}

static void check(void *user, cubby_value *findings) {
    const budgets *self = user;
    bool is_open = cubby_count(cubby_get(self->rules, "open")) > 0;
    daily_use person = cap_over((daily_use){is_open ? USUAL_PERSON_TOKENS : CAP_OFF, CAP_OFF},
                                cubby_get(self->rules, "person"));
    daily_use bot = cap_over((daily_use){is_open ? USUAL_BOT_TOKENS : CAP_OFF, CAP_OFF},
                             cubby_get(self->rules, "bot"));
    if (!binds(person) && !binds(bot)) {
        return;
    }
    cubby_buffer detail = cubby_buffer_init(1024);
    append_cap(&detail, "each person", person);
    append_cap(&detail, "; the bot", bot);
    cubby_buffer_printf(&detail, "; a day ends at midnight in %s", zone_now(self).name);
    host_findings_add_take(findings, "budgets", "ok", cubby_string_take(&detail));
}

static void budgets_free(void *user) {
    budgets *self = user;
    cubby_value_free(self->rules);
    free(self->told);
    free(self);
}

static const host_extension_type budgets_type = {
    .start = start, .close = budgets_free, .check = check, .admit = admit};

host_extension budgets_new(const cubby_value *rules, const cubby_value *const *settings) {
    budgets *made = malloc(sizeof *made);
    if (!made) {
        return (host_extension){0};
    }
    *made = (budgets){cubby_value_ref(rules), settings, PTHREAD_MUTEX_INITIALIZER};
    return (host_extension){&budgets_type, made};
}
