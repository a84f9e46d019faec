/* Counting cores, with folders that stand for /proc/self and the cgroup mounts. */
#include "checks.h"
#include "os/linux.h"

#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>

#define NONE SIZE_MAX
#define V2 "30 20 0:26 / @/v2 rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1 "31 20 0:27 / @/v1 rw - cgroup cgroup rw,cpuacct,cpu\n"

/* In `mounts`, '@' stands for the test's folder. */
static const struct layout {
    const char *name, *groups, *mounts;
    const char *files[4][2];
    size_t cores;
} layouts[] = {
    {"no quota", "0::/a\n", V2, {{"v2/a/cpu.max", "max 100000\n"}}, NONE},
    {"whole cores", "0::/a\n", V2, {{"v2/a/cpu.max", "300000 100000\n"}}, 3},
    {"rounded up", "0::/a\n", V2, {{"v2/a/cpu.max", "100001 50000\n"}}, 3},
    {"at least one", "0::/a\n", V2, {{"v2/a/cpu.max", "1000 100000\n"}}, 1},
    {"a container's own namespace", "0::/\n", V2, {{"v2/cpu.max", "200000 100000\n"}}, 2},
    {"the least ancestor",
     "0::/a/b:c/d/e\n",
     V2,
     {{"v2/a/cpu.max", "5 1\n"}, {"v2/a/b:c/cpu.max", "4 1\n"}, {"v2/a/b:c/d/e/cpu.max", "6 1\n"}},
     4},
    {"no sibling, child or folder above the mount",
     "0::/a\n",
     V2,
     {{"v2/b/cpu.max", "1 1\n"}, {"v2/a/b/cpu.max", "1 1\n"}, {"cpu.max", "1 1\n"}},
     NONE},
    {"version 1, beside version 2",
     "5:cpuset:/other\n4:cpuacct,cpu:/a/b\n0::/\n",
     "1 0 8:1 / / rw - ext4 /dev/vda rw\n" V2 V1,
     {{"v1/a/b/cpu.cfs_quota_us", "-1\n"},
      {"v1/a/b/cpu.cfs_period_us", "100000\n"},
      {"v1/a/cpu.cfs_quota_us", "250000\n"},
      {"v1/a/cpu.cfs_period_us", "100000\n"}},
     3},
    {"another controller's mount",
     "4:cpu:/\n",
     "31 20 0:27 / @/v1 rw - cgroup cgroup rw,cpuset\n",
     {{"v1/cpu.cfs_quota_us", "1\n"}, {"v1/cpu.cfs_period_us", "1\n"}},
     NONE},
    {"a mount of part of the tree, with escapes",
     "0::/pod\\x2d1/a\n",
     "30 20 0:26 /pod\\134x2d1 @/v\\0402 rw - cgroup2 none rw\n",
     {{"v 2/a/cpu.max", "7 1\n"}},
     7},
    {"a mount of another part",
     "0::/pod2\n",
     "30 20 0:26 /pod @/v2 rw - cgroup2 none rw\n",
     {{"v2/cpu.max", "1 1\n"}, {"v22/cpu.max", "1 1\n"}},
     NONE},
    {"a group outside the namespace", "0::/../a\n", V2, {{"v2/cpu.max", "1 1\n"}}, NONE},
    {"nonsense",
     "\n:\n0::/a/b\n",
     "\n - cgroup2\n - cgroup\n" V2,
     {{"v2/cpu.max", "5"}, {"v2/a/cpu.max", "5 0\n"}, {"v2/a/b/cpu.max", ""}},
     NONE},
};

static void put(const char *folder, const char *name, const char *content)
{
    struct buffer text = BUFFER(SIZE_MAX);
    for (const char *at = content; *at; at++)
        buffer_put_bytes(&text, *at == '@' ? isolet_text(folder) : (isolet_bytes){at, 1});
    char *path = path_in(folder, name);
    for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    file_write(path, buffer_bytes(&text));
    buffer_clear(&text);
}

static void test_quotas(void **state)
{
    (void)state;
    for (const struct layout *layout = layouts; layout < layouts + COUNT_OF(layouts); layout++) {
        char *folder = scratch_new();
        assert_int_equal(os_cores_by_quota(folder), NONE);
        put(folder, "cgroup", layout->groups);
        assert_int_equal(os_cores_by_quota(folder), NONE);
        put(folder, "mountinfo", layout->mounts);
        for (size_t i = 0; i < COUNT_OF(layout->files) && layout->files[i][0]; i++)
            put(folder, layout->files[i][0], layout->files[i][1]);
        size_t cores = os_cores_by_quota(folder);
        scratch_free(folder);
        if (cores != layout->cores)
            fail_msg("%s: wanted %zu cores, got %zu", layout->name, layout->cores, cores);
    }
}

static void test_affinity(void **state)
{
    (void)state;
    cpu_set_t all;
    cpu_set_t one;
    assert_ok(sched_getaffinity(0, sizeof all, &all));
    size_t allowed = (size_t)CPU_COUNT(&all);
    size_t quota = os_cores_by_quota("/proc/self");
    assert_int_equal(isolet_cores(), quota < allowed ? quota : allowed);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_ok(sched_setaffinity(0, sizeof one, &one));
    assert_int_equal(isolet_cores(), 1);
    assert_ok(sched_setaffinity(0, sizeof all, &all));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_quotas), cmocka_unit_test(test_affinity)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
