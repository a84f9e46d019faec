/* The `isolet` program: readies the process, and hands the arguments to the command that they name. */
#include "cli/cli.h"
#include "common/support.h"
#include "server/serve.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct subcommand {
    const char *name;
    int (*main)(char **args);
    const char *summary;
} commands[] = {
    {"run", command_run, "Run Python or a WASI program in a fresh isolate"},
    {"repl", command_repl, "Type Python into one session"},
    {"isolated", command_isolated, "Run a compiled program through the isolated-run interface"},
    {"serve", command_serve, "Serve runs and sessions over HTTP, with a playground"},
    {"image", command_image, "Make an image with your own packages, data and set-up"},
    {"info", command_info, "Show the versions, the image and the restore mode in use"},
};

static void print_help(FILE *stream)
{
    (void)fputs("Isolet runs code that nobody trusts, in a fresh WebAssembly isolate for every run.\n\n"
                "Usage: isolet COMMAND [OPTION]...\n\nCommands:\n",
                stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        (void)fprintf(stream, "  %-10s%s\n", commands[i].name, commands[i].summary);
    (void)fputs("\nTry: isolet run -c 'sum(range(10))'\n'isolet COMMAND --help' lists a command's options.\n",
                stream);
}

static int dispatch(const char *name, char **args)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return commands[i].main(args);
    complain("there is no %s '%s'; see 'isolet --help'", name[0] == '-' ? "option" : "command", name);
    return EXIT_USAGE;
}

/* Otherwise a file that is opened later would get the number of a closed stream, and the guest's output. */
static void fill_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(EXIT_HOST);
}

int main(int argc, char **argv)
{
    fill_closed_streams();
    (void)signal(SIGPIPE, SIG_IGN); /* for both, the write fails instead */
    (void)signal(SIGXFSZ, SIG_IGN);
    event_set_mem_functions(allocate, reallocate, free);
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "help") == 0 && argc > 2)
        return dispatch(argv[2], (char *[]){"--help", NULL});
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0)
        print_help(stdout);
    else if (strcmp(argv[1], "--version") == 0)
        printf("isolet %s\n", isolet_version());
    else
        return dispatch(argv[1], argv + 2);
    return EXIT_DONE;
}
