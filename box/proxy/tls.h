/* TLS on OpenSSL, towards a box under our own authority and towards a server under the system's
 * roots. The authority's key is made on first use and is only ever in memory: boxes end with the
 * service, so nothing has to outlive it. */
#ifndef BOX_PROXY_TLS_H
#define BOX_PROXY_TLS_H

#include "box/proxy/address.h"

#include <cubby/wait.h>

typedef struct tls tls;
typedef struct tls_stream tls_stream;

/* Checks that `extra_roots`, a PEM file or NULL, holds a certificate. */
int tls_check_roots(const char *extra_roots, cubby_error *error);

/* The result may be shared among threads. */
int tls_new(const char *extra_roots, tls **made, cubby_error *error);
void tls_free(tls *self);

/* Appends, as PEM, the system's roots, the extra ones and ours. */
int tls_write_roots(tls *self, cubby_buffer *out, cubby_error *error);

/* Appends the base64 SHA-256 of the key that every leaf has, for programs that take a pin. */
void tls_write_pin(const tls *self, cubby_buffer *out);

/* Shakes hands on a non-blocking socket, offering HTTP/1.1 alone. As the server, a name that the
 * client asks for must be `place`'s; as the client, the certificate must be good for it. */
int tls_open(tls *self, int fd, bool as_server, const endpoint *place, cubby_wait wait,
             tls_stream **stream, cubby_error *error);

/* Give a count, or 0 with `wanted` gaining poll events, or -1 at the end, which may be `cut`. */
ssize_t tls_read(tls_stream *stream, char *bytes, size_t size, short *wanted, bool *cut);
ssize_t tls_write(tls_stream *stream, cubby_text bytes, short *wanted, bool *cut);

/* Sends the closing notice, if it can without blocking. */
void tls_finish(tls_stream *stream);
void tls_stream_free(tls_stream *stream);

/* Frees what OpenSSL keeps for a detached thread, which the process may not outwait. */
void tls_thread_end(void);

#endif
