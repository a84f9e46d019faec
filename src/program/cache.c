/* An engine's cache of compiled programs, by scope and digest. Past its capacity it evicts the least
 * recently used.
 *
 * Runs that want the same module share one entry, and poll it. A poll starts a thread for the compilation if
 * few enough are under way; the thread waits for the helper and loads its output. The first poll after that
 * settles the entry: it enters the cache, or is left out. All of this is under LOCK_PROGRAMS. Freeing code
 * is slow, so unused entries go on a `doomed` list, which is destroyed after the lock is released. */
#include "program/cache.h"

#include "base/base.h"
#include "engine/runtime.h"
#include "fs/name.h"
#include "os/os.h"
#include "worker/workers.h"

#include <search.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

/* What an entry counts for beside its code: Wasmtime's tables, and a few of the process's limited mappings.
 */
enum { ENTRY_OVERHEAD = 64 << 10 };

enum cache_state {
    QUEUED,
    COMPILING,
    COMPILED, /* its thread is done, but no run has seen that */
    SETTLED,
};

struct cache_entry {
    isolet_bytes key; /* first, so that a key can be compared with an entry */
    char key_text[SCOPE_MAX + sizeof ":" + 2 * sizeof(struct sha256)];
    struct programs *programs;
    enum cache_state state;
    size_t holders; /* runs */
    bool listed;    /* it can be found; if SETTLED too, it is in `by_age` */
    pid_t process;  /* in which its thread runs */
    atomic_bool abandoned;
    struct buffer module; /* until it is SETTLED */
    bridge_maker *make_bridge;
    struct program program;
    TAILQ_ENTRY(cache_entry) link;
};

TAILQ_HEAD(entries, cache_entry);

struct programs {
    atomic_size_t references; /* the engine, and each entry */
    struct linkage linkage;
    void *by_key;
    struct entries by_age;
    size_t capacity;
    isolet_cache_stats stats;
    pid_t process; /* in which `compiling` was counted */
    long compiling, compiling_max;
};

/* Programs share one worker, so that each is loaded once. It is not one of those that hold Python's sessions.
 */
isolet_status programs_new(size_t cache_bytes, bool has_workers, struct programs **out)
{
    struct programs *programs = calloc(1, sizeof *programs);
    if (!programs)
        return fail_nomem();
    if (has_workers && workers_new((struct worker_setup){0}, -1, -1, SIZE_MAX, &programs->linkage.workers)) {
        free(programs);
        return fail_nomem();
    }
    programs->references = 1;
    programs->capacity = cache_bytes;
    TAILQ_INIT(&programs->by_age);
    *out = programs;
    return ISOLET_OK;
}

static void release_programs(struct programs *programs)
{
    if (atomic_fetch_sub(&programs->references, 1) > 1)
        return;
    linkage_clear(&programs->linkage);
    free(programs);
}

static void destroy_all(struct entries *doomed)
{
    for (struct cache_entry *entry = TAILQ_FIRST(doomed), *next = NULL; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        program_clear(&entry->program);
        buffer_clear(&entry->module);
        release_programs(entry->programs);
        free(entry);
    }
}

static int compare_keys(const void *left, const void *right)
{
    return name_compare(*(const isolet_bytes *)left, *(const isolet_bytes *)right);
}

static size_t entry_cost(const struct cache_entry *entry)
{
    return ENTRY_OVERHEAD + entry->program.code_size;
}

static void unlist(struct cache_entry *entry)
{
    struct programs *programs = entry->programs;
    tdelete(entry, &programs->by_key, compare_keys);
    entry->listed = false;
    if (entry->state != SETTLED)
        return;
    TAILQ_REMOVE(&programs->by_age, entry, link);
    programs->stats.programs--;
    programs->stats.bytes -= entry_cost(entry);
}

static void doom_if_unused(struct cache_entry *entry, struct entries *doomed)
{
    if (!entry->listed && !entry->holders && entry->state != COMPILING)
        TAILQ_INSERT_TAIL(doomed, entry, link);
}

static void evict_down_to(struct programs *programs, size_t bytes, struct entries *doomed)
{
    while (programs->stats.bytes > bytes) {
        struct cache_entry *oldest = TAILQ_FIRST(&programs->by_age);
        unlist(oldest);
        doom_if_unused(oldest, doomed);
    }
}

void programs_free(struct programs *programs)
{
    struct entries doomed = TAILQ_HEAD_INITIALIZER(doomed);
    lock_take(LOCK_PROGRAMS);
    evict_down_to(programs, 0, &doomed);
    lock_release(LOCK_PROGRAMS);
    destroy_all(&doomed);
    release_programs(programs);
}

static void write_key(struct cache_entry *entry, isolet_bytes scope, const struct sha256 *digest)
{
    memcpy(entry->key_text, scope.data, scope.size);
    entry->key_text[scope.size] = ':';
    hex_encode(entry->key_text + scope.size + 1, digest->bytes, sizeof digest->bytes);
    entry->key = bytes_from(entry->key_text);
}

/* Finds the entry that has the key of `wanted`. With `add`, that is `wanted` itself if there is none. */
static struct cache_entry *hold_entry(struct programs *programs, struct cache_entry *wanted, bool add)
{
    lock_take(LOCK_PROGRAMS);
    struct cache_entry **found = add ? tsearch(wanted, &programs->by_key, compare_keys)
                                     : tfind(wanted, &programs->by_key, compare_keys);
    struct cache_entry *entry = found ? *found : NULL;
    if (entry)
        entry->holders++;
    if (entry && entry->state == SETTLED) {
        TAILQ_REMOVE(&programs->by_age, entry, link);
        TAILQ_INSERT_TAIL(&programs->by_age, entry, link);
    }
    lock_release(LOCK_PROGRAMS);
    return entry;
}

isolet_status programs_acquire(struct programs *programs, isolet_bytes scope, const struct sha256 *digest,
                               isolet_bytes module, bridge_maker *make_bridge, struct cache_entry **out)
{
    struct cache_entry *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return fail_nomem();
    write_key(fresh, scope, digest);
    fresh->programs = programs;
    fresh->listed = true;
    fresh->make_bridge = make_bridge;
    fresh->module = BUFFER(module.size);
    struct cache_entry *entry = hold_entry(programs, fresh, false);
    if (!entry) {
        buffer_put_bytes(&fresh->module, module);
        entry = fresh->module.status ? NULL : hold_entry(programs, fresh, true);
    }
    if (entry == fresh) {
        programs->references++;
    } else {
        buffer_clear(&fresh->module);
        free(fresh);
    }
    *out = entry;
    return entry ? ISOLET_OK : fail_nomem();
}

static void *compile_entry(void *context)
{
    struct cache_entry *entry = context;
    struct entries doomed = TAILQ_HEAD_INITIALIZER(doomed);
    struct program program;
    program_compile(&program, &entry->programs->linkage, buffer_bytes(&entry->module), entry->make_bridge,
                    &entry->abandoned);
    lock_take(LOCK_PROGRAMS);
    entry->program = program;
    entry->state = COMPILED;
    entry->programs->compiling--;
    doom_if_unused(entry, &doomed);
    lock_release(LOCK_PROGRAMS);
    destroy_all(&doomed);
    return NULL;
}

/* Starts the entry's thread, if it has none in this process and there is room. */
static void start_compiling(struct cache_entry *entry)
{
    struct programs *programs = entry->programs;
    pid_t process = getpid();
    if (programs->process != process) {
        programs->process = process;
        programs->compiling = 0;
        programs->compiling_max = 1 + ((long)os_cores() + 1) / 2;
    }
    if (entry->process == process || programs->compiling >= programs->compiling_max)
        return;
    if (!runtime_spawn(compile_entry, entry)) {
        entry->state = COMPILED;
        entry->program = (struct program){.verdict = VERDICT_FAILED, .reason = BUFFER(PROGRAM_REASON_MAX)};
        buffer_put_bytes(&entry->program.reason, LITERAL("cannot start a thread for the compiler"));
        return;
    }
    entry->state = COMPILING;
    entry->process = process;
    programs->compiling++;
    programs->stats.compilations++;
}

/* A refusal is kept like a program, so that asking again costs nothing. One that is down to the host is not.
 */
static void settle_entry(struct cache_entry *entry, struct entries *doomed)
{
    struct programs *programs = entry->programs;
    if (entry->program.verdict >= VERDICT_LATE || entry_cost(entry) > programs->capacity) {
        unlist(entry);
    } else {
        evict_down_to(programs, programs->capacity - entry_cost(entry), doomed);
        TAILQ_INSERT_TAIL(&programs->by_age, entry, link);
        programs->stats.programs++;
        programs->stats.bytes += entry_cost(entry);
    }
    entry->state = SETTLED;
    buffer_clear(&entry->module);
}

const struct program *cache_entry_poll(struct cache_entry *entry)
{
    struct entries doomed = TAILQ_HEAD_INITIALIZER(doomed);
    lock_take(LOCK_PROGRAMS);
    if (entry->state <= COMPILING)
        start_compiling(entry);
    if (entry->state == COMPILED)
        settle_entry(entry, &doomed);
    bool ready = entry->state == SETTLED;
    lock_release(LOCK_PROGRAMS);
    destroy_all(&doomed);
    return ready ? &entry->program : NULL;
}

isolet_bytes cache_entry_key(const struct cache_entry *entry)
{
    return entry->key;
}

void cache_entry_release(struct cache_entry *entry)
{
    struct entries doomed = TAILQ_HEAD_INITIALIZER(doomed);
    lock_take(LOCK_PROGRAMS);
    if (--entry->holders == 0 && entry->state != SETTLED) {
        entry->abandoned = true;
        unlist(entry);
    }
    doom_if_unused(entry, &doomed);
    lock_release(LOCK_PROGRAMS);
    destroy_all(&doomed);
}

const struct workers *programs_workers(const struct programs *programs)
{
    return programs->linkage.workers;
}

isolet_cache_stats programs_stats(const struct programs *programs)
{
    lock_take(LOCK_PROGRAMS);
    isolet_cache_stats stats = programs->stats;
    lock_release(LOCK_PROGRAMS);
    return stats;
}

bool programs_contains(const struct programs *programs, isolet_bytes key)
{
    lock_take(LOCK_PROGRAMS);
    struct cache_entry **found = tfind(&key, &programs->by_key, compare_keys);
    bool kept = found && (*found)->state == SETTLED;
    lock_release(LOCK_PROGRAMS);
    return kept;
}
