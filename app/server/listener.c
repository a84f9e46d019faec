#include "server/listener.h"

#include "common/support.h"
#include "server/access.h"
#include "server/config.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct addrinfo *parse(const char *text)
{
    char *copy = must(strdup(text));
    char *colon = strrchr(copy, ':');
    char *host = copy;
    uint64_t port;
    struct addrinfo *found = NULL;
    if (colon && option_count(colon + 1, &port) && port <= UINT16_MAX) {
        *colon = '\0';
        if (*host == '[' && colon[-1] == ']') {
            colon[-1] = '\0';
            host++;
        }
        struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
        if (getaddrinfo(strcmp(host, "localhost") == 0 ? "127.0.0.1" : host, colon + 1, &hints, &found) != 0)
            found = NULL;
    }
    free(copy);
    if (!found)
        problem("--listen needs an address and a port, such as 127.0.0.1:8080 or [::1]:8080, not '%s'", text);
    return found;
}

static void describe(int fd, char bound[ADDRESS_TEXT_MAX])
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[64] = "";
    char port[8] = "";
    getsockname(fd, (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    (void)snprintf(bound, ADDRESS_TEXT_MAX, address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

static int listen_on(const struct addrinfo *address, const char *text)
{
    if (!config.has_token && !access_is_loopback(address->ai_addr)) {
        problem("anyone who reaches %s could run programs; set ISOLET_TOKEN, or listen on 127.0.0.1", text);
        return -1;
    }
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && evutil_make_listen_socket_reuseable(fd) == 0 &&
        bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    problem("cannot listen on %s: %s", text, strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

int listener_open(const char *address, char bound[ADDRESS_TEXT_MAX])
{
    struct addrinfo *found = parse(address);
    if (!found)
        return -1;
    int fd = listen_on(found, address);
    freeaddrinfo(found);
    if (fd >= 0)
        describe(fd, bound);
    return fd;
}
