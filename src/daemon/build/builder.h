/* Builds an image from a Dockerfile, with buildah, and leaves nothing else behind.
 *
 * It is no job for the daemon, since a build needs the user's environment, credentials and view of
 * the files. So the client starts the program anew, and that becomes three processes:
 *
 *   the waiter      stays in the client's process group, and ends with whatever ends that;
 *   the supervisor  has a session of its own. Once the worker, the waiter or the client is gone, it
 *                   kills the worker and deletes the scratch directory;
 *   the worker      is pid 1 of new namespaces, so every process and mount of buildah ends with it.
 *
 * All of buildah's storage lies in the scratch directory, among the layers. If the supervisor is
 * killed too, the next sweep of those deletes it. */
#pragma once

/* `order` is JSON; see buildah.h. The result is sent on `client`. */
int builder_launch(const char *store, const char *order, int client, char *const argv[]);
