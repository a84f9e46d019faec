/* Judges requests. A URL is split by libcurl's parser, the one that will read it again, and is then put into
 * one spelling. That spelling is both what is compared with the prefixes and what is sent. */
#include "net/policy.h"

#include "os/lacking.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define UNRESERVED LOWER UPPER DIGITS "-._~"
#define TOKEN UNRESERVED "!#$%&'*+^`|"
#define SHOWN(bytes) (int)size_min((bytes).size, 200), (bytes).data

enum { SHORTEST_SECRET = 6, LISTED_MAX = 600 };

static bool is_one_of(char letter, const char *set)
{
    return letter && strchr(set, letter);
}

static bool is_made_of(isolet_bytes text, const char *set)
{
    for (size_t i = 0; i < text.size; i++)
        if (!is_one_of(text.data[i], set))
            return false;
    return text.size > 0;
}

/* Not tolower, which follows the host's locale. */
static char lower(char letter)
{
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

/* ---- The one spelling of a URL ---- */

/* The byte that the escape at the start of `text` stands for, or -1. */
static int escaped_byte(const char *text, size_t size)
{
    if (size < 3 || *text != '%' || !is_made_of((isolet_bytes){text + 1, 2}, DIGITS "abcdefABCDEF"))
        return -1;
    return (int)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
}

/* Escapes what a URL cannot hold. In a path it also unescapes what needs no escape; a query may be signed. */
static void put_escaped(struct buffer *out, isolet_bytes text, bool is_path)
{
    for (size_t i = 0; i < text.size; i++) {
        int byte = is_path ? escaped_byte(text.data + i, text.size - i) : -1;
        char letter = (char)(byte < 0 ? text.data[i] : byte);
        bool is_plain =
            is_one_of(letter, UNRESERVED) ||
            (byte < 0 && is_one_of(letter, is_path ? "!$&'()*+,;=:@/" : "!$&'()*+,;=:@/?%[]{}|^`"));
        if (is_plain)
            buffer_put(out, &letter, 1);
        else
            buffer_printf(out, "%%%02X", (unsigned char)letter);
        i += byte < 0 ? 0 : 2;
    }
}

/* Appends a path, which starts with a slash, and follows its "." and ".." as RFC 3986 does. */
static void put_path(struct buffer *out, const char *path)
{
    size_t root = out->size;
    while (*path && !out->status) {
        size_t start = out->size;
        size_t size = 1 + strcspn(path + 1, "/");
        put_escaped(out, (isolet_bytes){path, size}, true);
        path += size;
        isolet_bytes segment = {out->data + start, out->size - start};
        bool goes_up = bytes_equal(segment, LITERAL("/.."));
        if (out->status || !(goes_up || bytes_equal(segment, LITERAL("/."))))
            continue;
        const char *parent = goes_up ? memrchr(out->data + root, '/', start - root) : NULL;
        buffer_truncate(out, parent ? (size_t)(parent - out->data) : start);
        buffer_put(out, "/", !*path);
    }
}

/* Some servers unescape a path again and again, end a segment at other marks than a slash, or trim it. This
 * says whether any of them could find a ".." in it. `path` is overwritten. */
static bool may_climb(char *path, size_t size)
{
    size_t end = 0;
    for (size_t i = 0; i < size; i++) {
        path[end++] = path[i];
        for (int byte; end >= 3 && (byte = escaped_byte(path + end - 3, 3)) >= 0; end -= 2)
            path[end - 3] = (char)byte;
    }
    size_t dots = 0;
    bool has_name = false;
    for (size_t i = 0; i <= end; i++) {
        if (i < end && path[i] && !is_one_of(path[i], "/\\;?#")) {
            dots += path[i] == '.';
            has_name |= path[i] != '.' && (unsigned char)path[i] > ' ';
        } else if (dots == 2 && !has_name) {
            return true;
        } else {
            dots = has_name = 0;
        }
    }
    return false;
}

enum part { SCHEME, HOST, PORT, PATH, QUERY, ZONE, PART_COUNT };

static isolet_status split(isolet_bytes text, char *parts[PART_COUNT])
{
    static const CURLUPart names[] = {CURLUPART_SCHEME, CURLUPART_HOST,  CURLUPART_PORT,
                                      CURLUPART_PATH,   CURLUPART_QUERY, CURLUPART_ZONEID};
    if (text.size > URL_MAX)
        return fail(ISOLET_E_ARGUMENT, "it is longer than %d bytes", URL_MAX);
    if (memchr(text.data, '\0', text.size))
        return fail(ISOLET_E_ARGUMENT, "it holds a NUL");
    char *copy = strndup(text.data, text.size);
    CURLU *parser = copy ? curl_url() : NULL;
    unsigned flags = CURLU_DISALLOW_USER | CURLU_PATH_AS_IS | CURLU_NON_SUPPORT_SCHEME;
    CURLUcode code = parser ? curl_url_set(parser, CURLUPART_URL, copy, flags) : CURLUE_OUT_OF_MEMORY;
    for (int part = 0; part < PART_COUNT && code == CURLUE_OK; part++)
        if (curl_url_get(parser, names[part], &parts[part], CURLU_NO_DEFAULT_PORT) == CURLUE_OUT_OF_MEMORY)
            code = CURLUE_OUT_OF_MEMORY;
    curl_url_cleanup(parser);
    free(copy);
    if (code == CURLUE_OUT_OF_MEMORY)
        return fail_nomem();
    if (code == CURLUE_USER_NOT_ALLOWED)
        return fail(ISOLET_E_ARGUMENT, "it has a user's name before the host");
    if (code == CURLUE_BAD_SCHEME ||
        (code == CURLUE_OK && strcmp(parts[SCHEME], "http") != 0 && strcmp(parts[SCHEME], "https") != 0))
        return fail(ISOLET_E_ARGUMENT, "it does not start with http:// or https://");
    return code == CURLUE_OK ? ISOLET_OK : fail(ISOLET_E_ARGUMENT, "%s", curl_url_strerror(code));
}

static isolet_status join(char *parts[PART_COUNT], struct url *url)
{
    for (char *letter = parts[HOST]; *letter; letter++)
        *letter = lower(*letter);
    const char *letters = *parts[HOST] == '[' ? DIGITS "abcdef[:.]" : LOWER DIGITS "-._";
    if (parts[ZONE] || !is_made_of(bytes_from(parts[HOST]), letters))
        return fail(ISOLET_E_ARGUMENT, "its host is neither an address nor one name in ASCII");
    struct buffer out = BUFFER(4 * URL_MAX);
    buffer_printf(&out, "%s://%s%s%s", parts[SCHEME], parts[HOST], parts[PORT] ? ":" : "", parts[PORT] ?: "");
    url->path_at = out.size;
    put_path(&out, parts[PATH]);
    url->query_at = out.size;
    buffer_put(&out, "?", parts[QUERY] != NULL);
    put_escaped(&out, bytes_from(parts[QUERY]), false);
    buffer_put(&out, "", 1);
    url->text = out.data;
    TRY(buffer_check(&out, "the URL"));
    struct buffer path = buffer_copy((isolet_bytes){out.data + url->path_at, url->query_at - url->path_at});
    isolet_status status = buffer_check(&path, "the URL");
    if (status == ISOLET_OK && may_climb(path.data, path.size))
        status = fail(ISOLET_E_ARGUMENT, "a server might read \"..\" in its path");
    buffer_clear(&path);
    return status;
}

/* Free its text, whatever the outcome. */
static isolet_status url_read(isolet_bytes text, struct url *url)
{
    char *parts[PART_COUNT] = {NULL};
    *url = (struct url){0};
    isolet_status status = split(text, parts) ?: join(parts, url);
    for (int part = 0; part < PART_COUNT; part++)
        curl_free(parts[part]);
    return status;
}

/* A prefix ends where a segment does: "/v1" covers "/v1/users" and not "/v10". */
static bool covers(const struct url *prefix, const struct url *url)
{
    size_t size = prefix->query_at;
    return strncmp(prefix->text, url->text, size) == 0 &&
           (prefix->text[size - 1] == '/' || size == url->query_at || url->text[size] == '/');
}

/* ---- Addresses. One of IPv4 is held in its IPv6 form ---- */

struct endpoint {
    struct in6_addr address;
    uint16_t port;
};

static struct in6_addr from_ipv4(const void *bytes)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xff, 0xff}};
    memcpy(address.s6_addr + 12, bytes, 4);
    return address;
}

struct range {
    uint8_t start[16], bits;
};

static bool is_within(const uint8_t *address, const struct range *ranges, size_t count)
{
    for (const struct range *range = ranges; range < ranges + count; range++) {
        size_t whole = range->bits / 8;
        if (memcmp(address, range->start, whole) == 0 &&
            (address[whole] ^ range->start[whole]) >> (8 - range->bits % 8) == 0)
            return true;
    }
    return false;
}

/* The ranges are those that IANA's registries of special addresses do not call globally reachable, with
 * multicast, tunnels, and the address at which Azure's machines reach their host. */
static bool is_public(const struct in6_addr *address)
{
    static const struct range special_4[] = {{{0}, 8},
                                             {{10}, 8},
                                             {{100, 64}, 10},
                                             {{127}, 8},
                                             {{169, 254}, 16},
                                             {{172, 16}, 12},
                                             {{192, 0, 0}, 24},
                                             {{192, 0, 2}, 24},
                                             {{192, 88, 99}, 24},
                                             {{192, 168}, 16},
                                             {{198, 18}, 15},
                                             {{198, 51, 100}, 24},
                                             {{203, 0, 113}, 24},
                                             {{224}, 3},
                                             {{168, 63, 129, 16}, 32}};
    static const struct range holds_4[] = {{{[10] = 0xff, 0xff}, 96}, {{0, 0x64, 0xff, 0x9b}, 96}};
    static const struct range global_6 = {{0x20}, 3};
    static const struct range special_6[] = {
        {{0x20, 0x01}, 23}, {{0x20, 0x01, 0x0d, 0xb8}, 32}, {{0x20, 0x02}, 16}, {{0x3f, 0xff}, 20}};
    uint8_t bytes[sizeof *address + 1] = {0}; /* is_within reads one past a whole address */
    memcpy(bytes, address, sizeof *address);
    if (is_within(bytes, holds_4, COUNT_OF(holds_4)))
        return !is_within(bytes + 12, special_4, COUNT_OF(special_4));
    return is_within(bytes, &global_6, 1) && !is_within(bytes, special_6, COUNT_OF(special_6));
}

/* False if the URL's host is a name. */
static bool endpoint_of(const struct url *url, struct endpoint *out)
{
    const char *host = strchr(url->text, '/') + 2;
    bool is_6 = *host == '[';
    size_t size = strcspn(host + is_6, is_6 ? "]" : ":/");
    char text[INET6_ADDRSTRLEN] = "";
    struct in_addr short_address;
    if (size < sizeof text)
        memcpy(text, host + is_6, size);
    const char *after = host + size + (is_6 ? 2 : 0);
    out->port = (uint16_t)(*after == ':' ? strtol(after + 1, NULL, 10) : url->text[4] == 's' ? 443 : 80);
    if (is_6)
        return inet_pton(AF_INET6, text, &out->address) == 1;
    if (inet_pton(AF_INET, text, &short_address) != 1)
        return false;
    out->address = from_ipv4(&short_address);
    return true;
}

/* ---- The policy ---- */

struct added_header {
    struct url prefix;
    char *name, *value;
};

/* Servers that hand headers to a program as variables take "_" for "-". */
static char folded(char letter)
{
    return (char)(letter == '_' ? '-' : lower(letter));
}

/* A pattern that ends in "-" stands for all names that start so. */
static bool is_named(isolet_bytes name, isolet_bytes pattern)
{
    for (size_t i = 0; i < pattern.size; i++)
        if (i == name.size || folded(name.data[i]) != folded(pattern.data[i]))
            return false;
    return name.size == pattern.size || pattern.data[pattern.size - 1] == '-';
}

/* `patterns` has a space after each. */
static bool is_among(isolet_bytes name, const char *patterns)
{
    for (const char *end; (end = strchr(patterns, ' ')); patterns = end + 1)
        if (is_named(name, (isolet_bytes){patterns, (size_t)(end - patterns)}))
            return true;
    return false;
}

static bool is_of_connection(isolet_bytes name)
{
    return is_among(name, "accept-encoding connection content-length expect host keep-alive proxy proxy- te "
                          "trailer transfer-encoding upgrade ");
}

static bool is_header(isolet_bytes name, isolet_bytes value)
{
    for (size_t i = 0; i < value.size; i++)
        if (((unsigned char)value.data[i] < ' ' && value.data[i] != '\t') || value.data[i] == 0x7f)
            return false;
    return is_made_of(name, TOKEN);
}

/* No message shows a prefix that has an "@", since a password may come before that. */
static isolet_status read_prefix(const char *text, struct url *prefix)
{
    isolet_bytes given = bytes_from(text);
    isolet_status status = url_read(given, prefix);
    if (status == ISOLET_OK && strpbrk(given.data, "?#*"))
        status = fail(ISOLET_E_ARGUMENT, "a prefix has no query, fragment or wildcard");
    if (status != ISOLET_E_ARGUMENT)
        return status;
    const char *shown = strrchr(given.data, '@') ?: given.data;
    return fail(status, "cannot use the prefix \"%.*s\": %s", (int)size_min(strcspn(shown, "?"), 200), shown,
                error_last());
}

static isolet_status add_prefix(struct policy *policy, const char *text)
{
    struct url *prefix = (struct url *)buffer_extend(&policy->prefixes, sizeof *prefix);
    if (!prefix)
        return fail_nomem();
    if (text && (strcmp(text, "http://") == 0 || strcmp(text, "https://") == 0))
        *prefix = (struct url){strdup(text), strlen(text), strlen(text)};
    else
        TRY(read_prefix(text, prefix));
    if (!prefix->text)
        return fail_nomem();
    policy->needs_tls |= prefix->text[4] == 's';
    return ISOLET_OK;
}

static isolet_status add_method(struct policy *policy, const char *text)
{
    isolet_bytes name = bytes_from(text);
    if (!is_made_of(name, UPPER LOWER "-"))
        return fail(ISOLET_E_ARGUMENT, "\"%.*s\" is not the name of a method", SHOWN(name));
    if (is_among(name, "connect trace track "))
        return fail(ISOLET_E_ARGUMENT, "the method %s cannot be allowed: it opens a tunnel or echoes secrets",
                    text);
    buffer_put(&policy->methods, ", ", policy->methods.size ? 2 : 0);
    for (; *text; text++)
        buffer_put(&policy->methods, &(char){(char)(*text >= 'a' ? *text - 'a' + 'A' : *text)}, 1);
    return buffer_check(&policy->methods, "the list of methods");
}

static isolet_status add_header(struct policy *policy, const isolet_header *given)
{
    isolet_bytes name = bytes_from(given->name);
    isolet_bytes value = bytes_from(given->value);
    if (!is_made_of(name, TOKEN))
        return fail(ISOLET_E_ARGUMENT, "a header's name may hold no space, colon or other such mark");
    if (!is_header(name, value))
        return fail(ISOLET_E_ARGUMENT,
                    "the value of the header %.*s holds a line end or another control character",
                    SHOWN(name));
    if (is_of_connection(name))
        return fail(ISOLET_E_ARGUMENT, "the header %.*s belongs to the connection, and cannot be set",
                    SHOWN(name));
    struct added_header *header = (struct added_header *)buffer_extend(&policy->headers, sizeof *header);
    if (!header)
        return fail_nomem();
    while (value.size && is_one_of(value.data[value.size - 1], " \t"))
        value.size--;
    size_t blanks = size_min(strspn(value.data, " \t"), value.size);
    *header = (struct added_header){.name = strdup(name.data),
                                    .value = strndup(value.data + blanks, value.size - blanks)};
    TRY(header->name && header->value ? read_prefix(given->prefix, &header->prefix) : fail_nomem());
    FOR_EACH (const struct url, prefix, policy->prefixes)
        if (covers(prefix, &header->prefix) || covers(&header->prefix, prefix))
            return ISOLET_OK;
    return fail(ISOLET_E_ARGUMENT, "the header %.*s is for %.200s, where no URL is allowed", SHOWN(name),
                header->prefix.text);
}

isolet_status policy_init(struct policy *policy, const isolet_network_options *options)
{
    *policy =
        (struct policy){.prefixes = TRUSTED_BUFFER, .headers = TRUSTED_BUFFER, .methods = TRUSTED_BUFFER};
    if (!options->allow_count)
        return fail(ISOLET_E_ARGUMENT, "a network must allow at least one prefix of URLs");
    for (size_t i = 0; i < options->allow_count; i++)
        TRY(add_prefix(policy, options->allow[i]));
    for (size_t i = 0; i < options->method_count; i++)
        TRY(add_method(policy, options->methods[i]));
    for (size_t i = 0; i < options->header_count; i++)
        TRY(add_header(policy, &options->headers[i]));
    return options->method_count ? ISOLET_OK : add_method(policy, "GET") ?: add_method(policy, "HEAD");
}

void policy_clear(struct policy *policy)
{
    FOR_EACH (struct url, prefix, policy->prefixes)
        free(prefix->text);
    FOR_EACH (struct added_header, header, policy->headers) {
        free(header->prefix.text);
        free(header->name);
        free(header->value);
    }
    buffer_clear(&policy->prefixes);
    buffer_clear(&policy->headers);
    buffer_clear(&policy->methods);
}

static bool allows_method(const struct policy *policy, isolet_bytes method)
{
    for (isolet_bytes rest = buffer_bytes(&policy->methods);;) {
        const char *comma = memchr(rest.data, ',', rest.size);
        size_t size = comma ? (size_t)(comma - rest.data) : rest.size;
        if (bytes_equal(method, (isolet_bytes){rest.data, size}))
            return true;
        if (!comma)
            return false;
        rest = (isolet_bytes){comma + 2, rest.size - size - 2};
    }
}

static isolet_status judge(const struct policy *policy, isolet_bytes method, isolet_bytes text,
                           struct url *url)
{
    TRY(url_read(text, url));
    FOR_EACH (const struct url, prefix, policy->prefixes)
        if (covers(prefix, url))
            return allows_method(policy, method) ? ISOLET_OK
                                                 : fail(ISOLET_E_ARGUMENT, "its method is not allowed");
    return fail(ISOLET_E_ARGUMENT, "it is outside the allowed URLs");
}

isolet_status policy_judge(const struct policy *policy, isolet_bytes method, isolet_bytes url,
                           struct url *out)
{
    isolet_status status = judge(policy, method, url, out);
    if (status == ISOLET_OK)
        return status;
    free(out->text);
    out->text = NULL;
    char allowed[LISTED_MAX] = "";
    size_t used = 0;
    FOR_EACH (const struct url, prefix, policy->prefixes)
        if (used < sizeof allowed)
            used += (size_t)snprintf(allowed + used, sizeof allowed - used, "%s%s", used ? ", " : "",
                                     prefix->text);
    return fail(status, "%s. The host allows %.*s for URLs that start with %s%s", error_last(),
                SHOWN(buffer_bytes(&policy->methods)), allowed, used < sizeof allowed ? "" : "...");
}

bool policy_allows_address(const struct policy *policy, const struct sockaddr *address)
{
    const struct sockaddr_in *as_4 = (const struct sockaddr_in *)address;
    const struct sockaddr_in6 *as_6 = (const struct sockaddr_in6 *)address;
    if (address->sa_family != AF_INET && address->sa_family != AF_INET6)
        return false;
    struct endpoint wanted = address->sa_family == AF_INET
                                 ? (struct endpoint){from_ipv4(&as_4->sin_addr), ntohs(as_4->sin_port)}
                                 : (struct endpoint){as_6->sin6_addr, ntohs(as_6->sin6_port)};
    struct endpoint named;
    FOR_EACH (const struct url, prefix, policy->prefixes)
        if (endpoint_of(prefix, &named) && named.port == wanted.port &&
            IN6_ARE_ADDR_EQUAL(&named.address, &wanted.address))
            return true;
    return is_public(&wanted.address);
}

/* Of the headers of that name, the one with the longest prefix that covers `url`; of equals, the last. */
static const struct added_header *header_for(const struct policy *policy, const struct url *url,
                                             isolet_bytes name)
{
    const struct added_header *best = NULL;
    FOR_EACH (const struct added_header, header, policy->headers)
        if (name.size == strlen(header->name) && is_named(name, bytes_from(header->name)) &&
            covers(&header->prefix, url) && (!best || header->prefix.query_at >= best->prefix.query_at))
            best = header;
    return best;
}

isolet_status policy_judge_header(const struct policy *policy, const struct url *url, isolet_bytes name,
                                  isolet_bytes value, bool *is_replaced)
{
    if (!is_header(name, value))
        return fail(ISOLET_E_ARGUMENT, "the header \"%.*s\" has a character that no header may have",
                    SHOWN(name));
    if (is_among(name,
                 "forwarded x-forwarded- x-host x-http-host-override x-http-method x-http-method-override "
                 "x-method-override x-original- x-rewrite-url "))
        return fail(ISOLET_E_ARGUMENT, "the header %.*s could make a server use another method or URL",
                    SHOWN(name));
    *is_replaced = is_of_connection(name) || header_for(policy, url, name);
    return ISOLET_OK;
}

bool policy_next_header(const struct policy *policy, const struct url *url, size_t *next, isolet_header *out)
{
    while (*next < policy->headers.size / sizeof(struct added_header)) {
        const struct added_header *header = (const struct added_header *)policy->headers.data + (*next)++;
        if (header_for(policy, url, bytes_from(header->name)) == header) {
            *out = (isolet_header){header->prefix.text, header->name, header->value};
            return true;
        }
    }
    return false;
}

/* To hide a value that is no secret, such as a tenant's number, would damage the data in a reply. */
static isolet_bytes secret_of(const struct added_header *header)
{
    static const char *const signs[] = {"auth", "cookie", "credential", "key",
                                        "pass", "secret", "sign",       "token"};
    const char *space = strchr(header->value, ' ');
    bool has_scheme = space && is_among(bytes_from(header->name), "authorization ");
    isolet_bytes secret = bytes_from(has_scheme ? space + 1 : header->value);
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (secret.size >= SHORTEST_SECRET && strcasestr(header->name, signs[i]))
            return secret;
    return LITERAL("");
}

/* The longest go first, since one may hold another. */
void policy_hide_secrets(const struct policy *policy, struct buffer *text)
{
    for (size_t size = SIZE_MAX, next = 0; size && text->data; size = next, next = 0)
        FOR_EACH (const struct added_header, header, policy->headers) {
            isolet_bytes secret = secret_of(header);
            next = secret.size < size && secret.size > next ? secret.size : next;
            for (char *at = secret.size == size ? text->data : NULL; at;) {
                at = memmem(at, text->size - (size_t)(at - text->data), secret.data, size);
                at = at ? (char *)memset(at, '*', size) + size : NULL;
            }
        }
}
