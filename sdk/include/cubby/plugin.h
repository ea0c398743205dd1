/* The plugin ABI: a .so exports one constant struct, `cubby_plugin_entry`. */
#ifndef CUBBY_PLUGIN_H
#define CUBBY_PLUGIN_H

#include <cubby/run.h>

#define CUBBY_PLUGIN_ABI_VERSION 1u

typedef struct cubby_plugin cubby_plugin;

/* What a loader passes. Append only; `size` says how much of it the loader knows. */
typedef struct cubby_plugin_options {
    uint32_t size;
    uint32_t flags;      /* CUBBY_PLUGIN_* */
    const char *address; /* ws://HOST:PORT/PATH, wss://..., or unix:PATH */
    const char *token;
} cubby_plugin_options;

/* Dial again, with back-off, until stopped. Only a bad address, a token that the host has never
 * taken, or 32 connections whose runs never returned, ends it. */
#define CUBBY_PLUGIN_RECONNECT 1u
#define CUBBY_PLUGIN_JSON_ONLY 2u /* Do not offer msgpack. */

/* Append only. No call installs a signal handler or exits the process. */
typedef struct cubby_plugin_abi {
    uint32_t abi_version;
    uint32_t size;
    const char *manifest; /* The text of manifest.json. */

    /* Any thread. Starts connecting and returns at once; NULL, with the reason in `message`,
     * if it cannot. One process may start several instances. */
    cubby_plugin *(*start)(const cubby_plugin_options *options, char *message, size_t size);

    /* Once for each instance. Blocks until it has ended, and joins its threads. Gives 0 after
     * `stop`, else a negative code with the reason in `message`. Cancelled runs get 5 s to return.
     * CUBBY_TIMED_OUT names those that did not: they keep their threads and the instance's memory,
     * so the library must stay loaded. */
    int (*wait)(cubby_plugin *plugin, char *message, size_t size);

    /* Any thread, once, before or after `wait` returns. Cancels the runs and disconnects. The
     * instance is freed when both `stop` and `wait` have returned. */
    void (*stop)(cubby_plugin *plugin);
} cubby_plugin_abi;

/* A plugin's work: called on a thread of its own for each run, and runs overlap. If it has
 * sent no ending, the SDK sends `run.completed` for 0, and `run.failed` for an error. */
typedef int cubby_runner(cubby_run *run, cubby_error *error);

/* Used by CUBBY_PLUGIN. */
cubby_plugin *cubby_plugin_start(const char *manifest, cubby_runner *runner,
                                 const cubby_plugin_options *options, char *message, size_t size);
int cubby_plugin_wait(cubby_plugin *plugin, char *message, size_t size);
void cubby_plugin_stop(cubby_plugin *plugin);

/* Defines the entry. The build names the manifest's path in CUBBY_MANIFEST_PATH, a string. The
 * text gets a section of its own, so that a package can be checked without running it. */
#define CUBBY_PLUGIN(runner)                                                                    \
    __asm__(".pushsection .cubby_manifest,\"a\"\n"                                              \
            ".globl cubby_manifest_text\n.hidden cubby_manifest_text\n"                         \
            "cubby_manifest_text:\n.incbin \"" CUBBY_MANIFEST_PATH "\"\n.byte 0\n.popsection"); \
    extern const char cubby_manifest_text[] __attribute__((visibility("hidden")));              \
    static cubby_plugin *cubby_entry_start(const cubby_plugin_options *options, char *message,  \
                                           size_t size) {                                       \
        return cubby_plugin_start(cubby_manifest_text, runner, options, message, size);         \
    }                                                                                           \
    __attribute__((visibility("default"))) const cubby_plugin_abi cubby_plugin_entry = {        \
        CUBBY_PLUGIN_ABI_VERSION, sizeof(cubby_plugin_abi), cubby_manifest_text,                \
        cubby_entry_start,        cubby_plugin_wait,        cubby_plugin_stop}

#endif
