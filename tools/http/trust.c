/* One OpenSSL store, which stays until the process ends. The system has its authorities twice: in a
 * folder, from which OpenSSL reads only the one that it needs, and in a bundle, which takes 30 ms
 * and 1 MiB. So the bundle is read only once a server's chain needs more than the folder has. */
#include "tools/http/trust.h"

#include <cubby/cleanup.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdbool.h>

static X509_STORE *store;
static X509_LOOKUP *bundle;

static int load(cubby_error *error) {
    const char *file = getenv("SSL_CERT_FILE");
    X509_STORE *made = X509_STORE_new();
    /* Both are added now, since OpenSSL reads their list without a lock. */
    bundle = made ? X509_STORE_add_lookup(made, X509_LOOKUP_file()) : NULL;
    X509_LOOKUP *folder = bundle ? X509_STORE_add_lookup(made, X509_LOOKUP_hash_dir()) : NULL;
    if (!folder) {
        X509_STORE_free(made);
        return cubby_fail_memory(error);
    }
    if (file && *file && !X509_STORE_load_file(made, file)) {
        X509_STORE_free(made);
        ERR_clear_error();
        return cubby_fail(error, CUBBY_UNAVAILABLE,
                          "cannot read a certificate from %s, which SSL_CERT_FILE names", file);
    }
    X509_LOOKUP_add_dir(folder, NULL, X509_FILETYPE_DEFAULT);
    ERR_clear_error();
    /* As in curl, an authority in the file need not be a root. */
    X509_STORE_set_flags(made, X509_V_FLAG_PARTIAL_CHAIN);
    store = made;
    return 0;
}

static void read_bundle(void) {
    X509_LOOKUP_load_file(bundle, NULL, X509_FILETYPE_DEFAULT);
}

/* In place of the check of signatures, which is the dear part. */
static int ends_in_date(X509_STORE_CTX *trial) {
    STACK_OF(X509) *chain = X509_STORE_CTX_get0_chain(trial);
    const X509 *last = sk_X509_value(chain, sk_X509_num(chain) - 1);
    return X509_cmp_current_time(X509_get0_notAfter(last)) > 0;
}

static bool has_authority_for(const X509_STORE_CTX *check) {
    X509_STORE_CTX *trial = X509_STORE_CTX_new();
    bool found = trial && X509_STORE_CTX_init(trial, store, X509_STORE_CTX_get0_cert(check),
                                              X509_STORE_CTX_get0_untrusted(check));
    if (found) {
        X509_STORE_CTX_set_verify(trial, ends_in_date);
        found = X509_verify_cert(trial) > 0;
    }
    X509_STORE_CTX_free(trial);
    return found;
}

/* A check cannot be run twice, hence the trial. It decides only whether to read the bundle. */
static int verify(X509_STORE_CTX *check, void *unused) {
    (void)unused;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ERR_set_mark();
    if (!has_authority_for(check)) {
        pthread_once(&once, read_bundle);
    }
    ERR_pop_to_mark();
    return X509_verify_cert(check) > 0;
}

static CURLcode use_store(CURL *easy, void *context, void *unused) {
    (void)easy, (void)unused;
    SSL_CTX_set_cert_verify_callback(context, verify, NULL);
    return SSL_CTX_set1_verify_cert_store(context, store) ? CURLE_OK : CURLE_SSL_CACERT_BADFILE;
}

int trust_set(CURL *easy, cubby_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    CUBBY_LOCK(&lock);
    CUBBY_TRY(store ? 0 : load(error));
    libcurl.easy_setopt(easy, CURLOPT_CAINFO, NULL);
    libcurl.easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, use_store);
    return 0;
}
