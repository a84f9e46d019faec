/* `isolet serve`. It takes the arguments after its own name, and returns an exit code. */
#pragma once

int command_serve(char **args);
