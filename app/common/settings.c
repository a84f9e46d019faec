#include "common/settings.h"

#include "common/cli.h"
#include "common/support.h"
#include "common/terminal.h"

#include <string.h>

static bool option_restore(const char *text, void *target)
{
    for (isolet_restore mode = 0; isolet_restore_name(mode); mode++)
        if (strcmp(text, isolet_restore_name(mode)) == 0) {
            *(isolet_restore *)target = mode;
            return true;
        }
    return problem("reset, cow, copy or cold");
}

#define AT(member) offsetof(struct settings, member)

const struct option engine_options[] = {
    {"--image", "NAME", option_text, AT(engine_options.image), "An installed image, or the path of one"},
    {"--restore", "MODE", option_restore, AT(engine_options.restore),
     "How an isolate is made fresh: reset (default), cow, copy or cold"},
    {"--verify", NULL, option_switch, AT(engine_options.verify),
     "Compare the isolate with the image after each restore"},
    {0},
};

const struct option limit_options[] = {
    {"--cpu", "SECONDS", option_seconds, AT(limits.cpu), "Time spent computing (10; inf for no limit)"},
    {"--wall", "SECONDS", option_seconds, AT(limits.wall), "All time, with sleep and tools (60)"},
    {"--replay", "SECONDS", option_seconds, AT(limits.replay), "Time spent rebuilding saved state (60)"},
    {"--memory", "MIB", option_mebibytes, AT(limits.memory), "The program's memory (512)"},
    {"--max-output", "MIB", option_mebibytes, AT(limits.output),
     "Stdout and stderr; the rest is dropped (1)"},
    {"--max-message", "MIB", option_mebibytes, AT(limits.message),
     "The source, the inputs, a call, an answer or the value (16)"},
    {"--max-files", "MIB", option_mebibytes, AT(limits.files), "All files together (256)"},
    {"--max-calls", "N", option_count, AT(limits.calls), "Tool calls (10000)"},
    {"--max-journal", "MIB", option_mebibytes, AT(limits.journal), "The history in saved state (64)"},
    {0},
};

const struct option tool_options[] = {
    {"--tools", "FILE", option_text, AT(tools_path), "A JSON list of commands that the program may call"},
    {"--no-early-reads", NULL, option_switch, AT(no_early_reads),
     "Start no call before the program reaches it"},
    {0},
};

static void show_notice(void *context, const char *message)
{
    (void)context;
    complain("%s", message);
}

int settings_open(struct settings *settings)
{
    if (settings->tools_path && !toolset_load(settings->tools_path, &settings->tools))
        return exit_for_problem();
    settings->engine_options.notice = show_notice;
    isolet_status status = isolet_engine_new(&settings->engine_options, &settings->engine);
    return status == ISOLET_OK ? EXIT_DONE : exit_for_status(status, NULL);
}

void settings_close(struct settings *settings)
{
    isolet_engine_free(settings->engine);
    toolset_free(settings->tools);
}
