/* The commands of `isolet`. Each takes the arguments after its own name, and returns an exit code. */
#ifndef COMMON_CLI_H
#define COMMON_CLI_H

#include <isolet.h>

enum exit_code {
    EXIT_DONE = 0,
    EXIT_FAILED = 1, /* the program failed */
    EXIT_USAGE = 2,  /* an argument, or a file that it names, is wrong */
    EXIT_LIMIT = 124,
    EXIT_HOST = 125,   /* this machine failed, not the program */
    EXIT_SIGNAL = 128, /* plus the signal's number */
};

int command_run(char **args);
int command_isolated(char **args);
int command_repl(char **args);
int command_serve(char **args);
int command_image(char **args);
int command_info(char **args);

/* Reports the library's latest failure, after `subject` if there is one, and returns its exit code. */
int exit_for_status(isolet_status status, const char *subject);

/* Reports the latest problem() and returns EXIT_USAGE. */
int exit_for_problem(void);

#endif
