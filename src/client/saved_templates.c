#include "client/saved_templates.h"

#include "base/fields.h"
#include "base/home.h"
#include "base/io.h"

int deltabox_template_save(deltabox *sandbox, const char *checkpoint, const char *name)
{
    TRY(saved_template_name_check(name));
    json_t *body = json_pack("{ss ss sb}", "verb", "save_template", "template", name, "expires",
                             sandbox->is_served);
    return handle_call(sandbox, with_text(body, "checkpoint", checkpoint), NULL);
}

int saved_template_open(const char *name, deltabox **template)
{
    auto_free char *store = NULL;
    TRY(saved_template_name_check(name));
    TRY(home_find(&store));
    *template = handle_new(store, SHORT_TEXT(SAVED_TEMPLATE_MARK "%s", name));
    return 0;
}

int saved_template_create(const struct deltabox_options *options, json_t *given, deltabox **sandbox)
{
    auto_handle deltabox *template = NULL;
    if (options->workspace)
        return fail(-EINVAL, "a sandbox made from a template has the template's workspace");
    TRY(saved_template_open(field_text(given, "template"), &template));
    return deltabox_fork_with(template, NULL, 1, options, sandbox);
}

static json_t *read_record(const deltabox *template)
{
    auto_fd int dir = handle_open_dir(template);
    auto_fd int fd = open_at(dir, SAVED_TEMPLATE_RECORD, O_RDONLY);
    return fd < 0 ? NULL : json_loadfd(fd, 0, NULL);
}

json_t *saved_template_find(const char *name)
{
    auto_handle deltabox *template = NULL;
    return saved_template_open(name, &template) < 0 ? NULL : read_record(template);
}

int deltabox_template_list(char **json)
{
    scoped(handles_close) handle_list templates = {0};
    auto_free char *store = NULL;
    json_auto_t *list = json_array();
    TRY(home_find(&store));
    handles_find_saved_templates(store, &templates);
    vec_each(template, &templates)
        json_array_append_new(list, read_record(*template));
    *json = must(json_dumps(list, JSON_COMPACT));
    return 0;
}
