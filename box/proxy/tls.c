/* The proxy's certificate authority, its cache of leaves, and TLS streams. */
#include "box/proxy/tls.h"

#include "sdk/core/file.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#define DAY_S 86400L
#define LEAF_CACHE_SIZE 64
#define LEAF_RENEW_MS (1000LL * DAY_S)

typedef struct leaf {
    char host[256];
    X509 *certificate;
    int64_t made_ms;
} leaf;

struct tls {
    const char *extra_roots;
    EVP_PKEY *root_key, *leaf_key;
    X509 *root;
    SSL_CTX *server, *client;
    pthread_mutex_t mutex;
    leaf leaves[LEAF_CACHE_SIZE];
    size_t next_leaf;
};

static const unsigned char http_1_1[] = "\x08http/1.1";

static int fail_openssl(cubby_error *error, const char *what) {
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return cubby_fail(error, CUBBY_REMOTE, "%s: %s", what, reason ? reason : "connection closed");
}

int tls_check_roots(const char *extra_roots, cubby_error *error) {
    if (extra_roots == NULL) {
        return 0;
    }
    X509_STORE *store = X509_STORE_new();
    bool good = store != NULL && X509_STORE_load_file(store, extra_roots) == 1;
    X509_STORE_free(store);
    ERR_clear_error();
    return good ? 0
                : cubby_fail(error, CUBBY_INVALID, "%s is not a readable file of PEM certificates",
                             extra_roots);
}

static bool extend(X509 *certificate, X509 *issuer, int kind, const char *value) {
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, kind, value);
    bool good = extension != NULL && X509_add_ext(certificate, extension, -1) == 1;
    X509_EXTENSION_free(extension);
    return good;
}

/* A leaf for `place`, or the root for NULL. A parsed host holds nothing that OpenSSL's extension
 * syntax would act on. */
static X509 *certificate_new(const tls *self, const endpoint *place) {
    X509 *made = X509_new();
    X509 *issuer = place == NULL ? made : self->root;
    const char *name = place == NULL ? "Cubby proxy authority" : "Cubby proxy";
    uint64_t serial = (uint64_t)arc4random() << 31 | arc4random() | 1;
    bool good = made != NULL && X509_set_version(made, X509_VERSION_3) &&
                ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial) &&
                X509_gmtime_adj(X509_getm_notBefore(made), -DAY_S) &&
                X509_gmtime_adj(X509_getm_notAfter(made), (place == NULL ? 3650 : 30) * DAY_S) &&
                X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                                           (const unsigned char *)name, -1, -1, 0) &&
                X509_set_issuer_name(made, X509_get_subject_name(issuer)) &&
                X509_set_pubkey(made, place == NULL ? self->root_key : self->leaf_key) &&
                extend(made, issuer, NID_subject_key_identifier, "hash") &&
                extend(made, issuer, NID_authority_key_identifier, "keyid:always");
    if (good && place == NULL) {
        good = extend(made, issuer, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
               extend(made, issuer, NID_key_usage, "critical,keyCertSign,cRLSign");
    } else if (good) {
        char alternative[sizeof place->host + 4];
        (void)snprintf(alternative, sizeof alternative, "%s:%s",
                       place->literal.family != 0 ? "IP" : "DNS", place->host);
        good = extend(made, issuer, NID_subject_alt_name, alternative) &&
               extend(made, issuer, NID_ext_key_usage, "serverAuth");
    }
    if (!good || X509_sign(made, self->root_key, EVP_sha256()) <= 0) {
        X509_free(made);
        return NULL;
    }
    return made;
}

static bool leaf_use(tls *self, const endpoint *place, SSL *stream) {
    CUBBY_LOCK(&self->mutex);
    leaf *found = NULL;
    for (leaf *each = self->leaves; each < self->leaves + LEAF_CACHE_SIZE; each++) {
        if (each->certificate != NULL && strcmp(each->host, place->host) == 0 &&
            cubby_epoch_ms() - each->made_ms < LEAF_RENEW_MS) {
            found = each;
        }
    }
    if (found == NULL) {
        found = &self->leaves[self->next_leaf++ % LEAF_CACHE_SIZE];
        X509_free(found->certificate);
        *found = (leaf){.certificate = certificate_new(self, place), .made_ms = cubby_epoch_ms()};
        memcpy(found->host, place->host, sizeof found->host);
    }
    return found->certificate != NULL &&
           SSL_use_cert_and_key(stream, found->certificate, self->leaf_key, NULL, 1) == 1;
}

static int on_protocols(SSL *stream, const unsigned char **chosen, unsigned char *size,
                        const unsigned char *offered, unsigned offered_size, void *user) {
    (void)stream, (void)user;
    int result = SSL_select_next_proto((unsigned char **)chosen, size, http_1_1,
                                       sizeof http_1_1 - 1, offered, offered_size);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static SSL_CTX *context_new(const SSL_METHOD *method) {
    SSL_CTX *context = SSL_CTX_new(method);
    if (context != NULL) {
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
        SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS |
                                      SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
        SSL_CTX_set_num_tickets(context, 0);
    }
    return context;
}

int tls_new(const char *extra_roots, tls **made, cubby_error *error) {
    tls *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return cubby_fail_memory(error);
    }
    pthread_mutex_init(&self->mutex, NULL);
    self->extra_roots = extra_roots;
    self->root_key = EVP_EC_gen("P-256");
    self->leaf_key = EVP_EC_gen("P-256");
    self->root = self->root_key == NULL ? NULL : certificate_new(self, NULL);
    self->server = context_new(TLS_server_method());
    self->client = context_new(TLS_client_method());
    if (self->leaf_key == NULL || self->root == NULL || self->server == NULL ||
        self->client == NULL || SSL_CTX_set_default_verify_paths(self->client) != 1 ||
        (extra_roots != NULL && SSL_CTX_load_verify_file(self->client, extra_roots) != 1) ||
        SSL_CTX_set_alpn_protos(self->client, http_1_1, sizeof http_1_1 - 1) != 0) {
        tls_free(self);
        return fail_openssl(error, "cannot set up the proxy's TLS");
    }
    SSL_CTX_set_verify(self->client, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_alpn_select_cb(self->server, on_protocols, NULL);
    *made = self;
    return 0;
}

void tls_free(tls *self) {
    if (self == NULL) {
        return;
    }
    for (size_t i = 0; i < LEAF_CACHE_SIZE; i++) {
        X509_free(self->leaves[i].certificate);
    }
    SSL_CTX_free(self->client);
    SSL_CTX_free(self->server);
    X509_free(self->root);
    EVP_PKEY_free(self->leaf_key);
    EVP_PKEY_free(self->root_key);
    pthread_mutex_destroy(&self->mutex);
    free(self);
}

/* Only the certificates: a PEM file may hold a private key too, and boxes read the result. */
static void copy_certificates(const char *path, BIO *to) {
    BIO *from = path == NULL ? NULL : BIO_new_file(path, "re");
    for (X509 *each; from != NULL && (each = PEM_read_bio_X509(from, NULL, NULL, NULL));) {
        PEM_write_bio_X509(to, each);
        X509_free(each);
    }
    BIO_free(from);
    ERR_clear_error();
}

int tls_write_roots(tls *self, cubby_buffer *out, cubby_error *error) {
    /* A machine without roots of its own is left with ours. */
    file_read(AT_FDCWD, "/etc/ssl/certs/ca-certificates.crt", out, NULL);
    BIO *memory = BIO_new(BIO_s_mem());
    if (memory == NULL) {
        return cubby_fail_memory(error);
    }
    copy_certificates(self->extra_roots, memory);
    PEM_write_bio_X509(memory, self->root);
    char *text = NULL;
    long size = BIO_get_mem_data(memory, &text);
    cubby_buffer_append(out, text, (size_t)size);
    BIO_free(memory);
    return cubby_buffer_check(out, "the list of roots", error);
}

void tls_write_pin(const tls *self, cubby_buffer *out) {
    unsigned char *key = NULL;
    int size = i2d_PUBKEY(self->leaf_key, &key);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    if (size > 0 && SHA256(key, (size_t)size, digest) != NULL) {
        cubby_base64_encode(out, (cubby_text){(const char *)digest, sizeof digest});
    }
    OPENSSL_free(key);
}

static ssize_t progress_of(SSL *stream, int result, short *wanted, bool *cut) {
    int reason = result > 0 ? SSL_ERROR_NONE : SSL_get_error(stream, result);
    if (reason == SSL_ERROR_WANT_READ || reason == SSL_ERROR_WANT_WRITE) {
        *wanted = (short)(*wanted | (reason == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT));
        return 0;
    }
    *cut |= reason != SSL_ERROR_NONE && reason != SSL_ERROR_ZERO_RETURN;
    return result > 0 ? result : -1;
}

static bool client_prepare(SSL *stream, const endpoint *place) {
    SSL_set_connect_state(stream);
    if (place->literal.family != 0) {
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(stream), place->host) == 1;
    }
    return SSL_set_tlsext_host_name(stream, place->host) == 1 &&
           SSL_set1_host(stream, place->host) == 1;
}

static int shake_hands(SSL *stream, const endpoint *place, cubby_wait wait, cubby_error *error) {
    for (ssize_t progress = 0; progress == 0;) {
        short wanted = 0;
        bool cut = false;
        ERR_clear_error();
        progress = progress_of(stream, SSL_do_handshake(stream), &wanted, &cut);
        if (progress == 0) {
            CUBBY_TRY(cubby_wait_fd(wait, SSL_get_fd(stream), wanted, "a TLS handshake", error));
        } else if (SSL_get_verify_result(stream) != X509_V_OK) {
            return cubby_fail(error, CUBBY_REMOTE,
                              "its certificate is not trusted (%s); --extra-roots adds roots",
                              X509_verify_cert_error_string(SSL_get_verify_result(stream)));
        } else if (progress < 0) {
            return fail_openssl(error, "TLS failed");
        }
    }
    const char *asked = SSL_get_servername(stream, TLSEXT_NAMETYPE_host_name);
    endpoint named;
    if (asked != NULL && !(endpoint_parse(cubby_text_of(asked), place->port, &named) &&
                           endpoint_equals(&named, place))) {
        return cubby_fail(error, CUBBY_DENIED, "Cubby blocked %s: TLS asked for another name",
                          endpoint_show(place).text);
    }
    return 0;
}

int tls_open(tls *self, int fd, bool as_server, const endpoint *place, cubby_wait wait,
             tls_stream **stream, cubby_error *error) {
    SSL *made = SSL_new(as_server ? self->server : self->client);
    if (made != NULL && as_server) {
        SSL_set_accept_state(made);
    }
    bool ready = made != NULL && SSL_set_fd(made, fd) == 1 &&
                 (as_server ? leaf_use(self, place, made) : client_prepare(made, place));
    int result =
        ready ? shake_hands(made, place, wait, error) : fail_openssl(error, "cannot start TLS");
    if (result < 0) {
        SSL_free(made);
        return result;
    }
    *stream = (tls_stream *)made;
    return 0;
}

ssize_t tls_read(tls_stream *stream, char *bytes, size_t size, short *wanted, bool *cut) {
    ERR_clear_error();
    return progress_of((SSL *)stream, SSL_read((SSL *)stream, bytes, (int)size), wanted, cut);
}

ssize_t tls_write(tls_stream *stream, cubby_text bytes, short *wanted, bool *cut) {
    ERR_clear_error();
    int result = SSL_write((SSL *)stream, bytes.data, (int)bytes.size);
    return progress_of((SSL *)stream, result, wanted, cut);
}

void tls_finish(tls_stream *stream) {
    SSL_shutdown((SSL *)stream);
}

void tls_stream_free(tls_stream *stream) {
    SSL_free((SSL *)stream);
}

void tls_thread_end(void) {
    OPENSSL_thread_stop();
}
