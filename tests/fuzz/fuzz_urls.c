/* The policy for URLs. The input is a URL. If it passes, libcurl must find the allowed host in what is to be
 * sent, no amount of unescaping may lead out of the allowed path, and judging it again must change nothing.
 */
#include "net/policy.h"
#include "target.h"

#include <curl/curl.h>
#include <stdlib.h>

#define PREFIX "https://api.example.com/v1/"

static struct policy policy;

FUZZ_SET_UP
{
    assert_ok(
        policy_init(&policy, &(isolet_network_options){.allow = (const char *[]){PREFIX}, .allow_count = 1}));
}

static void assert_part(CURLU *url, CURLUPart part, const char *expected)
{
    char *text = NULL;
    curl_url_get(url, part, &text, CURLU_DEFAULT_PORT);
    assert_string_equal(text ?: "", expected);
    curl_free(text);
}

/* Reads it as the laxest server would. */
static void assert_stays_inside(const char *path, int size)
{
    char *text = curl_easy_unescape(NULL, path, size, &size);
    for (int before = 0; before != size;) {
        before = size;
        char *again = curl_easy_unescape(NULL, text, before, &size);
        curl_free(text);
        text = again;
    }
    assert_memory_equal(text, "/v1/", 4);
    for (const char *at = text; (at = memmem(at, (size_t)(text + size - at), "..", 2)); at++)
        assert_false(strchr("/\\", at[-1]) && strchr("/\\;", at[2]));
    curl_free(text);
}

FUZZ_TARGET
{
    struct url url;
    struct url again;
    if (policy_judge(&policy, LITERAL("GET"), input, &url) != ISOLET_OK) {
        assert_non_null(strstr(error_last(), PREFIX));
        return;
    }
    for (const char *letter = url.text; *letter; letter++)
        assert_true(*letter > ' ' && *letter < 0x7f && !strchr("#\\", *letter));
    CURLU *read = curl_url();
    assert_int_equal(curl_url_set(read, CURLUPART_URL, url.text, CURLU_PATH_AS_IS), CURLUE_OK);
    assert_part(read, CURLUPART_HOST, "api.example.com");
    assert_part(read, CURLUPART_PORT, "443");
    assert_part(read, CURLUPART_USER, "");
    curl_url_cleanup(read);
    assert_stays_inside(url.text + url.path_at, (int)(url.query_at - url.path_at));
    if (strlen(url.text) <= URL_MAX) {
        assert_ok(policy_judge(&policy, LITERAL("GET"), bytes_from(url.text), &again));
        assert_string_equal(again.text, url.text);
        free(again.text);
    }
    free(url.text);
}
