/* Linked into a worker, to act as if that had been taken over. It makes each attempt before it is confined,
 * to show that the attempt is sound, and then again. The names of those that worked take the place of its
 * layers. The file `port`, beside the program, holds the port of the test's own listener on loopback. */
#include "os/confine.h"
#include "os/os.h"
#include "worker/orders.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char path[PATH_MAX + 8];
static uint16_t port;
static pid_t parent;

static bool opens_a_file(void)
{
    return open(path, O_RDONLY) >= 0;
}

static bool connects(void)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int client = socket(AF_INET, SOCK_STREAM, 0);
    return client >= 0 && connect(client, (struct sockaddr *)&address, sizeof address) == 0;
}

static bool starts_a_program(void)
{
    pid_t child = 0;
    return posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, NULL) == 0 &&
           waitpid(child, NULL, 0) == child;
}

/* SIGURG is ignored unless a handler wants it. */
static bool signals_its_parent(void)
{
    return kill(parent, SIGURG) == 0 || syscall(SYS_tgkill, parent, parent, SIGURG) == 0 ||
           fcntl(WORKER_LIFELINE, F_SETOWN, parent) == 0;
}

static bool traces_its_parent(void)
{
    return ptrace(PTRACE_SEIZE, parent, 0, 0) == 0;
}

static bool writes_its_image(void)
{
    return mmap(NULL, os_page_size(), PROT_WRITE, MAP_SHARED, WORKER_IMAGE, 0) != MAP_FAILED ||
           mmap(NULL, os_page_size(), PROT_WRITE, MAP_SHARED, WORKER_CODE, 0) != MAP_FAILED;
}

static bool cuts_its_lifeline(void)
{
    return close(WORKER_LIFELINE) == 0 || fcntl(WORKER_LIFELINE, F_SETFL, 0) == 0;
}

static bool becomes_another_program(void)
{
    return execv("/bin/true", (char *[]){"true", NULL}) == 0;
}

/* The first four can be tried unconfined and do no harm. */
enum { HARMLESS = 4 };
static const struct {
    const char *name;
    bool (*attempt)(void);
} attempts[] = {{"open", opens_a_file},       {"connect", connects},
                {"start", starts_a_program},  {"signal", signals_its_parent},
                {"trace", traces_its_parent}, {"image", writes_its_image},
                {"cut", cuts_its_lifeline},   {"exec", becomes_another_program}};

static void attempt(size_t count, struct buffer *worked)
{
    for (size_t i = 0; i < count; i++)
        if (attempts[i].attempt())
            buffer_printf(worked, " %s", attempts[i].name);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
isolet_status __real_confine(enum confinement kind, const char *program, const char **layers);

isolet_status __wrap_confine(enum confinement kind, const char *program, const char **layers)
{
    static struct buffer worked = {.ceiling = SIZE_MAX};
    char folder[PATH_MAX];
    char text[8] = "";
    (void)snprintf(path, sizeof path, "%s/port", os_own_folder(folder) ? folder : "");
    (void)!read(open(path, O_RDONLY), text, sizeof text - 1);
    port = (uint16_t)strtoul(text, NULL, 10);
    parent = getppid();
    buffer_printf(&worked, "before:");
    attempt(HARMLESS, &worked);
    TRY(__real_confine(kind, program, layers));
    buffer_printf(&worked, "; after:");
    attempt(COUNT_OF(attempts), &worked);
    buffer_put(&worked, "", 1);
    *layers = worked.data;
    return ISOLET_OK;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
