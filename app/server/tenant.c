/* The list of tenants, their keys and their engines. */
#include "server/tenant.h"

#include "common/support.h"
#include "os/process.h"
#include "server/config.h"

#include <stdlib.h>

#define PROGRAM_CACHE_LEAST (16 * MIB)

struct tenant_engine {
    struct tenant_engine *next;
    char *image;
    isolet_engine *engine;
};

struct key_holder {
    struct sha256 key; /* first */
    struct tenant *tenant;
};

static struct tenant *tenants;
static atomic_size_t listed_count = 1;
static pthread_mutex_t lists_lock = PTHREAD_MUTEX_INITIALIZER; /* for changing those of tenants and engines */
static struct key_holder *keys;                                /* sorted */
static size_t key_count;

struct tenant *tenants_first(void)
{
    return tenants;
}

void tenant_hold(struct tenant *tenant, uint64_t *held, uint64_t bytes)
{
    if (bytes != *held)
        tenant->held += bytes - *held;
    *held = bytes;
}

/* ---- Engines ---- */

static isolet_engine *find_engine(const struct tenant *tenant, const char *image)
{
    pthread_mutex_lock(&lists_lock);
    const struct tenant_engine *each = tenant->engines;
    while (each && strcmp(each->image, image) != 0)
        each = each->next;
    pthread_mutex_unlock(&lists_lock);
    return each ? each->engine : NULL;
}

static isolet_status add_engine(struct tenant *tenant, const char *image, isolet_engine **out)
{
    isolet_engine_options options = config.settings.engine_options;
    size_t part = options.program_cache / listed_count;
    options.image = image;
    options.program_cache = part > PROGRAM_CACHE_LEAST ? part : PROGRAM_CACHE_LEAST;
    TRY(engine_open(options, true, out));
    struct tenant_engine *added = allocate(sizeof *added);
    *added = (struct tenant_engine){tenant->engines, must(strdup(image)), *out};
    pthread_mutex_lock(&lists_lock);
    tenant->engines = added;
    pthread_mutex_unlock(&lists_lock);
    return ISOLET_OK;
}

isolet_status tenant_engine(struct tenant *tenant, const char *image, isolet_engine **out)
{
    *out = find_engine(tenant, image);
    if (*out)
        return ISOLET_OK;
    pthread_mutex_lock(&tenant->opening);
    *out = find_engine(tenant, image);
    isolet_status status = *out ? ISOLET_OK : add_engine(tenant, image, out);
    pthread_mutex_unlock(&tenant->opening);
    return status;
}

void tenant_close_engines(struct tenant *tenant)
{
    pthread_mutex_lock(&lists_lock);
    struct tenant_engine *each = tenant->engines;
    tenant->engines = NULL;
    pthread_mutex_unlock(&lists_lock);
    tenant->worker_memory = 0;
    for (struct tenant_engine *next; each; each = next) {
        next = each->next;
        isolet_engine_free(each->engine);
        free(each->image);
        free(each);
    }
}

struct worker_totals tenants_worker_memory(bool notes)
{
    struct worker_totals totals = {0};
    pthread_mutex_lock(&lists_lock);
    FOR_EACH_TENANT(tenant)
    {
        uint64_t before = totals.memory;
        for (const struct tenant_engine *each = tenant->engines; each; each = each->next) {
            int workers[1024];
            size_t count = isolet_engine_workers(each->engine, workers, COUNT_OF(workers));
            totals.processes += count;
            for (size_t i = 0; i < count && i < COUNT_OF(workers); i++)
                totals.memory += process_private_memory(workers[i]);
        }
        if (notes)
            tenant->worker_memory = totals.memory - before;
    }
    pthread_mutex_unlock(&lists_lock);
    return totals;
}

/* ---- Keys ---- */

static int compare_keys(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct sha256));
}

/* The time that this takes can tell of the hashes, but not of the keys. */
struct tenant *tenant_with_key(const struct sha256 *key)
{
    struct key_holder *found = key_count ? bsearch(key, keys, key_count, sizeof *keys, compare_keys) : NULL;
    return found ? found->tenant : NULL;
}

static void index_keys(void)
{
    key_count = 0;
    FOR_EACH_TENANT(tenant)
    {
        const struct keys *own = &tenant->policy->keys;
        keys = reallocate(keys, (key_count + own->count) * sizeof *keys);
        for (size_t i = 0; tenant->is_listed && i < own->count; i++)
            keys[key_count++] = (struct key_holder){own->items[i], tenant};
    }
    if (key_count)
        qsort(keys, key_count, sizeof *keys, compare_keys);
}

/* ---- Loading ---- */

static struct tenant *tenant_named(const char *name)
{
    struct tenant **link = &tenants;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    if (*link)
        return *link;
    struct tenant *tenant = allocate(sizeof *tenant);
    *tenant = (struct tenant){.opening = PTHREAD_MUTEX_INITIALIZER, .copying = PTHREAD_MUTEX_INITIALIZER};
    memcpy(tenant->name, name, strlen(name));
    TAILQ_INIT(&tenant->entries.live);
    TAILQ_INIT(&tenant->entries.finished);
    TAILQ_INIT(&tenant->entries.warm);
    share_init(&tenant->share);
    pthread_mutex_lock(&lists_lock);
    *link = tenant;
    pthread_mutex_unlock(&lists_lock);
    return tenant;
}

/* An image or a limit that no run can have is better refused now than on every request. */
static isolet_status try_image(struct tenant *trial, const struct policy *policy, const char *image)
{
    isolet_engine *engine;
    isolet_run *run = NULL;
    isolet_run_options options = ISOLET_RUN_OPTIONS_INIT;
    options.limits = &policy->settings.limits;
    TRY(tenant_engine(trial, image, &engine));
    /* The first engine settles this, before there are other threads. */
    if (!config.settings.engine_options.isolation)
        config.settings.engine_options.isolation = isolet_engine_describe(engine)->isolation;
    isolet_status status = isolet_run_start(engine, &options, &run) ?: isolet_run_finish(run, NULL, NULL);
    isolet_run_free(run);
    return status;
}

static isolet_status try_policy(struct tenant *trial, const struct policy *policy)
{
    isolet_status status = ISOLET_OK;
    for (size_t i = 0; status == ISOLET_OK && i < policy->settings.images.count; i++)
        status = try_image(trial, policy, policy->settings.images.items[i]);
    for (size_t i = 0; config.has_token && i < policy->keys.count; i++)
        if (compare_keys(&policy->keys.items[i], &config.token) == 0) {
            problem("one of its keys is ISOLET_TOKEN, which is the operator's");
            policy_blame(policy);
            return ISOLET_E_ARGUMENT;
        }
    if (status != ISOLET_OK) {
        problem("%s", isolet_last_error());
        policy_blame(policy);
    }
    return status;
}

static void put_in_force(const struct policies *policies)
{
    FOR_EACH_TENANT(tenant)
    tenant->is_listed = false;
    for (size_t i = 0; i < policies->count; i++) {
        struct tenant *tenant = tenant_named(policies->items[i]->name);
        policy_release(tenant->policy);
        tenant->policy = policy_share(policies->items[i]);
        tenant->is_listed = true;
    }
    listed_count = policies->count;
    index_keys();
}

/* The tenants of a file get their engines when they first need them. */
isolet_status tenants_load(void)
{
    struct policies policies;
    struct tenant nobody = {.opening = PTHREAD_MUTEX_INITIALIZER};
    struct tenant *trial = config.tenants_path ? &nobody : tenant_named(DEFAULT_TENANT);
    isolet_status status = policies_read(&policies) ? ISOLET_OK : ISOLET_E_ARGUMENT;
    for (size_t i = 0; status == ISOLET_OK && i < policies.count; i++)
        status = try_policy(trial, policies.items[i]);
    if (status == ISOLET_OK)
        put_in_force(&policies);
    tenant_close_engines(&nobody);
    policies_release(&policies);
    return status;
}

void tenants_free(void)
{
    for (struct tenant *next; tenants; tenants = next) {
        next = tenants->next;
        tenant_close_engines(tenants);
        policy_release(tenants->policy);
        free(tenants);
    }
    free(keys);
}
