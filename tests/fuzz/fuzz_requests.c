/* The service's handling of requests. The service runs on a thread of this process, and listens on loopback.
 * The input is a method and a path, a new line, and a body; $S and $R in the path are a new session and a new
 * waiting run. After "!" it is the bytes to send instead. No request may get a 500, and the service must go
 * on answering. */
#include "server/serve.h"
#include "target.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct sockaddr_in address = {.sin_family = AF_INET};
static pthread_t service;

/* Only the fiber of a run that is still waiting points to this, and the sanitizer does not look there. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void)
{
    return "leak:make_fiber_unchecked";
}

static int connect_to_service(void)
{
    int client = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (connect(client, (struct sockaddr *)&address, sizeof address) == 0)
        return client;
    close(client);
    return -1;
}

/* The start of the reply, which is lent until the next call. Only a client that `waits` is sure to get one.
 */
static const char *exchange(isolet_bytes request, bool waits)
{
    static char reply[1 << 16];
    size_t size = 0;
    int client = connect_to_service();
    assert_true(client >= 0);
    send(client, request.data, request.size, MSG_NOSIGNAL);
    if (!waits)
        shutdown(client, SHUT_WR);
    for (ssize_t got = 0; (got = read(client, reply + size, sizeof reply - 1 - size)) > 0;)
        size += (size_t)got;
    reply[size] = '\0';
    close(client);
    assert_true(strncmp(reply, "HTTP/1.1 500", 12) != 0);
    return reply;
}

static const char *request(isolet_bytes line, isolet_bytes body)
{
    struct buffer text = TRUSTED_BUFFER;
    buffer_put_bytes(&text, line);
    buffer_printf(&text,
                  " HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Type: application/json\r\n"
                  "Content-Length: %zu\r\n\r\n",
                  body.size);
    buffer_put_bytes(&text, body);
    const char *reply = exchange(buffer_bytes(&text), true);
    buffer_clear(&text);
    return reply;
}

static void put_id(struct buffer *line, const char *reply, const char *member)
{
    const char *id = strstr(reply, member);
    if (id)
        buffer_put(line, id + strlen(member), strcspn(id + strlen(member), "\""));
}

static void *serve(void *listen)
{
    exit(command_serve((char *[]){"--listen", listen, "--isolation", "thread", "--cpu", "0.05", "--wall",
                                  "0.1", "--idle", "0.5", "--client-timeout", "0.2", "--runner", "R", NULL}));
}

FUZZ_SET_UP
{
    static char listen[32];
    int spare = socket(AF_INET, SOCK_STREAM, 0);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    assert_ok(bind(spare, (struct sockaddr *)&address, sizeof address));
    assert_ok(getsockname(spare, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    close(spare);
    (void)snprintf(listen, sizeof listen, "127.0.0.1:%d", ntohs(address.sin_port));
    (void)signal(SIGPIPE, SIG_IGN);
    assert_ok(pthread_create(&service, NULL, serve, listen));
    while ((spare = connect_to_service()) < 0)
        usleep(10000);
    close(spare);
}

FUZZ_TARGET
{
    struct buffer line = TRUSTED_BUFFER;
    struct reader rest = {input, false};
    for (char letter = 0;
         rest.rest.size && (letter = *reader_take(&rest, 1).data) != '\n' && *input.data != '!';) {
        if (letter != '$')
            buffer_put(&line, &letter, 1);
        else if (*reader_take(&rest, 1).data == 'S')
            put_id(&line, request(LITERAL("POST /v1/sessions"), LITERAL("{}")), "\"session\":\"");
        else
            put_id(&line,
                   request(LITERAL("POST /v1/run"),
                           LITERAL("{\"source\":\"f()\",\"tools\":[{\"name\":\"f\"}]}")),
                   "\"run\":\"");
    }
    if (bytes_start_with(input, LITERAL("!")))
        exchange(rest.rest, false);
    else if (line.size)
        request(buffer_bytes(&line), rest.rest);
    buffer_clear(&line);
    assert_memory_equal(request(LITERAL("GET /healthz"), LITERAL("")), "HTTP/1.1 200", 12);
}
