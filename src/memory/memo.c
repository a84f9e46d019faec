/* A hash table of requests, each with the lines of memory that it changed. Most requests never come again, so
 * at first only a tag of each is noted. When room is short, a hand goes round the buckets, and takes out what
 * has not been recalled since it last passed. */
#include "memory/memo.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { BUCKETS = 1024, TAGS = 8192, REQUEST_MAX = 256 << 10 };

struct entry {
    struct entry *next;
    atomic_uint holders; /* the table, and each thread that is copying from it */
    bool was_recalled;
    isolet_buffer lines;
    size_t size;
    char request[];
};

struct memo {
    size_t room, used, hand; /* all but the tags are under LOCK_POOLS */
    struct entry *buckets[BUCKETS];
    _Atomic uint32_t tags[TAGS];
};

static size_t cost_of(const struct entry *entry)
{
    return sizeof *entry + entry->size + entry->lines.size;
}

static void let_go(struct entry *entry)
{
    if (atomic_fetch_sub(&entry->holders, 1) > 1)
        return;
    buffer_release(&entry->lines);
    free(entry);
}

/* Where the request is in its bucket, or else the end of that. */
static struct entry **place_of(struct memo *memo, isolet_bytes request, uint64_t checksum)
{
    struct entry **link = &memo->buckets[checksum % BUCKETS];
    while (*link && !bytes_equal((isolet_bytes){(*link)->request, (*link)->size}, request))
        link = &(*link)->next;
    return link;
}

static void shrink_to(struct memo *memo, size_t size)
{
    for (; memo->used > size; memo->hand = (memo->hand + 1) % BUCKETS)
        for (struct entry **link = &memo->buckets[memo->hand], *entry = NULL; (entry = *link);) {
            if (entry->was_recalled) {
                entry->was_recalled = false;
                link = &entry->next;
                continue;
            }
            *link = entry->next;
            memo->used -= cost_of(entry);
            let_go(entry);
        }
}

struct memo *memo_new(size_t room)
{
    struct memo *memo = calloc(1, sizeof *memo);
    if (memo)
        memo->room = room;
    return memo;
}

void memo_free(struct memo *memo)
{
    if (memo)
        shrink_to(memo, 0);
    free(memo);
}

enum memo_verdict memo_recall(struct memo *memo, isolet_bytes request, struct slot *slot)
{
    if (request.size > size_min(REQUEST_MAX, memo->room))
        return MEMO_PASSES;
    uint64_t checksum = checksum_of(request, 0);
    lock_take(LOCK_POOLS);
    struct entry *entry = *place_of(memo, request, checksum);
    if (entry) {
        entry->holders++;
        entry->was_recalled = true;
    }
    lock_release(LOCK_POOLS);
    if (!entry) {
        uint32_t tag = (uint32_t)(checksum >> 32);
        return atomic_exchange(&memo->tags[checksum % TAGS], tag) == tag ? MEMO_WANTS : MEMO_PASSES;
    }
    slot_unpack(slot, entry->lines);
    let_go(entry);
    return MEMO_RECALLED;
}

void memo_keep(struct memo *memo, isolet_bytes request, const struct slot *slot)
{
    struct entry *entry = malloc(sizeof *entry + request.size);
    if (!entry)
        return;
    *entry = (struct entry){.holders = 1, .lines = slot_pack(slot), .size = request.size};
    memcpy(entry->request, request.data, request.size);
    uint64_t checksum = checksum_of(request, 0);
    lock_take(LOCK_POOLS);
    if (entry->lines.data && cost_of(entry) <= memo->room && !*place_of(memo, request, checksum)) {
        shrink_to(memo, memo->room - cost_of(entry));
        *place_of(memo, request, checksum) = entry;
        memo->used += cost_of(entry);
        entry->holders++;
    }
    lock_release(LOCK_POOLS);
    let_go(entry);
}
