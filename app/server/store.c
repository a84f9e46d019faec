/* The sessions and waiting runs that the service holds between requests.
 *
 * Each is an entry, which a hash table finds by its tenant and its ids. Each tenant's lists, in the order of
 * use, tell which entries expire next. Only the latest few are warm, which means that they keep their
 * isolate. The others are shelved: saved as compressed bytes, and loaded again when a request needs them. */
#include "server/store.h"

#include "common/support.h"
#include "server/config.h"
#include "server/memory.h"
#include "server/quota.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    BUCKETS = 1 << 14,
    /* An isolate takes a megabyte and several of the kernel's 65,530 mappings, so only the latest keep one.
     */
    WARM_MAX = 128,
    FINISHED_MAX = 10000,
};

LIST_HEAD(names, id_link);

static struct names buckets[ID_KINDS][BUCKETS];

/* ---- Ids ---- */

struct id id_new(void)
{
    struct id id;
    unsigned char random[sizeof id.text / 2];
    if (getentropy(random, sizeof random) != 0)
        abort();
    hex_encode(id.text, random, sizeof random);
    return id;
}

struct id id_from(isolet_bytes text)
{
    struct id id = {""};
    if (text.size == sizeof id.text - 1)
        memcpy(id.text, text.data, text.size);
    return strspn(id.text, "0123456789abcdef") == text.size ? id : (struct id){""};
}

enum status id_is_unknown(enum id_kind kind)
{
    problem("there is no such %s%s", kind == ID_RUN ? "run" : "session",
            config.state ? "; it may have expired" : " here; it may have expired, or be on another replica");
    return STATUS_NOT_FOUND;
}

/* ---- Entries ---- */

enum status store_entry_new(struct tenant *tenant, const struct policy *policy, bool is_session,
                            struct store_entry **out)
{
    enum status status = quota_take_session(tenant, policy);
    if (status != STATUS_OK)
        return status;
    *out = allocate(sizeof **out);
    **out = (struct store_entry){.tenant = tenant,
                                 .state = {.tenant = tenant, .policy = policy},
                                 .is_session = is_session,
                                 .is_counted = true};
    return STATUS_OK;
}

static void stop_counting(struct store_entry *entry)
{
    entry->tenant->sessions -= entry->is_counted;
    entry->is_counted = false;
}

void store_entry_free(struct store_entry *entry)
{
    if (!entry)
        return;
    stop_counting(entry);
    tenant_hold(entry->tenant, &entry->held, 0);
    state_clear(&entry->state);
    reply_release(entry->reply);
    free(entry);
}

struct session_outline store_outline(const struct store_entry *entry)
{
    return (struct session_outline){entry->names[ID_SESSION].id.text, entry->state.image.text,
                                    entry->is_waiting ? entry->names[ID_RUN].id.text : NULL,
                                    entry->is_portable};
}

void session_put_outline(struct evbuffer *out, const struct policy *policy, struct session_outline session)
{
    evbuffer_add_printf(out, "{\"session\":\"%s\"", session.id);
    if (session.run)
        evbuffer_add_printf(out, ",\"run\":\"%s\"", session.run);
    if (policy->settings.images.count > 1 || !policy_image(policy, session.image)) {
        put_text(out, ",\"image\":");
        json_put_string(sink_for(out), isolet_text(session.image));
    }
    put_text(out, session.is_portable ? "}" : ",\"portable\":false}");
}

static struct names *bucket_of(enum id_kind kind, const char *id)
{
    char start[5] = "";
    memcpy(start, id, sizeof start - 1);
    return &buckets[kind][strtoul(start, NULL, 16) % BUCKETS];
}

static void move_to(struct store_entry *entry, int list)
{
    struct entry_lists *lists = &entry->tenant->entries;
    if (entry->list != ENTRY_LOOSE)
        TAILQ_REMOVE(entry->list == ENTRY_LIVE ? &lists->live : &lists->finished, entry, by_use);
    if (list != ENTRY_LOOSE)
        TAILQ_INSERT_TAIL(list == ENTRY_LIVE ? &lists->live : &lists->finished, entry, by_use);
    lists->finished_count += (size_t)((list == ENTRY_FINISHED) - (entry->list == ENTRY_FINISHED));
    entry->list = list;
    entry->used = seconds_now();
}

static void set_warm(struct store_entry *entry, bool is_warm)
{
    struct entry_lists *lists = &entry->tenant->entries;
    if (entry->is_warm)
        TAILQ_REMOVE(&lists->warm, entry, by_warmth);
    if (is_warm)
        TAILQ_INSERT_TAIL(&lists->warm, entry, by_warmth);
    lists->warm_count += (size_t)(is_warm - entry->is_warm);
    entry->is_warm = is_warm;
}

struct store_entry *store_find(struct tenant *tenant, enum id_kind kind, const struct id *id)
{
    struct id_link *name = *id->text ? LIST_FIRST(bucket_of(kind, id->text)) : NULL;
    while (name && (name->entry->tenant != tenant || CRYPTO_memcmp(&name->id, id, sizeof *id) != 0))
        name = LIST_NEXT(name, link);
    if (name)
        move_to(name->entry, name->entry->list);
    return name ? name->entry : NULL;
}

static void drop_name(struct id_link *name)
{
    if (*name->id.text)
        LIST_REMOVE(name, link);
    name->id = (struct id){""};
}

void store_name(struct store_entry *entry, enum id_kind kind, const struct id *id)
{
    struct id_link *name = &entry->names[kind];
    drop_name(name);
    struct store_entry *other = store_find(entry->tenant, kind, id);
    if (other)
        store_remove(other);
    *name = (struct id_link){.id = *id, .entry = entry};
    if (*id->text)
        LIST_INSERT_HEAD(bucket_of(kind, id->text), name, link);
}

struct store_entry *store_add_blank(struct tenant *tenant, enum id_kind kind, const struct id *id)
{
    struct store_entry *entry = allocate(sizeof *entry);
    *entry = (struct store_entry){.tenant = tenant, .is_session = kind == ID_SESSION};
    store_name(entry, kind, id);
    move_to(entry, ENTRY_LIVE);
    return entry;
}

static size_t size_of(const struct declared *declared)
{
    return declared->json ? 2 * strlen(declared->json) : 0;
}

void store_count_memory(struct store_entry *entry)
{
    const struct state *state = &entry->state;
    if (!state->session)
        entry->grown = 0;
    tenant_hold(entry->tenant, &entry->held,
                sizeof *entry + entry->grown + state->shelved.size + size_of(&state->tools) +
                    size_of(&state->turn_tools) + (entry->reply ? reply_memory(entry->reply) : 0));
}

void store_keep(struct store_entry *entry)
{
    struct entry_lists *lists = &entry->tenant->entries;
    entry->is_waiting = entry->state.is_paused;
    if (entry->state.session)
        entry->is_portable = isolet_session_is_portable(entry->state.session);
    bool is_over = !entry->is_session && !entry->is_waiting;
    move_to(entry, is_over ? ENTRY_FINISHED : ENTRY_LIVE);
    set_warm(entry, entry->state.session != NULL);
    store_count_memory(entry);
    if (is_over || config.state) /* the database's records are counted by themselves */
        stop_counting(entry);
    if (config.state && !(entry->version && entry->state.session))
        store_remove(entry);
    else if (lists->finished_count > FINISHED_MAX)
        store_remove(TAILQ_FIRST(&lists->finished));
}

void store_remove(struct store_entry *entry)
{
    for (enum id_kind kind = 0; kind < ID_KINDS; kind++)
        drop_name(&entry->names[kind]);
    move_to(entry, ENTRY_LOOSE);
    set_warm(entry, false);
    if (!entry->job)
        store_entry_free(entry);
}

/* ---- Making room ---- */

static void expire(struct entries *list, double before)
{
    for (struct store_entry *entry = TAILQ_FIRST(list), *next; entry && entry->used <= before; entry = next) {
        next = TAILQ_NEXT(entry, by_use);
        if (!entry->job)
            store_remove(entry);
    }
}

static void give_up_large_replies(struct entries *list)
{
    for (struct store_entry *entry = TAILQ_FIRST(list); entry; entry = TAILQ_NEXT(entry, by_use)) {
        if (!reply_is_large(entry->reply))
            continue;
        tenant_hold(entry->tenant, &entry->held,
                    entry->held - size_min(entry->held, reply_memory(entry->reply)));
        reply_release(entry->reply);
        entry->reply = NULL;
    }
}

static bool is_tight(const struct tenant *tenant)
{
    return memory_is_tight() || memory_is_tight_for(tenant);
}

void store_expire(struct tenant *tenant, double idle)
{
    double now = seconds_now();
    if (is_tight(tenant))
        give_up_large_replies(&tenant->entries.live);
    expire(&tenant->entries.live, now - idle);
    expire(&tenant->entries.finished, is_tight(tenant) ? now : now - idle);
}

struct store_entry *store_take_coldest(struct tenant *tenant)
{
    if (tenant->entries.warm_count <= WARM_MAX && !is_tight(tenant))
        return NULL;
    struct store_entry *entry = TAILQ_FIRST(&tenant->entries.warm);
    while (entry && entry->job)
        entry = TAILQ_NEXT(entry, by_warmth);
    if (entry)
        set_warm(entry, false);
    return entry;
}

struct holdings store_count(const struct tenant *tenant)
{
    struct holdings counts = tenant->account.stored;
    const struct store_entry *entry = config.state ? NULL : TAILQ_FIRST(&tenant->entries.live);
    for (; entry; entry = TAILQ_NEXT(entry, by_use)) {
        counts.sessions += entry->is_session;
        counts.waiting += entry->is_waiting;
    }
    return counts;
}
