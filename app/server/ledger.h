/* The tables in the database, and their upkeep. These are only for the loop's thread. */
#pragma once

#include "server/tenant.h"

/* Opens the database, and brings its tables up to this release's version. Returns false after a problem. */
bool ledger_start(void);

/* About once a second, removes what has expired, saves the tenants' totals, and counts what they store. */
void ledger_tick(void);

/* Has the next upkeep wipe the traces of what was deleted. */
void ledger_note_deletion(void);

/* Notes that a record of the tenant's, which was `before`, is now `after`. */
void ledger_note_change(struct tenant *tenant, struct holdings before, struct holdings after);

/* Saves the totals, and closes the database. */
void ledger_stop(void);

/* A tenant's newest keys, up to this many, are kept until they expire. */
uint64_t ledger_keys_max(void);
