/* Takes and compares summaries. One is a number that says what it covers, and then a name and
 * a digest for each file and each global. Only a file's name starts with a slash. The lowest bit of a
 * global's digest says that it is as the image has it. Images may differ in those. */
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
    enum guest_state before = guest->state;
    guest_summarize(guest, out);
    while (status == ISOLET_OK && guest->state == GUEST_RUNNING && !run_overdue(&run))
        status = guest_run(guest, &run, &run.cpu);
    runtime_leave();
    spine_send_notes(&guest->spine, NULL, false);
    if (guest->state != before)
        *out->data = COVERS_FILES;
    return status;
}

isolet_status summary_take(struct guest *guest, struct buffer *out)
{
    *out = BUFFER(SUMMARY_MAX);
    buffer_put_number(out, guest_can_summarize(guest) ? COVERS_ALL : COVERS_FILES);
    wasi_summarize(guest->instance->isolate.wasi, out);
    isolet_status status = buffer_check(out, "the summary");
    if (status == ISOLET_OK && guest_can_summarize(guest))
        status = ask_guest(guest, out) ?: buffer_check(out, "the summary");
    if (status != ISOLET_OK)
        buffer_clear(out);
    return status;
}

/* ---- Comparing two ---- */

struct entry {
    isolet_bytes name;
    uint64_t digest;
    bool is_now, is_images;
};

enum coverage summary_coverage(isolet_bytes summary)
{
    return summary.size && (uint8_t)*summary.data < COVERS_NOTHING ? (enum coverage) * summary.data
                                                                   : COVERS_NOTHING;
}

static void list_entries(isolet_bytes summary, bool is_now, bool with_globals, struct buffer *entries)
{
    struct reader reader = {summary, false};
    for (reader_number(&reader); reader.rest.size && !reader.failed;) {
        struct entry entry = {.name = reader_field(&reader), .is_now = is_now};
        entry.digest = reader_number(&reader);
        bool is_global = entry.name.size && *entry.name.data != '/';
        entry.is_images = is_global && (entry.digest & 1);
        entry.digest -= entry.is_images;
        if (entry.name.size && (with_globals || !is_global))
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

/* In sorted order, equal entries lie together. What a program has made must be on both sides. */
static void put_differences(const struct entry *entries, size_t count, struct buffer *names)
{
    size_t differing = 0;
    isolet_bytes last = {0};
    for (size_t i = 0, start = 0; start < count; start = i) {
        bool sides[2] = {false, false};
        bool is_images = true;
        for (; i < count && compare_entries(&entries[start], &entries[i]) == 0; i++) {
            sides[entries[i].is_now] = true;
            is_images &= entries[i].is_images;
        }
        if ((sides[0] && sides[1]) || is_images || bytes_equal(entries[start].name, last))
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
    if (summary_coverage(before) == COVERS_NOTHING)
        return ISOLET_OK;
    struct buffer entries = BUFFER((before.size + now.size) / LEAST_ENTRY * sizeof(struct entry));
    bool with_globals = summary_coverage(before) == COVERS_ALL && summary_coverage(now) == COVERS_ALL;
    list_entries(before, false, with_globals, &entries);
    list_entries(now, true, with_globals, &entries);
    size_t count = entries.size / sizeof(struct entry);
    isolet_status status = entries.status == ISOLET_E_NOMEM ? fail_nomem() : ISOLET_OK;
    if (status == ISOLET_OK && count) {
        qsort(entries.data, count, sizeof(struct entry), compare_entries);
        put_differences((const struct entry *)entries.data, count, names);
    }
    buffer_clear(&entries);
    return status;
}
