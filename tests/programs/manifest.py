"""Prints every path below a directory with all that a checkpoint must keep of it."""

import hashlib
import json
import os
import stat
import sys


def manifest(top):
    entries = {}

    def visit(path):
        status = os.lstat(path)
        entry = {"mode": oct(status.st_mode), "mtime": status.st_mtime_ns, "uid": status.st_uid}
        name = os.path.relpath(path, top)
        entries[name] = entry
        if stat.S_ISLNK(status.st_mode):
            entry["target"] = os.readlink(path)
        else:
            entry["xattrs"] = {key: os.getxattr(path, key).hex() for key in os.listxattr(path)}
        if stat.S_ISREG(status.st_mode):
            with open(path, "rb") as file:
                entry["content"] = hashlib.sha1(file.read()).hexdigest()
        if stat.S_ISDIR(status.st_mode):
            for child in sorted(os.listdir(path)):
                visit(os.path.join(path, child))
        elif status.st_nlink > 1:
            # Not the inode number: rootless, overlayfs can give each name a different one.
            entry["links"] = status.st_nlink

    visit(top)
    return entries


if __name__ == "__main__":
    print(json.dumps(manifest(sys.argv[1])))
