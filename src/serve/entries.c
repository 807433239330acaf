#include "serve/entries.h"

#include "base/fields.h"
#include "client/entries.h"
#include "serve/rpc.h"

static json_t *metadata_of(const json_t *row)
{
    json_t *metadata = json_object(), *value;
    const char *name;
    json_object_foreach(json_object_get(row, "attributes"), name, value)
        if (strncmp(name, METADATA_PREFIX, strlen(METADATA_PREFIX)) == 0)
            json_object_set(metadata, name + strlen(METADATA_PREFIX), value);
    return metadata;
}

static json_t *permissions_of(const char *type, int mode)
{
    char text[] = "-rwxrwxrwx";
    *text = strcmp(type, "directory") == 0 ? 'd' : strcmp(type, "symlink") == 0 ? 'L' : '-';
    for (int bit = 0; bit < 9; bit++)
        if (!(mode & 0400 >> bit))
            text[1 + bit] = '-';
    return json_string(text);
}

/* A symlink has the type of what it leads to. */
json_t *entry_json(const json_t *row)
{
    const char *own = field_text(row, "type"), *real = field_text(row, "real_type");
    const char *type = *real ? real : own;
    int mode = (int)field_number(row, "mode");
    return json_pack(
        "{sO ss sO sO si so sO sO so sO* so}", "name", json_object_get(row, "name"), "type",
        strcmp(type, "directory") == 0 ? "FILE_TYPE_DIRECTORY"
        : strcmp(type, "symlink") == 0 ? "FILE_TYPE_SYMLINK"
                                       : "FILE_TYPE_FILE",
        "path", json_object_get(row, "path"), "size", json_object_get(row, "size"), "mode",
        mode & 0777, "permissions", permissions_of(own, mode), "owner",
        json_object_get(row, "owner"), "group", json_object_get(row, "group"), "modifiedTime",
        time_json(field_number(row, "mtime_ns") / 1e9), "symlinkTarget",
        json_object_get(row, *real ? "real_path" : "target"), "metadata", metadata_of(row));
}

int entry_find(deltabox *sandbox, const char *path, json_t **entry)
{
    json_auto_t *rows = NULL;
    int result = entries_ask(sandbox, path, json_pack("{si}", "depth", 0), -1, &rows);
    TRY(result == -ENOTDIR ? -ENOENT : result);
    *entry = entry_json(json_array_get(rows, 0));
    return 0;
}
