/* One side of a proxied connection: a non-blocking socket, with or without TLS. One thread. */
#ifndef BOX_PROXY_CHANNEL_H
#define BOX_PROXY_CHANNEL_H

#include "box/proxy/message.h"
#include "box/proxy/tls.h"

typedef struct channel {
    int fd;
    tls_stream *tls;   /* NULL for plain bytes. */
    short wanted;      /* The poll events that the calls which gave 0 are waiting for. */
    bool cut;          /* It ended by an error, or without TLS's closing notice. */
    size_t start, end; /* What has been read and not yet used. */
    char bytes[16384];
} channel;

/* What has been read and not yet used; and giving back the part of that which is still unused. */
cubby_text channel_unread(const channel *self);
void channel_keep(channel *self, cubby_text rest);

/* These do not block: they give a positive number for progress, 0 for none yet, -1 at the end. */
ssize_t channel_fill(channel *self);
ssize_t channel_write(channel *self, cubby_text bytes);

int channel_write_all(channel *self, cubby_text bytes, cubby_wait wait, cubby_error *error);
int channel_read_head(channel *self, message *head, cubby_wait wait, cubby_error *error);

/* Says that we have no more to write, and lets the peer read all of it before closing. */
void channel_finish(channel *self, bool whole, cubby_wait wait);

void channel_clear(channel *self);

#endif
