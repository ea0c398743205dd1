/* Finding a box's owner, and giving out a name.
 *
 * A replica first puts up its claim and then asks every other, and has the name only if none has a
 * box or a claim. So of two rivals at least one sees the other. The claim stays up until the box is
 * stored. When rivals see each other, the one with the later address takes its claim down. */
#include "box/cluster/internal.h"

#include <cubby/encoding.h>
#include <string.h>

enum {
    SEARCH_TIMEOUT_MS = 20000,
    RESERVATION_MS = 10000, /* For the request that was sent here to make the box. */
    RIVAL_PAUSE_MS = 3,
    MAX_CLAIMS = 8192,
    MAX_HASHED_BYTES = 4096,
};

typedef enum standing {
    ABSENT,
    CLAIMING,
    HELD,
} standing;

typedef struct digest {
    char hex[CUBBY_SHA256_HEX_SIZE];
} digest;

typedef struct claim {
    LIST_ENTRY(claim) link;
    digest name;
    standing standing;
    int pins;
    int64_t expires_at_ms; /* Once it is held, and has no pin. */
} claim;

/* A key too long for this is too long for the engine. */
static digest digest_of(const char *salt, const box_key *key) {
    CUBBY_AUTO_BUFFER cubby_buffer joined = cubby_buffer_init(MAX_HASHED_BYTES);
    const char *parts[] = {salt, key->door, key->tenant, key->name};
    for (size_t i = 0; i < CUBBY_COUNT(parts); i++) {
        cubby_text part = cubby_text_of(parts[i]);
        cubby_buffer_append(&joined, part.data, part.size + 1);
    }
    digest made;
    cubby_sha256_hex(made.hex, cubby_buffer_text(&joined));
    return made;
}

static cubby_value *question_of(const box_key *key, const char *id) {
    return CUBBY_OBJECT_OF({"door", cubby_string(key->door)}, {"tenant", cubby_string(key->tenant)},
                           {"name", cubby_string(key->name)}, {"id", cubby_string(id)});
}

static box_key key_of(const cubby_value *question) {
    return (box_key){cubby_get_string(question, "door", ""),
                     cubby_get_string(question, "tenant", ""),
                     cubby_get_string(question, "name", NULL)};
}

static void claim_drop(cluster *self, claim *one) {
    LIST_REMOVE(one, link);
    free(one);
    self->claim_count--;
    pthread_cond_broadcast(&self->claims_settled);
}

void ownership_clear(cluster *self) {
    for (claim *one = LIST_FIRST(&self->claims), *next; one; one = next) {
        next = LIST_NEXT(one, link);
        free(one);
    }
}

/* With the claims' mutex held. Drops what has expired. */
static claim *claim_find(cluster *self, const digest *name) {
    int64_t now_ms = cubby_now_ms();
    claim *found = NULL;
    for (claim *one = LIST_FIRST(&self->claims), *next; one; one = next) {
        next = LIST_NEXT(one, link);
        if (one->standing == HELD && one->pins == 0 && one->expires_at_ms < now_ms) {
            claim_drop(self, one);
        } else if (strcmp(one->name.hex, name->hex) == 0) {
            found = one;
        }
    }
    return found;
}

/* Gives 1 if the box is here. What cannot be a box's name is absent. */
static int is_stored(cluster *self, const box_key *key, const char *id, cubby_error *error) {
    AUTO_BOX box *found = NULL;
    int result =
        key->name ? box_open(self->engine, key, BOX_FIND, NULL, &found, error) : CUBBY_NOT_FOUND;
    if ((result == CUBBY_NOT_FOUND || result == CUBBY_INVALID) && id) {
        result = box_open_id(self->engine, id, &found, error);
    }
    return result == 0 ? 1 : result == CUBBY_NOT_FOUND || result == CUBBY_INVALID ? 0 : result;
}

/* Claims are read first, since one comes down only after its box is stored. */
static int standing_here(cluster *self, const box_key *key, const char *id, standing *found,
                         cubby_error *error) {
    *found = ABSENT;
    if (key->name) {
        digest name = digest_of("", key);
        CUBBY_LOCK(&self->claims_mutex);
        const claim *one = claim_find(self, &name);
        *found = one ? one->standing : ABSENT;
    }
    int stored = *found == HELD ? 1 : is_stored(self, key, id, error);
    CUBBY_TRY(stored);
    *found = stored ? HELD : *found;
    return 0;
}

int ownership_answer_has(cluster *self, const cubby_value *data, cubby_value *answer,
                         cubby_error *error) {
    box_key key = key_of(data);
    standing found;
    CUBBY_TRY(standing_here(self, &key, cubby_get_string(data, "id", NULL), &found, error));
    cubby_object_set_take(answer, "held", cubby_bool(found == HELD));
    cubby_object_set_take(answer, "claiming", cubby_bool(found == CLAIMING));
    return 0;
}

typedef struct findings {
    const char *own_address;
    replica *owner;
    bool rivalled, outranked;
} findings;

static bool note_answer(void *user, replica *other, const cubby_value *answer) {
    findings *found = user;
    if (cubby_get_bool(answer, "claiming", false)) {
        found->rivalled = true;
        found->outranked |= strcmp(other->address, found->own_address) < 0;
    }
    found->owner = cubby_get_bool(answer, "held", false) ? other : NULL;
    return found->owner;
}

static int ask_around(cluster *self, const box_key *key, const char *id, cubby_wait wait,
                      findings *found, cubby_error *error) {
    digest hashed = digest_of(id, key);
    hashed.hex[8] = '\0';
    _Atomic uint8_t *hint = &self->hints[strtoul(hashed.hex, NULL, 16) % HINT_COUNT];
    CUBBY_AUTO_VALUE cubby_value *question = question_of(key, id);
    *found = (findings){self->address};
    if (cluster_canvass(self, ASK_HAS, question, (size_t)*hint - 1, note_answer, found, wait,
                        error) < 0) {
        return cubby_error_prefix(error, "the box \"%.200s\" can be neither found nor made now",
                                  key->name ?: id);
    }
    if (found->owner) {
        *hint = (uint8_t)(found->owner->index + 1);
    }
    return 0;
}

static void claim_hold(claim *one, int pins) {
    one->standing = HELD;
    one->pins += pins;
    one->expires_at_ms = cubby_now_ms() + RESERVATION_MS;
}

/* Joins a claim that is held already, which leaves `fresh` NULL, or puts up a new one. */
static int claim_put_up(cluster *self, const box_key *key, int pins, cubby_wait wait, claim **fresh,
                        cubby_error *error) {
    digest name = digest_of("", key);
    CUBBY_LOCK(&self->claims_mutex);
    claim *one;
    while ((one = claim_find(self, &name)) && one->standing == CLAIMING) {
        CUBBY_TRY(cubby_wait_cond(wait, &self->claims_settled, &self->claims_mutex,
                                  "the other replicas", error));
    }
    if (one) {
        claim_hold(one, pins);
        return 0;
    }
    if (self->claim_count >= MAX_CLAIMS || !(one = malloc(sizeof *one))) {
        return cubby_fail(error, CUBBY_BUSY, "%zu boxes are being made at once", self->claim_count);
    }
    *one = (claim){.name = name, .standing = CLAIMING};
    LIST_INSERT_HEAD(&self->claims, one, link);
    self->claim_count++;
    *fresh = one;
    return 0;
}

/* With a claim up, asks until there is an owner, a rival to give way to, or no rival. */
static int contest(cluster *self, const box_key *key, cubby_wait wait, findings *found,
                   cubby_error *error) {
    int stored = is_stored(self, key, NULL, error);
    CUBBY_TRY(stored);
    while (!stored) {
        CUBBY_TRY(ask_around(self, key, NULL, wait, found, error));
        if (found->owner || found->outranked || !found->rivalled) {
            break;
        }
        CUBBY_TRY(cubby_wait_sleep(wait, RIVAL_PAUSE_MS, "the other replicas", error));
    }
    return 0;
}

/* Either this replica holds the name, and `owner` is NULL, or `owner` does. */
static int settle(cluster *self, const box_key *key, int pins, cubby_wait wait, replica **owner,
                  cubby_error *error) {
    wait = cubby_wait_within(wait, SEARCH_TIMEOUT_MS);
    for (*owner = NULL;;) {
        claim *fresh = NULL;
        CUBBY_TRY(claim_put_up(self, key, pins, wait, &fresh, error));
        if (!fresh) {
            return 0;
        }
        findings found = {0};
        int result = contest(self, key, wait, &found, error);
        pthread_mutex_lock(&self->claims_mutex);
        if (result == 0 && !found.owner && !found.outranked) {
            claim_hold(fresh, pins);
            pthread_cond_broadcast(&self->claims_settled);
        } else {
            claim_drop(self, fresh);
        }
        pthread_mutex_unlock(&self->claims_mutex);
        if (result < 0 || found.owner || !found.outranked) {
            *owner = found.owner;
            return result;
        }
        CUBBY_TRY(cubby_wait_sleep(wait, (int64_t)4 * RIVAL_PAUSE_MS, "the other replicas", error));
    }
}

int cluster_claim(cluster *self, const box_key *key, cubby_error *error) {
    cubby_error cause;
    replica *owner = NULL;
    if (settle(self, key, 1, cubby_wait_forever(), &owner, &cause) < 0) {
        return cubby_fail(error, cause.code, "%s", cause.message);
    }
    return owner
               ? cubby_fail(error, CUBBY_EXISTS, "a box named \"%.200s\" exists on the replica %s",
                            key->name, owner->address)
               : 0;
}

void cluster_release(cluster *self, const box_key *key) {
    digest name = digest_of("", key);
    CUBBY_LOCK(&self->claims_mutex);
    claim *one = claim_find(self, &name);
    if (--one->pins == 0) {
        claim_drop(self, one);
    }
}

int ownership_answer_reserve(cluster *self, const cubby_value *data, cubby_wait wait,
                             cubby_value *answer, cubby_error *error) {
    box_key key = key_of(data);
    if (!key.name) {
        return cubby_fail(error, CUBBY_INVALID, "a reservation needs a name");
    }
    replica *owner = NULL;
    CUBBY_TRY(settle(self, &key, 0, wait, &owner, error));
    cubby_object_set_take(answer, "held", cubby_bool(!owner));
    return 0;
}

/* The replica whose address hashes highest with the key. That spreads new boxes evenly, and sends
 * most rivals to one place; nothing depends on all replicas choosing alike. */
static int choose(cluster *self, const box_key *key, replica **chosen, cubby_error *error) {
    replica_list peers;
    CUBBY_TRY(cluster_peers(self, &peers, error));
    digest best = digest_of(self->address, key);
    *chosen = NULL;
    for (size_t i = 0; i < peers.count; i++) {
        digest score = digest_of(peers.each[i]->address, key);
        if (strcmp(score.hex, best.hex) > 0) {
            best = score;
            *chosen = peers.each[i];
        }
    }
    return 0;
}

/* Gives 1 if another replica got the name meanwhile, and it must be sought again. */
static int reserve(cluster *self, const box_key *key, cubby_wait wait, replica **owner,
                   cubby_error *error) {
    CUBBY_TRY(choose(self, key, owner, error));
    if (!*owner) {
        return settle(self, key, 0, wait, owner, error);
    }
    CUBBY_AUTO_VALUE cubby_value *question = question_of(key, NULL);
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    CUBBY_TRY(replica_ask(self, *owner, ASK_RESERVE, question, wait, &answer, error));
    return !cubby_get_bool(answer, "held", false);
}

static int choose_any(cluster *self, cubby_wait wait, replica **chosen, cubby_error *error) {
    char name[17];
    cubby_random_hex(name, sizeof name);
    CUBBY_TRY(choose(self, &(box_key){.name = name}, chosen, error));
    return *chosen ? replica_ask(self, *chosen, ASK_HELLO, NULL, wait, NULL, error) : 0;
}

static int locate_id(cluster *self, const box_key *key, const char *id, cubby_wait wait,
                     replica **owner, cubby_error *error) {
    *owner = owner_cache_recall(self, id);
    if (*owner) {
        return 0;
    }
    int stored = is_stored(self, key, id, error);
    CUBBY_TRY(stored);
    findings found = {0};
    CUBBY_TRY(stored ? 0 : ask_around(self, key, id, wait, &found, error));
    owner_cache_note(self, id, found.owner);
    *owner = found.owner;
    return 0;
}

replica *cluster_last_owner(cluster *self, const box_key *key) {
    return cluster_check(self, NULL) == 0 ? owner_cache_recall(self, digest_of("", key).hex) : NULL;
}

bool cluster_holds(cluster *self, const box_key *key) {
    standing here;
    cubby_error ignored;
    return cluster_check(self, &ignored) == 0 &&
           standing_here(self, key, NULL, &here, &ignored) == 0 && here == HELD;
}

int cluster_locate(cluster *self, const cluster_target *target, cubby_wait wait, replica **owner,
                   cubby_error *error) {
    wait = cubby_wait_within(wait, SEARCH_TIMEOUT_MS);
    *owner = NULL;
    CUBBY_TRY(cluster_check(self, error));
    if (!target->key.name) {
        return target->id           ? locate_id(self, &target->key, target->id, wait, owner, error)
               : target->may_create ? choose_any(self, wait, owner, error)
                                    : 0;
    }
    for (;;) {
        standing here;
        findings found = {0};
        CUBBY_TRY(standing_here(self, &target->key, target->id, &here, error));
        CUBBY_TRY(here == HELD ? 0
                               : ask_around(self, &target->key, target->id, wait, &found, error));
        *owner = found.owner;
        if (!target->id) {
            owner_cache_note(self, digest_of("", &target->key).hex, found.owner);
        }
        if (here == HELD || found.owner || !target->may_create) {
            return 0;
        }
        int result = reserve(self, &target->key, wait, owner, error);
        if (result <= 0) {
            return result;
        }
    }
}
