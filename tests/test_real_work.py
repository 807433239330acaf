"""Package managers and git, across checkpoints. Every package is made here."""

import pytest

from helpers import GIT, IS_ROOT, PYTHON, by_rewind_when_quick, manifest, sh


def upgrade_and_go_back(sb, restore, install, ask):
    sh(sb, install(1))
    first, files = sb.checkpoint(), manifest(sb)
    sb = restore(sb, first)
    sh(sb, install(2))
    second = sb.checkpoint()
    assert sh(sb, ask) == "2"
    sb = restore(sb, first)
    assert manifest(sb) == files
    assert sh(sb, ask) == "1"
    assert sh(restore(sb, second), ask) == "2"


@by_rewind_when_quick
def test_npm(sb, restore):
    def install(version):
        return f"""mkdir -p /tmp/p/lib; cd /tmp/p; echo 'exports.v = {version}' > lib/i.js
            echo '{{"name": "p", "version": "{version}.0.0", "main": "lib/i.js"}}' > package.json
            tar czf /tmp/p-{version}.tgz -C /tmp p; cd -
            npm install --offline --no-audit --prefix . /tmp/p-{version}.tgz"""

    upgrade_and_go_back(sb, restore, install, """node -p 'require("p").v'""")


@pytest.mark.long
def test_pip(sb, restore):
    def install(version):
        return f"""[ -d venv ] || {PYTHON} -m venv venv
            rm -rf /tmp/p; mkdir -p /tmp/p/p /tmp/p/p-{version}.dist-info; cd /tmp/p
            echo 'v = {version}' > p/__init__.py; cd p-{version}.dist-info
            printf 'Metadata-Version: 2.1\\nName: p\\nVersion: {version}\\n' > METADATA
            printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' > WHEEL; touch RECORD; cd ..
            {PYTHON} -m zipfile -c ../p-{version}-py3-none-any.whl *; cd "$WORK"
            venv/bin/pip install --no-index -U /tmp/p-{version}-py3-none-any.whl"""

    upgrade_and_go_back(
        sb,
        restore,
        lambda n: "WORK=$PWD; " + install(n),
        "venv/bin/python -c 'import p; print(p.v)'",
    )


@by_rewind_when_quick
def test_apt_get_as_root_only(sb, restore):
    def install(version):
        return f"""mkdir -p /tmp/p/DEBIAN /tmp/p/usr/share/deltabox-probe; cd /tmp; chmod -R 755 p
            printf 'Package: probe\\nVersion: {version}\\nArchitecture: all\\n' > p/DEBIAN/control
            echo {version} > p/usr/share/deltabox-probe/v; dpkg-deb -b p p.deb
            apt-get install -y -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=- ./p.deb"""

    if IS_ROOT:
        upgrade_and_go_back(sb, restore, install, "cat /usr/share/deltabox-probe/v")
    else:
        result = sb.exec(install(1))
        assert result.exit_code and "dpkg" in result.stderr


def test_git_rebase(made, restore):
    sb = made(
        f"""git init -qb main; git add .; {GIT} commit -qm base; git checkout -qb topic
        for n in 1 2 3; do echo $n >> dir/b; {GIT} commit -qam topic$n; done
        git checkout -q main; echo x > a; {GIT} commit -qam main; git checkout -q topic"""
    )
    sh(sb, f"GIT_SEQUENCE_EDITOR='sed -i 2s/pick/edit/' {GIT} rebase -i main")
    midway = sb.checkpoint()
    sh(sb, "git rebase --abort; git gc -q --prune=now")
    finish = f"{GIT} rebase --continue >&2; git fsck >&2; git status -s; git log --format=%s"
    assert sh(restore(sb, midway), finish).split() == ["topic3", "topic2", "topic1", "main", "base"]
