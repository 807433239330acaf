#include "base/system.h"

#include <stdio.h>
#include <sys/prctl.h>

#include "base/io.h"

#define OLDEST_LINUX "6.8"
#define DENIED "this system denies user namespaces, which a sandbox needs"
/* The build that gVisor claims to be, whatever its version. */
#define GVISOR_BUILD "#1 SMP Sun Jan 10 15:06:54 PST 2016"

static bool read_quietly(const char *path, buffer *text)
{
    bool is_read;
    CLEAN_UP(is_read = read_file(AT_FDCWD, path, text) == 0);
    return is_read;
}

static bool file_starts(const char *path, const char *start)
{
    auto_vec buffer text = {0};
    return read_quietly(path, &text) && strncmp(text.at, start, strlen(start)) == 0;
}

/* No setting helps on these kernels, so the failure itself is of no interest. */
static bool blame_kernel(void)
{
    auto_vec buffer banner = {0};
    char release[80];
    if (!read_quietly("/proc/version", &banner) ||
        sscanf(banner.at, "Linux version %79s", release) != 1)
        return false;
    if (strstr(banner.at, GVISOR_BUILD) || strstr(release, "gvisor"))
        error_set(0, "this is gVisor, which lacks what a sandbox needs of Linux. Use a virtual "
                     "machine, or a container with the runtime runc");
    else if (strstr(release, "-Microsoft"))
        error_set(0, "this is WSL 1, which has no Linux kernel. In Windows, run `wsl --update` "
                     "and `wsl --set-version DISTRIBUTION 2`");
    else if (strverscmp(release, OLDEST_LINUX) < 0)
        error_set(0, "this is Linux %s, and deltabox needs " OLDEST_LINUX " or newer. %s", release,
                  strstr(release, "microsoft")
                      ? "In Windows, run `wsl --update`"
                      : "Install a newer kernel; a container has that of its host");
    else
        return false;
    return true;
}

static bool is_filtered(void)
{
    return prctl(PR_GET_SECCOMP) > 0;
}

char *system_apparmor_advice(void)
{
    char program[PATH_MAX] = "/usr/bin/deltabox";
    CLEAN_UP(read_link(AT_FDCWD, "/proc/self/exe", program));
    /* A wheel has the program twice, and each needs a profile of its own. */
    auto_free char *name = copy_string(program + 1);
    for (char *at = name; (at = strpbrk(at, "/ "));)
        *at = '.';
    return format_string("put this in /etc/apparmor.d/%s, and run apparmor_parser -r on that "
                         "file:  abi <abi/4.0>, profile %s \"%s\" flags=(unconfined) { userns, }",
                         name, name, program);
}

static void advise_on_namespaces(void)
{
    auto_free char *profile = system_apparmor_advice();
    if (file_starts("/proc/sys/user/max_user_namespaces", "0"))
        error_append("As root, run: sysctl user.max_user_namespaces=65536");
    else if (file_starts("/proc/sys/kernel/unprivileged_userns_clone", "0"))
        error_append("As root, run: sysctl kernel.unprivileged_userns_clone=1");
    else if (is_filtered() || file_starts("/proc/self/attr/current", "docker-default"))
        error_append("A seccomp filter or a container's profile is in force. " DOCKER_ADVICE);
    else if (file_starts("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"))
        error_append("AppArmor restricts them. As root, %s", profile);
    else
        error_append("They need CONFIG_USER_NS and a mounted /proc, and a chroot has none");
}

int system_blame_namespaces(int result)
{
    if (blame_kernel())
        return result;
    advise_on_namespaces();
    return fail_context(result, DENIED);
}

int system_blame_feature(int result)
{
    if (!blame_kernel() && (result == -EPERM || result == -ENOSYS) && is_filtered())
        error_append("A seccomp filter is in force. " DOCKER_ADVICE);
    return result;
}
