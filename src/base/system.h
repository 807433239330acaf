/* Why a system cannot run sandboxes. Features are tried and never guessed from a version, since
 * distributions backport them. So these only explain a failure: they put its likely cause and the
 * fix around the present message, and return `result`. */
#pragma once

/* All at once, so that a user does not meet them one by one. */
#define DOCKER_ADVICE                                                                              \
    "In Docker: --security-opt seccomp=unconfined --security-opt apparmor=unconfined "             \
    "--security-opt systempaths=unconfined, and a volume for $DELTABOX_HOME."

/* For a failure to make a user namespace, or to mount in it. */
int system_blame_namespaces(int result);
/* For a failure of another feature of the kernel, which a seccomp filter may have denied. */
int system_blame_feature(int result);
/* How to let this program make user namespaces under AppArmor. The caller frees it. */
char *system_apparmor_advice(void);
