/* The objects of Git LFS, which lie in a git directory as lfs/objects/AB/CD/SHA256. */
#pragma once

/* Adds those of a mirror that the host's repository lacks, each checked against its name. */
int lfs_receive(const char *mirror, const char *git_dir);
