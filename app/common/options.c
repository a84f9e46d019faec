/* Options. Each command lists its own in tables, from which both the parsing and --help come. Those that
 * several commands share are here too, with the engine and the tools that are made from them. */
#include "common/options.h"

#include "common/support.h"
#include "wire/limits.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Kinds of value ---- */

bool option_switch(const char *text UNUSED, void *target)
{
    *(bool *)target = true;
    return true;
}

bool option_text(const char *text, void *target)
{
    *(const char **)target = text;
    return true;
}

bool option_repeated(const char *text, void *target)
{
    struct words *words = target;
    words->items = (const char **)reallocate((void *)words->items, (words->count + 1) * sizeof *words->items);
    words->items[words->count++] = text;
    return true;
}

bool option_assignment(const char *text, void *target)
{
    return *text != '=' && strchr(text, '=') ? option_repeated(text, target) : problem("NAME=VALUE");
}

bool option_count(const char *text, void *target)
{
    char *end;
    errno = 0;
    *(uint64_t *)target = strtoull(text, &end, 10);
    return (isdigit((unsigned char)*text) && !*end && !errno) || problem("a whole number");
}

bool option_returns(const char *text, void *target)
{
    for (isolet_returns each = 0; isolet_returns_name(each); each++) {
        *(uint64_t *)target = each;
        if (strcmp(text, isolet_returns_name(each)) == 0)
            return true;
    }
    return problem("value, display, text, brief or nothing");
}

bool option_positive(const char *text, void *target)
{
    return (option_count(text, target) && *(uint64_t *)target) || problem("a whole number above 0");
}

bool option_mebibytes(const char *text, void *target)
{
    char *end;
    double mebibytes = strtod(text, &end);
    if (end == text || *end || !(mebibytes >= 0 && mebibytes < 1e12))
        return problem("a number of MiB");
    *(uint64_t *)target = (uint64_t)(mebibytes * (double)MIB);
    return true;
}

bool option_seconds(const char *text, void *target)
{
    char *end;
    *(double *)target = strtod(text, &end);
    return (!*end && *(double *)target > 0) || problem("a number of seconds above 0");
}

/* ---- Help and parsing ---- */

/* In the help of a limit's option, %g stands for that limit's default. */
static void print_option_help(const struct option *option)
{
    const isolet_limits defaults = ISOLET_LIMITS_INIT;
    const struct limit *limit = limit_table;
    while (limit < limit_table + LIMIT_ROWS && strcmp(limit->flag, option->name) != 0)
        limit++;
    const char *mark = limit < limit_table + LIMIT_ROWS ? strstr(option->help, "%g") : NULL;
    if (mark)
        printf("%.*s%g", (int)(mark - option->help), option->help,
               limit_value(&defaults, limit) / (limit->kind == LIMIT_BYTES ? MIB : 1.0));
    puts(mark ? mark + strlen("%g") : option->help);
}

static void print_help(const struct usage *usage)
{
    printf("Usage: isolet %s %s\n", usage->command, usage->synopsis);
    for (const struct option_group *group = usage->groups; group->title; group++) {
        printf("\n%s:\n", group->title);
        for (const struct option *option = group->options; option->name; option++) {
            int width = printf("  %s %s", option->name, option->value ? option->value : "");
            printf("%*s", width < 24 ? 25 - width : 1, "");
            print_option_help(option);
        }
    }
    if (usage->epilogue)
        printf("\n%s\n", usage->epilogue);
}

const struct option *option_find(const struct option_group *groups, isolet_bytes name, void **target)
{
    for (const struct option_group *group = groups; group->title; group++)
        for (const struct option *option = group->options; option->name; option++)
            if (bytes_equal(isolet_text(option->name), name)) {
                *target = (char *)group->target + option->offset;
                return option;
            }
    return NULL;
}

/* Takes the option at `*at`, and moves on to its value if that is the next argument. */
static bool take_option(const struct usage *usage, char ***at)
{
    const char *word = **at;
    size_t length = strcspn(word, "=");
    void *target;
    const struct option *option = option_find(usage->groups, (isolet_bytes){word, length}, &target);
    if (!option)
        return problem("there is no option '%.*s'; see 'isolet %s --help'", (int)length, word,
                       usage->command);
    const char *value = word[length] ? word + length + 1 : NULL;
    if (value && !option->value)
        return problem("%s takes no value", option->name);
    if (!value && option->value)
        value = *++*at;
    if (!value && option->value)
        return problem("%s needs a value: %s %s", option->name, option->name, option->value);
    return option->parse(value, target) ||
           problem("%s needs %s, not '%s'", option->name, problem_text(), value);
}

static bool take_operand(const struct usage *usage, const char *word)
{
    if (!usage->operands)
        return problem("unexpected argument '%s'; see 'isolet %s --help'", word, usage->command);
    return option_repeated(word, usage->operands);
}

int options_parse(const struct usage *usage, char **args)
{
    bool options_ended = false;
    for (char **at = args; *at; at++) {
        bool is_option = !options_ended && (*at)[0] == '-' && (*at)[1];
        if (is_option && (strcmp(*at, "--help") == 0 || strcmp(*at, "-h") == 0)) {
            print_help(usage);
            return EXIT_DONE;
        }
        if (is_option && strcmp(*at, "--") == 0)
            options_ended = true;
        else if (!(is_option ? take_option(usage, &at) : take_operand(usage, *at)))
            return exit_for_problem();
    }
    return OPTIONS_GO_ON;
}

/* ---- Shared options ---- */

static bool option_restore(const char *text, void *target)
{
    for (isolet_restore mode = 0; isolet_restore_name(mode); mode++)
        if (strcmp(text, isolet_restore_name(mode)) == 0) {
            *(isolet_restore *)target = mode;
            return true;
        }
    return problem("reset, cow, copy or cold");
}

bool option_isolation(const char *text, void *target)
{
    for (isolet_isolation each = ISOLET_ISOLATION_THREAD; isolet_isolation_name(each); each++)
        if (strcmp(text, isolet_isolation_name(each)) == 0) {
            *(uint64_t *)target = each;
            return true;
        }
    return problem("thread or process");
}

#define AT(member) offsetof(struct settings, member)

const struct option engine_options[] = {
    {"--image", "NAME", option_repeated, AT(images), "An installed image, or the path of one"},
    {"--restore", "MODE", option_restore, AT(engine_options.restore),
     "How an isolate is made fresh: reset (default), cow, copy or cold"},
    {"--isolation", "MODE", option_isolation, AT(engine_options.isolation), ISOLATION_HELP},
    {"--verify", NULL, option_switch, AT(engine_options.verify),
     "Compare the isolate with the image after each restore"},
    {0},
};

const struct option tool_options[] = {
    {"--tools", "FILE", option_text, AT(tools_path), "A JSON list of commands that the program may call"},
    {"--no-early-reads", NULL, option_switch, AT(no_early_reads),
     "Start no call before the program reaches it"},
    {0},
};

const struct option grant_options[] = {
    {"--mount", "NAME=PATH", option_assignment, AT(grants.writable),
     "Show a folder at NAME; what is written there stays in memory"},
    {"--mount-read-only", "NAME=PATH", option_assignment, AT(grants.read_only),
     "The same, and refuse writes"},
    {"--allow", "URL", option_repeated, AT(grants.allow), "Allow HTTP requests below this prefix"},
    {"--allow-method", "NAME", option_repeated, AT(grants.methods),
     "A method that they may use (GET and HEAD)"},
    {"--allow-early", NULL, option_switch, AT(grants.is_early), "Let GET and HEAD start as early reads"},
    {"--header", "TEXT", option_repeated, AT(grants.headers),
     "'URL NAME: VALUE' adds a secret header; @FILE reads VALUE"},
    {"--request-timeout", "SECONDS", option_seconds, AT(grants.timeout), "For one request (30)"},
    {"--ca-file", "FILE", option_text, AT(grants.ca_file),
     "The certificates to trust, in place of the system's"},
    {0},
};

const struct option *limit_options(void)
{
    static const struct option by_kind[] = {[LIMIT_SECONDS] = {.value = "SECONDS", .parse = option_seconds},
                                            [LIMIT_BYTES] = {.value = "MIB", .parse = option_mebibytes},
                                            [LIMIT_COUNT] = {.value = "N", .parse = option_count}};
    static struct option options[LIMIT_ROWS + 1];
    for (size_t i = 0; i < LIMIT_ROWS; i++) {
        const struct limit *limit = &limit_table[i];
        options[i] = (struct option){limit->flag, by_kind[limit->kind].value, by_kind[limit->kind].parse,
                                     AT(limits) + limit->offset, limit->help};
    }
    return options;
}

static void show_notice(void *context UNUSED, const char *message)
{
    complain("%s", message);
}

isolet_status engine_open(isolet_engine_options options, bool prefers_workers, isolet_engine **out)
{
    const char *named = getenv("ISOLET_ISOLATION");
    options.notice = show_notice;
    if (!prefers_workers || options.isolation || (named && *named))
        return isolet_engine_new(&options, out);
    options.isolation = ISOLET_ISOLATION_PROCESS;
    if (isolet_engine_new(&options, out) == ISOLET_OK)
        return ISOLET_OK;
    char why[512];
    (void)snprintf(why, sizeof why, "%s", isolet_last_error());
    options.isolation = ISOLET_ISOLATION_DEFAULT;
    isolet_status status = isolet_engine_new(&options, out);
    if (status == ISOLET_OK)
        complain("WARNING: programs will run inside this process, behind one wall and not two: %s", why);
    return status;
}

bool settings_grant(struct settings *settings)
{
    return (!settings->tools_path || toolset_load(settings->tools_path, &settings->tools)) &&
           grants_open(&settings->grants);
}

int settings_open(struct settings *settings)
{
    if (!settings_grant(settings))
        return exit_for_problem();
    if (settings->images.count)
        settings->engine_options.image = settings->images.items[settings->images.count - 1];
    isolet_status status = engine_open(settings->engine_options, false, &settings->engine);
    return status == ISOLET_OK ? EXIT_DONE : exit_for_status(status, NULL);
}

void settings_close(struct settings *settings)
{
    free((void *)settings->images.items);
    isolet_engine_free(settings->engine);
    toolset_free(settings->tools);
    grants_close(&settings->grants);
}

/* ---- The options of an isolated run ---- */

isolet_isolated_options isolated_options(const struct words *runners, const isolet_limits *limits)
{
    static const char *const default_runners[] = {DEFAULT_RUNNER};
    isolet_isolated_options options = ISOLET_ISOLATED_OPTIONS_INIT;
    options.permitted = runners->count ? runners->items : default_runners;
    options.permitted_count = runners->count ? runners->count : COUNT_OF(default_runners);
    options.cpu = fmin(limits->cpu, ISOLET_ISOLATED_CPU_MAX);
    options.memory = limits->memory;
    return options;
}

bool isolated_read_request(yyjson_val *request, struct evbuffer *scratch, isolet_isolated_options *options)
{
    struct {
        yyjson_val *runner, *scope, *digest, *program, *input;
    } given;
    const struct json_field fields[] = {
        {"runner", JSON_STRING, &given.runner, true}, {"scope", JSON_STRING, &given.scope, true},
        {"digest", JSON_STRING, &given.digest, true}, {"program", JSON_STRING, &given.program, true},
        {"input", JSON_ANY, &given.input, true},      {0},
    };
    if (!json_fields(request, "", fields))
        return false;
    if (!yyjson_is_str(given.input))
        json_put_parsed(sink_for(scratch), given.input);
    options->runner = json_bytes(given.runner);
    options->scope = json_bytes(given.scope);
    options->digest = json_bytes(given.digest);
    options->program = json_bytes(given.program);
    options->input = yyjson_is_str(given.input) ? json_bytes(given.input) : bytes_of(scratch);
    return true;
}
