#include "server/access.h"

#include "common/support.h"
#include "server/config.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <event2/util.h>
#include <stdlib.h>
#include <string.h>

#define TOKEN_VARIABLE "ISOLET_TOKEN"
#define BEARER "Bearer "
#define SCHEME "http://"

enum { TOKEN_MAX = 512 };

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
    config.token = digest_of(isolet_text(token));
    explicit_bzero(token, size);
    unsetenv(TOKEN_VARIABLE);
    return true;
}

bool access_is_loopback(const struct sockaddr *address)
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
           access_is_loopback((struct sockaddr *)&address);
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

/* Digests are compared, so that not even the token's length shows in the time. */
static bool has_token(const struct request *request)
{
    const char *given = request->head[HEAD_AUTHORIZATION];
    if (strncasecmp(given, BEARER, strlen(BEARER)) != 0)
        return problem("send the service's token in the header 'Authorization: Bearer TOKEN'");
    given += strlen(BEARER);
    struct digest digest = digest_of(isolet_text(given + strspn(given, " ")));
    return digest_equals(&digest, &config.token) || problem("the token is wrong");
}

enum status access_check(const struct request *request, bool is_public)
{
    if (!config.has_token)
        return is_local(request) ? STATUS_OK : STATUS_FORBIDDEN;
    return is_public || has_token(request) ? STATUS_OK : STATUS_UNAUTHORIZED;
}
