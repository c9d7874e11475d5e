"""The image with PyTorch serves a script, as its own user and from a read-only root."""

import os
import subprocess
import sys

import images
import servers
from manifests import CHECKOUT


def test_a_script_trains_on_the_images_pytorch(image, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    scratch.chmod(0o1777)
    address = f"{servers.new_address()}:7433"
    serve = ["farshore", "serve", "--temporary", "--confine", "--listen", address]
    devices = ["farshore", "devices", "--address", address]

    def has_cuda_build():
        return "+cu" in subprocess.run(devices, capture_output=True, text=True).stdout

    with images.follow_torch_dockerfile(image) as torch_image:
        assert torch_image.user == image.user
        command = torch_image.command(serve, [("--bind", scratch, "/tmp")])
        with servers.running(command, tmp_path / "serve.log", has_cuda_build):
            output = subprocess.check_output(
                [sys.executable, "-m", "farshore.torch", "examples/python/torch_train.py"],
                cwd=CHECKOUT,
                env=os.environ | {"FARSHORE_ADDRESS": address},
                text=True,
                timeout=servers.PATIENCE,
            )
    assert "accuracy 1.00" in output
