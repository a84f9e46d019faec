/* What a guest sees of mounted folders in one turn: from the host while it is live, and else from the
 * journal. */
#pragma once

#include "session/guest/journal.h"

/* Zero it first. */
struct sights {
    isolet_mounts *mounts;  /* NULL if none are granted */
    struct buffer *journal; /* NULL if it is not recorded */
    uint64_t stretch;       /* counts the guest's waits */

    void *index; /* a tree of the latest record for each question */
    size_t count;
    size_t scanned; /* bytes of a replay's journal that are in the index */

    struct buffer question, answer; /* the latest that the host was asked in this stretch */
    bool is_starved;
};

void sights_go_live(struct sights *sights, isolet_mounts *mounts, struct buffer *journal);

/* The guest has waited, so the host may have changed. */
void sights_wake(struct sights *sights);

/* The answer is lent until the next question. `script` is a replay's place, or NULL. */
isolet_bytes sights_ask(struct sights *sights, const struct cursor *script, isolet_bytes question);

void sights_clear(struct sights *sights);
