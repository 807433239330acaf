#include "base/label.h"

#include "base/io.h"

enum { SKIPPABLE_FRAME = 0x184d2a5d };

struct label label_new(const char *since)
{
    struct label label = {SKIPPABLE_FRAME, sizeof label - offsetof(struct label, magic),
                          .version = ARCHIVE_VERSION};
    memcpy(label.magic, "deltabox", sizeof label.magic);
    format_into(label.since, sizeof label.since, "%s", since);
    return label;
}

int label_read(int fd, struct label *label)
{
    struct label ours = label_new("");
    *label = (struct label){0};
    size_t done = 0;
    for (ssize_t got = 1; got && done < sizeof *label; done += (size_t)got)
        if ((got = TEMP_FAILURE_RETRY(read(fd, (char *)label + done, sizeof *label - done))) < 0)
            return fail_errno("read the archive");
    if (done < sizeof *label || label->frame != ours.frame ||
        memcmp(label->magic, ours.magic, sizeof ours.magic) != 0)
        return fail(-EBADMSG, "that is not an archive of deltabox");
    if (label->version > ARCHIVE_VERSION)
        return fail(
            -EPROTO,
            "the archive is in format %u, and this deltabox reads up to %d; use a newer one",
            label->version, ARCHIVE_VERSION);
    size_t length = strnlen(label->since, sizeof label->since - 1);
    memcpy(ours.since, label->since, length);
    ours.version = label->version ? label->version : ours.version;
    if (memcmp(label, &ours, sizeof ours) != 0 || strspn(ours.since, "0123456789abcdef") != length)
        return fail(-EBADMSG, "the archive is damaged");
    return 0;
}
