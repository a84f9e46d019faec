/* The commands of `isolet`. Each takes the arguments after its own name, and returns an exit code. */
#pragma once

int command_run(char **args);
int command_isolated(char **args);
int command_repl(char **args);
int command_image(char **args);
int command_info(char **args);
