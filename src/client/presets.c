#include "client/presets.h"

#include "base/scope.h"

#define NPM "registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com nodejs.org "
#define PYPI "pypi.org files.pythonhosted.org "
#define CRATES "crates.io index.crates.io static.crates.io static.rust-lang.org "
/* Large modules redirect to a storage host, which also takes uploads to any bucket. */
#define GO "proxy.golang.org sum.golang.org storage.googleapis.com "
#define MAVEN                                                                                      \
    "repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org "       \
    "services.gradle.org downloads.gradle.org "
#define GEMS "rubygems.org index.rubygems.org "
#define APT                                                                                        \
    "deb.debian.org security.debian.org archive.ubuntu.com *.archive.ubuntu.com "                  \
    "security.ubuntu.com "
#define OPENAI "api.openai.com auth.openai.com chatgpt.com "
#define ANTHROPIC                                                                                  \
    "api.anthropic.com console.anthropic.com platform.claude.com claude.ai "                       \
    "mcp-proxy.anthropic.com downloads.claude.ai "

const char *preset_hosts(const char *name)
{
    static const char *const presets[][2] = {
        {"npm", NPM},
        {"pypi", PYPI},
        {"crates", CRATES},
        {"go", GO},
        {"maven", MAVEN},
        {"gems", GEMS},
        {"apt", APT},
        {"packages", NPM PYPI CRATES GO MAVEN GEMS APT},
        {"github", "github.com api.github.com codeload.github.com *.githubusercontent.com "
                   "lfs.github.com github-cloud.s3.amazonaws.com "},
        {"openai", OPENAI},
        {"anthropic", ANTHROPIC},
        {"models", OPENAI ANTHROPIC}};
    for (size_t i = 0; i < COUNT(presets); i++)
        if (strcmp(name, presets[i][0]) == 0)
            return presets[i][1];
    return NULL;
}
