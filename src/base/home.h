/* Where the store is, and the names in it that clients and servers share. */
#pragma once

#include <stdbool.h>

#define HOME_DAEMON_SOCKET "daemon.sock"
#define HOME_SANDBOXES "sandboxes"
#define HOME_IMAGES "images"
#define HOME_VOLUME_SETS "families"
#define HOME_KEPT_BASES "bases"
#define HOME_COMMITS "commits"
#define HOME_VIEWS "views"
/* Holds the id of a sandbox's volume set. Each member has a hard link to it, which counts them. */
#define SANDBOX_VOLUMES "family"
/* With the policy's "kept", this directory of a sandbox shows at KEPT_INSIDE. No rollback touches
 * it. */
#define SANDBOX_KEPT "kept"
#define KEPT_INSIDE "/run/deltabox"
/* The workspace of a sandbox with an image, if no directory was named. No host has it. */
#define EMPTY_WORKSPACE "/deltabox-workspace"
/* Home, in an impersonal sandbox of the host's system. */
#define GUEST_HOME "/home/user"
#define SANDBOX_VIEW "view"   /* see review/view.h */
#define SANDBOX_LEASE "lease" /* see engine/policy/lease.h */
#define SANDBOX_SOCKET "sock"
/* Its mtime is that of the sandbox's last command, checkpoint or rollback. */
#define SANDBOX_WORKSPACE "workspace-path"
/* An empty file, if that path is one of the sandbox's image and not of the host. */
#define SANDBOX_IMAGE_WORKSPACE "workspace-of-image"
/* A saved template lies among the sandboxes, with this before its name, and has this file. */
#define SAVED_TEMPLATE_MARK "@"
#define SAVED_TEMPLATE_RECORD "template-1.json"

enum { SANDBOX_NAME_MAX = 64, ID_LENGTH = 12, COMMITS_KEPT = 10 };

/* The store's absolute path, which is created if it is missing. The caller frees it. */
int home_find(char **path);
int sandbox_name_check(const char *name);
int saved_template_name_check(const char *name);
/* For a name in HOME_SANDBOXES. */
static inline bool is_saved_template(const char *name)
{
    return *name == *SAVED_TEMPLATE_MARK;
}
/* Opens a sandbox's or a saved template's directory beneath HOME_SANDBOXES. */
int sandbox_dir_open(int sandboxes, const char *name);

/* Whoever may write to the store with no client waiting for it holds this descriptor, a shared
 * lock, so that a stop can wait for all of them. It is taken before the fork or the reply. */
int home_begin_writing(const char *store);
void home_await_writers(const char *store);
