/* Makes a run's requests with libcurl, on the thread that drives the run and without blocking it. The caller
 * of the library waits on time alone, so we look at the sockets again after a pause that grows with their
 * silence. libcurl follows no redirect: the program's own library does, so the policy judges each hop. */
#include "net/network.h"

#include "base/json.h"
#include "os/lacking.h"

#include <curl/curl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define SHORTEST_PAUSE (MILLISECOND / 10)
#define LONGEST_PAUSE (10 * MILLISECOND)
/* A request gets nowhere while the caller is busy elsewhere, so no more of a gap counts against its time. */
#define LONGEST_GAP (100 * MILLISECOND)

enum { SILENCE_PER_PAUSE = 8, HEADERS_MAX = 64 << 10, HEADER_COUNT_MAX = 256, REPLY_MARKS = 64 };

/* ---- A grant ---- */

static bool is_started;

/* OpenSSL would free its state at exit, while other threads may be using it. */
static void start_libraries(void)
{
    is_started = OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_LOAD_CONFIG, NULL) &&
                 curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

/* Reading a bundle takes longer than most requests, so it is done once for a grant. */
static isolet_status load_certificates(isolet_network *network, const char *file)
{
    network->trusted = X509_STORE_new();
    if (!network->trusted)
        return fail_nomem();
    file = file ?: secure_getenv("SSL_CERT_FILE");
    bool is_loaded = file ? X509_STORE_load_file(network->trusted, file)
                          : X509_STORE_load_path(network->trusted, "/etc/ssl/certs");
    if (!file) /* Red Hat's place */
        X509_STORE_load_file(network->trusted, "/etc/pki/tls/cert.pem");
    X509_STORE_set_flags(network->trusted, X509_V_FLAG_PARTIAL_CHAIN);
    ERR_clear_error();
    return is_loaded
               ? ISOLET_OK
               : fail(ISOLET_E_ARGUMENT, "cannot read certificates in PEM from %s", file ?: "the system");
}

isolet_status network_new(const isolet_network_options *options, isolet_network **out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!(options->timeout > 0))
        return fail(ISOLET_E_ARGUMENT, "a request's timeout must be above 0 seconds, not %g",
                    options->timeout);
    pthread_once(&once, start_libraries);
    isolet_network *network = is_started ? calloc(1, sizeof *network) : NULL;
    if (!network)
        return fail_nomem();
    network->references = 1;
    network->timeout = time_from_seconds(options->timeout);
    network->is_early = options->early;
    isolet_status status = policy_init(&network->policy, options);
    if (status == ISOLET_OK && (network->policy.needs_tls || options->ca_file))
        status = load_certificates(network, options->ca_file);
    if (status == ISOLET_OK)
        *out = network;
    else
        network_release(network);
    return status;
}

isolet_network *network_retain(isolet_network *network)
{
    if (network)
        network->references++;
    return network;
}

void network_release(isolet_network *network)
{
    if (!network || atomic_fetch_sub(&network->references, 1) > 1)
        return;
    policy_clear(&network->policy);
    X509_STORE_free(network->trusted);
    free(network);
}

/* ---- One request ---- */

struct request {
    struct request *next;
    struct requests *owner;
    uint64_t id;
    CURL *transfer;
    struct curl_slist *headers;
    struct buffer sent, head, body;
    bool has_head, is_head_only, met_private_address, met_public_address, lacks_room;
    int64_t waited, silent, patience; /* the last is how long the program lets it be silent */
    curl_off_t moved;
    char cause[CURL_ERROR_SIZE];

    isolet_call_state state;
    struct buffer outcome;
};

struct requests {
    const isolet_network *network;
    CURLM *multi;
    struct request *first;
    size_t reply_max;
    uint64_t room;
    int64_t advanced_at, active_at;
};

static void stop_transfer(struct request *request)
{
    if (request->transfer)
        curl_multi_remove_handle(request->owner->multi, request->transfer);
    curl_easy_cleanup(request->transfer);
    curl_slist_free_all(request->headers);
    request->transfer = NULL;
    request->headers = NULL;
    buffer_clear(&request->sent);
    buffer_clear(&request->head);
    buffer_clear(&request->body);
}

/* The guest tells the kind of failure by the words before the colon. */
__attribute__((format(printf, 2, 3))) static isolet_status end_in_failure(struct request *request,
                                                                          const char *format, ...)
{
    char words[2048];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(words, sizeof words, format, values);
    va_end(values);
    stop_transfer(request);
    request->state = ISOLET_CALL_FAILED;
    buffer_truncate(&request->outcome, 0);
    buffer_put_bytes(&request->outcome, bytes_from(words));
    return buffer_check(&request->outcome, "an error");
}

/* libcurl connects this socket to the address that it shows here, so no second look-up can change it. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *to)
{
    struct request *request = context;
    (void)purpose;
    if (!policy_allows_address(&request->owner->network->policy, &to->addr)) {
        request->met_private_address = true;
        return CURL_SOCKET_BAD;
    }
    request->met_public_address = true;
    return os_close_on_exec(socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol));
}

static CURLcode use_certificates(CURL *transfer, void *tls, void *trusted)
{
    (void)transfer;
    SSL_CTX_set1_cert_store(tls, trusted);
    return CURLE_OK;
}

static bool starts_with(isolet_bytes line, const char *start)
{
    return line.size >= strlen(start) && curl_strnequal(line.data, start, strlen(start));
}

/* Keeps the last reply's head, without what describes the body as it travelled, and without trailers. */
static size_t take_line(char *data, size_t one, size_t size, void *context)
{
    struct request *request = context;
    isolet_bytes line = {data, one * size};
    long code = 0;
    curl_easy_getinfo(request->transfer, CURLINFO_RESPONSE_CODE, &code);
    request->silent = 0;
    if (request->has_head || code < 200 || starts_with(line, "transfer-encoding:") ||
        (!request->is_head_only &&
         (starts_with(line, "content-length:") || starts_with(line, "content-encoding:"))))
        return size;
    request->has_head = *data == '\r' || *data == '\n';
    if (!request->has_head)
        buffer_put_bytes(&request->head, line);
    return request->head.status ? CURL_WRITEFUNC_ERROR : size;
}

/* It gets the body as it is decompressed, so the limit holds for what that grows to. */
static size_t take_body(char *data, size_t one, size_t size, void *context)
{
    struct request *request = context;
    request->lacks_room = size > request->owner->room;
    if (request->lacks_room)
        return CURL_WRITEFUNC_ERROR;
    request->owner->room -= size;
    request->body.ceiling = request->head.ceiling - request->head.size;
    buffer_put(&request->body, data, one * size);
    return request->body.status ? CURL_WRITEFUNC_ERROR : size;
}

/* ---- From a call to a request ---- */

static isolet_status malformed(void)
{
    return fail(ISOLET_E_ARGUMENT, "the call does not describe a request");
}

/* Appends a string, or the bytes that a tagged value stands for. */
static isolet_status put_decoded(struct buffer *out, yyjson_val *value)
{
    yyjson_val *tagged = yyjson_obj_get(value, "$py:bytes");
    isolet_bytes text = {yyjson_get_str(tagged ?: value), yyjson_get_len(tagged ?: value)};
    if (!text.data || (tagged && text.size % 4))
        return malformed();
    char *room = buffer_extend(out, tagged ? text.size / 4 * 3 : text.size);
    if (!room)
        return out->status == ISOLET_E_NOMEM
                   ? fail_nomem()
                   : fail(ISOLET_E_ARGUMENT, "its headers are past %d bytes", HEADERS_MAX);
    if (!tagged || !text.size) {
        memcpy(room, text.data, text.size);
        return ISOLET_OK;
    }
    if (EVP_DecodeBlock((uint8_t *)room, (const uint8_t *)text.data, (int)text.size) !=
        (int)text.size / 4 * 3)
        return malformed();
    buffer_truncate(out, out->size - (text.data[text.size - 1] == '=') - (text.data[text.size - 2] == '='));
    return ISOLET_OK;
}

/* To libcurl, "Name;" is a header with no value, and "Name:" is one to leave out. */
static isolet_status add_header(struct request *request, isolet_bytes name, const char *mark,
                                isolet_bytes value)
{
    struct buffer line = TRUSTED_BUFFER;
    buffer_printf(&line, "%.*s%s%.*s%c", (int)name.size, name.data, mark ?: (value.size ? ": " : ";"),
                  (int)value.size, value.data, '\0');
    struct curl_slist *headers = line.status ? NULL : curl_slist_append(request->headers, line.data);
    buffer_clear(&line);
    request->headers = headers ?: request->headers;
    return headers ? ISOLET_OK : fail_nomem();
}

static isolet_status add_headers(struct request *request, const struct url *url, yyjson_val *pairs,
                                 struct buffer *text)
{
    const struct policy *policy = &request->owner->network->policy;
    if (yyjson_arr_size(pairs) > HEADER_COUNT_MAX)
        return fail(ISOLET_E_ARGUMENT, "it has more than %d headers", HEADER_COUNT_MAX);
    yyjson_arr_iter each = yyjson_arr_iter_with(pairs);
    for (yyjson_val *pair; (pair = yyjson_arr_iter_next(&each));) {
        size_t start = text->size;
        TRY(put_decoded(text, yyjson_arr_get(pair, 0)));
        size_t middle = text->size;
        TRY(put_decoded(text, yyjson_arr_get(pair, 1)));
        isolet_bytes name = {text->data + start, middle - start};
        isolet_bytes value = {text->data + middle, text->size - middle};
        bool is_replaced = false;
        TRY(policy_judge_header(policy, url, name, value, &is_replaced));
        TRY(is_replaced ? ISOLET_OK : add_header(request, name, NULL, value));
    }
    isolet_header header;
    for (size_t next = 0; policy_next_header(policy, url, &next, &header);)
        TRY(add_header(request, bytes_from(header.name), NULL, bytes_from(header.value)));
    /* A server that leaves a body unread would take it for the next request, which nobody has judged. */
    TRY(request->sent.size ? add_header(request, LITERAL("Connection"), NULL, LITERAL("close")) : ISOLET_OK);
    TRY(add_header(request, LITERAL("Expect"), ":", LITERAL("")));
    return add_header(request, LITERAL("Content-Type"), ":", LITERAL(""));
}

static isolet_status begin_transfer(struct request *request, const char *method, const char *url)
{
    CURL *transfer = request->transfer = curl_easy_init();
    request->is_head_only = strcmp(method, "HEAD") == 0;
    bool has_body = !request->is_head_only && (request->sent.size || *method == 'P'); /* POST, PUT, PATCH */
#define SET(option, value) (curl_easy_setopt(transfer, CURLOPT_##option, value) == CURLE_OK)
    bool is_set = transfer && SET(URL, url) && SET(PATH_AS_IS, 1L) && SET(CUSTOMREQUEST, method) &&
                  SET(NOBODY, (long)request->is_head_only) && SET(HTTPHEADER, request->headers) &&
                  (!has_body || (SET(POSTFIELDSIZE_LARGE, (curl_off_t)request->sent.size) &&
                                 SET(POSTFIELDS, buffer_bytes(&request->sent).data))) &&
                  SET(ACCEPT_ENCODING, "") && SET(NOSIGNAL, 1L) && SET(PRIVATE, request) &&
                  SET(ERRORBUFFER, request->cause) && SET(OPENSOCKETFUNCTION, open_socket) &&
                  SET(OPENSOCKETDATA, request) && SET(SSL_CTX_FUNCTION, use_certificates) &&
                  SET(SSL_CTX_DATA, request->owner->network->trusted) && SET(HEADERFUNCTION, take_line) &&
                  SET(HEADERDATA, request) && SET(WRITEFUNCTION, take_body) && SET(WRITEDATA, request) &&
                  SET(FORBID_REUSE, (long)(request->sent.size > 0)) &&
                  /* libcurl repeats a request whose old connection dies, though the server may have acted. */
                  SET(FRESH_CONNECT, (long)(!request->is_head_only && strcmp(method, "GET") != 0));
#undef SET
    return is_set && curl_multi_add_handle(request->owner->multi, transfer) == CURLM_OK ? ISOLET_OK
                                                                                        : fail_nomem();
}

static isolet_bytes string_at(yyjson_val *array, size_t index)
{
    yyjson_val *string = yyjson_arr_get(array, index);
    return yyjson_is_str(string) ? (isolet_bytes){yyjson_get_str(string), yyjson_get_len(string)}
                                 : LITERAL("");
}

static isolet_status begin(struct request *request, yyjson_val *args, yyjson_val *kwargs)
{
    isolet_bytes method = string_at(args, 0);
    yyjson_val *body = yyjson_obj_get(kwargs, "body");
    double patience = yyjson_get_num(yyjson_obj_get(kwargs, "timeout"));
    request->patience = patience > 0 ? time_from_seconds(patience) : FOREVER;
    struct url url;
    struct buffer headers = BUFFER(HEADERS_MAX);
    isolet_status status = policy_judge(&request->owner->network->policy, method, string_at(args, 1), &url);
    status = status ?: (body ? put_decoded(&request->sent, body) : ISOLET_OK);
    status = status ?: add_headers(request, &url, yyjson_obj_get(kwargs, "headers"), &headers);
    status = status ?: begin_transfer(request, method.data, url.text);
    buffer_clear(&headers);
    free(url.text);
    if (status != ISOLET_E_ARGUMENT)
        return status;
    isolet_bytes asked = string_at(args, 1);
    return end_in_failure(request, "refused: %.20s %.200s: %s", method.data, asked.data, error_last());
}

isolet_status requests_start(struct requests *requests, const isolet_call *call)
{
    struct request *request = malloc(sizeof *request);
    if (!request)
        return fail_nomem();
    size_t most = requests->reply_max > REPLY_MARKS ? (requests->reply_max - REPLY_MARKS) / 4 * 3 : 0;
    *request = (struct request){.next = requests->first,
                                .owner = requests,
                                .id = call->id,
                                .sent = BUFFER(call->kwargs.size),
                                .head = BUFFER(most),
                                .outcome = TRUSTED_BUFFER};
    requests->active_at = time_now();
    if (requests_due(requests) == INT64_MAX)
        requests->advanced_at = requests->active_at;
    requests->first = request;
    yyjson_doc *args = yyjson_read(call->args.data, call->args.size, YYJSON_READ_BIGNUM_AS_RAW);
    yyjson_doc *kwargs = yyjson_read(call->kwargs.data, call->kwargs.size, YYJSON_READ_BIGNUM_AS_RAW);
    isolet_status status = args && kwargs
                               ? begin(request, yyjson_doc_get_root(args), yyjson_doc_get_root(kwargs))
                               : end_in_failure(request, "refused: the call cannot be read");
    yyjson_doc_free(args);
    yyjson_doc_free(kwargs);
    return status;
}

/* ---- From a reply to an answer ---- */

static void put_encoded(struct request *request, const char *before, struct buffer *part)
{
    policy_hide_secrets(&request->owner->network->policy, part);
    buffer_printf(&request->outcome, "%s{\"$py:bytes\":\"", before);
    char *room = buffer_extend(&request->outcome, (part->size + 2) / 3 * 4);
    if (room)
        EVP_EncodeBlock((uint8_t *)room, (const uint8_t *)buffer_bytes(part).data, (int)part->size);
    buffer_put_bytes(&request->outcome, LITERAL("\"}"));
}

static isolet_status end_in_reply(struct request *request)
{
    put_encoded(request, "[", &request->head);
    put_encoded(request, ",", &request->body);
    buffer_put_bytes(&request->outcome, LITERAL("]"));
    stop_transfer(request);
    request->state = ISOLET_CALL_ANSWERED;
    return buffer_check(&request->outcome, "a reply");
}

/* libcurl's longer account may name an address or quote the server, so the program gets it only for TLS. */
static isolet_status end(struct request *request, CURLcode code)
{
    if (code == CURLE_OK)
        return request->has_head ? end_in_reply(request)
                                 : end_in_failure(request, "failed: no final reply came");
    if (request->head.status == ISOLET_E_NOMEM || request->body.status == ISOLET_E_NOMEM)
        return fail_nomem();
    if (request->head.status || request->body.status)
        return end_in_failure(
            request,
            "failed: the reply is larger than %zu bytes, which is three quarters of the message limit",
            request->head.ceiling);
    if (request->lacks_room)
        return end_in_failure(request, "failed: the replies in flight are together past the memory limit");
    if (request->met_private_address && !request->met_public_address)
        return end_in_failure(request,
                              "refused: the URL's host is at a private, loopback or link-local address. Only "
                              "a prefix with that address and port in place of the name allows it");
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CONNECT_ERROR)
        return end_in_failure(request, "cannot connect: %s", request->cause);
    bool has_connected = code != CURLE_COULDNT_RESOLVE_HOST && code != CURLE_COULDNT_CONNECT;
    return end_in_failure(request, "%s: %s", has_connected ? "failed" : "cannot connect",
                          curl_easy_strerror(code));
}

/* ---- A run's requests ---- */

isolet_status requests_new(const isolet_network *network, size_t reply_max, struct requests **out)
{
    struct requests *requests = malloc(sizeof *requests);
    CURLM *multi = requests ? curl_multi_init() : NULL;
    if (!multi) {
        free(requests);
        return fail(ISOLET_E_SYSTEM, "cannot set up HTTP requests: %m");
    }
    curl_multi_setopt(multi, CURLMOPT_QUICK_EXIT,
                      1L); /* or the run's end would wait for a slow name server */
    curl_multi_setopt(multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, (long)ISOLET_CALLS_IN_FLIGHT + 1);
    *requests = (struct requests){.network = network, .multi = multi, .reply_max = reply_max};
    *out = requests;
    return ISOLET_OK;
}

void requests_cancel(struct requests *requests, uint64_t id)
{
    struct request **link = &requests->first;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    struct request *request = *link;
    if (!request)
        return;
    *link = request->next;
    stop_transfer(request);
    buffer_clear(&request->outcome);
    free(request);
}

void requests_free(struct requests *requests)
{
    if (!requests)
        return;
    while (requests->first)
        requests_cancel(requests, requests->first->id);
    curl_multi_cleanup(requests->multi);
    free(requests);
}

static isolet_status keep_time(struct request *request, int64_t gap, int64_t now)
{
    curl_off_t up = 0;
    curl_off_t down = 0;
    curl_easy_getinfo(request->transfer, CURLINFO_SIZE_UPLOAD_T, &up);
    curl_easy_getinfo(request->transfer, CURLINFO_SIZE_DOWNLOAD_T, &down);
    request->waited += gap;
    request->silent += gap;
    if (up + down != request->moved) {
        request->moved = up + down;
        request->silent = 0;
        request->owner->active_at = now;
    }
    int64_t timeout = request->owner->network->timeout;
    if (request->waited >= timeout)
        return end_in_failure(request, "timed out: the host allows a request %g s", time_to_seconds(timeout));
    if (request->silent >= request->patience)
        return end_in_failure(request, "timed out: nothing came for %g s",
                              time_to_seconds(request->patience));
    return ISOLET_OK;
}

isolet_status requests_advance(struct requests *requests, uint64_t room)
{
    int64_t now = time_now();
    int64_t gap = now - requests->advanced_at < LONGEST_GAP ? now - requests->advanced_at : LONGEST_GAP;
    requests->advanced_at = now;
    for (const struct request *request = requests->first; request; request = request->next)
        room -= size_min(room, request->sent.size + request->head.size + request->body.size);
    requests->room = room;
    int count = 0;
    if (curl_multi_perform(requests->multi, &count) != CURLM_OK)
        return fail_nomem();
    for (const CURLMsg *news; (news = curl_multi_info_read(requests->multi, &count));) {
        char *request = NULL;
        curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &request);
        TRY(end((struct request *)request, news->data.result));
    }
    for (struct request *request = requests->first; request; request = request->next)
        TRY(request->transfer ? keep_time(request, gap, now) : ISOLET_OK);
    return ISOLET_OK;
}

int64_t requests_due(const struct requests *requests)
{
    if (!requests->first)
        return INT64_MAX;
    int64_t pause = (requests->advanced_at - requests->active_at) / SILENCE_PER_PAUSE;
    if (pause <= 0)
        return requests->advanced_at;
    return requests->advanced_at + time_later(SHORTEST_PAUSE, pause < LONGEST_PAUSE ? pause : LONGEST_PAUSE);
}

bool requests_next_ended(const struct requests *requests, uint64_t *id, isolet_call_state *state,
                         isolet_bytes *content)
{
    const struct request *oldest = NULL;
    for (const struct request *request = requests->first; request; request = request->next)
        oldest = request->state == ISOLET_CALL_OPEN ? oldest : request;
    if (oldest) {
        *id = oldest->id;
        *state = oldest->state;
        *content = buffer_bytes(&oldest->outcome);
    }
    return oldest != NULL;
}
