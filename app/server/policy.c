/* Reads the tenants' policies. A line of the file is a `[name]` that starts a tenant, or `option = value`.
 * The options are those of the command line without their dashes, and come from the same tables. */
#include "server/policy.h"

#include "common/support.h"
#include "server/config.h"

#include <ctype.h>
#include <math.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- Policies ---- */

static struct policy *policies_add(struct policies *policies, const char *name)
{
    static uint64_t serial;
    struct policy *policy = allocate(sizeof *policy);
    *policy = (struct policy){
        .holders = 1,
        .serial = ++serial,
        .settings = {.limits = config.settings.limits, .no_early_reads = config.settings.no_early_reads},
        .quotas = {.running = config.running_max,
                   .requests = UINT64_MAX,
                   .sessions = config.sessions_max,
                   .memory = UINT64_MAX,
                   .stored = UINT64_MAX,
                   .cpu = INFINITY,
                   .period = 3600},
    };
    (void)snprintf(policy->name, sizeof policy->name, "%s", name);
    policies->items = (struct policy **)reallocate((void *)policies->items,
                                                   (policies->count + 1) * sizeof(struct policy *));
    return policies->items[policies->count++] = policy;
}

struct policy *policy_share(struct policy *policy)
{
    policy->holders++;
    return policy;
}

void policy_release(struct policy *policy)
{
    if (!policy || --policy->holders)
        return;
    settings_close(&policy->settings);
    for (size_t i = 0; i < policy->texts.count; i++)
        free((char *)policy->texts.items[i]);
    free((void *)policy->texts.items);
    free((void *)policy->runners.items);
    free((void *)policy->given.items);
    free(policy->keys.items);
    free(policy);
}

void policies_release(struct policies *policies)
{
    for (size_t i = 0; i < policies->count; i++)
        policy_release(policies->items[i]);
    free((void *)policies->items);
}

struct image_name image_name_of(const char *image)
{
    struct image_name name;
    const char *slash = strrchr(image, '/');
    (void)snprintf(name.text, sizeof name.text, "%s", slash ? slash + 1 : image);
    char *dot = strrchr(name.text, '.');
    if (slash && dot && dot != name.text && strcmp(dot, ".image") == 0)
        *dot = '\0';
    return name;
}

const char *policy_image(const struct policy *policy, const char *name)
{
    const struct words *images = &policy->settings.images;
    for (size_t i = images->count; i--;)
        if (!name || strcmp(image_name_of(images->items[i]).text, name) == 0)
            return images->items[i];
    problem("the image '%.100s' is not offered to you; the images are", name);
    for (size_t i = 0; i < images->count; i++)
        problem("%s%s %s", problem_text(), i ? "," : "", image_name_of(images->items[i]).text);
    return NULL;
}

bool policy_may_write_to_network(const struct policy *policy)
{
    const struct words *methods = &policy->settings.grants.methods;
    for (size_t i = 0; i < methods->count; i++)
        if (strcasecmp(methods->items[i], "GET") != 0 && strcasecmp(methods->items[i], "HEAD") != 0)
            return true;
    return false;
}

/* ---- The options of a tenant ---- */

#define KEY_PREFIX "sha256:"
#define QUOTA_MEMORY_LEAST (64 * MIB)

static bool option_key(const char *text, void *target)
{
    struct keys *keys = target;
    struct sha256 key;
    size_t size = 0;
    if (!bytes_start_with(isolet_text(text), LITERAL(KEY_PREFIX)) ||
        !OPENSSL_hexstr2buf_ex(key.bytes, sizeof key.bytes, &size, text + strlen(KEY_PREFIX), '\0') ||
        size != sizeof key.bytes)
        return problem("'" KEY_PREFIX "' and the 64 hexadecimal digits of the key's hash");
    struct sha256 of_nothing = sha256_of(LITERAL(""));
    if (memcmp(&key, &of_nothing, sizeof key) == 0)
        return problem("the hash of a key, and this is that of an empty text");
    keys->items = reallocate(keys->items, (keys->count + 1) * sizeof key);
    keys->items[keys->count++] = key;
    return true;
}

static bool option_quota_memory(const char *text, void *target)
{
    return (option_mebibytes(text, target) && *(uint64_t *)target >= QUOTA_MEMORY_LEAST) ||
           problem("a number of MiB from %d up", (int)(QUOTA_MEMORY_LEAST / MIB));
}

static bool option_quota_stored(const char *text, void *target)
{
    return config.state ? option_mebibytes(text, target) : problem("a service with --state");
}

#define AT(member) offsetof(struct policy, member)

static const struct option tenant_options[] = {
    {"--key", "HASH", option_key, AT(keys), NULL},
    {"--image", "NAME", option_repeated, AT(settings.images), NULL},
    {"--runner", "NAME", option_repeated, AT(runners), NULL},
    {"--quota-running", "N", option_positive, AT(quotas.running), NULL},
    {"--quota-requests", "N", option_positive, AT(quotas.requests), NULL},
    {"--quota-sessions", "N", option_count, AT(quotas.sessions), NULL},
    {"--quota-memory", "MIB", option_quota_memory, AT(quotas.memory), NULL},
    {"--quota-stored", "MIB", option_quota_stored, AT(quotas.stored), NULL},
    {"--quota-cpu", "SECONDS", option_seconds, AT(quotas.cpu), NULL},
    {"--quota-period", "SECONDS", option_positive, AT(quotas.period), NULL},
    {0},
};

/* Where a path starts in the value of this option, or NULL. */
static const char *find_path(const char *name, const char *value)
{
    if (strcmp(name, "tools") == 0 || strcmp(name, "ca-file") == 0 ||
        (strcmp(name, "image") == 0 && strchr(value, '/')))
        return value;
    if (bytes_start_with(isolet_text(name), LITERAL("mount")) && strchr(value, '='))
        return strchr(value, '=') + 1;
    const char *colon = strcmp(name, "header") == 0 ? strchr(value + strcspn(value, " "), ':') : NULL;
    const char *mark = colon ? colon + 1 + strspn(colon + 1, " ") : "";
    return *mark == '@' ? mark + 1 : NULL;
}

/* Gives the policy a copy of the value, in which a relative path starts at the file's folder. */
static const char *keep_value(struct policy *policy, const char *name, const char *value)
{
    const char *path = find_path(name, value);
    const char *slash = strrchr(config.tenants_path, '/');
    int folder = path && *path && *path != '/' && slash ? (int)(slash + 1 - config.tenants_path) : 0;
    int before = folder ? (int)(path - value) : 0;
    char *text = NULL;
    int size = asprintf(&text, "%.*s%.*s%s", before, value, folder, config.tenants_path, value + before);
    option_repeated(must(size < 0 ? NULL : text), &policy->texts);
    return text;
}

/* Returns false for the second time of an option that is no list. */
static bool note_given(struct policy *policy, const struct option *option)
{
    bool is_list =
        option->parse == option_repeated || option->parse == option_assignment || option->parse == option_key;
    for (size_t i = 0; !is_list && i < policy->given.count; i++)
        if (policy->given.items[i] == option->name)
            return false;
    return is_list || option_repeated(option->name, &policy->given);
}

/* No message repeats a value, since it may be a secret. */
static bool set_option(struct policy *policy, const char *name, const char *value)
{
    const struct option_group groups[] = {
        {"", tenant_options, policy},
        {"", tool_options, &policy->settings},
        {"", grant_options, &policy->settings},
        {"", limit_options(), &policy->settings},
        {0},
    };
    char flag[32];
    void *target;
    (void)snprintf(flag, sizeof flag, "--%s", name);
    const struct option *option = option_find(groups, isolet_text(flag), &target);
    if (!option)
        return problem("a tenant has no option '%.24s'", name);
    if (!*value)
        return problem("%s needs a value", name);
    if (!note_given(policy, option))
        return problem("%s is given twice", name);
    if (option->value)
        return option->parse(keep_value(policy, name, value), target) ||
               problem("%s needs %s", name, problem_text());
    *(bool *)target = strcmp(value, "true") == 0;
    return *(bool *)target || strcmp(value, "false") == 0 || problem("%s needs true or false", name);
}

/* ---- Lines ---- */

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (size_t size = strlen(text); size && isspace((unsigned char)text[size - 1]);)
        text[--size] = '\0';
    return text;
}

/* A comment starts with # or ; at the start of the line or after a space, outside of quotes. */
static char *without_comment(char *line)
{
    bool is_quoted = false;
    for (char *at = line; *at; at++) {
        is_quoted ^= *at == '"';
        if (!is_quoted && strchr("#;", *at) && (at == line || isspace((unsigned char)at[-1]))) {
            *at = '\0';
            break;
        }
    }
    return trim(line);
}

/* What is between these two characters, if the text starts and ends with them; or NULL. */
static char *inside(char *text, char first, char last)
{
    size_t size = strlen(text);
    if (size < 2 || text[0] != first || text[size - 1] != last)
        return NULL;
    text[size - 1] = '\0';
    return text + 1;
}

static bool start_tenant(struct policies *policies, const char *name, size_t line)
{
    if (!*name || name[strspn(name, NAME_CHARACTERS)] || strlen(name) > TENANT_NAME_MAX)
        return problem("a tenant's name must be 1 to %d letters, digits, '.', '_' or '-'", TENANT_NAME_MAX);
    for (size_t i = 0; i < policies->count; i++)
        if (strcmp(policies->items[i]->name, name) == 0)
            return problem("the tenant %s is also on line %zu", name, policies->items[i]->line);
    policies_add(policies, name)->line = line;
    return true;
}

static bool is_new_key(const struct policies *policies, const struct sha256 *key)
{
    for (size_t i = 0; i + 1 < policies->count; i++)
        for (size_t k = 0; k < policies->items[i]->keys.count; k++)
            if (memcmp(&policies->items[i]->keys.items[k], key, sizeof *key) == 0)
                return problem("the tenant %s has this key too", policies->items[i]->name);
    return true;
}

static bool read_line(struct policies *policies, char *text, size_t line)
{
    text = without_comment(text);
    if (!*text)
        return true;
    char *name = inside(text, '[', ']');
    if (name)
        return start_tenant(policies, trim(name), line);
    char *value = strchr(text, '=');
    if (!value)
        return problem("it is neither '[tenant]' nor 'option = value'");
    if (!policies->count)
        return problem("an option must come after the name of a tenant, such as [acme]");
    *value = '\0';
    value = trim(value + 1);
    name = trim(text);
    struct policy *policy = policies->items[policies->count - 1];
    return set_option(policy, name, inside(value, '"', '"') ?: value) &&
           (strcmp(name, "key") != 0 || is_new_key(policies, &policy->keys.items[policy->keys.count - 1]));
}

static bool blame_line(size_t line)
{
    return problem("%s, line %zu: %s", config.tenants_path, line, problem_text());
}

bool policy_blame(const struct policy *policy)
{
    if (!config.tenants_path)
        return false;
    problem("the tenant %s: %s", policy->name, problem_text());
    return blame_line(policy->line);
}

static bool read_lines(struct policies *policies, struct evbuffer *file)
{
    put_text(file, "\n");
    bool done = true;
    for (size_t line = 1; done && evbuffer_get_length(file); line++) {
        size_t size;
        char *text = must(evbuffer_readln(file, &size, EVBUFFER_EOL_CRLF));
        done = strlen(text) == size
                   ? read_line(policies, (char *)without_byte_order_mark(isolet_text(text)).data, line)
                   : problem("it holds a NUL character; save the file as UTF-8");
        if (!done)
            blame_line(line);
        free(text);
    }
    return done && (policies->count || problem("%s names no tenant", config.tenants_path));
}

/* ---- All of them ---- */

static void inherit(struct words *own, const struct words *from)
{
    for (size_t i = own->count ? from->count : 0; i < from->count; i++)
        option_repeated(from->items[i], own);
}

static bool complete(struct policy *policy)
{
    inherit(&policy->runners, &config.runners);
    inherit(&policy->settings.images, &config.settings.images);
    if (!policy->settings.images.count)
        option_repeated("default", &policy->settings.images);
    return settings_grant(&policy->settings) || policy_blame(policy);
}

static bool read_file_of_tenants(struct policies *out)
{
    const struct grants *grants = &config.settings.grants;
    if (config.settings.tools_path || grants->writable.count || grants->read_only.count ||
        grants_name_network(grants))
        return problem("with --config, tools, mounts and URLs are granted to each tenant in that file");
    struct evbuffer *file = evbuffer_new();
    bool done = read_file(config.tenants_path, 4 * MIB, file) && read_lines(out, file);
    evbuffer_free(file);
    return done;
}

static void take_command_line(struct policy *policy)
{
    policy->settings.tools_path = config.settings.tools_path;
    policy->settings.grants = config.settings.grants;
    config.settings.grants = (struct grants){0};
}

bool policies_read(struct policies *out)
{
    *out = (struct policies){0};
    if (!config.tenants_path)
        take_command_line(policies_add(out, DEFAULT_TENANT));
    else if (!read_file_of_tenants(out))
        return false;
    for (size_t i = 0; i < out->count; i++)
        if (!complete(out->items[i]))
            return false;
    return true;
}
