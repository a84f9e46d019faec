#include "server/store.h"

#include "common/support.h"
#include "server/config.h"
#include "server/memory.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

enum {
    BUCKETS = 1 << 14,
    /* An isolate takes a megabyte and several of the kernel's 65,530 mappings, so only the latest keep one.
     */
    WARM_MAX = 128,
    FINISHED_MAX = 10000,
};

TAILQ_HEAD(entries, entry);
LIST_HEAD(names, name);

static struct names buckets[ID_KINDS][BUCKETS];
static struct entries live = TAILQ_HEAD_INITIALIZER(live);
static struct entries finished = TAILQ_HEAD_INITIALIZER(finished);
static struct entries warm = TAILQ_HEAD_INITIALIZER(warm);
static size_t finished_count, warm_count;
static atomic_size_t counted; /* loose and live entries */

struct id id_new(void)
{
    struct id id;
    unsigned char random[sizeof id.text / 2];
    if (getentropy(random, sizeof random) != 0)
        abort();
    hex_of(random, sizeof random, id.text);
    return id;
}

struct entry *entry_new(bool is_session)
{
    if (counted++ >= config.sessions_max) {
        counted--;
        problem("the service holds as many sessions and waiting runs as it takes (%" PRIu64 ")",
                config.sessions_max);
        return NULL;
    }
    struct entry *entry = allocate(sizeof *entry);
    *entry = (struct entry){.is_session = is_session, .is_counted = true};
    return entry;
}

static void stop_counting(struct entry *entry)
{
    counted -= entry->is_counted;
    entry->is_counted = false;
}

void entry_free(struct entry *entry)
{
    if (!entry)
        return;
    stop_counting(entry);
    state_clear(&entry->state);
    reply_release(entry->reply);
    free(entry);
}

static struct names *bucket_of(enum id_kind kind, const char *id)
{
    char start[5] = "";
    memcpy(start, id, sizeof start - 1);
    return &buckets[kind][strtoul(start, NULL, 16) % BUCKETS];
}

static void shelve(struct entry *entry, int shelf)
{
    if (entry->shelf != ENTRY_LOOSE)
        TAILQ_REMOVE(entry->shelf == ENTRY_LIVE ? &live : &finished, entry, by_use);
    if (shelf != ENTRY_LOOSE)
        TAILQ_INSERT_TAIL(shelf == ENTRY_LIVE ? &live : &finished, entry, by_use);
    finished_count += (size_t)((shelf == ENTRY_FINISHED) - (entry->shelf == ENTRY_FINISHED));
    entry->shelf = shelf;
    entry->used = seconds_now();
}

static void set_warm(struct entry *entry, bool is_warm)
{
    if (entry->is_warm)
        TAILQ_REMOVE(&warm, entry, by_warmth);
    if (is_warm)
        TAILQ_INSERT_TAIL(&warm, entry, by_warmth);
    warm_count += (size_t)(is_warm - entry->is_warm);
    entry->is_warm = is_warm;
}

struct entry *store_find(enum id_kind kind, isolet_bytes id)
{
    struct name *name = id.size == sizeof(struct id) - 1 ? LIST_FIRST(bucket_of(kind, id.data)) : NULL;
    while (name && CRYPTO_memcmp(name->id.text, id.data, id.size) != 0)
        name = LIST_NEXT(name, link);
    if (name)
        shelve(name->entry, name->entry->shelf);
    return name ? name->entry : NULL;
}

void store_name(struct entry *entry, enum id_kind kind, const struct id *id)
{
    struct name *name = &entry->names[kind];
    if (*name->id.text)
        LIST_REMOVE(name, link);
    *name = (struct name){.id = *id, .entry = entry};
    if (*id->text)
        LIST_INSERT_HEAD(bucket_of(kind, id->text), name, link);
}

void store_keep(struct entry *entry)
{
    entry->is_waiting = entry->state.is_paused;
    bool is_over = !entry->is_session && !entry->is_waiting;
    shelve(entry, is_over ? ENTRY_FINISHED : ENTRY_LIVE);
    set_warm(entry, entry->state.session != NULL);
    if (is_over)
        stop_counting(entry);
    if (finished_count > FINISHED_MAX)
        store_remove(TAILQ_FIRST(&finished));
}

void store_remove(struct entry *entry)
{
    for (enum id_kind kind = 0; kind < ID_KINDS; kind++)
        store_name(entry, kind, &(struct id){""});
    shelve(entry, ENTRY_LOOSE);
    set_warm(entry, false);
    if (!entry->job)
        entry_free(entry);
}

static void expire(struct entries *shelf, double before)
{
    for (struct entry *entry = TAILQ_FIRST(shelf), *next; entry && entry->used <= before; entry = next) {
        next = TAILQ_NEXT(entry, by_use);
        if (!entry->job)
            store_remove(entry);
    }
}

static void give_up_large_replies(void)
{
    for (struct entry *entry = TAILQ_FIRST(&live); entry; entry = TAILQ_NEXT(entry, by_use)) {
        if (!reply_is_large(entry->reply))
            continue;
        reply_release(entry->reply);
        entry->reply = NULL;
    }
}

void store_expire(double idle)
{
    double now = seconds_now();
    if (memory_is_tight())
        give_up_large_replies();
    expire(&live, now - idle);
    expire(&finished, memory_is_tight() ? now : now - idle);
}

struct entry *store_take_coldest(void)
{
    if (warm_count <= WARM_MAX && !memory_is_tight())
        return NULL;
    struct entry *entry = TAILQ_FIRST(&warm);
    while (entry && entry->job)
        entry = TAILQ_NEXT(entry, by_warmth);
    if (entry)
        set_warm(entry, false);
    return entry;
}

struct store_counts store_count(void)
{
    struct store_counts counts = {0};
    for (const struct entry *entry = TAILQ_FIRST(&live); entry; entry = TAILQ_NEXT(entry, by_use)) {
        counts.sessions += entry->is_session;
        counts.waiting += entry->is_waiting;
    }
    return counts;
}
