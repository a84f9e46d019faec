/* Takes and compares summaries. One is a number that says whether it covers the globals, and then a name and
 * a digest for each file and each global. Only a file's name starts with a slash. */
#include "session/state/summary.h"

#include "base/base.h"
#include "engine/runtime.h"

#include <stdlib.h>

/* The guest counts its own steps, and stops far sooner. */
#define CPU_MAX (5 * SECOND)

enum { NAMES_SHOWN = 10, NAME_SHOWN = 100, LEAST_ENTRY = 3 };

/* ---- Taking one ---- */

static isolet_status ask_guest(struct guest *guest, struct buffer *out)
{
    isolet_run run = RUN_BARE(CPU_MAX);
    isolet_status status = ISOLET_OK;
    TRY(runtime_enter());
    guest_summarize(guest, out);
    while (status == ISOLET_OK && guest->state == GUEST_RUNNING && !run_overdue(&run))
        status = guest_run(guest, &run, &run.cpu);
    runtime_leave();
    /* Only a program that has broken its own interpreter gets here. It can still be saved. */
    if (status == ISOLET_OK && guest->state != GUEST_IDLE)
        *out->data = false;
    return status;
}

/* A guest that is in the middle of a call can take no other, but all that it has is in its memory. */
static isolet_status ask_copy(struct guest *guest, const isolet_limits *ceiling, struct buffer *out)
{
    struct guest *copy = NULL;
    struct buffer pages = BUFFER(2 * GUEST_MEMORY_MAX);
    slot_save(&guest->instance->slot, &pages);
    isolet_status status =
        buffer_check(&pages, "the saved memory")
            ?: guest_new(guest->pool, SLOT_MAPPED, buffer_bytes(&pages), LITERAL(""), ceiling, &copy);
    buffer_clear(&pages);
    if (status == ISOLET_OK)
        status = ask_guest(copy, out);
    return guest_free(copy) ?: status;
}

isolet_status summary_take(struct guest *guest, const isolet_limits *ceiling, struct buffer *out)
{
    bool has_globals = !guest->instance->is_first_release;
    *out = BUFFER(SUMMARY_MAX);
    buffer_put_number(out, has_globals);
    wasi_summarize(guest->instance->isolate.wasi, out);
    isolet_status status = buffer_check(out, "the summary");
    if (status == ISOLET_OK && has_globals)
        status = (guest->state == GUEST_IDLE ? ask_guest(guest, out) : ask_copy(guest, ceiling, out))
                     ?: buffer_check(out, "the summary");
    if (status != ISOLET_OK)
        buffer_clear(out);
    return status;
}

/* ---- Comparing two ---- */

struct entry {
    isolet_bytes name;
    uint64_t digest;
    int side; /* -1 for before, 1 for now */
};

bool summary_has_globals(isolet_bytes summary)
{
    return summary.size && *summary.data;
}

static void list_entries(isolet_bytes summary, int side, bool with_globals, struct buffer *entries)
{
    struct reader reader = {summary, false};
    for (reader_number(&reader); reader.rest.size && !reader.failed;) {
        struct entry entry = {.name = reader_field(&reader), .side = side};
        entry.digest = reader_number(&reader);
        if (entry.name.size && (with_globals || *entry.name.data == '/'))
            buffer_put(entries, &entry, sizeof entry);
    }
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    int order = memcmp(a->name.data, b->name.data, size_min(a->name.size, b->name.size));
    if (order == 0)
        order = (a->name.size > b->name.size) - (a->name.size < b->name.size);
    return order ?: (a->digest > b->digest) - (a->digest < b->digest);
}

static void put_name(struct buffer *names, isolet_bytes name)
{
    buffer_printf(names, "%s%s ", names->size ? ", " : "", *name.data == '/' ? "the file" : "the variable");
    buffer_put_lossy(names, (isolet_bytes){name.data, size_min(name.size, NAME_SHOWN)});
}

/* In sorted order, what is the same on both sides cancels out. */
static void put_differences(const struct entry *entries, size_t count, struct buffer *names)
{
    size_t differing = 0;
    isolet_bytes last = {0};
    for (size_t i = 0, start = 0; start < count; start = i) {
        long balance = 0;
        while (i < count && compare_entries(&entries[start], &entries[i]) == 0)
            balance += entries[i++].side;
        if (balance == 0 || bytes_equal(entries[start].name, last))
            continue;
        last = entries[start].name;
        if (differing++ < NAMES_SHOWN)
            put_name(names, last);
    }
    if (differing > NAMES_SHOWN)
        buffer_printf(names, " and %zu more", differing - NAMES_SHOWN);
}

isolet_status summary_compare(isolet_bytes before, isolet_bytes now, struct buffer *names)
{
    struct buffer entries = BUFFER((before.size + now.size) / LEAST_ENTRY * sizeof(struct entry));
    bool with_globals = summary_has_globals(before) && summary_has_globals(now);
    list_entries(before, -1, with_globals, &entries);
    list_entries(now, 1, with_globals, &entries);
    size_t count = entries.size / sizeof(struct entry);
    isolet_status status = entries.status == ISOLET_E_NOMEM ? fail_nomem() : ISOLET_OK;
    if (status == ISOLET_OK && count) {
        qsort(entries.data, count, sizeof(struct entry), compare_entries);
        put_differences((const struct entry *)entries.data, count, names);
    }
    buffer_clear(&entries);
    return status;
}
