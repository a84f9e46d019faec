/* The commands of `isolet`. Each takes the arguments after its own name, and returns an exit code. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

int command_run(char **args);
int command_isolated(char **args);
int command_repl(char **args);
int command_image(char **args);
int command_info(char **args);

#endif
