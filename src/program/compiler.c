#include "program/compiler.h"

#include "base/error.h"
#include "engine/runtime.h"
#include "memory/arena.h"
#include "os/home.h"
#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WASM_STACK = 4 << 20, PATIENCE_MS = 20 };

wasm_config_t *compiler_config(void)
{
    wasm_config_t *config = runtime_config(WASM_STACK);
    arena_configure(config);
    wasmtime_config_epoch_interruption_set(config, true);
    wasmtime_config_wasm_gc_set(config, true);
    wasmtime_config_wasm_function_references_set(config, true);
    wasmtime_config_wasm_exceptions_set(config, true);
    wasmtime_config_wasm_tail_call_set(config, true);
    wasmtime_config_parallel_compilation_set(config, false);
    return config;
}

size_t compiler_code_limit(size_t module_size)
{
    return (64 << 20) + 32 * module_size;
}

/* The helper gets a process group of its own, so that a terminal's signals are for the host to handle. */
static int spawn(char *path, bool optimise, int socket, pid_t *process)
{
    static char *const environment[] = {"RAYON_NUM_THREADS=4", NULL};
    char *const arguments[] = {path, optimise ? COMPILER_OPTIMISE : NULL, NULL};
    sigset_t signals;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    bool planned = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO) == 0 &&
                   posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO) == 0 &&
                   posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) == 0 &&
                   os_spawn_close_from(&actions, STDERR_FILENO + 1);
    int error = planned ? posix_spawn(process, path, &actions, &attributes, arguments, environment) : ENOMEM;
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* A helper that dies early shows as a missing report. */
static void send_module(int socket, isolet_bytes module)
{
    for (struct reader unsent = {module, false}; unsent.rest.size;) {
        ssize_t sent = send(socket, unsent.rest.data, unsent.rest.size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            break;
        reader_take(&unsent, sent < 0 ? 0 : (size_t)sent);
    }
    shutdown(socket, SHUT_WR);
}

isolet_status compiler_start(struct compiler *compiler, isolet_bytes module, bool optimise)
{
    char path[PATH_MAX];
    int ends[2];
    TRY(home_path("isolet-compile", path));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(ISOLET_E_SYSTEM, "cannot make a socket for the compiler: %m");
    int error = spawn(path, optimise, ends[1], &compiler->process);
    close(ends[1]);
    if (error) {
        close(ends[0]);
        errno = error;
        return fail(ISOLET_E_SYSTEM, "cannot start the compiler %s: %m", path);
    }
    compiler->socket = ends[0];
    send_module(compiler->socket, module);
    return ISOLET_OK;
}

/* A fork of the host may hold the helper's end of the socket, so its death need not show as the end of it. */
static bool receive(struct compiler *compiler, const atomic_bool *abandoned, void *out, size_t size)
{
    for (size_t have = 0; have < size;) {
        bool ready = poll(&(struct pollfd){compiler->socket, POLLIN, 0}, 1, PATIENCE_MS) > 0;
        if (*abandoned || (!ready && !compiler->process))
            return false;
        if (!ready) {
            if (waitpid(compiler->process, NULL, WNOHANG) != 0)
                compiler->process = 0;
            continue;
        }
        ssize_t got = read(compiler->socket, (char *)out + have, size - have);
        if (got <= 0)
            return false;
        have += (size_t)got;
    }
    return true;
}

/* The host may reap children itself, and then the number is no longer ours to signal. */
static void end_helper(const struct compiler *compiler)
{
    close(compiler->socket);
    if (compiler->process && waitpid(compiler->process, NULL, WNOHANG) == 0) {
        kill(compiler->process, SIGKILL);
        waitpid(compiler->process, NULL, 0);
    }
}

enum verdict compiler_finish(struct compiler *compiler, const atomic_bool *abandoned, struct buffer *out)
{
    struct report report;
    bool begun = receive(compiler, abandoned, &report, sizeof report) && report.verdict < VERDICT_FAILED;
    char *room = begun ? buffer_extend(out, report.size) : NULL;
    bool whole = room && receive(compiler, abandoned, room, report.size);
    end_helper(compiler);
    if (whole)
        return (enum verdict)report.verdict;
    buffer_clear(out);
    buffer_put_bytes(out, LITERAL("the compiler ended without an answer"));
    return VERDICT_FAILED;
}
