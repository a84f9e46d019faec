/* The rules for URLs and addresses, as pure functions. Nothing here is sent anywhere. */
#include "checks.h"
#include "net/policy.h"

#include <arpa/inet.h>
#include <stdlib.h>

#define API "https://api.example.com"

static struct policy allowing(const char *const *prefixes, const isolet_header *headers, size_t header_count)
{
    struct policy policy;
    isolet_network_options options = {.allow = prefixes, .headers = headers, .header_count = header_count};
    while (prefixes[options.allow_count])
        options.allow_count++;
    assert_ok(policy_init(&policy, &options));
    return policy;
}

#define ALLOWING(...) allowing((const char *const[]){__VA_ARGS__, NULL}, NULL, 0)

static void urls_are_judged_in_one_spelling(void **state)
{
    static const struct {
        const char *given, *sent; /* NULL for a refusal */
    } cases[] = {
        {API "/v1/a?b=%2f&c=..#d", API "/v1/a?b=%2f&c=.."},
        {"HTTPS://API.Example.COM:443/v1/", API "/v1/"},
        {API "/x/../v1/./a/b/..", API "/v1/a/"},
        {API "/../../%76%31/%7e%2f%c3%a9", API "/v1/~%2F%C3%A9"},
        {API "/v1/a..b/.../100%", API "/v1/a..b/.../100%25"},
        {API "/users", API "/users"},
        {API "/users?a", API "/users?a"},
        {API "/users/1", API "/users/1"},
        {"http://0x7f.1:81", "http://127.0.0.1:81/"},
        {"http://[0:0::1]:81/", "http://[::1]:81/"},
        {API "/users2", NULL},
        {API "/v1", NULL},
        {API "/V1/", NULL},
        {API "//v1/", NULL},
        {API "/v1/..", NULL},
        {API "/v1/%2e%2E/admin", NULL},
        {API "/v1/..%2fadmin", NULL},
        {API "/v1/%252e%252e/admin", NULL},
        {API "/v1/%25%32%65./admin", NULL},
        {API "/v1/..;/admin", NULL},
        {API "/v1/..%20/admin", NULL},
        {API "/v1/..%00/admin", NULL},
        {API "/v1/..\\admin", NULL},
        {API "/v1/..%5cadmin", NULL},
        {API "/v1/a b", NULL},
        {API "/v1/\r\nA: b", NULL},
        {API "?/v1/", NULL},
        {API "#/v1/", NULL},
        {API ":444/v1/", NULL},
        {API "./v1/", NULL},
        {API ".example.org/v1/", NULL},
        {API "@example.org/v1/", NULL},
        {API "\\@example.org/v1/", NULL},
        {"https://me@api.example.com/v1/", NULL},
        {"http://api.example.com/v1/", NULL},
        {"http://[::1%25lo]:81/", NULL},
        {"api.example.com/v1/", NULL},
        {"file:///v1/", NULL},
        {"", NULL},
    };
    (void)state;
    struct policy policy = ALLOWING(API "/v1/", API "/users", "http://127.0.0.1:81", "http://[::1]:81");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct url url;
        isolet_status status = policy_judge(&policy, LITERAL("GET"), bytes_from(cases[i].given), &url);
        assert_string_equal(status == ISOLET_OK ? url.text : cases[i].given, cases[i].sent ?: cases[i].given);
        if (status != (cases[i].sent ? ISOLET_OK : ISOLET_E_ARGUMENT))
            fail_msg("%s", cases[i].given);
        free(url.text);
    }
    policy_clear(&policy);
}

static void only_a_whole_name_is_a_method(void **state)
{
    (void)state;
    struct policy policy = ALLOWING("https://");
    const isolet_bytes refused[] = {LITERAL("POST"), LITERAL("get"),   LITERAL("GET, HEAD"),
                                    LITERAL("GE"),   LITERAL("GET\0"), LITERAL("")};
    struct url url;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_int_equal(policy_judge(&policy, refused[i], LITERAL(API), &url), ISOLET_E_ARGUMENT);
    assert_ok(policy_judge(&policy, LITERAL("HEAD"), LITERAL(API), &url));
    free(url.text);
    policy_clear(&policy);
}

static bool allows(const struct policy *policy, const char *text, uint16_t port)
{
    struct sockaddr_in short_one = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 long_one = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    if (inet_pton(AF_INET, text, &short_one.sin_addr) == 1)
        return policy_allows_address(policy, (struct sockaddr *)&short_one);
    assert_int_equal(inet_pton(AF_INET6, text, &long_one.sin6_addr), 1);
    return policy_allows_address(policy, (struct sockaddr *)&long_one);
}

static void only_public_addresses_are_reached(void **state)
{
    static const char *const special[] = {"0.0.0.0",
                                          "10.255.255.255",
                                          "100.64.0.0",
                                          "100.127.255.255",
                                          "127.0.0.1",
                                          "169.254.169.254",
                                          "172.16.0.0",
                                          "172.31.255.255",
                                          "192.0.0.192",
                                          "192.168.1.1",
                                          "198.19.0.1",
                                          "224.0.0.1",
                                          "255.255.255.255",
                                          "168.63.129.16",
                                          "::",
                                          "::1",
                                          "::127.0.0.1",
                                          "::ffff:127.0.0.1",
                                          "::ffff:10.0.0.1",
                                          "64:ff9b::10.0.0.1",
                                          "64:ff9b:1::1",
                                          "2002:7f00:1::",
                                          "2001::1",
                                          "2001:db8::1",
                                          "fc00::1",
                                          "fd00:ec2::254",
                                          "fe80::1",
                                          "fec0::1",
                                          "ff02::1"};
    static const char *const public[] = {
        "1.0.0.0",           "9.255.255.255", "11.0.0.0",        "100.63.255.255", "100.128.0.0",
        "172.15.255.255",    "172.32.0.0",    "223.255.255.255", "168.63.129.17",  "::ffff:11.0.0.1",
        "64:ff9b::11.0.0.1", "2001:200::1",   "2a00::1"};
    (void)state;
    struct policy policy = ALLOWING("https://", API);
    for (size_t i = 0; i < COUNT_OF(special); i++)
        if (allows(&policy, special[i], 443))
            fail_msg("%s", special[i]);
    for (size_t i = 0; i < COUNT_OF(public); i++)
        if (!allows(&policy, public[i], 443))
            fail_msg("%s", public[i]);
    policy_clear(&policy);
}

static void a_private_address_is_reached_only_at_the_port_that_a_prefix_names(void **state)
{
    (void)state;
    struct policy policy =
        ALLOWING("https://10.0.0.5/a", "http://[fd00::5]:81", "http://10.0.0.6", "http://localhost");
    assert_true(allows(&policy, "10.0.0.5", 443) && allows(&policy, "::ffff:10.0.0.5", 443));
    assert_true(allows(&policy, "fd00::5", 81) && allows(&policy, "10.0.0.6", 80));
    assert_false(allows(&policy, "10.0.0.5", 80) || allows(&policy, "fd00::5", 80));
    assert_false(allows(&policy, "10.0.0.7", 80) || allows(&policy, "127.0.0.1", 80));
    policy_clear(&policy);
}

static void the_longest_prefix_gives_a_header_and_only_secrets_are_hidden(void **state)
{
    static const isolet_header headers[] = {{API "/v1/", "Authorization", "Bearer narrow"},
                                            {API, "authorization", "Bearer widest"},
                                            {API "/v2/", "X-Tenant", "text/plain"},
                                            {API "/v2/", "X-Key", "widest:token"}};
    (void)state;
    struct policy policy = allowing((const char *const[]){API, NULL}, headers, COUNT_OF(headers));
    struct url url;
    isolet_header header;
    size_t next = 0;
    assert_ok(policy_judge(&policy, LITERAL("GET"), LITERAL(API "/v1/a"), &url));
    assert_true(policy_next_header(&policy, &url, &next, &header));
    assert_string_equal(header.value, "Bearer narrow");
    assert_false(policy_next_header(&policy, &url, &next, &header));
    struct buffer text = buffer_copy(LITERAL("widestwidest:token text/plain Bearer narrow"));
    policy_hide_secrets(&policy, &text);
    assert_true(bytes_equal(buffer_bytes(&text), LITERAL("****************** text/plain Bearer ******")));
    buffer_clear(&text);
    free(url.text);
    policy_clear(&policy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(urls_are_judged_in_one_spelling),
        cmocka_unit_test(only_a_whole_name_is_a_method),
        cmocka_unit_test(only_public_addresses_are_reached),
        cmocka_unit_test(a_private_address_is_reached_only_at_the_port_that_a_prefix_names),
        cmocka_unit_test(the_longest_prefix_gives_a_header_and_only_secrets_are_hidden),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
