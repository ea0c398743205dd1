/* Processes under ids that their callers chose, kept apart from any connection. Any thread. */
#ifndef BOX_API_PROCESS_TABLE_H
#define BOX_API_PROCESS_TABLE_H

#include "box/engine/process.h"

typedef struct process_table process_table;
typedef struct process_entry process_entry;

/* NULL without memory. Freeing kills what still runs; release all entries first. */
process_table *process_table_new(void);
void process_table_free(process_table *table);

/* Forgets the processes that no call has named since `before_ms`. */
void process_table_sweep(process_table *table, int64_t before_ms);

/* Whether a process runs, or a call has named one since `since_ms`. */
bool process_table_active(process_table *table, int64_t since_ms);

/* Gives 1 if it started the process, and 0 if the id was known. */
int process_table_start(process_table *table, box *box, const char *id, const process_spec *spec,
                        cubby_wait wait, cubby_error *error);

/* Gives a reference. */
int process_table_find(process_table *table, box *box, const char *id, cubby_wait wait,
                       process_entry **found, cubby_error *error);
#define AUTO_PROCESS_ENTRY CUBBY_CLEANUP(process_entry_clear)
void process_entry_clear(process_entry **entry);

process *process_entry_process(const process_entry *entry);

/* Writes the part of `bytes`, which start at `offset` in the input, that has not been written. */
int process_entry_write(process_entry *entry, int64_t offset, cubby_text bytes, cubby_wait wait,
                        cubby_error *error);

/* Frees the id, and kills the process if it still runs. */
void process_entry_forget(process_entry *entry);

#endif
