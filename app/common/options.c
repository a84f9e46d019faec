#include "common/options.h"

#include "common/cli.h"
#include "common/support.h"
#include "common/terminal.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool option_switch(const char *text, void *target)
{
    (void)text;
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

bool option_count(const char *text, void *target)
{
    char *end;
    errno = 0;
    *(uint64_t *)target = strtoull(text, &end, 10);
    return (isdigit((unsigned char)*text) && !*end && !errno) || problem("a whole number");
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

static void print_help(const struct usage *usage)
{
    printf("Usage: isolet %s %s\n", usage->command, usage->synopsis);
    for (const struct option_group *group = usage->groups; group->title; group++) {
        printf("\n%s:\n", group->title);
        for (const struct option *option = group->options; option->name; option++) {
            int width = printf("  %s %s", option->name, option->value ? option->value : "");
            printf("%*s%s\n", width < 24 ? 25 - width : 1, "", option->help);
        }
    }
    if (usage->epilogue)
        printf("\n%s\n", usage->epilogue);
}

static const struct option *find(const struct usage *usage, const char *name, size_t length, void **target)
{
    for (const struct option_group *group = usage->groups; group->title; group++)
        for (const struct option *option = group->options; option->name; option++)
            if (strlen(option->name) == length && memcmp(option->name, name, length) == 0) {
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
    const struct option *option = find(usage, word, length, &target);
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
