/* Which volumes make up the cluster, kept in the state folder. Both of its sets only grow, so two
 * rosters merge by union, in any order. Any thread.
 *
 * A card is what a replica says of itself with every question and answer:
 * {format, replica, volume, volumes: {id: address}, forgotten: {id: true}}. */
#ifndef BOX_CLUSTER_ROSTER_H
#define BOX_CLUSTER_ROSTER_H

#include <cubby/value.h>

typedef struct roster roster;

/* Gives a new volume its id. With a NULL `address`, only checks that no replica counts on this
 * volume, and gives NULL. */
int roster_open(int state_fd, const char *address, roster **opened, cubby_error *error);
void roster_close(roster *self);

cubby_value *roster_card(roster *self);

/* Takes in what another replica knows, which is on disk when this returns. CUBBY_UNAVAILABLE if
 * its volume is forgotten, or is not the one that its address had. */
int roster_meet(roster *self, const cubby_value *card, cubby_error *error);

/* The same judgement of this volume. */
int roster_check(roster *self, cubby_error *error);

int roster_forget(roster *self, const char *volume, cubby_error *error);

bool roster_is_address(const char *text);

/* An array of the ids that a card lists at an address. */
cubby_value *card_volumes_at(const cubby_value *card, const char *address);

#endif
