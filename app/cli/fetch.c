/* Asks the base image for its packages, and runs fetch.py with this machine's Python, which has pip. */
#include "cli/fetch.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

EMBED(fetch_script, "fetch.py");

/* For each package, its version and the lines on its extras. Of two with one name, the first is imported. */
static const char list_packages[] =
    "import importlib.metadata as m\n"
    "def extras(each):\n"
    "    return [f'{key}: {value}' for key, value in each.metadata.items()\n"
    "            if key == 'Provides-Extra' or key == 'Requires-Dist' and 'extra ==' in value]\n"
    "{each.name: [each.version, *extras(each)] for each in reversed([*m.distributions()]) if each.name}";

static bool run_script(const char *const *arguments, uint64_t most, struct evbuffer *wheel)
{
    int ends[2];
    pid_t child = 0;
    int status = 0;
    posix_spawn_file_actions_t actions;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return problem("cannot make a pipe: %s", strerror(errno));
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    int error = posix_spawnp(&child, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    bool is_read = error ? problem("--pip needs python3 with pip: %s", strerror(error))
                         : read_all(ends[0], "what pip fetched", most, wheel);
    close(ends[0]);
    bool succeeded = !error && waitpid(child, &status, 0) == child && status == 0;
    return is_read && (succeeded || problem("the packages could not be fetched"));
}

static bool fetch(isolet_engine *base, isolet_bytes installed, const struct words *requirements,
                  struct file_list *packages)
{
    char *list = must(strndup(installed.data, installed.size));
    /* -I keeps the modules of the working directory out of it. */
    const char *start[] = {"python3", "-I", "-c", fetch_script, isolet_engine_describe(base)->python_version,
                           list};
    const char **arguments =
        (const char **)allocate_zeroed(COUNT_OF(start) + requirements->count + 1, sizeof *start);
    memcpy((void *)arguments, (const void *)start, sizeof start);
    memcpy((void *)(arguments + COUNT_OF(start)), (const void *)requirements->items,
           requirements->count * sizeof *start);
    struct evbuffer *wheel = evbuffer_new();
    bool done = run_script(arguments, packages->room, wheel);
    if (done && evbuffer_get_length(wheel))
        files_append(packages, must(strdup("fetched.whl")), wheel);
    evbuffer_free(wheel);
    free((void *)arguments);
    free(list);
    return done;
}

int fetch_packages(isolet_engine *base, const struct words *requirements, struct file_list *packages)
{
    isolet_run *run = NULL;
    isolet_run_options options = ISOLET_RUN_OPTIONS_INIT;
    options.source = isolet_text(list_packages);
    isolet_status status = isolet_run_start(base, &options, &run) ?: isolet_run_finish(run, NULL, NULL);
    int code = status == ISOLET_OK ? EXIT_DONE : exit_for_status(status, NULL);
    if (code == EXIT_DONE) {
        const isolet_result *result = isolet_run_result(run);
        bool is_listed =
            result->outcome == ISOLET_OUTCOME_OK || problem("cannot list the packages of the base");
        code =
            is_listed && fetch(base, result->value, requirements, packages) ? EXIT_DONE : exit_for_problem();
    }
    isolet_run_free(run);
    return code;
}
