/* `isolet serve`. It takes the arguments after its own name, and returns an exit code. */
#ifndef SERVER_SERVE_H
#define SERVER_SERVE_H

int command_serve(char **args);

#endif
