"""An image for the adapters: busybox and bash, with a file in /app."""

import pytest

from helpers import ok, on_host


@pytest.fixture
def tiny(tmp_path, use_store):
    use_store("own")
    on_host(
        tmp_path,
        """mkdir -p root/{bin,etc,app}; cp /bin/busybox root/bin; echo one > root/app/version
        for name in $(busybox --list); do [ $name = busybox ] || ln -s busybox root/bin/$name; done
        cp --parents -L $(ldd /bin/bash | grep -o '/[^ ]*') /bin/bash root
        echo root:x:0:0::/root:/bin/sh > root/etc/passwd; tar -C root -cf root.tar .""",
    )
    ok("image", "import", tmp_path / "root.tar", "tiny")
