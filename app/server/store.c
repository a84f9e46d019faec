/* The sessions and waiting runs that the service holds between requests.
 *
 * Each is an entry, which a hash table finds by its ids. Lists in the order of use tell which entries expire
 * next. Only the latest few are warm, which means that they keep their isolate. The others are shelved: saved
 * as compressed bytes, and loaded again when a request needs them. */
#include "server/store.h"

#include "common/support.h"
#include "server/config.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- An entry's state ---- */

bool caller_limits_read(yyjson_val *object, isolet_limits *limits)
{
    return !object ||
           limits_from_json(object, &config.settings.limits,
                            isolet_engine_describe(config.settings.engine)->initial_memory, limits);
}

bool caller_env_read(yyjson_val *object, struct words *env)
{
    env->items = object ? (const char **)allocate_zeroed(yyjson_obj_size(object), sizeof *env->items) : NULL;
    yyjson_obj_iter members = yyjson_obj_iter_with(object);
    for (yyjson_val *key; (key = yyjson_obj_iter_next(&members));) {
        const char *name = yyjson_get_str(key);
        yyjson_val *value = yyjson_obj_iter_get_val(key);
        char *entry = NULL;
        if (!json_expect(key, JSON_NAME, "a name in env") || !json_expect(value, JSON_NAME, "a value in env"))
            return false;
        if (!*name || strchr(name, '='))
            return problem("a name in env cannot be empty or hold '='");
        env->items[env->count++] =
            must(asprintf(&entry, "%s=%s", name, yyjson_get_str(value)) < 0 ? NULL : entry);
    }
    return true;
}

void caller_env_clear(struct words *env)
{
    for (size_t i = 0; i < env->count; i++)
        free((char *)env->items[i]);
    free((void *)env->items);
}

static void declared_clear(struct declared *declared)
{
    free(declared->json);
    isolet_tools_free(declared->tools);
    *declared = (struct declared){0};
}

bool declared_read(struct declared *declared, yyjson_val *list)
{
    declared_clear(declared);
    if (!list)
        return true;
    if (!toolset_extend(config.settings.tools, list, &declared->tools))
        return false;
    declared->json = must(yyjson_val_write(list, 0, NULL));
    return true;
}

static bool declared_copy(const struct declared *declared, struct declared *copy)
{
    yyjson_doc *list = declared->json ? json_parse(isolet_text(declared->json), "tools") : NULL;
    bool done = declared_read(copy, yyjson_doc_get_root(list));
    yyjson_doc_free(list);
    return done;
}

/* The session gets the operator's limits, which bound what saved bytes may claim. Each turn gets its own. */
static enum status open_session(struct state *state, struct words env, const isolet_bytes *saved)
{
    isolet_engine *engine = config.settings.engine;
    isolet_session_options options = ISOLET_SESSION_OPTIONS_INIT;
    options.limits = &config.settings.limits;
    options.env = env.items;
    options.env_count = env.count;
    options.flags = ISOLET_SESSION_LAZY | (state->allows_divergence ? ISOLET_SESSION_ALLOW_DIVERGENCE : 0);
    isolet_status status = saved ? isolet_session_load(engine, *saved, &options, &state->session)
                                 : isolet_session_new(engine, &options, &state->session);
    if (status != ISOLET_OK)
        return status_of(status);
    state->is_paused = isolet_session_is_paused(state->session);
    return STATUS_OK;
}

enum status state_open(struct state *state, yyjson_val *tools, yyjson_val *limits, yyjson_val *env,
                       const isolet_bytes *saved)
{
    state->limits = config.settings.limits;
    struct words entries = {0};
    bool is_read = declared_read(&state->tools, tools) && caller_limits_read(limits, &state->limits) &&
                   caller_env_read(env, &entries);
    enum status status = is_read ? open_session(state, entries, saved) : STATUS_BAD_REQUEST;
    caller_env_clear(&entries);
    return status;
}

static isolet_status dump(struct state *state, isolet_buffer *out)
{
    bool is_portable = isolet_session_is_portable(state->session);
    return isolet_session_dump(state->session, is_portable ? 0 : ISOLET_DUMP_NOT_PORTABLE, out);
}

void state_shelve(struct state *state)
{
    if (!state->session || dump(state, &state->shelved) != ISOLET_OK)
        return;
    isolet_session_free(state->session);
    state->session = NULL;
}

enum status state_unshelve(struct state *state)
{
    if (state->session)
        return STATUS_OK;
    enum status status =
        open_session(state, (struct words){0}, &(isolet_bytes){state->shelved.data, state->shelved.size});
    if (status == STATUS_OK)
        isolet_buffer_free(&state->shelved);
    return status;
}

enum status state_fork(struct state *state, struct state *twin)
{
    twin->limits = state->limits;
    twin->is_paused = state->is_paused;
    twin->allows_divergence = state->allows_divergence;
    if (!declared_copy(&state->tools, &twin->tools) || !declared_copy(&state->turn_tools, &twin->turn_tools))
        return STATUS_OVERLOADED;
    return status_of(isolet_session_fork(state->session, &twin->session));
}

enum status state_export(struct state *state, struct evbuffer *out)
{
    isolet_buffer saved;
    isolet_status status = dump(state, &saved);
    if (status != ISOLET_OK)
        return status_of(status);
    put_text(out, "{\"state\":");
    json_put_base64(sink_for(out), (isolet_bytes){saved.data, saved.size});
    isolet_buffer_free(&saved);
    put_text(out, ",\"tools\":");
    json_put_text(sink_for(out), isolet_text(state->tools.json ? state->tools.json : "[]"));
    if (state->is_paused && state->turn_tools.json) {
        put_text(out, ",\"turn_tools\":");
        json_put_text(sink_for(out), isolet_text(state->turn_tools.json));
    }
    put_text(out, ",\"limits\":");
    limits_put_lowered(sink_for(out), &state->limits, &config.settings.limits);
    put_text(out, isolet_session_is_portable(state->session) ? "}\n" : ",\"portable\":false}\n");
    return STATUS_OK;
}

enum status state_roll_back(struct state *state)
{
    isolet_run *run = NULL;
    isolet_run_options options = state_options(state);
    isolet_status status = isolet_session_resume(state->session, &options, &run);
    if (status == ISOLET_OK) {
        isolet_run_cancel(run);
        status = isolet_run_finish(run, NULL, NULL);
    }
    isolet_run_free(run);
    return status_of(status);
}

isolet_run_options state_options(const struct state *state)
{
    isolet_run_options options = ISOLET_RUN_OPTIONS_INIT;
    options.tools = state->turn_tools.tools ? state->turn_tools.tools : state->tools.tools;
    if (!options.tools && config.settings.tools)
        options.tools = config.settings.tools->declared;
    options.mounts = config.settings.grants.mounts;
    options.network = config.settings.grants.network;
    options.flags = config.settings.no_early_reads ? ISOLET_RUN_NO_EARLY_READS : 0;
    return options;
}

void state_clear(struct state *state)
{
    isolet_session_free(state->session);
    isolet_buffer_free(&state->shelved);
    declared_clear(&state->tools);
    declared_clear(&state->turn_tools);
    *state = (struct state){0};
}

/* ---- Entries ---- */

enum {
    BUCKETS = 1 << 14,
    /* An isolate takes a megabyte and several of the kernel's 65,530 mappings, so only the latest keep one.
     */
    WARM_MAX = 128,
    FINISHED_MAX = 10000,
};

TAILQ_HEAD(entries, store_entry);
LIST_HEAD(names, id_link);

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
    hex_encode(id.text, random, sizeof random);
    return id;
}

struct store_entry *store_entry_new(bool is_session)
{
    if (counted++ >= config.sessions_max) {
        counted--;
        problem("the service holds as many sessions and waiting runs as it takes (%" PRIu64 ")",
                config.sessions_max);
        return NULL;
    }
    struct store_entry *entry = allocate(sizeof *entry);
    *entry = (struct store_entry){.is_session = is_session, .is_counted = true};
    return entry;
}

static void stop_counting(struct store_entry *entry)
{
    counted -= entry->is_counted;
    entry->is_counted = false;
}

void store_entry_free(struct store_entry *entry)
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

static void move_to(struct store_entry *entry, int list)
{
    if (entry->list != ENTRY_LOOSE)
        TAILQ_REMOVE(entry->list == ENTRY_LIVE ? &live : &finished, entry, by_use);
    if (list != ENTRY_LOOSE)
        TAILQ_INSERT_TAIL(list == ENTRY_LIVE ? &live : &finished, entry, by_use);
    finished_count += (size_t)((list == ENTRY_FINISHED) - (entry->list == ENTRY_FINISHED));
    entry->list = list;
    entry->used = seconds_now();
}

static void set_warm(struct store_entry *entry, bool is_warm)
{
    if (entry->is_warm)
        TAILQ_REMOVE(&warm, entry, by_warmth);
    if (is_warm)
        TAILQ_INSERT_TAIL(&warm, entry, by_warmth);
    warm_count += (size_t)(is_warm - entry->is_warm);
    entry->is_warm = is_warm;
}

struct store_entry *store_find(enum id_kind kind, isolet_bytes id)
{
    struct id_link *name = id.size == sizeof(struct id) - 1 ? LIST_FIRST(bucket_of(kind, id.data)) : NULL;
    while (name && CRYPTO_memcmp(name->id.text, id.data, id.size) != 0)
        name = LIST_NEXT(name, link);
    if (name)
        move_to(name->entry, name->entry->list);
    return name ? name->entry : NULL;
}

void store_name(struct store_entry *entry, enum id_kind kind, const struct id *id)
{
    struct id_link *name = &entry->names[kind];
    if (*name->id.text)
        LIST_REMOVE(name, link);
    *name = (struct id_link){.id = *id, .entry = entry};
    if (*id->text)
        LIST_INSERT_HEAD(bucket_of(kind, id->text), name, link);
}

void store_keep(struct store_entry *entry)
{
    entry->is_waiting = entry->state.is_paused;
    if (entry->state.session)
        entry->is_portable = isolet_session_is_portable(entry->state.session);
    bool is_over = !entry->is_session && !entry->is_waiting;
    move_to(entry, is_over ? ENTRY_FINISHED : ENTRY_LIVE);
    set_warm(entry, entry->state.session != NULL);
    if (is_over)
        stop_counting(entry);
    if (finished_count > FINISHED_MAX)
        store_remove(TAILQ_FIRST(&finished));
}

void store_remove(struct store_entry *entry)
{
    for (enum id_kind kind = 0; kind < ID_KINDS; kind++)
        store_name(entry, kind, &(struct id){""});
    move_to(entry, ENTRY_LOOSE);
    set_warm(entry, false);
    if (!entry->job)
        store_entry_free(entry);
}

static void expire(struct entries *list, double before)
{
    for (struct store_entry *entry = TAILQ_FIRST(list), *next; entry && entry->used <= before; entry = next) {
        next = TAILQ_NEXT(entry, by_use);
        if (!entry->job)
            store_remove(entry);
    }
}

static void give_up_large_replies(void)
{
    for (struct store_entry *entry = TAILQ_FIRST(&live); entry; entry = TAILQ_NEXT(entry, by_use)) {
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

struct store_entry *store_take_coldest(void)
{
    if (warm_count <= WARM_MAX && !memory_is_tight())
        return NULL;
    struct store_entry *entry = TAILQ_FIRST(&warm);
    while (entry && entry->job)
        entry = TAILQ_NEXT(entry, by_warmth);
    if (entry)
        set_warm(entry, false);
    return entry;
}

struct store_counts store_count(void)
{
    struct store_counts counts = {0};
    for (const struct store_entry *entry = TAILQ_FIRST(&live); entry; entry = TAILQ_NEXT(entry, by_use)) {
        counts.sessions += entry->is_session;
        counts.waiting += entry->is_waiting;
    }
    return counts;
}
