#include "base/home_rules.h"

#include "base/fields.h"
#include "base/io.h"

/* A directory in which a tool also keeps its login is listed by its parts. */
// clang-format off
const char *const needed_in_home[] = {
    /* Shells and editors. */
    ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases",
    ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".oh-my-zsh", ".config/fish/config.fish",
    ".config/fish/conf.d", ".config/fish/functions", ".inputrc", ".dircolors", ".terminfo",
    ".editorconfig", ".vimrc", ".fonts", ".local/share/fonts", ".local/share/man", ".local/bin",
    ".local/lib", ".local/include", ".agents/skills", ".codex/skills",
    /* Git. */
    ".gitconfig", ".gitignore", ".gitattributes", ".config/git/config", ".config/git/ignore",
    ".config/git/attributes", ".cache/pre-commit",
    /* Managers of many languages. */
    ".tool-versions", ".asdf", ".asdfrc", ".local/share/mise", ".local/state/mise", ".cache/mise",
    ".config/mise/config.toml", ".nix-profile", ".local/state/nix", ".linuxbrew",
    /* JavaScript. */
    ".nvm", ".nvmrc", ".node-version", ".fnm", ".local/share/fnm", ".volta", ".npm/_cacache",
    ".npm/_npx", ".npm-global", ".local/share/pnpm", ".pnpm-store", ".cache/pnpm", ".cache/node",
    ".cache/node-gyp", ".cache/yarn", ".yarn/bin", ".yarn/berry", ".yarn/releases", ".bun/bin",
    ".bun/install", ".deno/bin", ".cache/deno", ".cache/ms-playwright", ".cache/puppeteer",
    ".cache/Cypress",
    /* Python. */
    ".pyenv", ".python-version", ".cache/pip", ".config/pip/pip.conf", ".pip/pip.conf",
    ".cache/uv", ".config/uv/uv.toml", ".local/share/uv/python", ".local/share/uv/tools",
    ".local/pipx", ".local/share/pipx", ".venv", ".virtualenvs", ".local/share/virtualenvs",
    ".cache/pypoetry", ".local/share/pypoetry", ".condarc", ".conda/envs", ".conda/pkgs",
    ".conda/environments.txt", ".mambarc", ".mamba/envs", ".mamba/pkgs", ".local/share/mamba",
    ".miniconda3", ".miniforge3", ".pixi/bin", ".pixi/envs", ".local/share/jupyter/kernels",
    ".cache/huggingface/hub", ".cache/torch",
    /* Rust, Go, C and C++. */
    ".rustup", ".cargo/bin", ".cargo/env", ".cargo/registry", ".cargo/git", ".cargo/config",
    ".cargo/config.toml", ".cargo/.crates.toml", ".cargo/.crates2.json", ".config/go/env",
    ".cache/go-build", ".gvm", ".goenv", ".ccache", ".cache/ccache",
    /* The JVM. */
    ".sdkman", ".jdks", ".jenv", ".m2/repository", ".m2/wrapper", ".m2/toolchains.xml",
    ".gradle/caches", ".gradle/wrapper", ".gradle/jdks", ".ivy2/cache", ".cache/coursier",
    /* Others. */
    ".rbenv", ".rvm", ".gem/ruby", ".local/share/gem/ruby", ".dotnet/sdk", ".dotnet/shared",
    ".dotnet/host", ".dotnet/packs", ".nuget/packages", ".ghcup", ".cabal/packages", ".cabal/store",
    ".opam", ".elan", NULL};
// clang-format on

void home_rules_free(struct home_rules *rules)
{
    free(rules->home);
    string_list_free(&rules->shown);
    string_list_free(&rules->closed);
}

static json_t *list_json(const string_list *list)
{
    json_t *array = json_array();
    vec_each(text, list)
        json_array_append_new(array, json_string(*text));
    return array;
}

json_t *home_rules_json(const struct home_rules *rules)
{
    return json_pack("{so so}", "shown", list_json(&rules->shown), "closed",
                     list_json(&rules->closed));
}

void home_rules_read(struct home_rules *rules, const json_t *json)
{
    field_list(json, "shown", &rules->shown);
    field_list(json, "closed", &rules->closed);
}

static enum visibility by_entry(const char *path, const char *entry, enum visibility so_far)
{
    return so_far == PATH_SHOWN || path_below(path, entry) ? PATH_SHOWN
           : path_below(entry, path)                       ? PATH_PARTLY_SHOWN
                                                           : so_far;
}

enum visibility home_visibility(const struct home_rules *rules, const char *path)
{
    const char *within = path_below(path, rules->home);
    bool is_dotted = within && strncmp(within, "/.", 2) == 0;
    if (!is_dotted && !path_below_any(path, &rules->closed)) {
        vec_each(dir, &rules->closed)
            if (path_below(*dir, path))
                return PATH_PARTLY_SHOWN;
        return path_below(rules->home, path) ? PATH_PARTLY_SHOWN : PATH_SHOWN;
    }
    enum visibility found = PATH_HIDDEN;
    for (const char *const *entry = needed_in_home; is_dotted && *entry; entry++)
        if ((*entry)[1] == within[2])
            found = by_entry(within + 1, *entry, found);
    vec_each(entry, &rules->shown)
        found = by_entry(path, *entry, found);
    return found;
}

void home_list_hidden(const struct home_rules *rules, const char *dir, string_list *hidden)
{
    auto_fd int fd = open_dir(AT_FDCWD, dir);
    auto_strings string_list names = {0};
    if (fd < 0 || list_dir(fd, &names) < 0)
        return;
    vec_each(name, &names) {
        auto_free char *path = format_string("%s/%s", dir, *name);
        enum visibility visibility = home_visibility(rules, path);
        if (visibility == PATH_HIDDEN)
            vec_push(hidden, copy_string(path));
        else if (visibility == PATH_PARTLY_SHOWN)
            home_list_hidden(rules, path, hidden);
    }
}
