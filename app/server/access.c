/* Who may use the service. With a token or tenants, that is whoever sends the token or a key. Without either,
 * the service listens only on a loopback address, and checks Host and Origin so that no web page can use it
 * through a browser. */
#include "server/access.h"

#include "common/support.h"
#include "server/config.h"
#include "server/tenant.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <event2/util.h>
#include <netdb.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TOKEN_VARIABLE "ISOLET_TOKEN"
#define BEARER "Bearer "
#define SCHEME "http://"

enum { TOKEN_MAX = 512 };

bool digest_equals(const struct sha256 *left, const struct sha256 *right)
{
    return CRYPTO_memcmp(left, right, sizeof *left) == 0;
}

bool access_read_token(void)
{
    char *token = getenv(TOKEN_VARIABLE);
    if (!token)
        return true;
    size_t size = 0;
    while (isgraph((unsigned char)token[size]))
        size++;
    if (size == 0 || size > TOKEN_MAX || token[size])
        return problem(TOKEN_VARIABLE " must be 1 to %d visible ASCII characters, with no space or line end",
                       TOKEN_MAX);
    config.has_token = true;
    config.token = sha256_of(isolet_text(token));
    explicit_bzero(token, size);
    unsetenv(TOKEN_VARIABLE);
    return true;
}

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

/* Any other name could be one that a web page's owner has pointed at this machine. */
static bool names_loopback(const char *host)
{
    struct sockaddr_storage address;
    size_t name = strcspn(host, ":");
    if (name == strlen("localhost") && strncasecmp(host, "localhost", name) == 0)
        return true;
    return evutil_parse_sockaddr_port(host, (struct sockaddr *)&address, &(int){sizeof address}) == 0 &&
           is_loopback((struct sockaddr *)&address);
}

static bool is_local(const struct request *request)
{
    const char *host = request->head[HEAD_HOST];
    const char *origin = request->head[HEAD_ORIGIN];
    if (!names_loopback(host))
        return problem("without " TOKEN_VARIABLE
                       ", the Host header must name localhost or a loopback address");
    return !*origin ||
           (strncmp(origin, SCHEME, strlen(SCHEME)) == 0 && strcasecmp(origin + strlen(SCHEME), host) == 0) ||
           problem("without " TOKEN_VARIABLE ", the Origin header must be this service's own");
}

static bool is_guarded(void)
{
    return config.has_token || config.tenants_path;
}

/* NULL if there is none. */
static const char *bearer_of(const struct request *request)
{
    const char *given = request->head[HEAD_AUTHORIZATION];
    if (strncasecmp(given, BEARER, strlen(BEARER)) != 0)
        return NULL;
    return given + strlen(BEARER) + strspn(given + strlen(BEARER), " ");
}

/* Digests are compared, so that not even the token's length shows in the time. */
struct caller access_identify(const struct request *request)
{
    struct caller caller = {.is_known = true, .is_operator = !is_guarded()};
    const char *given = is_guarded() ? bearer_of(request) : NULL;
    if (given) {
        struct sha256 digest = sha256_of(isolet_text(given));
        caller.is_operator = config.has_token && digest_equals(&digest, &config.token);
        caller.tenant = tenant_with_key(&digest);
    }
    if (caller.is_operator && !config.tenants_path)
        caller.tenant = tenants_first();
    return caller;
}

enum status access_check(const struct request *request, enum audience audience)
{
    const struct caller *caller = &request->caller;
    if (!is_guarded())
        return is_local(request) ? STATUS_OK : STATUS_FORBIDDEN;
    if (audience == FOR_ALL || (caller->tenant && audience != FOR_OPERATOR) ||
        (caller->is_operator && audience != FOR_TENANTS))
        return STATUS_OK;
    if (caller->tenant || caller->is_operator) {
        problem(caller->tenant ? "this route is the operator's, and needs the service's " TOKEN_VARIABLE
                               : "this route needs a tenant's key, and not the operator's token");
        return STATUS_FORBIDDEN;
    }
    problem(bearer_of(request) ? "the token is wrong"
                               : "send your token in the header 'Authorization: Bearer TOKEN'");
    return STATUS_UNAUTHORIZED;
}

/* ---- The listening socket ---- */

static struct addrinfo *parse_address(const char *text)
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

static void describe_address(int fd, char bound[ADDRESS_TEXT_MAX])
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
    if (!is_guarded() && !is_loopback(address->ai_addr)) {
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
    struct addrinfo *found = parse_address(address);
    if (!found)
        return -1;
    int fd = listen_on(found, address);
    freeaddrinfo(found);
    if (fd >= 0)
        describe_address(fd, bound);
    return fd;
}
